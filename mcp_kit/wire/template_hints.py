"""Hints for a resource URI that fails to match a template because of a reserved character."""

import re
from collections.abc import Iterable, Iterator

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import DEFAULT_RESOURCE_SECURITY
from mcp.shared.uri_template import InvalidUriTemplate, UriTemplate
from mcp_types import INVALID_PARAMS

from mcp_kit import sdk_internals
from mcp_kit.protocol.events import coerce_to_dict
from mcp_kit.tracing.trace import Trace
from mcp_kit.wire.endpoints import Endpoint, InProcessEndpoint, SubprocessEndpoint

_RESOURCE_DECORATOR_PATTERN = re.compile(r"""\.resource\(\s*(?:uri=)?["']([^"'\n]+)["']""")


def iterate_uri_templates(endpoint: Endpoint, trace: Trace) -> Iterator[str]:
    """Find the URI templates that are known without sending the server another request.

    Args:
        endpoint: The server. A server object is inspected, and a server file is searched.
        trace: The conversation, which may contain a `resources/templates/list` result.

    Yields:
        The text of each template.
    """
    if isinstance(endpoint, InProcessEndpoint) and isinstance(endpoint.server, MCPServer):
        yield from sdk_internals.get_uri_templates(endpoint.server)
        return
    if isinstance(endpoint, SubprocessEndpoint) and endpoint.script and endpoint.script.is_file():
        yield from _RESOURCE_DECORATOR_PATTERN.findall(
            endpoint.script.read_text("utf-8", errors="replace")
        )
    for message in trace.messages:
        template_entries = message.result.get("resourceTemplates")
        if isinstance(template_entries, list):
            for entry in template_entries:
                yield str(coerce_to_dict(entry).get("uriTemplate"))


def get_resource_uri_hint(error: BaseException, templates: Iterable[str]) -> str:
    """Explain a failed `resources/read` whose URI contains an unencoded template value.

    Args:
        error: Any error. Only a resource-not-found `MCPError` has a hint.
        templates: The server's known URI templates.

    Returns:
        The hint, or "" when a template does not explain the error.
    """
    if not isinstance(error, MCPError) or error.code != INVALID_PARAMS:
        return ""
    uri = error.data.get("uri") if isinstance(error.data, dict) else None
    if not isinstance(uri, str):
        return ""
    hint = ""
    for template_text in templates:
        try:
            template = UriTemplate.parse(template_text)
            if template.match(uri) is not None:
                return ""
            hint = hint or _get_template_hint(template, template_text, uri)
        except InvalidUriTemplate:
            continue
    return hint


def _get_template_hint(template: UriTemplate, template_text: str, uri: str) -> str:
    for name in reversed(template.variable_names):
        reserved_text = template_text.replace(f"{{{name}}}", f"{{+{name}}}")
        values = UriTemplate.parse(reserved_text).match(uri)
        # The SDK rejects `..` and absolute paths in either spelling, so neither fix would work.
        if values is not None and DEFAULT_RESOURCE_SECURITY.validate(values) is None:
            return (
                f"In the template {template_text}, {{{name}}} does not match a slash or another "
                f"reserved character. Read {template.expand(values)}, or declare the template as "
                f"{reserved_text}."
            )
    return ""
