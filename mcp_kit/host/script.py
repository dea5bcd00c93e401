"""The scripted model's plans for the lessons' questions.

Each pattern must match a whole question, so that no clause is ignored.
"""

import re
from collections.abc import Generator

from mcp_kit.host.models.plans import (
    Plan,
    PlannedCall,
    ResultStatus,
    Script,
    ToolResult,
    UnusableResultError,
    call_tool_once,
    create_unique_call,
    parse_number_result,
    parse_object_result,
)
from mcp_kit.protocol.events import JsonObject


def _read_note(question: re.Match[str]) -> Plan:
    """Read one note, and quote it."""
    body = yield from call_tool_once("read_note", title=_get_text_argument(question))
    return _describe_result("read_note", body, f"The note says: {body}")


def _search_notes(question: re.Match[str]) -> Plan:
    """Search the notes, and quote the matches."""
    matches = yield from call_tool_once("search_notes", query=_get_text_argument(question))
    return _describe_result("search_notes", matches, f"The search found: {matches}")


def _look_up_statuses(question: re.Match[str]) -> Plan:
    """Look up every named order and invoice in one batch, and report each failure separately."""
    calls = []
    for order_id, invoice_id in re.findall(_RECORD_ID, question.string, re.IGNORECASE):
        if order_id:
            calls.append(create_unique_call("order_status", {"order_id": int(order_id)}))
        else:
            calls.append(create_unique_call("invoice_status", {"invoice_id": invoice_id}))
    results = yield calls
    return " ".join(
        _describe_status(call, result) for call, result in zip(calls, results, strict=True)
    )


def _describe_status(call: PlannedCall, result: ToolResult) -> str:
    id_key = "order_id" if call.name == "order_status" else "invoice_id"
    try:
        record = parse_object_result(call.name, result, id_key, "status")
    except UnusableResultError:
        return f"{call.name} returned no status. ({result})"
    if call.name == "order_status":
        return f"Order {record['order_id']} is {record['status']}."
    reason_clause = f" because {record['reason']}" if record.get("reason") else ""
    return f"{record['invoice_id']} is {record['status']}{reason_clause}."


def _message_idle_customers(question: re.Match[str]) -> Plan:
    """Send a message to each idle customer."""
    idle_days = yield from _request_object("idle_customers", {"days": int(question["days"])})
    if not idle_days:
        return "No customer has been idle for that long."
    chat_ids = yield from _request_object("chat_ids", {"customers": list(idle_days)}, *idle_days)
    results = yield [
        create_unique_call(
            "send_message",
            {"chat_id": chat_ids[name], "text": f"It has been {days} days. All well?"},
        )
        for name, days in idle_days.items()
    ]
    sentences = []
    for name, result in zip(idle_days, results, strict=True):
        if result.status is ResultStatus.FAILED:
            sentences.append(f"I could not write to {name}.")
        else:
            action = f"send_message for {name}"
            sentences.append(_describe_result(action, result, f"I wrote to {name}."))
    return " ".join(sentences)


def _open_failure_tickets(question: re.Match[str]) -> Plan:
    """Open a ticket for each failing test."""
    failures = yield from _request_object("failing_tests", {"branch": question["branch"]})
    if not failures:
        return "No test is failing."
    results = yield [
        create_unique_call("open_ticket", {"title": f"{test}: {message}"})
        for test, message in failures.items()
    ]
    return " ".join(
        _describe_result("open_ticket", result, f"I opened {result}.") for result in results
    )


def _calculate_revenue_change(question: re.Match[str]) -> Plan:
    """Subtract one quarter's revenue from another's."""
    results = yield [
        create_unique_call("revenue", {"quarter": name.upper()}) for name in question.groups()
    ]
    old_revenue, new_revenue = (parse_number_result("revenue", result) for result in results)
    subtraction_result = yield from call_tool_once("subtract", a=new_revenue, b=old_revenue)
    change = parse_number_result("subtract", subtraction_result)
    change_text = f"{change:+,.2f}".removesuffix(".00")
    return f"Revenue changed by {change_text}."


def _notify_customer(question: re.Match[str]) -> Plan:
    """Send an order's status to its customer."""
    arguments = {"order_id": int(question["order"])}
    order = yield from _request_object("order_status", arguments, "customer", "order_id", "status")
    name = order["customer"]
    status_text = f"Order {order['order_id']} is {order['status']}."
    chat_ids = yield from _request_object("chat_ids", {"customers": [name]}, name)
    result = yield from call_tool_once("send_message", chat_id=chat_ids[name], text=status_text)
    return _describe_result("send_message", result, f"I notified {name}: {status_text}")


def _find_driest_day(question: re.Match[str]) -> Plan:
    """Find the free day with the least rain."""
    week = yield from _request_object("next_week", {}, "Monday")
    free_days = [day for day in week if week[day] == "free"]
    if not free_days:
        return "No day is free."
    results = yield [
        create_unique_call("forecast", {"city": question["city"], "day": day}) for day in free_days
    ]
    forecasts = [parse_object_result("forecast", result, "day", "rain_mm") for result in results]
    driest_forecast = min(forecasts, key=lambda forecast: forecast["rain_mm"])
    return f"{driest_forecast['day']} is free, with {driest_forecast['rain_mm']} mm of rain."


