"""Checks for `forecast_card`: a tool's page and its content security policy."""

import json
from typing import Any

from mcp.server.apps import APP_MIME_TYPE, EXTENSION_ID

from mcp_kit.grading import (
    CheckFailedError,
    Connection,
    Submission,
    assert_equal,
    check,
    coerce_to_dict,
    create_random,
    format_value,
)

from ..edge_values import (
    generate_line,
    generate_long_text,
)
from .app_tools import (
    assert_call_is_rejected,
    assert_unchanged_result,
    connect_with_apps,
    extract_ui_meta,
    get_ui_meta,
    get_visibility,
)

CARD_URI = "ui://forecast/card.html"
CARD_HTML = """<!doctype html>
<p>Waiting for the forecast.</p>
<script>
const send = message => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
addEventListener("message", ({ source, data }) => {
  if (source !== parent) return;
  if (data.id === 1) send({ method: "ui/notifications/initialized" });
  if (data.method === "ui/notifications/tool-result") {
    document.querySelector("p").textContent = data.params.content[0].text;
  }
});
const appInfo = { name: "forecast card", version: "1.0.0" };
const params = { protocolVersion: "2026-01-26", appInfo, appCapabilities: {} };
send({ id: 1, method: "ui/initialize", params });
</script>"""


def read_card(submission: Submission) -> Any:
    """Read the first content item of the forecast's page."""
    cause = "Register the page with `apps.add_html_resource`, and pass `apps` to the server."
    return submission.read_resource(CARD_URI).assert_success(cause).result.contents[0]


@check("forecast_card", "serves the page as an App")
def check_page_is_served(submission: Submission) -> None:
    extensions = list(submission.connection.server_capabilities.extensions or {})
    if EXTENSION_ID not in extensions:
        cause = "Create an `Apps()` object, and pass it to `MCPServer` in `extensions=[...]`."
        raise CheckFailedError(
            "the server's capabilities",
            f"the extension {EXTENSION_ID}",
            format_value(extensions),
            cause,
        )
    card = read_card(submission)
    cause = "`apps.add_html_resource` sets the MIME type that a host requires."
    assert_equal(f"the mimeType of {CARD_URI}", card.mime_type, APP_MIME_TYPE, cause)
    cause = "Serve `PAGE_HTML` without any change."
    assert_equal(f"the text of {CARD_URI}", getattr(card, "text", None), CARD_HTML, cause)


@check("forecast_card", "links only show_forecast to the page, and keeps both tools working")
def check_tool_is_linked(submission: Submission) -> None:
    uri = get_ui_meta(submission, "show_forecast").get("resourceUri")
    cause = "Register `show_forecast` with `@apps.tool(resource_uri=...)`."
    assert_equal("the resourceUri of show_forecast", uri, CARD_URI, cause)
    for tool_name in ("show_forecast", "list_cities"):
        if "model" not in get_visibility(submission, tool_name):
            raise CheckFailedError(
                f"the visibility of {tool_name}",
                'a list that contains "model"',
                format_value(get_visibility(submission, tool_name)),
                "A model must be able to call the tool. The default visibility allows that.",
            )
    meta = submission.get_tool("list_cities").meta
    cause = "`list_cities` has no page, so keep its `@server.tool()` decorator."
    if "ui://" in json.dumps(meta):
        raise CheckFailedError("the _meta of list_cities", "no page", format_value(meta), cause)
    generator = create_random("forecast_card")
    for connection, cities in [
        (submission.connection, ["Oslo", "Lima", "oslo", "", generate_long_text(generator)]),
        (connect_with_apps(submission), ["Oslo", generate_line(generator)]),
    ]:
        for city in cities:
            response = submission.call_tool("show_forecast", on=connection, city=city)
            forecast = f"It will be sunny in {city}."
            assert_unchanged_result(response, forecast, [forecast])
        response = submission.call_tool("list_cities", on=connection)
        assert_unchanged_result(response, ["Lima", "Oslo"], ["Lima", "Oslo"])
    for arguments in ({}, {"city": None}, {"city": 7}):
        assert_call_is_rejected(submission, submission.connection, "show_forecast", arguments)


@check("forecast_card", "declares each origin for its own purpose, and nothing else")
def check_policy_is_minimal(submission: Submission) -> None:
    ui_meta = extract_ui_meta(read_card(submission).meta)
    csp = dict(coerce_to_dict(ui_meta.get("csp")))
    for field_name, expected, cause in [
        ("connectDomains", ["https://api.example.com"], "Only the origin of fetch() belongs here."),
        ("resourceDomains", ["https://icons.example.com"], "Only the images' origin belongs here."),
        ("frameDomains", [], "The page embeds no frame."),
        ("baseUriDomains", [], "The page sets no base URI."),
    ]:
        origins = csp.pop(field_name, None) or []
        # An origin is the same with or without the default port of HTTPS.
        domains = sorted({str(origin).removesuffix("/").removesuffix(":443") for origin in origins})
        assert_equal(f"{field_name} in the _meta.ui.csp of {CARD_URI}", domains, expected, cause)
    cause = "A host reads only the fields of `ResourceCsp`, so declare no other."
    assert_equal(f"the other fields in the _meta.ui.csp of {CARD_URI}", csp, {}, cause)
    cause = "The page needs no browser permission, so do not request one."
    permissions = ui_meta.get("permissions") or {}
    assert_equal(f"the _meta.ui.permissions of {CARD_URI}", permissions, {}, cause)
    cause = "The page needs no origin of its own, so do not pass `domain`."
    assert_equal(f"the _meta.ui.domain of {CARD_URI}", ui_meta.get("domain"), None, cause)
    response = submission.send_request("resources/list", Connection.list_resources)
    cause = f"Only {CARD_URI} needs a policy, so declare nothing for another page."
    for resource in response.assert_success().result.resources:
        if str(resource.uri) != CARD_URI:
            ui_meta = extract_ui_meta(resource.meta)
            values = [*coerce_to_dict(ui_meta.get("csp")).values()]
            values += [ui_meta.get("domain"), ui_meta.get("permissions")]
            subject = f"the origins and the permissions in the _meta.ui of {resource.uri}"
            assert_equal(subject, [value for value in values if value], [], cause)
