"""The orders and invoices servers of lesson 07."""

import sys

import pytest
from mcp import MCPError
from mcp.types import INVALID_PARAMS

import mcp_kit as kit
from mcp_kit.servers import invoices, orders

SERVERS = {"orders": orders.server, "invoices": invoices.server}


@pytest.fixture(scope="module")
def invoices_connection():
    with kit.connect([sys.executable, "-m", "mcp_kit.servers.invoices"]) as connection:
        yield connection


def run_host_turn(question):
    with kit.Host(SERVERS, approve=lambda call: True) as host:
        return host.ask(question)


def test_order_status_for_each_id_returns_status_or_error():
    with kit.connect([sys.executable, "-m", "mcp_kit.servers.orders"]) as connection:
        shipped_result = connection.call_tool("order_status", {"order_id": 1001})
        unpaid_result = connection.call_tool("order_status", {"order_id": "1002"})
        unknown_result = connection.call_tool("order_status", {"order_id": 9})
    assert shipped_result.structured_content["status"] == "shipped"
    assert unpaid_result.structured_content["status"] == "awaiting payment"
    assert unknown_result.is_error and "no order 9" in unknown_result.content[0].text


def test_invoice_status_for_each_id_returns_status_or_error(invoices_connection):
    held_result = invoices_connection.call_tool("invoice_status", {"invoice_id": "INV-204"})
    paid_result = invoices_connection.call_tool("invoice_status", {"invoice_id": " inv-311"})
    unknown_result = invoices_connection.call_tool("invoice_status", {"invoice_id": "204"})
    assert "tax number" in held_result.structured_content["reason"]
    assert paid_result.structured_content["status"] == "paid"
    assert unknown_result.is_error and "looks like" in unknown_result.content[0].text


def test_chase_vendor_with_held_invoice_embeds_policy(invoices_connection):
    policy_message, request_message = invoices_connection.get_prompt(
        "chase_vendor", {"invoice_id": "INV-204"}
    ).messages
    policy = invoices_connection.read_resource(invoices.POLICY_URI)
    assert policy_message.content.resource.text == policy.contents[0].text
    assert "Placeholder Paper" in request_message.content.text


@pytest.mark.parametrize(
    ("invoice_id", "expected_message"), [("INV-311", "nothing to chase"), ("", "no invoice")]
)
def test_chase_vendor_with_paid_or_unknown_invoice_raises_invalid_params(
    invoices_connection, invoice_id, expected_message
):
    with pytest.raises(MCPError, match=expected_message) as exception_info:
        invoices_connection.get_prompt("chase_vendor", {"invoice_id": invoice_id})
    assert exception_info.value.code == INVALID_PARAMS


def test_host_with_invoice_question_traces_seven_stages():
    turn = run_host_turn("Why is invoice INV-204 on hold?")
    assert turn.answer.endswith(
        "on hold because its tax number does not match the vendor's record."
    )
    titles = " ".join(event.title.lower() for event in turn.trace.events)
    assert all(f"stage {stage_number}" in titles for stage_number in range(1, 8))


def test_host_with_changed_data_and_failed_call_reports_each_result(monkeypatch):
    monkeypatch.setattr(orders.ORDERS[1002], "status", "shipped")
    answer = run_host_turn("Where are order 1002, order 7 and INV-311?").answer
    assert all(
        fragment in answer for fragment in ["1002 is shipped", "no order 7", "INV-311 is paid."]
    )
