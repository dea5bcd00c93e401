"""Checks for `lunch_poll`: the visibility of tools, and a text fallback."""

import contextlib
import itertools
from types import ModuleType

from mcp import Client, MCPError
from mcp.client.extension import advertise
from mcp.server.apps import APP_MIME_TYPE, EXTENSION_ID
from mcp_types import CallToolResult, TextContent

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    Submission,
    assert_equal,
    check,
    code_check,
    create_random,
    format_call,
    format_value,
)

from ..random_words import generate_words
from .app_tools import (
    DEFAULT_VISIBILITY,
    assert_call_is_rejected,
    assert_unchanged_result,
    connect_with_apps,
    extract_ui_meta,
    get_ui_meta,
    get_visibility,
)

BALLOT_URI = "ui://poll/ballot.html"
BALLOT_HTML = "<!doctype html><p>Another team writes this page.</p>"
FALLBACK_LINE = "Voting needs a host that displays Apps."
UNUSUAL_OPTIONS = ["Thé_and cake", "chef's <b>, {0} & 5%", 'a\\b: "c";|', " long  " * 20]
RESET_TEXT = "The poll has no votes now."


@check("lunch_poll", "gives each tool the right visibility")
def check_poll_visibility(submission: Submission) -> None:
    for tool_name, expected in [
        ("show_poll", ["app", "model"]),
        ("cast_vote", ["app"]),
        ("reset_poll", ["model"]),
    ]:
        cause = "Pass `visibility=[...]` to `@apps.tool`. By default, both may call a tool."
        callers = get_visibility(submission, tool_name)
        assert_equal(f"the visibility of {tool_name}", callers, expected, cause)
    uri = get_ui_meta(submission, "show_poll").get("resourceUri")
    assert_equal("the resourceUri of show_poll", uri, BALLOT_URI, "Keep the page of `show_poll`.")
    cause = "Keep the page of `show_poll`, and the server's extension."
    page = submission.read_resource(BALLOT_URI).assert_success(cause).result.contents[0]
    assert_equal(f"the mimeType of {BALLOT_URI}", page.mime_type, APP_MIME_TYPE, cause)
    assert_equal(f"the text of {BALLOT_URI}", getattr(page, "text", None), BALLOT_HTML, cause)
    if EXTENSION_ID not in (submission.connection.server_capabilities.extensions or {}):
        raise CheckFailedError("the server's capabilities", EXTENSION_ID, "no such entry", cause)


def assert_poll_result(
    subject: str, result: CallToolResult, votes: dict[str, int], has_apps: bool, cause: str
) -> None:
    """Assert that a result of `show_poll` has `votes` as text and as structured content."""
    texts = [block.text for block in result.content if isinstance(block, TextContent)]
    lines = [line for text in texts for line in text.splitlines()]
    expected_lines = [f"{option}: {count}" for option, count in votes.items()]
    if not has_apps:
        expected_lines.append(FALLBACK_LINE)
    elif lines == [*expected_lines, FALLBACK_LINE]:
        cause = f"Add the last line only when `client_supports_apps(ctx)` is false. {cause}"
    assert_equal(f"the text lines of {subject}", lines, expected_lines, cause)
    assert_equal(f"the isError of {subject}", bool(result.is_error), False, "Report no error.")
    cause = "The page reads the structured content, so return `votes` in it."
    assert_equal(f"the structured content of {subject}", result.structured_content, votes, cause)


def assert_poll_lifecycle(submission: Submission, has_apps: bool, cause: str) -> None:
    """Assert the poll's result at the start, and after votes, rejected votes and a reset."""
    connection = connect_with_apps(submission) if has_apps else submission.connection
    subject = f"show_poll() for a client {'with' if has_apps else 'without'} Apps"
    votes = {"soup": 0, "salad": 0}

    def assert_current_votes() -> None:
        response = submission.call_tool("show_poll", on=connection).assert_success()
        assert_poll_result(subject, response.result, votes, has_apps, cause)

    def cast_votes(option: str, vote_count: int) -> None:
        for _ in range(vote_count):
            votes[option] += 1
            response = submission.call_tool("cast_vote", on=connection, option=option)
            assert_unchanged_result(response, votes[option], [str(votes[option])])
        assert_current_votes()

    assert_current_votes()
    cast_votes("soup", 1)
    cast_votes("salad", 2)
    if has_apps:
        assert_call_is_rejected(submission, connection, "cast_vote", {})
        for value in ("pizza", "Soup", " soup", None):
            assert_call_is_rejected(submission, connection, "cast_vote", {"option": value})
        assert_current_votes()
    response = submission.call_tool("reset_poll", on=connection)
    assert_unchanged_result(response, RESET_TEXT, [RESET_TEXT])
    votes.update(soup=0, salad=0)
    assert_current_votes()


@check("lunch_poll", "lists the current counts for a client that displays Apps")
def check_text_with_apps(submission: Submission) -> None:
    cause = "A model reads only the text. Build one line for each item of `votes`, on every call."
    assert_poll_lifecycle(submission, True, cause)


@check("lunch_poll", "adds the last line for a client that cannot display Apps")
def check_text_without_apps(submission: Submission) -> None:
    cause = "Keep the counts, and add the line when `client_supports_apps(ctx)` is false."
    assert_poll_lifecycle(submission, False, cause)