def _report_forecast(question: re.Match[str]) -> Plan:
    """Report one day's forecast."""
    arguments = {"city": question["city"], "day": question["day"].title()}
    forecast = yield from _request_object("forecast", arguments, "high_c", "rain_mm")
    return f"Expect {forecast['high_c']} °C and {forecast['rain_mm']} mm of rain."


def _calculate_answer(question: re.Match[str]) -> Plan:
    """Treat any other question as arithmetic, which declines what it cannot parse."""
    # The parser library is slow to import, so it is imported on first use.
    from mcp_kit.host.models.arithmetic import create_arithmetic_plan

    return create_arithmetic_plan(question)


def _retry_square_root(question: re.Match[str]) -> Plan:
    """Send invalid JSON, then an incorrect parameter name, then the correct call."""
    radicand = int(question["number"])
    yield [PlannedCall("square_root", f"{{number: {radicand}}}")]
    yield [PlannedCall("square_root", {"x": radicand})]
    result = yield from call_tool_once("square_root", number=radicand)
    return f"The result is {parse_number_result('square_root', result)}."


def _call_tools_indefinitely(question: re.Match[str]) -> Plan:
    """Double a number indefinitely, so that only `max_turns` ends the turn."""
    total = 1.0
    while True:
        result = yield from call_tool_once("add", a=total, b=total)
        total = parse_number_result("add", result)


def _request_object(
    tool_name: str, arguments: JsonObject, *required_keys: str
) -> Generator[list[PlannedCall], list[ToolResult], JsonObject]:
    (result,) = yield [create_unique_call(tool_name, arguments)]
    return parse_object_result(tool_name, result, *required_keys)


def _describe_result(action: str, result: ToolResult, success_text: str) -> str:
    """Return `success_text` only if the call is known to have succeeded, or else quote `result`."""
    if result.status is ResultStatus.SUCCEEDED:
        return success_text
    return f"{action} returned: {result}"


def _get_text_argument(question: re.Match[str]) -> str:
    return question["double_quoted"] or question["single_quoted"] or question["unquoted"]


def _anchor_pattern(pattern: str) -> str:
    """Make `pattern` match only a whole question, with any whitespace between its words."""
    return rf"\A(?:please )?(?:{pattern})(?:,? please)?[.?!]?\Z".replace(" ", r"\s+")


_RECORD_ID = r"\border\s+#?(\d+)|\b(INV-\d+)"
# An unquoted name ends before any word that could start another clause or a condition.
_CONNECTIVE = r"(?:and|or|then|but|not|except|without|unless|if|only|please)\b"
_WORD = rf"(?!{_CONNECTIVE})\w++(?:['./-]\w++)*+"
_TEXT = (
    r"""(?:"(?P<double_quoted>[^"]+)"|'(?P<single_quoted>[^']+)'"""
    rf"|(?P<unquoted>{_WORD}(?: {_WORD})*))"
)
_CITY = rf"(?P<city>{_WORD}(?: {_WORD}){{0,2}})"
_DAY = r"(?P<day>(?:mon|tues|wednes|thurs|fri|satur|sun)day)"
_WHAT_IS = r"what(?: is|['’]s)"
_ORDER = r"order #?\d{1,15}"
_INVOICE = r"(?:invoice )?INV-\d+"
_RECORD = rf"(?:{_ORDER}|{_INVOICE})"
_STATUS_QUESTION = (
    rf"(?:(?:has|is) {_ORDER} (?:been )?shipped|where (?:is|are) {_ORDER}"
    rf"|(?:has|is) {_INVOICE} (?:been )?paid|(?:why )?is {_INVOICE} on hold"
    rf"|(?:{_WHAT_IS} the status of |look up |check )?{_RECORD})"
)
_QUESTION_PLANS: Script = {
    rf"(?:read|show|summari[sz]e) (?:me )?(?:my|the) note (?:called )?{_TEXT}": _read_note,
    rf"search (?:my|the) notes for {_TEXT}": _search_notes,
    r"follow up with (?:every customer|each customer|(?:all )?customers) "
    r"(?:(?:who|that) (?:has|have) been )?idle for (?P<days>\d{1,6}) days": _message_idle_customers,
    r"open (?:a ticket|tickets) for (?:each|every|all|the) failing tests? "
    rf"on (?P<branch>{_WORD})": _open_failure_tickets,
    r"how (?:much )?did revenue change from (Q\d) to (Q\d)": _calculate_revenue_change,
    r"tell the customer about order #?(?P<order>\d{1,15})": _notify_customer,
    rf"which free day (?:next week )?is (?:the )?driest in {_CITY}": _find_driest_day,
    rf"(?:{_WHAT_IS} the )?weather (?:like )?in {_CITY} on {_DAY}": _report_forecast,
    rf"{_STATUS_QUESTION}(?:(?:,? and|[,?]) {_STATUS_QUESTION})*": _look_up_statuses,
}
SCRIPT: Script = {
    **{_anchor_pattern(pattern): plan for pattern, plan in _QUESTION_PLANS.items()},
    "": _calculate_answer,
}

# Scripts that reproduce two failure modes of real models: malformed calls, and an infinite loop.
CARELESS: Script = {
    _anchor_pattern(
        rf"(?:{_WHAT_IS} )?(?:the )?square root of (?P<number>\d{{1,15}})"
    ): _retry_square_root
}
ENDLESS: Script = {"": _call_tools_indefinitely}
