"""`kit.render_app` and the host's side of a page, with relay events instead of a browser."""

import json
import threading

import pytest
from mcp.server import apps as sdk_apps

import mcp_kit as kit
from mcp_kit.host.apps import session as app_session
from mcp_kit.protocol import apps
from mcp_kit.servers import stock
from tests.support.app_pages import create_page_server
from tests.support.waiting import wait_until

ADD_PENCIL = {"name": "add_stock", "arguments": {"item": "pencils"}}


class FakeFrame:
    """Exchanges relay events with a panel's session, as the browser does."""

    def __init__(self, panel):
        self.panel = panel
        self.events = []
        panel.session.send_relay_event = self.events.append
        self.send_event("ready", environment={"origin": "http://localhost:8888", "width": 500})

    def send_event(self, event_type, **fields):
        self.panel.session.receive_relay_events([{"type": event_type, "frameId": "a", **fields}])

    def send_message(self, **fields):
        self.send_event("message", text=json.dumps({"jsonrpc": "2.0", **fields}))

    def get_messages(self):
        return [json.loads(event["text"]) for event in self.events if event["type"] == "message"]

    def wait_for_message(self, **fields):
        def find_message():
            return next(
                (message for message in self.get_messages() if fields.items() <= message.items()),
                None,
            )

        return wait_until(find_message)

    def send_request(self, request_id, method, params):
        self.send_message(id=request_id, method=method, params=params)
        return self.wait_for_message(id=request_id)

    def complete_handshake(self):
        self.send_request(0, "ui/initialize", {})
        self.send_message(method="ui/notifications/initialized")
        self.wait_for_message(method="ui/notifications/tool-result")
        return self


@pytest.fixture
def open_stock_app():
    panels = []

    def open_app(**options):
        server = stock.create_server()
        panels.append(kit.render_app(server, "show_stock", {"item": "pencils"}, **options))
        return panels[-1]

    yield open_app
    for panel in panels:
        panel.close()


def list_called_tools(panel):
    return [
        message.params["name"] for message in panel.trace.messages if message.method == "tools/call"
    ]


def test_extension_constants_match_sdk():
    assert apps.APPS_EXTENSION_ID == sdk_apps.EXTENSION_ID
    assert apps.APP_MIME_TYPE == sdk_apps.APP_MIME_TYPE


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_render_app_trace_has_app_lane_and_passes_lint_and_round_trips(
    mode, open_stock_app, tmp_path
):
    panel = open_stock_app(mode=mode, approve=lambda call: True)
    assert (
        panel.simulate_request("tools/call", ADD_PENCIL)["result"]["structuredContent"]["count"]
        == 4
    )
    assert apps.APPS_EXTENSION_ID in "".join(
        message.text for message in panel.trace.messages if message.sender == "client"
    )
    assert "app -> host: ui/initialize" in repr(panel.trace)
    assert "host -> app: tool-result" in repr(panel.trace)
    assert "starts its handshake" in panel.trace.show(at="ui/initialize").html
    assert panel.trace.reply("ui/initialize").result["protocolVersion"] == "2026-01-26"
    assert list(panel.trace.lint()) == []
    path = tmp_path / "app.jsonl"
    panel.trace.save(path)
    assert json.loads(path.read_text().splitlines()[0])["version"] == 2
    assert repr(kit.Trace.load(path)) == repr(panel.trace)


def test_trace_with_secret_in_page_message_is_masked(open_stock_app):
    panel = open_stock_app()
    panel.simulate_request("ping", {"password": "hunter2-hunter2"})
    assert "ping" in repr(panel.trace)
    assert "hunter2" not in panel.trace.show().html


@pytest.mark.parametrize(
    "domain",
    ["*", "https:", "https://*", "https://*.com", "'unsafe-eval'", "a.example", "https://a.example; script-src *",
     "https://a.example *", "https://a.example\n", "https://a.example,b", "https://a.example:*",
     "https://a.example:99999", "https://é.example", "file:///", "blob:", "", None, 7, ["a"]],
)  # fmt: skip
def test_parse_app_page_with_invalid_domain_raises_error(domain):
    meta = {"ui": {"csp": {"frameDomains": [domain]}}}
    result = {"contents": [{"mimeType": apps.APP_MIME_TYPE, "text": "<p>", "_meta": meta}]}
    with pytest.raises(kit.ServerError, match="in frameDomains, which is not an origin"):
        apps.parse_app_page("ui://a", result)


