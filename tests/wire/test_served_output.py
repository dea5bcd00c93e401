"""The cell that shows the output of a server that an earlier cell started."""

from contextlib import closing

from tests.support.kernel import Kernel

START_CELL = """
import logging
import httpx2
import mcp_kit as kit
from starlette.responses import PlainTextResponse

async def app(scope, receive, send):
    if scope["type"] == "http":
        logging.getLogger("mcp.server").warning("Rejected the token.")
        await PlainTextResponse("")(scope, receive, send)

served = kit.serve(app)
"""


def test_log_note_for_request_from_later_cell_appears_in_that_cell(tmp_path):
    with closing(Kernel(tmp_path)) as kernel:
        kernel.run_successfully("%load_ext mcp_kit")
        kernel.run_successfully(START_CELL)
        output = kernel.run_successfully("httpx2.get(served.url + '/', trust_env=False);")
    assert "Rejected the token." in output
