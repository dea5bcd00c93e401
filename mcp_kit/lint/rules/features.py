"""Rules for the lists of a server's features: tools, resources and prompts."""

from collections.abc import Iterator

from mcp_types import METHOD_NOT_FOUND

from mcp_kit.lint.context import LintContext, has_capability
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.methods import METHODS

# The method that a server must implement if it declares each capability.
LIST_METHOD_BY_CAPABILITY = {
    "tools": "tools/list",
    "resources": "resources/list",
    "prompts": "prompts/list",
}
RESULT_KEY_BY_METHOD = {
    "tools/list": "tools",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
DOUBLE_IMPORT_FIX = (
    "Create the server in a module of its own, and import it from there in the script and in each "
    "tool module. Import every tool module before server.run()."
)


@register_rule(
    "declared-list",
    modern_section="server/tools#capabilities",
    legacy_section="basic/lifecycle#capability-negotiation",
    why="A server that declares tools, resources or prompts must implement their list method.",
    fix="Implement the list method, even if the list is empty, or remove the capability.",
)
def check_declared_lists_are_implemented(context: LintContext) -> Iterator[Violation]:
    """The list method of a declared capability must not return `METHOD_NOT_FOUND`."""
    for capability, method in LIST_METHOD_BY_CAPABILITY.items():
        for exchange in context.get_exchanges(method):
            capabilities = context.get_capabilities_at("server", exchange.request_index) or {}
            if exchange.error_code == METHOD_NOT_FOUND and has_capability(capabilities, capability):
                yield (
                    exchange.response_index,
                    f"The server declares {capability}, but rejected {method} with error "
                    f"{METHOD_NOT_FOUND}.",
                )


@register_rule(
    "no-tools",
    section="server/tools#listing-tools",
    severity="warning",
    why=(
        "A common cause is a double import. Python runs main.py as __main__, so `from main import "
        "server` in another module runs main.py again and registers the tools on a second server "
        "object, which never runs."
    ),
    fix=DOUBLE_IMPORT_FIX,
)
def check_server_is_not_empty(context: LintContext) -> Iterator[Violation]:
    """A server should list at least one tool, resource or prompt."""
    # The Python SDK always declares tools, so a server of only resources or prompts is correct.
    tool_list_index = None
    for exchange in context.get_exchanges(*RESULT_KEY_BY_METHOD):
        for key in (*RESULT_KEY_BY_METHOD.values(), "nextCursor"):
            if exchange.result.get(key) not in (None, []):
                return
        if exchange.result and exchange.request.method == "tools/list":
            tool_list_index = exchange.response_index
    if tool_list_index is None:
        return
    for method in RESULT_KEY_BY_METHOD:
        capability = METHODS[method].required_capability
        is_declared = not context.is_capability_missing(tool_list_index, capability)
        if is_declared and not context.get_exchanges(method):
            return
    yield tool_list_index, "The server lists no tools, resources or prompts."
