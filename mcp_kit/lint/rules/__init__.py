"""The lint rules, with one module for each subject.

To add a rule, write a `check_<behavior>` function with the `@register_rule` decorator in the module
of its subject. Then add a row to `RULE_CASES` in tests/lint/test_rules.py, and the rule id to the
table in docs/inspecting.md. A new module must be imported here.
"""

# The import order is the order of the findings for one event.
from mcp_kit.lint.rules import (  # noqa: I001
    input_required,  # input-required results and their retries
    client_features,  # sampling, elicitation and roots
    tool_schemas,  # inputSchema, outputSchema and $ref
    tool_results,  # structuredContent
    tool_definitions,  # tool names, order and descriptions
    tool_headers,  # the x-mcp-header annotation
    pagination,  # cursors and pages
    resources,  # resource URIs, contents and binary data
    tasks,  # legacy tasks, and terminal statuses
    task_extension,  # the Tasks extension
    features,  # the lists of a server's features: tools, resources and prompts
    jsonrpc,  # framing, ids, responses and error codes
    versioning,  # protocol versions, and the methods that each defines
    http_messages,  # HTTP bodies, headers and status codes
    http_streams,  # SSE streams and legacy HTTP sessions
    http_security,  # access tokens and Origin
    lifecycle,  # the legacy handshake and ping
    capabilities,  # the declaration and use of capabilities
    notifications,  # subscriptions, progress, logging and cancellation
    probe_responses,  # responses to the invalid requests of a live lint
    message_schemas,  # conformance of each message to the protocol's schema
    metadata,  # _meta and icons
)

__all__ = [
    "capabilities",
    "client_features",
    "features",
    "http_messages",
    "http_security",
    "http_streams",
    "input_required",
    "jsonrpc",
    "lifecycle",
    "message_schemas",
    "metadata",
    "notifications",
    "pagination",
    "probe_responses",
    "resources",
    "task_extension",
    "tasks",
    "tool_definitions",
    "tool_headers",
    "tool_results",
    "tool_schemas",
    "versioning",
]
