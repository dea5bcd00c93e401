"""Step checks for lesson 10: resolvers, elicitation actions and replays."""

import inspect
import uuid
from collections.abc import Callable
from typing import Any, get_args, get_origin

from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit
from mcp_types import ElicitRequestFormParams, ElicitResult

from mcp_kit.grading import (
    CheckFailedError,
    RequestResult,
    Submission,
    assert_equal,
    format_value,
    open_submission,
    step_check,
)

DECLINED_RESPONSE = ElicitResult(action="decline")
CANCELLED_RESPONSE = ElicitResult(action="cancel")


def create_accepted_response(**content: Any) -> ElicitResult:
    """Create the response of a user who submits a form with `content`."""
    return ElicitResult(action="accept", content=content)


def call_with_answer(
    submission: Submission, tool_name: str, answer: ElicitResult, **arguments: Any
) -> tuple[RequestResult, list[ElicitRequestFormParams]]:
    """Call a tool, and give `answer` to each question. Return the result and the questions."""
    questions = []

    async def answer_question(context: object, params: ElicitRequestFormParams) -> ElicitResult:
        questions.append(params)
        return answer

    connection = submission.connect(elicitation_callback=answer_question)
    return submission.call_tool(tool_name, on=connection, **arguments), questions


def assert_parameter_names(
    submission: Submission, tool_name: str, expected_names: list[str], cause: str
) -> None:
    """Assert that the input schema of `tool_name` has exactly `expected_names`."""
    names = list(submission.get_tool(tool_name).input_schema.get("properties", {}))
    assert_equal(f"the parameters of {tool_name} in tools/list", names, expected_names, cause)


@step_check("10-attach-resolver")
def check_address_is_elicited(server: MCPServer[Any]) -> None:
    cause = "Write `Resolve(ask_for_address)` as the second item inside `Annotated[...]`."
    with open_submission(server) as submission:
        assert_parameter_names(submission, "deliver_dish", ["dish"], cause)
        for dish, street in [("soup", "1 Mill Lane"), ("pizza", "27 Park Road")]:
            answer = create_accepted_response(street=street)
            result, _ = call_with_answer(submission, "deliver_dish", answer, dish=dish)
            result.assert_success(cause)
            result.assert_value(f"Delivering {dish} to {street}.", "Keep the tool's body.")


@step_check("10-move-side-effect")
def check_topic_is_added_once(server: MCPServer[Any], subscribed_topics: list[str]) -> None:
    accepted_response = create_accepted_response(email="user@example.com")
    cause = "Append `topic` in the tool's body, before `return`, and not in the resolver."
    with open_submission(server) as submission:
        for topic, answer, expected_topics in [
            ("baking", accepted_response, ["baking"]),
            ("cheese", DECLINED_RESPONSE, []),
            ("coffee", accepted_response, ["coffee"]),
        ]:
            subscribed_topics.clear()
            result, _ = call_with_answer(submission, "subscribe_user", answer, topic=topic)
            if expected_topics:
                result.assert_success()
            call_description = (
                f"subscribed_topics, after {result.call_description} and the action {answer.action}"
            )
            assert_equal(call_description, subscribed_topics, expected_topics, cause)


@step_check("10-handle-actions")
def check_each_action_is_handled(server: MCPServer[Any]) -> None:
    with open_submission(server) as submission:
        for bill, tip in [(40, 5), (12.5, 1.25)]:
            answer = create_accepted_response(amount=tip)
            result, _ = call_with_answer(submission, "calculate_total", answer, bill=bill)
            cause = f"The user accepted with a tip of {tip}. Return `bill + answer.data.amount`."
            result.assert_success(cause).assert_value(bill + tip, cause)
            result, _ = call_with_answer(
                submission, "calculate_total", DECLINED_RESPONSE, bill=bill
            )
            cause = "The user declined, so `answer` has no `data`. Return `bill` in that case."
            result.assert_success(cause).assert_value(bill, cause)
        result, _ = call_with_answer(submission, "calculate_total", CANCELLED_RESPONSE, bill=30)
        result.assert_tool_error("The user cancelled. Raise `ToolError` with an explanation.")


@step_check("10-conditional-resolver")
def check_only_necessary_questions_are_asked(
    server: MCPServer[Any], choose_size: Callable[..., Any]
) -> None:
    with open_submission(server) as submission:
        answer = create_accepted_response(size="large")
        result, questions = call_with_answer(submission, "order_drink", answer, drink="espresso")
        cause = 'For espresso, return `Cup(size="small")` instead of an `Elicit` object.'
        assert_equal("the number of questions for espresso", len(questions), 0, cause)
        result.assert_success(cause).assert_value("Ordered one small espresso.", cause)
        for drink, size in [("tea", "large"), ("latte", "small")]:
            answer = create_accepted_response(size=size)
            result, questions = call_with_answer(submission, "order_drink", answer, drink=drink)
            messages = [question.message for question in questions]
            cause = "For every other drink, return `Elicit(message, Cup)`, and name the drink."
            if len(messages) != 1 or drink not in messages[0].lower():
                expected = f"one question that contains {drink}"
                raise CheckFailedError(
                    result.call_description, expected, format_value(messages), cause
                )
            result.assert_success(cause).assert_value(f"Ordered one {size} {drink}.", cause)
    type_hint = inspect.get_annotations(choose_size, eval_str=True).get("return")
    return_types = {get_origin(member) or member for member in get_args(type_hint)}
    if return_types != {choose_size.__globals__.get("Cup"), Elicit}:
        raise CheckFailedError(
            "the return type hint of choose_size",
            "Cup | Elicit[Cup]",
            inspect.formatannotation(type_hint) if type_hint else "no type hint",
            "The resolver works. Now list both of its return types after `->`.",
        )


@step_check("10-reject-replay")
def check_voucher_is_redeemed_once(server: MCPServer[Any]) -> None:
    with open_submission(server) as submission:
        cause = "Give the tool `code: str`, and a second parameter that has a resolver."
        assert_parameter_names(submission, "redeem_voucher", ["code"], cause)
        for name in ("Grace", "Linus"):
            code = uuid.uuid4().hex[:8]  # The server remembers the codes of earlier checks.
            _, questions = call_with_answer(
                submission, "redeem_voucher", DECLINED_RESPONSE, code=code
            )
            field_names = [
                list(question.requested_schema.get("properties", {})) for question in questions
            ]
            cause = "Return `Elicit` from the resolver, with a form whose only field is `name`."
            assert_equal("the fields of each form", field_names, [["name"]], cause)
            answer = create_accepted_response(name=name)
            result, _ = call_with_answer(submission, "redeem_voucher", answer, code=code)
            result.assert_success(
                "The user declined this code once, and then accepted. Record a code only in the "
                "tool's body, after the user accepts."
            )
            if name not in result.text:
                cause = "Put the form's `name` in the text that the tool returns."
                raise result.create_failure(f"a text that contains {name}", cause)
            result, _ = call_with_answer(submission, "redeem_voucher", answer, code=code)
            result.assert_tool_error(
                "This code was already redeemed. Keep the codes in a set outside the function, and "
                "raise `ToolError` when `code` is in it."
            )