def test_security_policy_lists_each_domain_only_in_its_directives():
    csp = {"connectDomains": ["wss://a.example:81"], "resourceDomains": ["https://*.b.example"]}
    panel = kit.render_app(create_page_server(b"\xef\xbb\xbf<p>", csp), "show")
    panel.close()
    sources = dict(directive.split(" ", 1) for directive in panel.security_policy.split("; "))
    assert sources["connect-src"] == "wss://a.example:81"
    assert sources["img-src"] == "data: https://*.b.example"
    assert sources["frame-src"] == sources["form-action"] == sources["default-src"] == "'none'"
    assert panel.session.app.page.html == "<p>"


@pytest.mark.parametrize(
    ("domain", "origin", "is_match"),
    [
        ("ws://127.0.0.1:8888", "http://localhost:8888", True),
        ("http://127.0.0.1:8889", "http://localhost:8888", False),
        ("http://*.Hub.example", "https://user.hub.example", True),
        ("https://hub.example:443/api/", "https://hub.example", True),
        ("https://*.ub.example", "https://hub.example", False),
    ],
)
def test_find_domain_matching_detects_notebook_origin(domain, origin, is_match):
    page = apps.AppPage("ui://a", "<p>", {"connectDomains": [domain]}, True)
    assert bool(page.find_domain_matching(origin)) == is_match


@pytest.mark.parametrize(
    ("options", "tool_name", "error_class", "expected_text"),
    [
        ({}, "missing", kit.NotFoundError, "have a page are: show"),
        ({}, "erase", kit.InvalidArgumentError, "has no _meta.ui.resourceUri"),
        ({"tool_uri": "other://a"}, "show", kit.ServerError, "must start with ui://"),
        ({"tool_uri": "ui://missing"}, "show", kit.ServerError, "Could not read the page"),
        ({"mime_type": "text/html"}, "show", kit.ServerError, "must have the mimeType"),
        ({"page": " "}, "show", kit.ServerError, "is empty"),
        ({"page": b"\xff"}, "show", kit.ServerError, "must be UTF-8"),
        ({"csp": {"connectDomains": "*"}}, "show", kit.ServerError, "not a list"),
        (
            {"page": "x" * (apps.MAX_PAGE_BYTES + 1)},
            "show",
            kit.LimitExceededError,
            "limit is 8 MB",
        ),
    ],
)
def test_render_app_with_invalid_page_raises_error(options, tool_name, error_class, expected_text):
    with pytest.raises(error_class, match=expected_text):
        kit.render_app(create_page_server(**{"page": "<p>", **options}), tool_name)


@pytest.mark.parametrize(
    ("method", "params", "expected_code"),
    [
        ("tools/call", {"name": "clear_stock", "arguments": {"item": "pencils"}}, -32602),
        ("tools/call", {"name": "missing"}, -32602),
        ("tools/call", {"name": ["add_stock"]}, -32602),
        ("tools/call", {"name": "add_stock", "arguments": []}, -32602),
        ("ui/open-link", {"url": "javascript:void(0)"}, -32000),
        ("ui/message", {"content": 7}, -32602),
        ("sampling/createMessage", {}, -32601),
    ],
)
def test_page_request_that_is_not_allowed_returns_error(
    method, params, expected_code, open_stock_app
):
    proposed_calls = []
    panel = open_stock_app(approve=proposed_calls.append)
    assert panel.simulate_request(method, params)["error"]["code"] == expected_code
    assert proposed_calls == []
    assert list_called_tools(panel) == ["show_stock"]


@pytest.mark.parametrize("policy", [lambda call: False, lambda call: "yes", lambda call: 1 / 0])
def test_page_call_without_true_from_policy_is_refused(policy, open_stock_app):
    panel = open_stock_app(approve=policy)
    assert "not approved" in panel.simulate_request("tools/call", ADD_PENCIL)["error"]["message"]
    assert list_called_tools(panel) == ["show_stock"]


def test_page_before_handshake_receives_no_notification_and_times_out(open_stock_app):
    frame = FakeFrame(open_stock_app())
    frame.send_message(method="ui/notifications/initialized")
    assert frame.send_request(1, "resources/list", {})["error"]["code"] == -32600
    frame.send_request(2, "ui/initialize", {})
    frame.send_event("environment", environment={"isDark": True, "width": 500})
    frame.send_event("timer", state="ui/initialize")
    assert frame.send_request(3, "resources/read", {"uri": stock.PAGE_URI})["result"]["contents"]
    assert [message.get("method") for message in frame.get_messages()] == [None] * 3
    frame.send_event("timer", state="ui/notifications/initialized")
    wait_until(
        lambda: "did not send ui/notifications/initialized" in frame.panel.error_banner.value
    )


def test_timer_queued_after_initialize_does_not_stop_page(open_stock_app):
    frame = FakeFrame(open_stock_app())
    text = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ui/initialize"})
    events = [{"type": "message", "text": text}, {"type": "timer", "state": "ui/initialize"}]
    frame.panel.session.receive_relay_events([event | {"frameId": "a"} for event in events])
    assert "result" in frame.send_request(2, "resources/list", {})


