"""The servers of lessons 07 and 08, and the scripted model's plans for them."""

import sys

import httpx2
import pytest

import mcp_kit as kit
from mcp_kit.servers import calculator, orders, weather
from mcp_kit.servers.office import builds, chat, crm, diary, directory, native, tickets

SERVER_MODULES = [builds, chat, crm, diary, directory, tickets, weather]
FOLLOW_UP_QUESTION = "Follow up with every customer who has been idle for 30 days"


@pytest.fixture(autouse=True)
def empty_server_state(monkeypatch):
    monkeypatch.setattr(chat, "SENT", [])
    monkeypatch.setattr(tickets, "TICKET_NUMBERS_BY_TITLE", {})


def run_host_turn(question, approve=lambda call: True):
    servers = {
        module.server.name: module.server for module in [*SERVER_MODULES, calculator, orders]
    }
    with kit.Host(servers, approve=approve) as host:
        return host.ask(question).answer.partition("] ")[2]


def create_http_client(api):
    return httpx2.AsyncClient(transport=httpx2.ASGITransport(api), base_url="http://test.invalid")


@pytest.mark.parametrize("module", SERVER_MODULES, ids=lambda module: module.server.name)
def test_server_as_subprocess_lists_described_tools(module):
    with kit.connect([sys.executable, "-m", module.__name__]) as connection:
        tools = connection.list_tools().tools
    assert tools and all(tool.description for tool in tools)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (FOLLOW_UP_QUESTION, "I wrote to Sample Cycles. I wrote to Dummy Dairy."),
        (FOLLOW_UP_QUESTION.replace("30", "99"), "No customer has been idle for that long."),
        ("Open a ticket for each failing test on main", "I opened T-1."),
        ("Open a ticket for each failing test on release", "No test is failing."),
        ("How did revenue change from Q1 to Q2?", "Revenue changed by +13,500."),
        ("Tell the customer about order 1001", "I notified Example Bakery: Order 1001 is shipped."),
        ("Which free day next week is driest in Oslo?", "Thursday is free, with 0 mm of rain."),
        ("Which free day next week is driest in Lisbon?", "Tuesday is free, with 0 mm of rain."),
        ("What is the weather in Oslo on Tuesday?", "Expect 7 °C and 11 mm of rain."),
    ],
)
def test_host_with_lesson_question_returns_expected_answer(question, expected):
    assert run_host_turn(question) == expected


@pytest.mark.parametrize(
    ("question", "expected_message"),
    [
        ("What is the weather in Atlantis on Monday?", "Try Oslo"),
        ("How did revenue change from Q1 to Q4?", "validation error"),
        ('call chat_ids {"customers": ["Sample"]}', "Give full names"),
        ('call send_message {"chat_id": "Sample Cycles", "text": "Hello"}', "not a chat id"),
    ],
)
def test_host_with_invalid_arguments_reports_tool_error(question, expected_message):
    assert expected_message in run_host_turn(question)
    assert chat.SENT == []


def test_host_with_denied_call_does_not_send_message_and_reports_it():
    answer = run_host_turn(
        FOLLOW_UP_QUESTION, lambda call: call.arguments.get("chat_id") != "C-102"
    )
    assert answer == "I could not write to Sample Cycles. I wrote to Dummy Dairy."
    assert [chat_id for chat_id, _ in chat.SENT] == ["C-103"]


def test_open_ticket_with_duplicate_title_returns_same_number():
    assert [tickets.open_ticket(title) for title in "aba"] == ["T-1", "T-2", "T-1"]


@pytest.mark.anyio
async def test_native_api_with_invalid_request_uses_own_error_convention():
    async with create_http_client(native.api) as http:
        assert (await http.get("/crm/accounts", params={"idle_gte": "x"})).status_code == 400
        for form in ({}, {"to": "unknown", "body": "Hello"}):
            response = await http.post("/chat/post", data=form)
            assert (response.status_code, response.json(), chat.SENT) == (200, {"ok": False}, [])


@pytest.mark.anyio
async def test_weather_api_for_each_operation_matches_openapi_document():
    arguments = {"city": "Oslo", "day": "Monday"}
    async with create_http_client(weather.api) as http:
        document = (await http.get("/openapi.json")).json()
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                names = [parameter["name"] for parameter in operation["parameters"]]
                query = {name: arguments[name] for name in names}
                response = await http.request(method, path, params=query)
                assert str(response.status_code) in operation["responses"]
        assert (await http.get("/forecast", params=arguments)).json()["source"] == "made-up data"
        assert (await http.get("/forecast", params=arguments | {"city": "x"})).status_code == 404
        assert (await http.get("/forecast", params=arguments | {"day": "x"})).status_code == 400
