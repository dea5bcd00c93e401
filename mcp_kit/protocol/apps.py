"""The metadata of the MCP Apps extension: a tool's page and visibility, and a page's policy."""

import base64
import re
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from mcp_kit import limits
from mcp_kit.errors import LimitExceededError, ServerError
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list
from mcp_kit.text import truncate_text

APPS_VERSION = "2026-01-26"
APPS_SPEC_URL = (
    "https://github.com/modelcontextprotocol/ext-apps/blob/main/specification/2026-01-26/apps.mdx"
)
# Literals, because importing `mcp.server.apps` is slow. A test compares them with the SDK's.
APPS_EXTENSION_ID = "io.modelcontextprotocol/ui"
APP_MIME_TYPE = "text/html;profile=mcp-app"

MAX_PAGE_BYTES = 8 * limits.MEGABYTE
MAX_DOMAIN_COUNT = 100
MAX_QUOTED_CHARACTERS = 100

# Each directive has its fixed sources, and the field of `_meta.ui.csp` that extends them. 'self' is
# omitted, because a browser may resolve it to the notebook's origin.
_SOURCES_BY_DIRECTIVE = {
    "default-src": ([], ""),
    "script-src": (["'unsafe-inline'"], "resourceDomains"),
    "style-src": (["'unsafe-inline'"], "resourceDomains"),
    "img-src": (["data:"], "resourceDomains"),
    "media-src": (["data:"], "resourceDomains"),
    "font-src": ([], "resourceDomains"),
    "connect-src": ([], "connectDomains"),
    "frame-src": ([], "frameDomains"),
    "base-uri": ([], "baseUriDomains"),
    "object-src": ([], ""),
    "form-action": ([], ""),
}
_DOMAIN_FIELDS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")
_LOCAL_SCHEMES = ("blob:", "data:")
# A wildcard needs two labels after it, so that it cannot match a whole top-level domain.
_ORIGIN_PATTERN = re.compile(
    r"(https?|wss?)://(\*\.[a-z0-9-]+\.)?[a-z0-9-]+(\.[a-z0-9-]+)*(:[0-9]{1,5})?(/[\w./~%@-]*)?",
    re.ASCII | re.IGNORECASE,
)
_LOOPBACK_HOST_PATTERN = re.compile(r"(.+\.)?localhost|127(\.\d+){3}|0\.0\.0\.0|::1")
_DEFAULT_PORTS = {80, 443}


@dataclass(frozen=True)
class AppPage:
    """A validated `ui://` resource.

    Attributes:
        uri: The resource's URI.
        html: The HTML document.
        domains: The nonempty lists of `_meta.ui.csp`, by field name.
        prefers_border: Whether the host should draw a border around the page.
    """

    uri: str
    html: str
    domains: dict[str, list[str]]
    prefers_border: bool

    def build_security_policy(self) -> str:
        """Build the page's content security policy.

        Returns:
            A policy that allows inline scripts and styles, and only the declared domains.
        """
        directives = []
        for directive, (fixed_sources, field_name) in _SOURCES_BY_DIRECTIVE.items():
            sources = [*fixed_sources, *self.domains.get(field_name, [])] or ["'none'"]
            directives.append(" ".join([directive, *dict.fromkeys(sources)]))
        return "; ".join(directives)

    def find_domain_matching(self, origin: str) -> str:
        """Find a declared domain that would let the page send requests to an origin.

        Args:
            origin: An origin, such as the notebook's.

        Returns:
            The first such domain, or "". All names of the loopback interface are equivalent.
        """
        host, port = _split_origin(origin)
        for domains in self.domains.values():
            for domain in domains:
                domain_host, domain_port = _split_origin(domain)
                is_subdomain = domain_host.startswith("*.") and host.endswith(domain_host[1:])
                if domain_port == port and (domain_host == host or is_subdomain):
                    return domain
        return ""


def get_page_uri(tool_meta: JsonObject | None) -> str:
    """Return the URI of a tool's page.

    Args:
        tool_meta: The tool's `_meta`.

    Returns:
        `ui.resourceUri` or its deprecated form `ui/resourceUri`, or "" if the tool has no page.
    """
    uri = _get_ui_meta(tool_meta).get("resourceUri")
    uri = uri or coerce_to_dict(tool_meta).get("ui/resourceUri")
    return uri if isinstance(uri, str) else ""


