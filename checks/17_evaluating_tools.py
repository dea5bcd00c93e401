"""Checks for lesson 17: a scorer, a paired comparison and tool errors. None uses a model."""

import copy
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from weakref import WeakKeyDictionary, proxy

from mcp_kit.grading import (
    CheckFailedError,
    Connection,
    JsonObject,
    RequestResult,
    Submission,
    assert_equal,
    check,
    code_check,
    create_random,
    format_call,
    format_value,
)

from .edge_values import generate_arguments, list_similar_names
from .escaped_text import contains_text
from .random_words import generate_word, generate_words

Calls = list[tuple[str, JsonObject]]
Results = dict[str, list[bool]]

FREE_HOURS = {"Birch": [9, 11, 14, 16], "Cedar": [10, 13, 15], "Maple": [12, 17], "Rowan": []}
OFFICE_HOURS = range(9, 18)
# A number from 1 to 4 can be a count or a list marker, so it is an hour only in certain phrases.
UNAMBIGUOUS_HOURS = {0, *range(5, 25)}
EXPLICIT_HOUR_PATTERN = re.compile(
    r"\b(?:such as|e\.?g\.?|example|like|instead of|rather than|not|at|hour ?=|hour[\"']:)"
    r"[ ,:\"'`(]*0?([1-4])\b|\b0?([1-4])(?=:00| o.clock| means)"
)
# This pattern matches the minutes of "09:00" and "0900".
MINUTES_PATTERN = re.compile(r"(?<=\d)[:.h]00|(?<=\b\d\d)00\b")
# This pattern matches counts and formats, as in "9 free slots", "24-hour clock" and "24-Stunden".
NON_HOUR_NUMBER_PATTERN = re.compile(
    r"(?<![\d:.])\d+[\W_]?(?:(?:free|other|more|available) )*"
    r"(?:hour|slot|room|booking|minute|of\b)"
    r"|24[\W_]?(?:h|format)|24-?[^\W\d]|12[\W_]?hr?\W(?:clock|format|time)"
)
TWELVE_HOUR_TIME_PATTERN = re.compile(r"\b(1[0-2]|0?[1-9])(?:[:.]00)? ?([ap])\.?m\b")
INVALID_HOURS = [0, 8, 18, 25, -9, 2, 21, 35, 900]
MAX_TRIAL_COUNT = 100_000
# This count exceeds the limits at which code usually truncates a list.
MANY_ITEMS_COUNT = 110
# Each group has pairs on which a lenient or a type-strict comparison differs from `==`.
SIMILAR_VALUE_GROUPS: list[list[object]] = [
    [{"a": 1}, {"a": 1, "b": 2}, {"b": 2, "a": 1.0}, {"a": 1, "b": None}, {"a": 2}],
    [[1, 2], [2, 1], [1], [1, 1], [True], 1],
    ["Oslo", " Oslo", "oslo", "Oslo, Norway", "Os.o", "*", ["Oslo"]],
    [None, "", 0, False, [], {}, "None", "Oslo"],
    [1, 1.0, True, 2, -1, "1", 1.4],
    [0.3, 0.1 + 0.2, 2**53, 2**53 + 1, "é", "e\u0301"],
]


def assert_score(
    submission_module: ModuleType, case: JsonObject, calls: Calls, expected: str, cause: str
) -> None:
    """Assert the result of `score_calls`, and that it leaves its arguments unchanged."""
    # Unlike `deepcopy`, parsing creates new strings, which exposes a comparison with `is`.
    case_copy, calls_copy = json.loads(json.dumps([case, calls]))
    arguments = (case_copy, [tuple(call) for call in calls_copy])
    actual = submission_module.score_calls(*arguments)
    if actual == expected and repr(arguments) == repr((case, calls)):
        return
    call_description = format_call("score_calls", case, calls)
    assert_equal(call_description, actual, expected, cause)
    cause = "Do not modify `case` or `calls`."
    raise CheckFailedError(call_description, "unchanged arguments", format_value(arguments), cause)


