"""Tests each method on a client and a server that declare only the selected capabilities."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit, ListRoots, Resolve, Sample
from mcp_types import (
    Completion,
    CreateMessageResult,
    ElicitResult,
    ListRootsResult,
    PromptReference,
    SamplingMessage,
    TextContent,
)
from pydantic import BaseModel

from mcp_kit import sdk_internals
from mcp_kit.client.connection import Connection
from mcp_kit.protocol.conversation import Conversation
from mcp_kit.protocol.methods import METHODS
from mcp_kit.tracing.trace import Trace
from mcp_kit.wire.tap import tap

SERVER_FEATURES = ("tools", "resources", "prompts", "completions")
# For each client capability: the `Client` parameter that declares it, and the callback's result.
CLIENT_CALLBACK_RESULTS: dict[str, tuple[str, Any]] = {
    "elicitation": (
        "elicitation_callback",
        ElicitResult(action="accept", content={"is_confirmed": True}),
    ),
    "sampling": (
        "sampling_callback",
        CreateMessageResult(role="assistant", content=TextContent(text="Hello"), model="scripted"),
    ),
    "roots": ("list_roots_callback", ListRootsResult(roots=[])),
}
_PROMPT_REFERENCE = PromptReference(type="ref/prompt", name="greet_user")
# For each method: a client call that causes it to be sent.
METHOD_TRIGGERS: dict[str, Callable[[Connection], object]] = {
    "tools/list": lambda connection: connection.list_tools(),
    "tools/call": lambda connection: connection.call_tool("get_greeting"),
    "resources/read": lambda connection: connection.read_resource("demo://greeting"),
    "prompts/get": lambda connection: connection.get_prompt("greet_user", {"name": "world"}),
    "completion/complete": lambda connection: connection.complete(
        _PROMPT_REFERENCE, {"name": "name", "value": "w"}
    ),
    "elicitation/create": lambda connection: connection.call_tool("request_elicitation"),
    "sampling/createMessage": lambda connection: connection.call_tool("request_sampling"),
    "roots/list": lambda connection: connection.call_tool("count_roots"),
}


@dataclass(frozen=True)
class MethodResult:
    """One row of the capability matrix.

    Attributes:
        method: The MCP method.
        side: The side that implements the method: "client" or "server".
        feature: The capability that the method requires.
        is_declared: Whether the trace shows that `side` declared the capability.
        succeeded: Whether the request succeeded, or None if it could not be sent.
        description: The text to display for the result.
    """

    method: str
    side: str
    feature: str
    is_declared: bool
    succeeded: bool | None
    description: str


# The elicitation's schema. A docstring would be sent as its description.
class Confirmation(BaseModel):
    is_confirmed: bool


def probe_methods(features: Collection[str], mode: str) -> tuple[list[MethodResult], Trace]:
    """Connect a client to a server and trigger each method of `METHOD_TRIGGERS`.

    Args:
        features: The capabilities to declare, from `SERVER_FEATURES` and
            `CLIENT_CALLBACK_RESULTS`.
        mode: "auto" or "legacy".

    Returns:
        The result of each method, and the trace of the connection.
    """
    client_options: dict[str, Any] = {"mode": mode, "validate_tool_results": False}
    for feature, (parameter_name, callback_result) in CLIENT_CALLBACK_RESULTS.items():
        if feature in features:
            client_options[parameter_name] = _create_constant_callback(callback_result)
    transport = tap(_create_server(features))
    results = []
    with Connection(transport, on_warning=lambda warning: None, **client_options) as connection:
        capabilities = Conversation(transport.trace.events).get_declared_capabilities()
        for method in METHOD_TRIGGERS:
            side, feature = METHODS[method].required_capability.split(".")
            if side == "client" and "tools" not in features:
                succeeded = None
                description = "not sent: this server sends the request only during a tool call"
            else:
                succeeded, description = _trigger_method(connection, method)
            is_declared = feature in capabilities[side]
            results.append(MethodResult(method, side, feature, is_declared, succeeded, description))
    return results, transport.trace


def _trigger_method(connection: Connection, method: str) -> tuple[bool, str]:
    """Return whether `method` succeeds, and a description of the result."""
    try:
        METHOD_TRIGGERS[method](connection)
    except MCPError as error:
        reason = error.message.partition(" required by")[0]  # Omit the resolver's name.
        return False, f"error {error.code}: {reason}"
    return True, "succeeded"


def _create_constant_callback(result: object) -> Callable[..., Any]:
    async def return_result(*arguments: object) -> object:
        return result

    return return_result


def _request_confirmation() -> Elicit[Confirmation]:
    return Elicit("Continue?", Confirmation)


def _request_greeting() -> Sample:
    message = SamplingMessage(role="user", content=TextContent(text="Say hello"))
    return Sample([message], max_tokens=9)


def _request_roots() -> ListRoots:
    return ListRoots()


def _create_server(features: Collection[str]) -> MCPServer[None]:
    """Create a server with every feature, then remove the handlers of those not in `features`."""
    server: MCPServer[None] = MCPServer("capability-demo", log_level=None)

    # The names of the tools and the prompt are part of the messages that the lesson displays.
    @server.tool()
    @server.resource("demo://greeting")
    def get_greeting() -> str:
        return "Hello"

    @server.prompt()
    def greet_user(name: str) -> str:
        return f"Greet {name}."

    @server.completion()  # type: ignore[no-untyped-call,untyped-decorator]
    async def complete_argument(*arguments: object) -> Completion:
        return Completion(values=["world"])

    @server.tool()
    def request_elicitation(
        confirmation: Annotated[Confirmation, Resolve(_request_confirmation)],
    ) -> bool:
        return confirmation.is_confirmed

    @server.tool()
    def request_sampling(result: Annotated[CreateMessageResult, Resolve(_request_greeting)]) -> str:
        return result.model

    @server.tool()
    def count_roots(result: Annotated[ListRootsResult, Resolve(_request_roots)]) -> int:
        return len(result.roots)

    for method_name, method in METHODS.items():
        side, _, capability_path = method.required_capability.partition(".")
        if side == "server" and capability_path.split(".")[0] not in features:
            sdk_internals.remove_request_handler(server, method_name)
    return server
