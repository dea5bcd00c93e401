"""Parses the URL of a model endpoint, in any of the forms that providers publish."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

from mcp_kit.errors import ModelError
from mcp_kit.host.models.chat_model import ModelApi

OPENAI_HOST = "api.openai.com"
AZURE_HOST_SUFFIXES = (
    ".openai.azure.com",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
)
_AZURE_URL_PATTERN = re.compile(r"(?P<resource>.+)/openai(?:/deployments/(?P<deployment>[^/]+))?")


@dataclass(frozen=True)
class EndpointUrl:
    """The parts of an endpoint's URL.

    Attributes:
        base_url: The URL without its query, its API path or a trailing slash.
        query: The query parameters, which every request must repeat.
        api: The API that the URL names, or else the default for its host.
        azure_resource_url: The resource's URL, if the endpoint is Azure's versioned API.
        azure_deployment: The deployment that the path names, if any.
    """

    base_url: str
    query: dict[str, str]
    api: ModelApi
    azure_resource_url: str | None = None
    azure_deployment: str | None = None


def parse_endpoint_url(url: str) -> EndpointUrl:
    """Parse a base URL, or the whole URL of a request.

    Args:
        url: The value of `base_url` or OPENAI_BASE_URL.

    Returns:
        Its parts.

    Raises:
        ModelError: `url` is not an HTTP URL, or is an Azure deployment without `api-version`.
    """
    # No message quotes the value, because it may be a key passed in the wrong position.
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.scheme in ("http", "https") and parts.port != 0
    except ValueError:
        raise ModelError("base_url (or OPENAI_BASE_URL) has an invalid host or port.") from None
    if not is_valid or not parts.hostname:
        raise ModelError(
            "base_url (or OPENAI_BASE_URL) must start with http:// or https:// and a host."
        )
    path = parts.path.rstrip("/")
    is_openai = f".{parts.hostname}".endswith(f".{OPENAI_HOST}")
    api = ModelApi.RESPONSES if is_openai else ModelApi.CHAT_COMPLETIONS
    for named_api in ModelApi:
        if path.endswith(f"/{named_api}"):
            path = path.removesuffix(f"/{named_api}")
            api = named_api
    query = dict(parse_qsl(parts.query))
    if not path and parts.hostname.endswith(AZURE_HOST_SUFFIXES):
        path = "/openai" if "api-version" in query else "/openai/v1"
    base_url = f"{parts.scheme}://{parts.netloc}{path}"

    match = _AZURE_URL_PATTERN.fullmatch(base_url)
    deployment = unquote(match["deployment"]) if match and match["deployment"] else None
    if match and "api-version" in query:
        return EndpointUrl(base_url, query, api, match["resource"], deployment)
    if deployment:
        raise ModelError(
            "base_url is an Azure deployment, so it must end in ?api-version=VERSION. Copy the "
            "deployment's whole target URI, or use https://RESOURCE.openai.azure.com/openai/v1."
        )
    return EndpointUrl(base_url, query, api)
