"""Checks of trim_history, which compare the learner's result with a reference."""

import itertools
import json
from types import ModuleType

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    assert_equal,
    code_check,
    coerce_to_dict_list,
    create_random,
    format_value,
    truncate_text,
    validate_chat_request,
)

from ..edge_values import (
    generate_long_text,
)
from ..random_words import generate_words
from .proposed_calls import MANY_ITEMS_COUNT

# The task states this count, which exceeds Python's default recursion limit.
MAX_EXCHANGE_COUNT = 1200


def create_exchange(question: str, *call_counts: int) -> list[JsonObject]:
    """Create a question, one turn of tool calls for each of `call_counts`, and an answer."""
    messages: list[JsonObject] = [{"role": "user", "content": question}]
    function = {"name": "loans", "arguments": "{}"}
    for turn_index, call_count in enumerate(call_counts):
        call_ids = [f"{question}_{turn_index}_{index}" for index in range(call_count)]
        calls = [{"id": call_id, "type": "function", "function": function} for call_id in call_ids]
        messages.append({"role": "assistant", "content": None, "tool_calls": calls})
        for call_id in call_ids:
            messages.append({"role": "tool", "tool_call_id": call_id, "content": "Atlas"})
    messages.append({"role": "assistant", "content": f"The answer to {question}"})
    return messages


Exchanges = list[list[JsonObject]]
EXCHANGES = [create_exchange("first", 1, 1), create_exchange("second"), create_exchange("third", 2)]


def generate_exchanges() -> Exchanges:
    """Generate exchanges of varied lengths. One question occurs twice."""
    generator = create_random("trim_history")
    exchanges = [create_exchange("again")]
    for question in generate_words(generator, 3):
        call_counts = [generator.randint(1, 3) for _ in range(generator.randint(1, 2))]
        exchanges.append(create_exchange(question, *call_counts))
    exchanges.insert(3, create_exchange("again"))
    return exchanges


def join_exchanges(exchanges: Exchanges) -> list[JsonObject]:
    """Concatenate the messages of `exchanges`."""
    return [message for exchange in exchanges for message in exchange]


def trim_exchanges(
    submission_module: ModuleType, exchanges: Exchanges, limit: int
) -> tuple[str, list[JsonObject]]:
    """Call `trim`, assert that its argument is unchanged, and return a description and result."""
    lengths = [len(exchange) for exchange in exchanges]
    call_description = (
        f"trim(messages, limit={limit}), with exchanges of the lengths {format_value(lengths)}"
    )
    messages = json.loads(json.dumps(join_exchanges(exchanges)))
    kept_messages = submission_module.trim(messages, limit)
    if messages != join_exchanges(exchanges):
        cause = "Return a slice of `messages`, which is a new list, instead of removing items."
        raise CheckFailedError(
            call_description, "messages to be unchanged", "a changed list", cause
        )
    if not isinstance(kept_messages, list) or kept_messages != coerce_to_dict_list(kept_messages):
        cause = "Return one flat list of the messages to keep."
        raise CheckFailedError(
            call_description, "a list of messages", format_value(kept_messages), cause
        )
    return call_description, kept_messages


def format_roles(messages: list[JsonObject]) -> str:
    """Describe messages by their count and roles."""
    roles = ", ".join(str(message.get("role")) for message in messages)
    return truncate_text(f"{len(messages)} messages: {roles}", 200)


def assert_trimmed(
    submission_module: ModuleType, exchanges: Exchanges, limit: int, cause: str
) -> None:
    """Assert that `trim` keeps the last exchange, and as many earlier ones as fit in `limit`."""
    expected = exchanges[-1]
    for exchange in reversed(exchanges[:-1]):
        if len(exchange) + len(expected) > limit:
            break
        expected = exchange + expected
    call_description, actual = trim_exchanges(submission_module, exchanges, limit)
    if len(actual) != len(expected):
        raise CheckFailedError(
            call_description, f"the last {format_roles(expected)}", format_roles(actual), cause
        )
    if actual != expected:
        cause = "Return the latest messages in their original order, with every field unchanged."
        assert_equal(call_description, actual, expected, cause)