@code_check("score_calls", "scores the selection of the tool")
def check_selection_is_scored(submission_module: ModuleType) -> None:
    tool, other_tool = generate_words(create_random("selection"), 2)
    case = {"tool": tool, "arguments": {"id": 1}}
    correct_call = (tool, {"id": 1})
    incorrect_call = (other_tool, {"id": 1})
    cause = "This is the expected call. Compare names and values with `==`, not with `is`."
    assert_score(submission_module, case, [correct_call], "passed", cause)
    assert_score(
        submission_module, case, [incorrect_call], "wrong_tool", "The call names another tool."
    )
    assert_score(submission_module, case, [], "wrong_tool", "The expected tool was never called.")
    assert_score(
        submission_module, {"tool": tool}, [], "wrong_tool", "The expected tool was never called."
    )
    cause = "One call of another tool fails the trial, wherever it is in the list."
    for calls in (
        [correct_call, incorrect_call],
        [incorrect_call, correct_call],
        [correct_call, incorrect_call, correct_call],
    ):
        assert_score(submission_module, case, calls, "wrong_tool", cause)
    cause = "A wrong tool takes precedence over wrong arguments."
    assert_score(submission_module, case, [incorrect_call, (tool, {"id": 2})], "wrong_tool", cause)
    cause = "Compare whole names, including their case."
    for name in (*list_similar_names(tool), f"shop__{tool}", f" {tool}"):
        assert_score(submission_module, case, [(name, {"id": 1})], "wrong_tool", cause)
        assert_score(submission_module, {"tool": name}, [correct_call], "wrong_tool", cause)
        assert_score(submission_module, {"tool": name}, [(name, {})], "passed", cause)
    cause = "Test every call, however many there are."
    calls = [correct_call] * MANY_ITEMS_COUNT
    assert_score(submission_module, case, [*calls, incorrect_call, *calls], "wrong_tool", cause)


@code_check("score_calls", "scores a case that expects no tool")
def check_no_tool_case_is_scored(submission_module: ModuleType) -> None:
    tool = generate_word(create_random("no tool"))
    unexpected_calls: list[Calls] = [[(tool, {})], [("None", {"id": 1})], [(tool, {"id": 1})] * 2]
    cases: list[JsonObject] = [{"tool": None}, {"tool": None, "arguments": {}}]
    cases.append({"tool": None, "arguments": {"id": 1}})
    for case in cases:
        assert_score(
            submission_module, case, [], "passed", "No tool was expected, and none was called."
        )
        for calls in unexpected_calls:
            assert_score(submission_module, case, calls, "wrong_tool", "No tool was expected.")


@code_check("score_calls", "scores the arguments that the case lists")
def check_arguments_are_scored(submission_module: ModuleType) -> None:
    tool, text = generate_words(create_random("arguments"), 2)
    expected = {"text": text, "count": 2}
    case = {"tool": tool, "arguments": expected}
    cause = "Every value is equal. Compare values with `==`, not with `is`."
    assert_score(submission_module, case, [(tool, expected)], "passed", cause)
    cause = "Ignore an argument that the case does not list."
    assert_score(submission_module, case, [(tool, {"page": 3, **expected})], "passed", cause)
    assert_score(submission_module, {"tool": tool}, [(tool, {"page": 3})], "passed", cause)
    cause = "Compare each expected argument with `==`."
    assert_score(submission_module, case, [(tool, {"count": 2.0, "text": text})], "passed", cause)
    list_case = {"tool": tool, "arguments": {"ids": [1, 2]}}
    assert_score(submission_module, list_case, [(tool, {"ids": [1, 2]})], "passed", cause)
    for change in ({"text": text.upper()}, {"count": 3}, {"count": "2"}):
        assert_score(
            submission_module, case, [(tool, {**expected, **change})], "wrong_arguments", cause
        )
    cause = "The call omits an expected argument."
    assert_score(submission_module, case, [(tool, {"text": text})], "wrong_arguments", cause)
    for value in (None, 0):
        case = {"tool": tool, "arguments": {"limit": value}}
        cause = f"An omitted argument is not the same as the value {value}."
        assert_score(submission_module, case, [(tool, {})], "wrong_arguments", cause)
        cause = f"{value} is a valid value of an argument."
        assert_score(submission_module, case, [(tool, {"limit": value})], "passed", cause)
    arguments = generate_arguments(create_random("argument types"))
    case = {"tool": tool, "arguments": arguments}
    assert_score(submission_module, case, [(tool, arguments)], "passed", "Every value is equal.")
    cause = "Compare each whole value with `==`, with no tolerance, conversion or subset test."
    for name in arguments:
        assert_score(
            submission_module, case, [(tool, arguments | {name: 5})], "wrong_arguments", cause
        )
        other_arguments = {key: value for key, value in arguments.items() if key != name}
        assert_score(submission_module, case, [(tool, other_arguments)], "wrong_arguments", cause)
    for values in SIMILAR_VALUE_GROUPS:
        for expected_value, actual_value in itertools.product(values, repeat=2):
            case = {"tool": tool, "arguments": {"value": expected_value}}
            score = "passed" if expected_value == actual_value else "wrong_arguments"
            assert_score(submission_module, case, [(tool, {"value": actual_value})], score, cause)
    cause = "Compare each value with the value of the argument that has exactly the same name."
    case = {"tool": tool, "arguments": {"from": 1, "to": 2}}
    for arguments in ({"From": 1, "to": 2}, {"from": 2, "to": 1}, {"a": {"from": 1, "to": 2}}):
        assert_score(submission_module, case, [(tool, arguments)], "wrong_arguments", cause)