def test_approve_button_of_cancelled_call_does_not_approve_next_call(open_stock_app):
    frame = FakeFrame(open_stock_app()).complete_handshake()
    panel = frame.panel
    frame.send_message(id=1, method="tools/call", params=ADD_PENCIL)
    old_buttons = wait_until(lambda: panel.approval_buttons.children)
    frame.send_message(id=2, method="tools/call", params=ADD_PENCIL)
    frame.send_message(method="notifications/cancelled", params={"requestId": 1})
    wait_until(lambda: panel.approval_buttons.children != old_buttons)
    old_buttons[0].click()
    panel.approval_buttons.children[1].click()
    assert "error" in frame.wait_for_message(id=2)
    assert list_called_tools(panel) == ["show_stock"]


def test_page_over_its_limits_receives_errors_and_then_is_stopped(open_stock_app, monkeypatch):
    monkeypatch.setattr(app_session, "MAX_TOTAL_MESSAGES", 30)
    frame = FakeFrame(open_stock_app()).complete_handshake()
    frame.send_message(method="ui/notifications/size-changed", params={"height": 10**400})
    wait_until(lambda: frame.panel.frame.height == 600)
    for request_id in range(1, 18):
        frame.send_message(id=request_id, method="tools/call", params=ADD_PENCIL)
    assert "at most 16 pending" in frame.wait_for_message(id=17)["error"]["message"]
    for _ in range(30):
        frame.send_message(method="x")
    wait_until(lambda: "more than 30 messages" in frame.panel.error_banner.value)
    wait_until(lambda: not frame.panel.approval_buttons.children)


def test_page_with_malformed_messages_shows_escaped_notice_and_keeps_running(open_stock_app):
    frame = FakeFrame(open_stock_app()).complete_handshake()
    for fields in ({"id": [], "method": "ping"}, {"method": 7}, {"method": "a", "params": 7}, {}):
        frame.send_message(**fields)
    for text in ("[" * 1000, '"<b>text"'):
        frame.send_event("message", text=text)
    assert frame.send_request(1, "ping", {})["result"] == {}
    wait_until(lambda: "&lt;b&gt;text" in frame.panel.notice_output.value)
    assert "app -> host: invalid message" in repr(frame.panel.trace)


def test_close_sends_teardown_and_snapshot_omits_page(open_stock_app):
    frame = FakeFrame(open_stock_app()).complete_handshake()
    frame.panel.close()
    assert frame.get_messages()[-1]["method"] == "ui/resource-teardown"
    html = frame.panel.render_snapshot().html
    assert "pencils" in html and "<script" not in html
    with pytest.raises(kit.InvalidStateError, match="closed"):
        frame.panel.simulate_request("ping")


def test_chat_app_uses_host_policy_audit_log_and_question_input():
    with kit.Host(
        {"shop": stock.create_server()}, approve=lambda call: call.server == "shop"
    ) as host:
        chat = kit.chat(host)
        turn_panel = chat.send_question('call show_stock {"item": "pencils"}')
        (panel,) = wait_until(lambda: turn_panel.app_panels)
        wait_until(lambda: panel.session.is_active)
        assert "result" in panel.simulate_request("tools/call", ADD_PENCIL)
        events = [entry["event"] for entry in host.audit if entry["tool"] == "add_stock"]
        assert events == ["approved", "finished"]
        panel.simulate_request("ui/message", {"content": {"type": "text", "text": "Order more"}})
        assert chat.question_input.value == "Order more"
        assert len(chat.turn_panels) == 1
        chat.close()
        assert not panel.session.is_active


def test_explorer_with_invalid_page_shows_error_beside_result():
    panel = kit.explore(create_page_server("<p>", mime_type="text/html"))
    panel.call_tool("show")
    wait_until(lambda: panel.app_panel and "mimeType" in panel.app_panel.error_banner.value)
    wait_until(lambda: "shown" in panel.result_output.value)
    panel.entry_dropdown.value = "tool: erase"
    wait_until(lambda: not panel.app_container.children)
    panel.close()


def test_render_app_when_interrupted_stops_session_and_connection_threads(monkeypatch):
    def raise_interrupt(*arguments, **options):
        raise KeyboardInterrupt

    def list_new_thread_names():
        new_threads = set(threading.enumerate()) - earlier_threads
        return [thread.name for thread in new_threads if thread.name.startswith("mcp-kit")]

    earlier_threads = set(threading.enumerate())
    monkeypatch.setattr("mcp_kit.widgets.app.AppPanel", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        kit.render_app(stock.create_server(), "show_stock", {"item": "pencils"})
    wait_until(lambda: not list_new_thread_names())
