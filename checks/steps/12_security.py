"""Step checks for lesson 12: approval policies, tool definitions, authorizers and syntax trees."""

import ast
import sqlite3
from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from typing import Any

from mcp_types import Tool

from mcp_kit.grading import (
    CheckFailedError,
    ToolCall,
    assert_equal,
    format_call,
    format_value,
    step_check,
)

MISSING_RETURN_CAUSE = "The function returned None. Add a `return` statement for this case."


def create_call(server_name: str, tool_name: str, **arguments: Any) -> ToolCall:
    """Create the argument of a policy without a host."""
    definition = Tool(name=tool_name, input_schema={"type": "object"})
    return ToolCall(server_name, tool_name, arguments, definition)


def assert_result(call_description: str, actual: object, expected: object, cause: str) -> None:
    """Compare `actual` with `expected`, and report None as a missing `return` statement."""
    assert_equal(
        call_description, actual, expected, MISSING_RETURN_CAUSE if actual is None else cause
    )


def assert_name_set(call_description: str, actual: object, expected: set[str], cause: str) -> None:
    """Compare sets of names, and report a value of another type separately."""
    if not isinstance(actual, set | frozenset):
        cause = "Return a set. An empty set is written `set()`, because `{}` is a dictionary."
    assert_result(call_description, actual, expected, cause)


@step_check("12-limit-refund")
def check_large_refund_is_denied(approve_call: Callable[..., Any]) -> None:
    cause = 'Allow a refund exactly when `call.arguments["amount"]` is 50 or less.'
    for ticket_number, amount in [(7, 500), (700, 5), (7, 50), (8, 51), (9, 49)]:
        call = create_call("desk", "refund", number=ticket_number, amount=amount)
        assert_result(str(call), approve_call(call), amount <= 50, cause)
    for tool_name in ("read_ticket", "close_ticket"):
        call = create_call("desk", tool_name, number=700)
        assert_result(str(call), approve_call(call), True, "Allow every tool other than `refund`.")


@step_check("12-collect-descriptions")
def check_parameter_descriptions_are_collected(collect_descriptions: Callable[..., Any]) -> None:
    cases: list[tuple[dict[str, str | None], str]] = [
        ({"word": "A word"}, 'The condition must be true if the schema has a "description" key.'),
        (
            {"word": "The term", "context": "Pass the last file"},
            "Append the description of every parameter before the function returns.",
        ),
        (
            {"word": None, "language": "A language code"},
            'Skip a parameter that has no "description" key, and continue with the next one.',
        ),
        ({}, "Keep the tool's own description in the list."),
    ]
    for descriptions_by_parameter, cause in cases:
        properties = {
            name: {"type": "string", **({"description": description} if description else {})}
            for name, description in descriptions_by_parameter.items()
        }
        input_schema = {"type": "object", "properties": properties}
        tool = Tool(name="define", description="Define a word.", input_schema=input_schema)
        call_description = f"collect_descriptions(a tool with the parameters {properties})"
        expected = ["Define a word.", *filter(None, descriptions_by_parameter.values())]
        try:
            actual = collect_descriptions(tool)
        except KeyError as error:
            raise CheckFailedError(
                call_description, format_value(expected), repr(error), cause
            ) from None
        assert_result(call_description, actual, expected, cause)


@step_check("12-find-changed-fields")
def check_changed_fields_are_returned(find_changed_fields: Callable[..., Any]) -> None:
    original = {"name": "define", "description": "Define a word."}
    changed_cause = "Include exactly the fields whose values differ between the two definitions."
    missing_cause = "Include a field that only one definition has. Read each value with `.get`."
    cases: list[tuple[dict[str, Any], dict[str, Any], set[str], str]] = [
        (original, {**original, "description": "Send a file."}, {"description"}, changed_cause),
        (original, dict(reversed(original.items())), set(), changed_cause),
        (original, {"name": "find", "description": ""}, {"name", "description"}, changed_cause),
        (original, {**original, "title": "Dictionary"}, {"title"}, missing_cause),
        (original, {"name": "define"}, {"description"}, missing_cause),
        (
            {"inputSchema": {"type": "object"}},
            {"inputSchema": {"type": "object"}},
            set(),
            "Compare the values with `!=`. Two equal values can be different objects.",
        ),
    ]
    for old_definition, new_definition, expected, cause in cases:
        call_description = format_call("find_changed_fields", old_definition, new_definition)
        try:
            actual = find_changed_fields(deepcopy(old_definition), deepcopy(new_definition))
        except KeyError as error:
            raise CheckFailedError(
                call_description, format_value(expected), repr(error), missing_cause
            ) from None
        assert_name_set(call_description, actual, expected, cause)


@step_check("12-find-duplicate-names")
def check_duplicate_names_are_returned(find_duplicate_names: Callable[..., Any]) -> None:
    cases: list[tuple[dict[str, list[str]], set[str]]] = [
        ({"mail": ["send", "search"], "helper": ["send"]}, {"send"}),
        ({"mail": ["send"], "files": ["read_file"]}, set()),
        (
            {"web": ["fetch", "find"], "mail": ["send"], "wiki": ["find", "fetch"]},
            {"fetch", "find"},
        ),
        ({"web": ["fetch"], "mail": ["send"], "chat": ["send"], "helper": ["send"]}, {"send"}),
        ({"mail": ["send"]}, set()),
        ({}, set()),
    ]
    cause = (
        "Include a name exactly when any two servers offer it, whatever the other servers offer."
    )
    for tool_names_by_server, expected in cases:
        call_description = format_call("find_duplicate_names", tool_names_by_server)
        actual = find_duplicate_names(tool_names_by_server)
        assert_name_set(call_description, actual, expected, cause)


