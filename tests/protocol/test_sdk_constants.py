"""The literals that avoid a slow import of the SDK equal the SDK's constants."""

import subprocess
import sys

import pytest
from mcp.client import stdio
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.shared import inbound, subscriptions

from mcp_kit.process import default_environment
from mcp_kit.protocol.masking import Masker
from mcp_kit.protocol.meta import SUBSCRIPTION_ID_META_KEY
from tests.support.traces import make_request, wrap_in_http


def test_subscription_id_meta_key_equals_sdk_constant():
    assert SUBSCRIPTION_ID_META_KEY == subscriptions.SUBSCRIPTION_ID_META_KEY


def test_default_environment_with_shell_function_equals_sdk_environment(monkeypatch):
    monkeypatch.setenv(stdio.DEFAULT_INHERITED_ENV_VARS[0], "() { :; }")
    assert default_environment.INHERITED_VARIABLE_NAMES == stdio.DEFAULT_INHERITED_ENV_VARS
    assert default_environment.get_default_environment() == stdio.get_default_environment()


def test_masker_sdk_header_names_masks_only_session_id():
    protocol_headers = {
        inbound.MCP_PROTOCOL_VERSION_HEADER: "2026-07-28",
        inbound.MCP_METHOD_HEADER: "tools/call",
        inbound.MCP_NAME_HEADER: "forecast",
    }
    headers = protocol_headers | {MCP_SESSION_ID_HEADER: "abc"}
    event = wrap_in_http(make_request(1, "ping"), **headers)
    (masked_event,) = Masker(protocol_headers.values()).mask_events([event])
    assert masked_event.http.headers == protocol_headers | {MCP_SESSION_ID_HEADER: "[masked-1]"}


@pytest.mark.parametrize("module", ["cli", "learner.commands", "tracing.recording_file"])
def test_import_of_command_module_does_not_load_mcp_types(module):
    script = f"import sys, mcp_kit.{module}; assert 'mcp_types' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
