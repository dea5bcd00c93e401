"""A server, cases and a mock model for the tests of evaluations."""

import json

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

import mcp_kit as kit
from mcp_kit.host.models.replies import ModelReply, TokenUsage

ADD_CASE = {"question": "Add 2 and 3.", "tool": "add", "arguments": {"a": 2, "b": 3}}


def create_server():
    """Create a server whose `called_tools` lists the tools that ran."""
    server = MCPServer("test", log_level="WARNING")
    server.called_tools = []

    @server.tool()
    def add(a: float, b: float, unit: str = "m") -> float:
        server.called_tools.append("add")
        if a < 0:
            raise ToolError("a must not be negative.")
        return a + b

    @server.tool(name="notes.delete")
    def delete_note(title: str) -> str:
        server.called_tools.append("notes.delete")
        return "Deleted."

    return server


def create_reply(*calls):
    """Create a reply from (name, arguments) pairs. A string is the raw text of the arguments."""
    tool_calls = [
        {
            "id": f"call_{index}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
            },
        }
        for index, (name, arguments) in enumerate(calls)
    ]
    if not calls:
        return ModelReply({"role": "assistant", "content": "Mock answer"})
    return ModelReply({"role": "assistant", "content": None, "tool_calls": tool_calls})


def create_add_reply(a=2, b=3):
    return create_reply(("add", {"a": a, "b": b}))


class MockModel:
    """Returns or raises `replies` in order, and then text. `requests` omits the token probes."""

    name = "mock"
    label = "a mock"

    def __init__(self, *replies, reports_usage=False):
        self.replies = list(replies)
        self.reports_usage = reports_usage
        self.requests = []
        self.secrets = []

    def generate_reply(self, messages, tools, failed_call_ids=()):
        if messages[0]["content"] == "Reply with the word OK.":
            usage = TokenUsage(10 + 70 * len(tools), 1) if self.reports_usage else None
            return ModelReply({"role": "assistant", "content": "OK"}, usage=usage)
        self.requests.append(messages)
        reply = self.replies.pop(0) if self.replies else create_reply()
        if isinstance(reply, Exception):
            raise reply
        return reply


def evaluate_replies(*replies, cases=(ADD_CASE,), server=None, repeats=1, **options):
    """Evaluate the test server with a mock model."""
    model = MockModel(*replies)
    return kit.evaluate_tools(server or create_server(), cases, model, repeats=repeats, **options)
