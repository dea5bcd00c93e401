"""Maps each error that an endpoint reports to a cause and a hint."""

from dataclasses import dataclass
from http import HTTPStatus

import openai


@dataclass(frozen=True)
class ErrorCause:
    """One category of endpoint errors.

    Attributes:
        reason: A predicate whose subject is the endpoint. `{name}` is the model's name.
        hint: A sentence that states the fix.
    """

    reason: str
    hint: str


_CONTEXT_OVERFLOW = ErrorCause(
    "reports that the conversation is too long for {name}",
    "Start a new conversation with host.clear_history(), or connect fewer tools.",
)
_NO_CREDIT = ErrorCause(
    "reports that the account has no credit",
    "Add credit at the provider, or use kit.LocalModel(), which needs no account.",
)
_RATE_LIMIT = ErrorCause("reports a rate limit", "Wait a minute, and retry.")
_SERVER_ERROR = ErrorCause(
    "had a server error", "Retry. If the error persists, read the server's log or status page."
)
_BAD_REQUEST = ErrorCause(
    "rejected the request", "Check that {name} supports tool calls at this endpoint."
)
_STREAM_ERROR = ErrorCause("reported an error", "Resolve that cause, and retry.")

# The keys are values of `error.code` or, for llama.cpp, of `error.type`.
CAUSES_BY_CODE = {
    "context_length_exceeded": _CONTEXT_OVERFLOW,
    "exceed_context_size_error": _CONTEXT_OVERFLOW,
    "insufficient_quota": _NO_CREDIT,
    "rate_limit_exceeded": _RATE_LIMIT,
    "model_not_found": ErrorCause(
        "has no model called {name} that this account may use",
        "Pass a name from model.client.models.list().",
    ),
    "DeploymentNotFound": ErrorCause(
        "has no deployment called {name}",
        "Use the deployment's name from the Azure portal, which may differ from the model's.",
    ),
}
CAUSES_BY_STATUS: dict[int, ErrorCause] = {
    HTTPStatus.PAYMENT_REQUIRED: ErrorCause("requires payment", _NO_CREDIT.hint),
    HTTPStatus.FORBIDDEN: ErrorCause(
        "denied access", "Check that this account, region and network may use {name}."
    ),
    HTTPStatus.NOT_FOUND: ErrorCause(
        "has no model called {name}, or base_url is incorrect",
        "Check both. base_url usually ends in /v1, and Ollama needs `ollama pull` first.",
    ),
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: _CONTEXT_OVERFLOW,
    HTTPStatus.TOO_MANY_REQUESTS: _RATE_LIMIT,
}


def find_coded_cause(error: openai.APIError) -> ErrorCause | None:
    """Look up an error's `code` and `type`.

    Args:
        error: An error that the endpoint reported.

    Returns:
        The cause, or None if neither field identifies one.
    """
    return CAUSES_BY_CODE.get(str(error.code)) or CAUSES_BY_CODE.get(str(error.type))


def get_error_cause(error: openai.APIError) -> ErrorCause:
    """Classify an error by its code, or else by its HTTP status.

    Args:
        error: An error that the endpoint reported.

    Returns:
        The cause.
    """
    cause = find_coded_cause(error)
    if cause:
        return cause
    if not isinstance(error, openai.APIStatusError):
        return _STREAM_ERROR
    if error.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return _SERVER_ERROR
    return CAUSES_BY_STATUS.get(error.status_code, _BAD_REQUEST)