@code_check("lunch_poll", "works for every client of a shared server, and for any votes")
async def check_shared_poll(module: ModuleType) -> None:
    app_settings = {"mimeTypes": [APP_MIME_TYPE]}
    cases: list[tuple[dict[str, JsonObject], bool]] = [
        ({}, False),
        ({EXTENSION_ID: app_settings}, True),
        ({EXTENSION_ID: {}}, False),
        ({"com.example/a": {}, EXTENSION_ID: {"mimeTypes": ["a/b", APP_MIME_TYPE, "c/d"]}}, True),
        ({EXTENSION_ID: {"mimeTypes": []}}, False),
        ({EXTENSION_ID: {"mimeTypes": ["a/b", "text/html", f"{APP_MIME_TYPE}2"]}}, False),
        ({EXTENSION_ID: {"mimeTypes": APP_MIME_TYPE}}, False),
        ({EXTENSION_ID: {}, "com.example/a": app_settings}, False),
        ({f"{EXTENSION_ID}2": app_settings}, False),
    ]
    cause = (
        "Clients share a server, so call `client_supports_apps(ctx)` on every call. "
        "It also tests the client's MIME types, in every protocol version."
    )
    for mode, (settings_by_id, has_apps) in [
        *itertools.product(["auto"], cases),
        *itertools.product(["legacy"], cases[:3]),
    ]:
        extensions = list(itertools.starmap(advertise, settings_by_id.items()))
        async with Client(module.server, extensions=extensions, mode=mode) as client:
            result = await client.call_tool("show_poll")
        subject = f"show_poll() for a client with mode={mode!r} and the extensions {settings_by_id}"
        assert_poll_result(subject, result, {"soup": 0, "salad": 0}, has_apps, cause)
    for extensions in ([advertise(EXTENSION_ID, app_settings)], []):
        async with Client(module.server, extensions=extensions) as client:
            await assert_generated_polls(module, client, bool(extensions))
            await assert_visibility_is_not_bypassed(module, client)
            module.votes.update(dict.fromkeys(module.votes, 0))
            result = await client.call_tool("reset_poll")
            subject = "reset_poll() when the poll has no votes"
            cause = "Do not change the result of `reset_poll`."
            assert_equal(subject, result.structured_content, {"result": RESET_TEXT}, cause)


async def assert_visibility_is_not_bypassed(module: ModuleType, client: Client) -> None:
    """Assert that no tool lets a model add a vote, and that none lets the page delete votes."""
    for tool in (await client.list_tools()).tools:
        callers = extract_ui_meta(tool.meta).get("visibility", DEFAULT_VISIBILITY)
        vote_arguments = dict.fromkeys(tool.input_schema.get("properties", {}), "soup")
        for arguments in ({}, vote_arguments):
            module.votes["soup"] = 1
            with contextlib.suppress(MCPError):
                await client.call_tool(tool.name, arguments)
            soup_count = module.votes.get("soup", 0)
            if (soup_count > 1 and "model" in callers) or (soup_count < 1 and "app" in callers):
                raise CheckFailedError(
                    f"{format_call(tool.name, **arguments)}, with the visibility {callers}",
                    "soup: 1",
                    f"soup: {soup_count}",
                    "No tool may let a model vote, or let the page delete votes.",
                )


async def assert_generated_polls(module: ModuleType, client: Client, has_apps: bool) -> None:
    """Replace the items of `module.votes`, and assert the poll after one vote and after a reset."""
    generator = create_random(f"lunch_poll {has_apps}")
    for extra_option_count, soup_count in [(0, 999), (3, 1), (110, 10**6)]:
        options = [*UNUSUAL_OPTIONS, *generate_words(generator, extra_option_count)]
        options = ["soup", "salad", *options[:extra_option_count]]
        if extra_option_count:
            generator.shuffle(options)
        votes = {option: generator.choice([0, 1, 1, 7, 12_345]) for option in options}
        votes["soup"] = soup_count
        module.votes.clear()
        module.votes.update(votes)
        if extra_option_count:
            result = await client.call_tool("cast_vote", {"option": UNUSUAL_OPTIONS[0]})
            subject = "the isError of cast_vote, for an option that the check added to votes"
            cause = 'Keep the type of `option`, which allows only "soup" and "salad".'
            assert_equal(subject, bool(result.is_error), True, cause)
        result = await client.call_tool("cast_vote", {"option": "soup"})
        subject = f'cast_vote(option="soup") when votes is {format_value(votes)}'
        votes["soup"] += 1
        cause = "Do not change the body of `cast_vote`."
        assert_equal(subject, result.structured_content, {"result": votes["soup"]}, cause)
        subject = f"show_poll() when votes is {format_value(votes)}"
        cause = "Loop over `votes.items()`, and insert each option and each count unchanged."
        assert_poll_result(subject, await client.call_tool("show_poll"), votes, has_apps, cause)
        await client.call_tool("reset_poll")
        if list(module.votes.items()) != [(option, 0) for option in votes]:
            subject = f"the items of votes after reset_poll(), when it was {format_value(votes)}"
            votes.update(soup=0, salad=0)
            cause = "Do not change the body of `reset_poll`. It keeps every option, in order."
            assert_equal(subject, list(module.votes.items()), list(votes.items()), cause)
