"""MCP Apps in JupyterLab: interaction, the sandbox, and pages that exceed a limit."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.system import ROOT

STOCK_CELL = "from mcp_kit.servers import stock\n"
PAGE_CELL = f"""
import runpy
from mcp_kit.host.apps import session
pages = runpy.run_path({str(ROOT / "tests" / "support" / "app_pages.py")!r})
build_page, create_page_server = pages["build_page"], pages["create_page_server"]
session.INITIALIZE_TIMEOUT_SECONDS, session.HEARTBEAT_TIMEOUT_SECONDS = 15, 10
"""
ISOLATION_SCRIPT = """
const attempts = {
  proxy: () => parent.document.title,
  notebook: () => top.document.title,
  application: () => top.jupyterapp.name,
  cookie: () => document.cookie,
  storage: () => localStorage.length,
  topNavigation: () => { top.location = UNDECLARED + "/top" },
  proxyNavigation: () => { parent.location = UNDECLARED + "/proxy" },
  popup: () => open(UNDECLARED + "/popup").closed,
  fetch: () => fetch(UNDECLARED + "/fetch", {mode: "no-cors"}),
  image: () => Object.assign(new Image(), {src: UNDECLARED + "/image"}).decode(),
  script: () => import(UNDECLARED + "/script"),
  declared: () => fetch(DECLARED + "/declared", {mode: "no-cors"}),
};
const allowed = [];
for (const [name, attempt] of Object.entries(attempts)) {
  try { await attempt(); allowed.push(name) } catch {}
}
const {error} = await request(2, "tools/call", {name: "erase"});
const report = {allowed, code: error.code, base: document.baseURI, referrer: document.referrer};
document.body.append(Object.assign(document.createElement("output"), {value: JSON.stringify(report)}));
"""


@pytest.fixture
def origin_factory():
    """A function that starts a loopback server, and returns its origin and the requested paths."""
    servers = []

    def start_server():
        paths = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                paths.append(self.path)
                self.send_response(200)
                self.end_headers()

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.05], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}", paths

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


def get_app_page(panel):
    return panel.frame_locator("iframe").frame_locator("iframe")


def click_button(container, name):
    container.get_by_role("button", name=name, exact=True).click()


def build_page_cell(script, csp=None, setup=""):
    server = f"create_page_server(build_page({script!r}), {csp!r})"
    return f"{PAGE_CELL}{setup}\napp = kit.render_app({server}, 'show')\napp"


def test_app_button_after_approval_updates_page_and_stepper(lab, cell_runner):
    (panel,) = cell_runner(
        STOCK_CELL + "kit.render_app(stock.create_server(), 'show_stock', {'item': 'pencils'})"
    )
    page = get_app_page(panel)
    expect(page.get_by_role("status")).to_have_text("3 in stock")
    body_height = page.locator("body").evaluate("body => body.offsetHeight")
    expect(panel.locator("iframe")).to_have_css("height", f"{body_height}px")
    click_button(page, "Add one")
    expect(panel).to_contain_text("stock: add_stock(item='pencils')")
    click_button(panel, "Refuse")
    expect(page.get_by_role("alert")).to_contain_text("not approved")
    click_button(page, "Add one")
    click_button(panel, "Approve")
    expect(page.get_by_role("status")).to_have_text("4 in stock")
    panel.get_by_text("Every message of this App").click()
    expect(panel.locator(".lanes b")).to_have_text(["user", "app", "host", "server"])
    lab.set_theme("Dark")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    lab.set_theme("Light")


def test_explorer_with_app_tool_displays_interactive_page(cell_runner):
    (panel,) = cell_runner(STOCK_CELL + "kit.explore(stock.create_server())")
    panel.get_by_label("item").fill("notebooks")
    click_button(panel, "Send")
    page = get_app_page(panel)
    expect(page.get_by_role("status")).to_have_text("12 in stock")
    click_button(page, "Add one")
    click_button(panel, "Approve")
    expect(page.get_by_role("status")).to_have_text("13 in stock")


def test_chat_with_app_tool_displays_interactive_page(cell_runner):
    (panel,) = cell_runner(STOCK_CELL + "kit.chat(kit.Host({'stock': stock.create_server()}))")
    panel.get_by_label("You", exact=True).fill('call show_stock {"item": "pencils"}')
    click_button(panel, "Ask")
    click_button(panel, "Approve")
    page = get_app_page(panel)
    expect(page.get_by_role("status")).to_have_text("3 in stock")
    click_button(page, "Add one")
    click_button(panel, "Approve")
    expect(page.get_by_role("status")).to_have_text("4 in stock")


def test_published_app_built_with_official_package_works_unchanged(cell_runner, peers_directory):
    command = [
        str(peers_directory / "node" / "bin" / "node"),
        str(peers_directory / "node_modules" / ".bin" / "mcp-server-basic-vanillajs"),
        "--stdio",
    ]
    (panel,) = cell_runner(f"kit.render_app({command!r}, 'get-time')")
    page = get_app_page(panel)
    server_time = page.locator("#server-time")
    expect(server_time).to_contain_text("Z")
    first_time = server_time.inner_text()
    page.locator("#get-time-btn").click()
    click_button(panel, "Approve")
    expect(server_time).not_to_have_text(first_time)
    expect(server_time).to_contain_text("Z")
    page.locator("#send-message-btn").click()
    page.locator("#send-log-btn").click()
    page.locator("#open-link-btn").click()
    expect(panel.locator(".mcp-card b")).to_have_text(
        ["The page proposes a message:", "The page logs:", "The page offers a link:"]
    )


def test_page_in_sandbox_connects_only_to_its_declared_origin(cell_runner, origin_factory):
    declared_origin, declared_paths = origin_factory()
    undeclared_origin, undeclared_paths = origin_factory()
    constants = f"const DECLARED = {declared_origin!r}, UNDECLARED = {undeclared_origin!r};"
    cell = build_page_cell(constants + ISOLATION_SCRIPT, {"connectDomains": [declared_origin]})
    (panel,) = cell_runner(cell)
    report = json.loads(get_app_page(panel).locator("output").inner_text())
    assert report == {
        "allowed": ["declared"],
        "code": -32602,
        "base": "about:srcdoc",
        "referrer": "",
    }
    expect(panel).to_contain_text("The page may not call 'erase'")
    expect(panel).to_contain_text(f"The content security policy blocked {undeclared_origin}")
    assert declared_paths == ["/declared"]
    assert undeclared_paths == []


@pytest.mark.parametrize(
    "script",
    [
        "location = URL",
        "document.head.innerHTML = `<meta http-equiv=refresh content='0;url=${URL}'>`",
    ],
    ids=["location", "refresh"],
)
def test_page_that_navigates_itself_is_stopped_before_any_request(
    script, cell_runner, origin_factory
):
    origin, paths = origin_factory()
    (panel,) = cell_runner(build_page_cell(f"const URL = {origin!r}; {script}"))
    expect(panel).to_contain_text("it tried to navigate its frame")
    assert paths == []


def test_page_that_declares_notebook_origin_is_not_loaded(lab, cell_runner):
    cell_runner("pass")
    origin = lab.page.evaluate("location.origin")
    (panel,) = cell_runner(build_page_cell("", {"connectDomains": [origin]}))
    expect(panel).to_contain_text("which matches the Jupyter server")


@pytest.mark.parametrize(
    ("script", "expected_text"),
    [
        ("setInterval(() => { for (let i = 0; i < 200; i++) send({method: 'x'}) })", "more than 500 messages"),
        ("while (true) send({method: 'x'})", "The page was stopped"),
        ("send({method: 'x'.repeat(2 ** 21)})", "a message of more than 1,048,576 characters"),
        ("top.postMessage('x', '*')", "posted a message to the notebook's window"),
        ("while (true) {}", "it stopped responding"),
    ],
    ids=["flood", "blocking-flood", "oversized-message", "bypass", "busy-loop"],
)  # fmt: skip
def test_page_that_violates_limit_is_stopped_and_notebook_remains_usable(
    script, expected_text, cell_runner
):
    setup = "session.HEARTBEAT_TIMEOUT_SECONDS = 3" if script.startswith("while") else ""
    (panel,) = cell_runner(build_page_cell(script, setup=setup))
    expect(panel).to_contain_text(expected_text)
    expect(panel.locator("iframe")).to_have_count(0)
    (panel,) = cell_runner(build_page_cell("document.body.append('A later App works')"))
    expect(get_app_page(panel).locator("body")).to_contain_text("A later App works")


def test_page_with_syntax_error_reports_error_and_timeout_and_can_reload(cell_runner):
    cell = build_page_cell("let let = ;", setup="session.INITIALIZE_TIMEOUT_SECONDS = 2")
    (panel,) = cell_runner(cell)
    expect(panel).to_contain_text("A script in the page failed: Uncaught SyntaxError")
    expect(panel).to_contain_text("it did not send ui/initialize within 2 seconds")
    expect(panel.locator("iframe")).to_have_count(0)
    click_button(panel, "Reload the page")
    expect(panel.locator("iframe")).to_have_count(1)