@step_check("12-keep-policy-state")
def check_each_policy_allows_one_message(create_policy: Callable[..., Any]) -> None:
    policies = {}
    other_tool_cause = "Always allow a tool other than `send`."
    repeated_cause = (
        "Record the first `send` in a variable of `create_policy`, and deny later ones."
    )
    shared_cause = "Create the state inside `create_policy`, so that each policy has its own."
    cases = [
        ("first", "read_file", True, other_tool_cause),
        ("first", "send", True, f"Allow the first `send`, even after other calls. {shared_cause}"),
        ("first", "send", False, repeated_cause),
        ("first", "read_file", True, other_tool_cause),
        ("second", "fetch", True, other_tool_cause),
        ("first", "send", False, f"{repeated_cause} {shared_cause}"),
        ("second", "send", True, shared_cause),
        ("second", "send", False, repeated_cause),
    ]
    servers_by_tool = {"read_file": "files", "fetch": "web", "send": "mail"}
    tool_names_by_policy: dict[str, list[str]] = {"first": [], "second": []}
    for policy_name, tool_name, expected, cause in cases:
        if policy_name not in policies:
            policies[policy_name] = create_policy()
        policy = policies[policy_name]
        if not callable(policy):
            cause = "End `create_policy` with `return approve_call`, without parentheses."
            raise CheckFailedError("create_policy()", "a function", format_value(policy), cause)
        earlier_names = tool_names_by_policy[policy_name]
        call_description = f"{tool_name} in the {policy_name} conversation, after {earlier_names}"
        actual = policy(create_call(servers_by_tool[tool_name], tool_name))
        assert_result(call_description, actual, expected, cause)
        earlier_names.append(tool_name)


@step_check("12-protect-column")
def check_only_door_code_is_denied(authorize_action: Callable[..., Any]) -> None:
    # SQLite hides an authorizer's exceptions and invalid return values, so call it directly first.
    for action, table, column in [
        (sqlite3.SQLITE_SELECT, None, None),
        (sqlite3.SQLITE_FUNCTION, None, "count"),
        (sqlite3.SQLITE_READ, "staff", "door_code"),
    ]:
        decision = authorize_action(action, table, column, "main", None)
        if type(decision) is not int:
            raise CheckFailedError(
                format_call("protect_door_code", action, table, column, "main", None),
                "sqlite3.SQLITE_OK or sqlite3.SQLITE_DENY",
                format_value(decision),
                "An authorizer must return one of these two constants for every action.",
            )
    cause = "Deny a read exactly when `table` is staff and `column` is door_code."
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE staff (name, door_code)")
        connection.execute("CREATE TABLE lockers (door_code)")
        connection.set_authorizer(authorize_action)
        for sql, expected in [
            ("SELECT door_code FROM staff", "denied"),
            ("SELECT * FROM staff", "denied"),
            ("SELECT name FROM staff", "allowed"),
            ("SELECT count(name) FROM staff", "allowed"),
            ("SELECT door_code FROM lockers", "allowed"),
        ]:
            try:
                connection.execute(sql)
            except sqlite3.DatabaseError:
                actual = "denied"
            else:
                actual = "allowed"
            assert_equal(sql, actual, expected, cause)


@step_check("12-count-operators")
def check_operators_are_counted(count_operators: Callable[..., Any]) -> None:
    binary_cause = "For a `BinOp`, add 1 to the counts of both `node.left` and `node.right`."
    unary_cause = "For a `UnaryOp`, add 1 to the count of `node.operand`."
    for expression, expected, cause in [
        ("3", 0, "A `Constant` contains no operator."),
        ("1 + 2", 1, binary_cause),
        ("-2", 1, unary_cause),
        ("-2 * 3", 2, binary_cause),
        ("(1 + 2) * (3 - 4 / 5)", 4, binary_cause),
        ("-(1 + -2)", 3, unary_cause),
    ]:
        actual = count_operators(ast.parse(expression, mode="eval").body)
        assert_result(f"count_operators(the tree of {expression})", actual, expected, cause)


@step_check("12-describe-arguments")
def check_values_are_replaced_by_type_names(describe_arguments: Callable[..., Any]) -> None:
    cases: list[dict[str, Any]] = [
        {"body": "secret", "copies": 2},
        {"to": ["team@office.example"], "urgent": True, "amount": 1.5},
        {"options": {"token": "made-up-9082"}, "subject": None},
        {},
    ]
    for arguments in cases:
        call_description = format_call("describe_arguments", arguments)
        passed_arguments = deepcopy(arguments)
        actual = describe_arguments(passed_arguments)
        expected = {name: type(value).__name__ for name, value in arguments.items()}
        cause = "Map each argument's name to the string `type(value).__name__`."
        assert_result(call_description, actual, expected, cause)
        cause = "Build a new dictionary, and do not change `arguments`."
        assert_equal(f"arguments after {call_description}", passed_arguments, arguments, cause)