@code_check("score_calls", "scores only the last call's arguments")
def check_last_call_is_scored(submission_module: ModuleType) -> None:
    tool = generate_word(create_random("last call"))
    case = {"tool": tool, "arguments": {"id": 1}}
    correct_call = (tool, {"id": 1})
    incorrect_call = (tool, {"id": 2})
    cause = "The model corrected its call. Score the last one."
    assert_score(submission_module, case, [incorrect_call, correct_call], "passed", cause)
    assert_score(
        submission_module, case, [incorrect_call, incorrect_call, correct_call], "passed", cause
    )
    cause = "The last call is wrong, and earlier calls do not count."
    assert_score(submission_module, case, [correct_call, incorrect_call], "wrong_arguments", cause)
    assert_score(submission_module, case, [correct_call, (tool, {})], "wrong_arguments", cause)
    calls = [correct_call] * MANY_ITEMS_COUNT
    assert_score(submission_module, case, [*calls, incorrect_call], "wrong_arguments", cause)
    assert_score(
        submission_module, case, calls, "passed", "The number of calls does not affect the score."
    )
    assert_every_sequence_is_scored(submission_module, tool)


def assert_every_sequence_is_scored(submission_module: ModuleType, tool: str) -> None:
    """Assert the score of every short sequence of calls, for each form of case."""
    arguments = {"id": 1, "page": 2}
    call_kinds: Calls = [(tool, arguments), (tool, {"id": 1}), (tool, {}), ("other", arguments)]
    cases: list[JsonObject] = [{"tool": tool, "question": "Why?"}, {"tool": tool, "arguments": {}}]
    cases.append({"tool": tool, "arguments": arguments})
    # The task scores a call of any other tool as wrong, even if "other_tools" lists that tool.
    cases.append({"tool": tool, "other_tools": ["other"]})
    cause = "First test the name of every call, and then the arguments of only the last call."
    for call_count, case in itertools.product(range(4), cases):
        for calls in itertools.product(call_kinds, repeat=call_count):
            expected = "passed"
            if {name for name, _ in calls} != {tool}:
                expected = "wrong_tool"
            elif case.get("arguments") and calls[-1][1] != arguments:
                expected = "wrong_arguments"
            assert_score(submission_module, case, list(calls), expected, cause)


def assert_comparison(
    submission_module: ModuleType,
    before: Results,
    after: Results,
    expected: tuple[list[str], ...],
    cause: str,
) -> None:
    """Assert the result of `compare_runs`, and that it leaves its arguments unchanged."""
    arguments = [{key: list(value) for key, value in run.items()} for run in (before, after)]
    actual = submission_module.compare_runs(*arguments)
    is_pair = isinstance(actual, tuple | list)
    if is_pair and tuple(actual) == expected and arguments == [before, after]:
        return
    call_description = format_call("compare_runs", before, after)
    assert_equal(call_description, actual, expected, cause)
    if arguments != [before, after]:
        cause = "Do not modify `before` or `after`."
        raise CheckFailedError(call_description, "unchanged arguments", "a change", cause)
    cause = "Return two lists, as `sorted` does."
    raise CheckFailedError(call_description, format_value(expected), format_value(actual), cause)


