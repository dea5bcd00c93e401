"""The scripted model's questions other than arithmetic, and its use of result statuses."""

import json

import pytest
from mcp.server import MCPServer
from mcp_types import CallToolResult, TextContent

import mcp_kit as kit
from mcp_kit.host.models.call_directives import parse_call_directives
from mcp_kit.host.script import CARELESS
from mcp_kit.host.tool_results import convert_tool_result
from mcp_kit.servers import orders

TOOL_NAMES = "read_note search_notes order_status invoice_status idle_customers chat_ids send_message failing_tests revenue next_week forecast square_root echo"
TOOLS = [{"type": "function", "function": {"name": name}} for name in TOOL_NAMES.split()]
SUPPORTED_QUESTIONS = [
    ("Read my note shopping list", "read_note", {"title": "shopping list"}),
    ("Read my note 'salt and pepper'.", "read_note", {"title": "salt and pepper"}),
    ("Search my notes for picnic", "search_notes", {"query": "picnic"}),
    ("Has order #1001 shipped?", "order_status", {"order_id": 1001}),
    ("Is INV-311 paid?", "invoice_status", {"invoice_id": "INV-311"}),
    ("Follow up with customers idle for 30 days", "idle_customers", {"days": 30}),
    ("Open a ticket for each failing test on fix/a-1", "failing_tests", {"branch": "fix/a-1"}),
    ("How did revenue change from Q1 to Q2?", "revenue", {"quarter": "Q1"}),
    ("Tell the customer about order 1002", "order_status", {"order_id": 1002}),
    ("Which free day next week is driest in Oslo?", "next_week", {}),
    (
        "What's the weather in New York on monday?",
        "forecast",
        {"city": "New York", "day": "Monday"},
    ),
    ('call echo {"data": {"a": {"b": 1}}}', "echo", {"data": {"a": {"b": 1}}}),
    ('call echo {"text": "use forecast {}"}', "echo", {"text": "use forecast {}"}),
]


def request_message(model, messages):
    completion = model.client.chat.completions.create(model="m", messages=messages, tools=TOOLS)
    return completion.choices[0].message


def run_text_only_loop(question, *results):
    """Act as a learner's loop, which sends each result as text with no status."""
    model = kit.ScriptedModel()
    messages = [{"role": "user", "content": question}]
    for result in results:
        message = request_message(model, messages)
        tool_message = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": result}
        messages += [message.to_dict(), tool_message]
    return request_message(model, messages).content.partition("] ")[2]


@pytest.fixture(scope="module")
def model():
    return kit.ScriptedModel(CARELESS)


@pytest.mark.parametrize(("question", "tool_name", "arguments"), SUPPORTED_QUESTIONS)
def test_scripted_model_supported_question_calls_tool(model, question, tool_name, arguments):
    calls = request_message(model, [{"role": "user", "content": question}]).tool_calls
    assert len(calls) == (2 if tool_name == "revenue" else 1)
    assert (calls[0].function.name, json.loads(calls[0].function.arguments)) == (
        tool_name,
        arguments,
    )


@pytest.mark.parametrize(
    "template", ["Do not {}", "{} and delete it", "{}, then stop", "{} unless it is late"]
)
@pytest.mark.parametrize("question", [row[0] for row in SUPPORTED_QUESTIONS])
def test_scripted_model_extra_clause_declines(model, question, template):
    content = template.format(question.rstrip("?."))
    assert "no script" in request_message(model, [{"role": "user", "content": content}]).content


@pytest.mark.parametrize(
    "question",
    [
        "Cancel order 1001",
        "Where is order 1,001?",
        "Has order 1001 shipped? If not, cancel it",
        "How did revenue change from Q1 to Q2 in percent?",
        "What is the weather in Oslo and Lisbon on Monday?",
        "What is the square root of 144.5 plus 1?",
    ],
)
def test_scripted_model_partly_matching_question_declines(model, question):
    assert "no script" in request_message(model, [{"role": "user", "content": question}]).content


def test_call_command_invalid_json_names_tool(model):
    message = request_message(model, [{"role": "user", "content": "call echo {} and forecast {a"}])
    assert "arguments for forecast are not valid JSON" in message.content


def test_directives_nested_object_is_one_call():
    calls = parse_call_directives('First use send with {"to": {"name": "a"}}, then log {}.')
    assert [call.name for call in calls] == ["send", "log"]


def test_scripted_model_tool_name_suffix_is_not_substituted():
    server = MCPServer("shop", log_level=None)
    server.add_tool(lambda a, b: 0, name="cart_add")
    with kit.Host({"shop": server}, approve=lambda call: True) as host:
        assert "not offered" in host.ask("2 + 3").answer


def test_scripted_model_two_servers_with_tool_declines():
    with kit.Host({"north": orders.server, "south": orders.server}) as host:
        assert "cannot choose" in host.ask("Has order 1001 shipped?").answer


def test_call_command_two_servers_with_tool_uses_first():
    servers = {"north": orders.server, "south": orders.server}
    with kit.Host(servers, approve=lambda call: True) as host:
        turn = host.ask('call order_status {"order_id": 1001}')
    assert [call.server for call in turn.calls] == ["north"]


@pytest.mark.parametrize("text", ["Errors to fix", "Refused offers", "Unknown tools", "42"])
@pytest.mark.parametrize("is_error", [False, True])
def test_host_result_status_determines_answer_regardless_of_text(text, is_error):
    result = CallToolResult(content=[TextContent(text=text)], is_error=is_error)
    server = MCPServer("notes", log_level=None)
    server.add_tool(lambda title: result, name="read_note")
    with kit.Host({"notes": server}, approve=lambda call: True) as host:
        answer = host.ask("Read my note plans").answer
    assert ("The note says" in answer, "could not finish" in answer) == (not is_error, is_error)
    assert convert_tool_result(result)[0] == (f"Error: {text}" if is_error else text)


@pytest.mark.parametrize("text", ["Errors to fix", "No such note"])
def test_text_only_loop_free_text_result_is_quoted(text):
    assert run_text_only_loop("Read my note plans", text) == f"read_note returned: {text}"


def test_text_only_loop_unknown_status_does_not_report_success():
    order = '{"order_id": 1, "status": "late", "customer": "A"}'
    answer = run_text_only_loop("Tell the customer about order 1", order, '{"A": "C-1"}', "Denied")
    assert answer == "send_message returned: Denied"


@pytest.mark.parametrize("text", ["The service is down", '{"detail": "Not found"}', "[]"])
def test_text_only_loop_unexpected_data_stops_plan(text):
    answer = run_text_only_loop("What is the weather in Oslo on Monday?", text)
    assert answer == f"I could not finish, because forecast returned: {text}"


def test_transcript_result_whitespace_is_preserved():
    server = MCPServer("notes", log_level=None)
    server.add_tool(lambda: "a   b\nc", name="read")
    with kit.Host({"notes": server}, approve=lambda call: True) as host:
        assert "Ran notes: read()\n  a   b\n  c\n" in repr(host.ask("call read {}"))