def is_tool_visible(tool_meta: JsonObject | None, caller: Literal["model", "app"]) -> bool:
    """Apply the extension's visibility rule.

    Args:
        tool_meta: The tool's `_meta`.
        caller: The role that calls the tool.

    Returns:
        Whether `ui.visibility` is omitted, or is a list that contains `caller`.
    """
    visibility = _get_ui_meta(tool_meta).get("visibility")
    return visibility is None or (isinstance(visibility, list) and caller in visibility)


def parse_app_page(uri: str, result: JsonObject) -> AppPage:
    """Validate the result of reading a `ui://` resource.

    Args:
        uri: The URI that was requested.
        result: The result of `resources/read`.

    Returns:
        The page.

    Raises:
        ServerError: The result has no HTML document, or declares an invalid domain.
        LimitExceededError: The document or a list of domains is too large.
    """
    subject = f"The page {truncate_text(uri, MAX_QUOTED_CHARACTERS)}"
    contents = coerce_to_dict_list(result.get("contents"))
    content = next(filter(_has_app_mime_type, contents), None)
    if content is None:
        mime_types = [content.get("mimeType") for content in contents]
        raise ServerError(
            f"{subject} must have the mimeType {APP_MIME_TYPE!r}, "
            f"but resources/read returned {_quote_value(mime_types)}."
        )
    ui_meta = _get_ui_meta(content.get("_meta"))
    return AppPage(
        uri=uri,
        html=_decode_html(content, subject),
        domains=_parse_domains(ui_meta.get("csp"), subject),
        prefers_border=ui_meta.get("prefersBorder") is not False,
    )


def _get_ui_meta(meta: object) -> JsonObject:
    return coerce_to_dict(coerce_to_dict(meta).get("ui"))


def _quote_value(value: object) -> str:
    return truncate_text(repr(value), MAX_QUOTED_CHARACTERS)


def _has_app_mime_type(content: JsonObject) -> bool:
    return re.sub(r'[ "]', "", str(content.get("mimeType"))).lower() == APP_MIME_TYPE


def _decode_html(content: JsonObject, subject: str) -> str:
    try:
        if "blob" in content:
            document = base64.b64decode("".join(content["blob"].split()), validate=True)
        else:
            document = content["text"].encode()
        html = document.decode("utf-8-sig")
    except ValueError:
        raise ServerError(f"{subject} must be UTF-8 HTML, as text or as a Base64 blob.") from None
    if len(document) > MAX_PAGE_BYTES:
        raise LimitExceededError(
            f"{subject} has {len(document):,} bytes. "
            f"The limit is {MAX_PAGE_BYTES // limits.MEGABYTE} MB."
        )
    if not html.strip():
        raise ServerError(f"{subject} is empty.")
    return html


def _parse_domains(csp: Any, subject: str) -> dict[str, list[str]]:
    if not isinstance(csp, dict | None):
        raise ServerError(f"{subject} has a _meta.ui.csp of {_quote_value(csp)}, not an object.")
    domains_by_field = {}
    for field_name in _DOMAIN_FIELDS:
        domains = coerce_to_dict(csp).get(field_name)
        if not isinstance(domains, list | None):
            raise ServerError(
                f"{subject} has a {field_name} of {_quote_value(domains)}, not a list."
            )
        if not domains:
            continue
        if len(domains) > MAX_DOMAIN_COUNT:
            raise LimitExceededError(
                f"{subject} declares {len(domains):,} {field_name}. "
                f"The limit is {MAX_DOMAIN_COUNT}."
            )
        for domain in domains:
            if not _is_valid_domain(domain, field_name):
                raise ServerError(
                    f"{subject} declares {_quote_value(domain)} in {field_name}, which is not an "
                    "origin such as 'https://api.example.com' or 'https://*.example.com'."
                )
        domains_by_field[field_name] = domains
    return domains_by_field


def _is_valid_domain(domain: object, field_name: str) -> bool:
    if domain in _LOCAL_SCHEMES:
        return field_name in ("connectDomains", "resourceDomains")
    match = _ORIGIN_PATTERN.fullmatch(domain) if isinstance(domain, str) else None
    return match is not None and int((match[4] or ":0")[1:]) < 2**16


def _split_origin(origin: str) -> tuple[str, int | None]:
    """Return the host and the port. A policy for port 80 also allows 443, so both become None."""
    parts = urlsplit(origin)
    host = parts.hostname or ""
    if _LOOPBACK_HOST_PATTERN.fullmatch(host):
        host = "localhost"
    return host, None if parts.port in _DEFAULT_PORTS else parts.port