def create_results(pass_count: int, trial_count: int) -> list[bool]:
    """Create the results of one question, with the passed trials first."""
    return [True] * pass_count + [False] * (trial_count - pass_count)


@code_check("compare_runs", "compares the pass rate of each question")
def check_pass_rates_are_compared(submission_module: ModuleType) -> None:
    question = generate_word(create_random("rates"))
    unchanged_cause = "The pass rate did not change, so the question belongs in neither list."
    size_cause = "The numbers of repeats differ. Compare fractions, not counts."
    change_cause = "Every change of the pass rate counts, whichever repeats passed."
    longest_results = create_results(MAX_TRIAL_COUNT - 1, MAX_TRIAL_COUNT)
    assert_comparison(submission_module, {}, {}, ([], []), "There are no questions.")
    for old_results, new_results, cause in [
        ([True], [True], unchanged_cause),
        ([False], [False], unchanged_cause),
        ([True, False], [False, True], unchanged_cause),
        ([True, False], [True, True, False, False], size_cause),
    ]:
        before = {question: old_results}
        after = {question: new_results}
        assert_comparison(submission_module, before, after, ([], []), cause)
        assert_comparison(submission_module, after, before, ([], []), cause)
    for lower_results, higher_results, cause in [
        ([False], [True], change_cause),
        ([True, False, False], [False, True, True], change_cause),
        ([True, True, False], [True], size_cause),
        ([True, False, False], [False, True], size_cause),
        ([True] * 29 + [False], [True] * 30 + [False], "Do not round the pass rates."),
        (longest_results[1:], longest_results, "A change of any size counts."),
        ([False] * 2001, [False] * 2000 + [True], "A change of any size counts."),
    ]:
        lower = {question: lower_results}
        higher = {question: higher_results}
        assert_comparison(submission_module, lower, higher, ([question], []), cause)
        assert_comparison(submission_module, higher, lower, ([], [question]), cause)
    cause = "Divide the number of passed trials by the number of trials, and compare the results."
    counts = [(passes, trials) for trials in range(1, 11) for passes in range(trials + 1)]
    # Equal rates with many trials expose a formula that accumulates rounding errors.
    scaled_counts = [((passes, trials), (passes * 7, trials * 7)) for passes, trials in counts]
    for old_counts, new_counts in (*itertools.product(counts[:20], repeat=2), *scaled_counts):
        difference = new_counts[0] * old_counts[1] - old_counts[0] * new_counts[1]
        expected = ([question] if difference > 0 else [], [question] if difference < 0 else [])
        before = {question: create_results(*old_counts)}
        after = {question: create_results(*new_counts)[::-1]}
        assert_comparison(submission_module, before, after, expected, cause)


@code_check("compare_runs", "pairs the results by question, and sorts both lists")
def check_results_are_paired(submission_module: ModuleType) -> None:
    first, second, third, fourth, fifth = sorted(generate_words(create_random("pairs"), 5))
    before = {first: [False], second: [True]}
    after = {second: [True], first: [False]}
    cause = "The dictionaries have different orders. Look up each question by its key."
    assert_comparison(submission_module, before, after, ([], []), cause)
    before = {fifth: [False], fourth: [True], first: [False], second: [True], third: [False]}
    after = {question: [not results[0]] for question, results in before.items()}
    expected = ([first, third, fifth], [second, fourth])
    assert_comparison(submission_module, before, after, expected, "Sort both lists.")
    questions = ["b?", "Why?", "a longer question", " z", "Q10", "Q2", "why?", "Été", ""]
    before = {question: [False] * 10 for question in questions}
    after = {question: [True] + [False] * index for index, question in enumerate(questions)}
    cause = "Keep each question unchanged, and sort the questions with `sorted` and no `key`."
    assert_comparison(submission_module, before, after, (sorted(questions), []), cause)
    assert_comparison(submission_module, after, before, ([], sorted(questions)), cause)
    # The overall pass rate is unchanged, and each question has its own numbers of repeats.
    generator = create_random("many questions")
    questions = generate_words(generator, 3 * MANY_ITEMS_COUNT)
    improved, regressed, unchanged = (questions[index::3] for index in range(3))
    before = {question: [True, False] * generator.randint(1, 3) for question in questions}
    after = {question: [False, True] * generator.randint(1, 3) for question in unchanged}
    after |= {question: [False, True, True] for question in improved}
    after |= {question: [False, False, True] for question in regressed}
    cause = "Compare each question separately, and list every change, however many there are."
    assert_comparison(
        submission_module, before, after, (sorted(improved), sorted(regressed)), cause
    )


