"""Step checks for lesson 18: a tool's page, its visibility and the page's policy."""

from collections.abc import Callable
from typing import Any

from mcp.server import MCPServer
from mcp.server.apps import APP_MIME_TYPE
from mcp_types import Tool

from mcp_kit.grading import JsonObject, assert_equal, coerce_to_dict, open_submission, step_check

MAP_URI = "ui://maps/view.html"


def create_tool(name: str, meta: JsonObject | None) -> Tool:
    """Create a tool's definition with the given `_meta`."""
    return Tool.model_validate({"name": name, "inputSchema": {"type": "object"}, "_meta": meta})


@step_check("18-find-page")
def check_page_uri_is_found(get_page_uri: Callable[..., Any]) -> None:
    cause = 'Read the key "resourceUri" with `get`, because a tool may have no page.'
    cases: list[tuple[JsonObject | None, str | None]] = [
        ({"ui": {"resourceUri": "ui://a/one.html"}}, "ui://a/one.html"),
        ({"ui": {"visibility": ["app"], "resourceUri": "ui://b/two.html"}}, "ui://b/two.html"),
        ({"ui": {"visibility": ["app"]}}, None),
        (None, None),
    ]
    for meta, expected in cases:
        actual = get_page_uri(create_tool("show", meta))
        assert_equal(f"get_page_uri(a tool with _meta={meta})", actual, expected, cause)


@step_check("18-model-tools")
def check_model_tools_are_listed(list_model_tools: Callable[..., Any]) -> None:
    cause = 'Keep a tool if it declares no visibility, or if its visibility contains "model".'
    cases: list[tuple[JsonObject | None, bool]] = [
        ({"ui": {"visibility": ["model"]}}, True),
        ({"ui": {"visibility": ["app"]}}, False),
        ({"ui": {"visibility": ["app", "model"]}}, True),
        ({"ui": {"visibility": []}}, False),
        ({"ui": {"resourceUri": "ui://a/one.html"}}, True),
        ({"other": 1}, True),
        (None, True),
    ]
    for meta, is_visible in cases:
        tools = [create_tool("first", meta), create_tool("second", {"ui": {}})]
        expected = ["first", "second"] if is_visible else ["second"]
        description = f"list_model_tools([first with _meta={meta}, second with no visibility])"
        assert_equal(description, list_model_tools(tools), expected, cause)


@step_check("18-declare-origin")
def check_origin_is_declared(server: MCPServer[Any]) -> None:
    with open_submission(server) as submission:
        cause = "Register the page on an `Apps()` object, and pass that in `extensions=[...]`."
        page = submission.read_resource(MAP_URI).assert_success(cause).result.contents[0]
    assert_equal(f"the mimeType of {MAP_URI}", page.mime_type, APP_MIME_TYPE, cause)
    csp = coerce_to_dict(coerce_to_dict(coerce_to_dict(page.meta).get("ui")).get("csp"))
    declared_domains = {name: domains for name, domains in csp.items() if domains}
    expected = {"frameDomains": ["https://maps.example.com"]}
    cause = "Pass `csp=ResourceCsp(...)`, with only the field that allows a nested frame."
    assert_equal(f"the _meta.ui.csp of {MAP_URI}", declared_domains, expected, cause)
