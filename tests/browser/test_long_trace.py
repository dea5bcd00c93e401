"""The stepper of a trace whose data is compressed, in JupyterLab."""

from playwright.sync_api import expect

from mcp_kit.views.stepper import MAX_UNCOMPRESSED_EVENTS

EVENT_COUNT = MAX_UNCOMPRESSED_EVENTS + 1
TRACE_CELL = f"""
from mcp_kit.protocol.events import Event
trace = kit.Trace(Event("stderr", "server", f"</script> é {{n}}.") for n in range({EVENT_COUNT}))
trace.show(-1)
"""


def test_compressed_stepper_displayed_twice_displays_every_event(cell_runner):
    first_output, second_output = cell_runner(TRACE_CELL, "trace")
    expect(first_output.locator(".count")).to_have_text(f"Event {EVENT_COUNT} of {EVENT_COUNT}")
    expect(first_output.locator(".body")).to_have_text(f"</script> é {EVENT_COUNT - 1}.")
    second_output.get_by_role("searchbox").fill("é 4321.")
    expect(second_output.locator(".count")).to_have_text(f"Event 4322 of {EVENT_COUNT} (1 match)")