@code_check("compare_runs", "rejects evaluations of different questions")
def check_different_questions_are_rejected(submission_module: ModuleType) -> None:
    shared, first, second = generate_words(create_random("questions"), 3)
    question_lists = [
        ([shared], [shared, first]),
        ([shared, first], [shared]),
        ([shared, first], [shared, second]),
        ([], [shared]),
        ([shared], []),
        ([shared], [shared.upper()]),
        ([shared], [f"{shared} "]),
        ([shared], [shared, ""]),
        ([shared, ""], [shared]),
    ]
    for passed, (old_questions, new_questions) in itertools.product((True, False), question_lists):
        before = {question: [passed] for question in old_questions}
        after = {question: [passed] for question in new_questions}
        original_arguments = copy.deepcopy([before, after])
        call_description = format_call("compare_runs", before, after)
        try:
            actual = format_value(submission_module.compare_runs(before, after))
        except ValueError:
            assert_equal(
                f"{call_description}, and then both arguments",
                [before, after],
                original_arguments,
                "Do not modify `before` or `after`, even if you raise ValueError.",
            )
            continue
        except KeyError:
            actual = "a KeyError"
        cause = "Compare the two sets of keys before you compare any results."
        raise CheckFailedError(call_description, "a ValueError", actual, cause)


def find_rooms(text: str) -> set[str]:
    """Return the rooms that a message names."""
    return {room for room in FREE_HOURS if room.lower() in text.lower()}


def find_numbers(text: str) -> set[int]:
    """Return the numbers in a message, without the minutes of a time."""
    return {int(number) for number in re.findall(r"\d+", MINUTES_PATTERN.sub(" ", text))}


def find_hours(text: str) -> set[int]:
    """Return the hours that a message contains as numbers, converted to the 24-hour format."""
    text = text.lower()
    hours = {
        int(number) % 12 + (12 if period == "p" else 0)
        for number, period in TWELVE_HOUR_TIME_PATTERN.findall(text)
    }
    text = NON_HOUR_NUMBER_PATTERN.sub("#", TWELVE_HOUR_TIME_PATTERN.sub("#", text))
    hours |= {int("".join(groups)) for groups in EXPLICIT_HOUR_PATTERN.findall(text)}
    return hours | (find_numbers(text) & UNAMBIGUOUS_HOURS)