@code_check("trim_history", "never separates a tool result from its call")
def check_history_is_valid(submission_module: ModuleType) -> None:
    for limit in range(len(EXCHANGES[-1]), len(join_exchanges(EXCHANGES)) + 1):
        call_description, messages = trim_exchanges(submission_module, EXCHANGES, limit)
        error_message = next(validate_chat_request({"model": "any", "messages": messages}), None)
        if error_message:
            cause = f"{error_message} Inspect the first message that you kept."
            raise CheckFailedError(
                call_description, "messages that the API accepts", format_roles(messages), cause
            )


@code_check("trim_history", "keeps as many of the latest whole exchanges as fit")
def check_latest_exchanges_are_kept(submission_module: ModuleType) -> None:
    cause = "Start at the earliest user message from which at most `limit` messages remain."
    unanswered_exchange = create_exchange("fourth")[:1]
    for exchanges in (EXCHANGES, [*EXCHANGES, unanswered_exchange], generate_exchanges()):
        for limit in range(len(exchanges[-1]), len(join_exchanges(exchanges)) + 3):
            assert_trimmed(submission_module, exchanges, limit, cause)
    cause = "Every user message starts an exchange, whatever its content and the previous role are."
    # An interrupted exchange ends with its question, with a call or with a tool message.
    exchange = create_exchange("again", 1)
    irregular_exchanges = [exchange[:length] for length in (1, 2, 3)]
    irregular_exchanges.append(exchange[:1] + exchange[-1:] * 3)
    conversations = [list(pair) for pair in itertools.product(irregular_exchanges, repeat=2)]
    conversations += [[item] * count for item in irregular_exchanges for count in (1, 3)]
    for exchanges in conversations:
        for limit in range(len(exchanges[-1]), len(join_exchanges(exchanges)) + 2):
            assert_trimmed(submission_module, exchanges, limit, cause)
    exchanges = generate_varied_exchanges()
    for limit in (25, 60, 1000):
        assert_trimmed(submission_module, exchanges, limit, cause)
    cause = "Only `limit` restricts the result, however many messages or exchanges there are."
    exchanges = [exchange, *[create_exchange("again")] * (MAX_EXCHANGE_COUNT - 1)]
    for limit in (5, 2 * MAX_EXCHANGE_COUNT - 3, 3 * MAX_EXCHANGE_COUNT):
        assert_trimmed(submission_module, exchanges, limit, cause)


def generate_varied_exchanges() -> Exchanges:
    """Generate exchanges with empty, long, misleading and structured content."""
    generator = create_random("trim_history contents")
    contents = ["", " user\n", [{"type": "text", "text": "Hi"}], generate_long_text(generator)]
    exchanges = []
    for index in range(len(contents) * 3):
        exchange = create_exchange(f"question{index}", *generator.choices([1, 2, 9], k=index % 3))
        for message in exchange:
            message["content"] = contents[index % len(contents)]
        exchange[0]["name"] = "tool"
        exchange[-1].update(refusal=None, tool_calls=None)
        exchanges.append(exchange)
    del exchanges[1][1]["content"]  # A reply that has tool calls needs no content.
    return exchanges


@code_check("trim_history", "keeps the last exchange even if it exceeds the limit")
def check_last_exchange_is_kept(submission_module: ModuleType) -> None:
    cause = "The model needs the latest question and all its results. Keep exactly that exchange."
    for exchanges in (EXCHANGES, EXCHANGES[:1], generate_exchanges()):
        for limit in (3, 1, 0):
            assert_trimmed(submission_module, exchanges, limit, cause)
    long_exchange = create_exchange("long", MANY_ITEMS_COUNT, 1)
    for last_exchange in (*(long_exchange[:length] for length in (1, 2, -1)), long_exchange):
        for limit in (0, 2, len(last_exchange) - 1):
            assert_trimmed(submission_module, [*EXCHANGES, last_exchange], limit, cause)