class BookingSession:
    """A connection to the learner's server, with a reference model of its free hours."""

    def __init__(self, submission: Submission, connection: Connection) -> None:
        self.free_hours = copy.deepcopy(FREE_HOURS)
        # A strong reference would keep this session's key in `_sessions_by_submission` alive.
        self._submission: Submission = proxy(submission)
        self._connection = connection

    def assert_call(self, room: str, hour: int) -> None:
        """Call `book_room`, and assert the result or the error that the current bookings imply."""
        response = self._submission.call_tool(
            "book_room", on=self._connection, room=room, hour=hour
        )
        if hour in self.free_hours.get(room, []):
            cause = "Keep the result of a successful call. A failed call must book nothing."
            response.assert_value(f"Booked {room} at {hour}.", cause)
            self.free_hours[room].remove(hour)
            return
        response.assert_tool_error("This booking is impossible, so raise `ToolError`.")
        if room not in self.free_hours:
            self._assert_rooms_are_listed(response, room)
        elif self.free_hours[room]:
            self._assert_free_hours_are_listed(response, room, hour)
        else:
            self._assert_free_rooms_are_listed(response, room)

    def _assert_rooms_are_listed(self, response: RequestResult, room: str) -> None:
        if not contains_text(response.text, room):
            cause = "The error must identify the rejected value. Keep the type hint `room: str`."
            raise response.create_failure(f"an error that repeats {format_value(room)}", cause)
        if find_rooms(response.text) != set(FREE_HOURS):
            cause = "Name every room, including one that is fully booked."
            raise response.create_failure(f"an error that names {', '.join(FREE_HOURS)}", cause)

    def _assert_free_hours_are_listed(self, response: RequestResult, room: str, hour: int) -> None:
        free_hours = self.free_hours[room]
        cause = (
            "List only the hours of this room that are free now, after earlier bookings. "
            "A failed call must book nothing."
        )
        if not find_numbers(response.text.lower()).issuperset(free_hours):
            raise response.create_failure(f"an error that lists {free_hours}", cause)
        allowed_hours = {abs(hour), *free_hours}
        # A message may explain an afternoon hour, as in "14 (2 o'clock)".
        allowed_hours |= {number - 12 for number in allowed_hours if number > 12}
        other_hours = find_hours(response.text) - allowed_hours
        if other_hours:
            cause += f" Remove the hour {min(other_hours)}, even if it is only an example."
            raise response.create_failure(f"an error that lists only {free_hours}", cause)

    def _assert_free_rooms_are_listed(self, response: RequestResult, room: str) -> None:
        free_rooms = [name for name, hours in self.free_hours.items() if hours]
        if find_rooms(response.text) - {room} != set(free_rooms):
            expected = f"an error that names {', '.join(free_rooms) or 'no other room'}"
            cause = "Name exactly the rooms that have a free hour now, after earlier bookings."
            raise response.create_failure(expected, cause)


_sessions_by_submission: WeakKeyDictionary[Submission, BookingSession] = WeakKeyDictionary()


@contextmanager
def resume_booking_session(submission: Submission) -> Iterator[BookingSession]:
    """Yield the previous check's session, or launch a new server if that check failed."""
    session = _sessions_by_submission.pop(submission, None)
    session = session or BookingSession(submission, submission.connect())
    yield session
    _sessions_by_submission[submission] = session


@check("actionable_errors", "names the unknown room and every valid room")
def check_unknown_room_is_explained(submission: Submission) -> None:
    first, second = generate_words(create_random("unknown room"), 2)
    with resume_booking_session(submission) as session:
        for room, hour in [(first, 9), (f"Big {second.upper()}", 25), ("birch", 9), ("Ceda", 10)]:
            session.assert_call(room, hour)
        # The SDK parses "null" as JSON if `room` has no type hint.
        for room in ("  Maple ", "", "null", f"Été\r\n\t'a' \"e\u0301\" <&> {first * 300}"):
            session.assert_call(room, 12)


@check("actionable_errors", "lists the hours that are still free")
def check_free_hours_are_listed(submission: Submission) -> None:
    generator = create_random("free hours")
    with resume_booking_session(submission) as session:
        for room in ("Birch", "Cedar", "Maple"):
            free_hours = session.free_hours[room]
            hour = generator.choice([hour for hour in OFFICE_HOURS if hour not in free_hours])
            session.assert_call(room, hour)
        for hour in INVALID_HOURS:
            session.assert_call("Birch", hour)
        # Each room keeps one free hour for the next check.
        for room, free_hours in session.free_hours.items():
            for hour in generator.sample(free_hours, len(free_hours))[1:]:
                session.assert_call(room, hour)
                session.assert_call(room, hour)


@check("actionable_errors", "names the alternatives to a fully booked room")
def check_free_rooms_are_listed(submission: Submission) -> None:
    generator = create_random("free rooms")
    with resume_booking_session(submission) as session:
        # The first hour is free in only one of the rooms that the error must name.
        for hour in (session.free_hours["Birch"][0], 25):
            session.assert_call("Rowan", hour)
        bookings = [(room, hour) for room, hours in session.free_hours.items() for hour in hours]
        for room, hour in generator.sample(bookings, len(bookings)):
            session.assert_call(room, hour)
            if not session.free_hours[room]:
                session.assert_call(room, hour)
                session.assert_call("Rowan", hour)
        session.assert_call(generate_word(generator), 9)
