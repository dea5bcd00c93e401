"""Checks for `live_scores`: notifications, a resource link and completion."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import ModuleType
from typing import Any
from unittest import mock

import anyio
from mcp import Client
from mcp.client.subscriptions import ResourceUpdated, Subscription
from mcp.server.mcpserver import Context
from mcp_types import ResourceLink, ResourceTemplateReference

from mcp_kit.grading import (
    CheckFailedError,
    RequestResult,
    Submission,
    assert_equal,
    check,
    code_check,
    create_random,
    format_value,
)

from ..assertions import assert_invalid_params
from ..module_instances import load_new_instance
from ..virtual_clock import run_loop_iterations
from .direct_calls import call_tool, connect_two_clients, get_server

TEAMS = ("otters", "owls", "foxes")
UNKNOWN_TEAMS = ["bears", "", " owls", "OWLS", "owl", "owlss", "bären"]
MARKER_URI = "marker://end"
LIST_CHANGED_METHOD = "notifications/resources/list_changed"
NOTIFICATION_TIMEOUT_SECONDS = 10.0
LOCKED_READ_TIMEOUT_SECONDS = 0.05
READY_TASK_ITERATION_COUNT = 10
OVERLAPPING_POINTS = (1, 2, 4)
ADD_CAUSE = "After a change, call `await ctx.notify_resource_updated(uri)` for that team only."
RESET_CAUSE = "Notify for each score that the reset changes, and for no other."
UNCHANGED_CAUSE = "Notify only if the new score differs from the old one."


def assert_links_to_team(result: RequestResult, team: str) -> None:
    """Assert that a result of `add_points` links to the resource of `team`, and to no other."""
    content = result.assert_success().result.content
    link_uris = [block.uri for block in content if isinstance(block, ResourceLink)]
    if set(link_uris) != {f"scores://{team}"}:
        raise CheckFailedError(
            result.call_description,
            f"a resource_link to scores://{team}",
            format_value(link_uris or [block.type for block in content]),
            "Always return a `types.ResourceLink` with this team's URI. Text is not a link.",
        )


async def send_marker(ctx: Context[Any, Any]) -> None:
    """Send a notification that marks the end of the earlier ones. A check adds this tool."""
    await ctx.notify_resource_updated(MARKER_URI)


async def run_ready_tasks() -> None:
    """Run the event loop, so that an answer's background tasks notify before the marker."""
    await run_loop_iterations(READY_TASK_ITERATION_COUNT)


async def yield_on_progress(progress: float, total: float | None, message: str | None) -> None:
    """Let other calls run during a progress notification, as a network transport does."""
    await run_ready_tasks()


class ScoreSubscriber:
    """Calls the tools, and asserts the scores and the notifications after each call."""

    def __init__(self, client: Client, subscription: Subscription) -> None:
        self._scores = dict.fromkeys(TEAMS, 0)
        self._client = client
        self._subscription = subscription

    async def _read_score(self, team: str) -> str:
        return RequestResult("", await self._client.read_resource(f"scores://{team}"), None).text

    async def _collect_updated_uris(self) -> list[str]:
        await self._client.call_tool(send_marker.__name__)
        updated_uris = set()
        with anyio.fail_after(NOTIFICATION_TIMEOUT_SECONDS):
            async for event in self._subscription:
                uri = event.uri if isinstance(event, ResourceUpdated) else LIST_CHANGED_METHOD
                if uri == MARKER_URI:
                    break
                updated_uris.add(uri)
        return sorted(updated_uris)

    async def _assert_call(
        self, tool_name: str, arguments: dict[str, Any], new_scores: dict[str, int], cause: str
    ) -> None:
        notify_resource_updated = Context.notify_resource_updated
        reads_by_team = {}
        sent_uris = []
        notification_futures: list[asyncio.Future[None]] = []

        async def record_score(context: Context[Any, Any], uri: Any) -> None:
            notification_done = asyncio.get_running_loop().create_future()
            notification_futures.append(notification_done)
            sent_uris.append(str(uri))
            team = str(uri).removeprefix("scores://")
            if team in TEAMS:
                reads_by_team[team] = asyncio.create_task(self._read_score(team))
                # If the tool holds a lock that the resource needs, the read ends after the call.
                await asyncio.wait([reads_by_team[team]], timeout=LOCKED_READ_TIMEOUT_SECONDS)
            await notify_resource_updated(context, uri)
            notification_done.set_result(None)

        with mock.patch.object(Context, "notify_resource_updated", record_score):
            result = await call_tool(self._client, tool_name, **arguments)
            await run_ready_tasks()
            if notification_futures and not result.failed:
                await asyncio.wait(notification_futures, timeout=NOTIFICATION_TIMEOUT_SECONDS)
        if arguments.get("team", TEAMS[0]) in TEAMS:
            result.assert_success()
        description = f"{result.call_description}, with the scores {self._scores}"
        expected_scores = {team: str(score) for team, score in new_scores.items()}
        actual_scores = {team: await self._read_score(team) for team in TEAMS}
        score_cause = "Add `points` to one score, even if it is negative. A reset sets all to 0."
        assert_equal(f"{description}, the new scores", actual_scores, expected_scores, score_cause)
        changed_teams = [team for team in TEAMS if new_scores[team] != self._scores[team]]
        expected_uris = sorted(f"scores://{team}" for team in changed_teams)
        actual_uris = await self._collect_updated_uris()
        if changed_teams:  # The task forbids a list notification only if no score has changed.
            actual_uris = [uri for uri in actual_uris if uri != LIST_CHANGED_METHOD]
        assert_equal(f"{description}, the notified URIs", actual_uris, expected_uris, cause)
        if sent_uris:  # A subscription omits duplicates, and URIs that it does not list.
            cause = "Send one notification for each changed score, and no other notification."
            assert_equal(f"{description}, the sent URIs", sorted(sent_uris), expected_uris, cause)
        cause = "A subscriber reads the resource when it is notified, so change the score first."
        for team, read_task in reads_by_team.items():
            score_description = f"{description}, scores://{team} at the time of its notification"
            assert_equal(score_description, await read_task, expected_scores[team], cause)
        self._scores = new_scores

    async def add_points(self, team: str, points: int, cause: str = "") -> None:
        """Call `add_points`, and assert its effects."""
        new_scores = dict(self._scores)
        if team in TEAMS:
            new_scores[team] += points
        cause = cause or (ADD_CAUSE if points else UNCHANGED_CAUSE)
        await self._assert_call("add_points", {"team": team, "points": points}, new_scores, cause)

    async def add_points_concurrently(self, team: str) -> None:
        """Make one call for each of `OVERLAPPING_POINTS` at the same time, and assert the score."""
        calls = [
            call_tool(self._client, "add_points", yield_on_progress, team=team, points=points)
            for points in OVERLAPPING_POINTS
        ]
        for result in await asyncio.gather(*calls):
            result.assert_success("Calls can overlap. Do not reject a call because of another.")
        description = (
            f"overlapping calls of add_points that add {OVERLAPPING_POINTS} to the score "
            f"{self._scores[team]}, then scores://{team}"
        )
        self._scores[team] += sum(OVERLAPPING_POINTS)
        cause = "Another call can run at each `await`. Read and write the score with none between."
        assert_equal(description, await self._read_score(team), str(self._scores[team]), cause)
        await run_ready_tasks()
        await self._collect_updated_uris()

    async def prepare_scores(self, additions: list[tuple[str, int]]) -> None:
        """Call `add_points` for each team and its points, and discard the notifications."""
        for team, points in additions:
            result = await call_tool(self._client, "add_points", team=team, points=points)
            result.assert_success()
            self._scores[team] += points
        await run_ready_tasks()
        await self._collect_updated_uris()

    async def reset_scores(self, cause: str = RESET_CAUSE) -> None:
        """Call `reset_scores`, and assert its effects."""
        await self._assert_call("reset_scores", {}, dict.fromkeys(TEAMS, 0), cause)


@asynccontextmanager
async def subscribe_to_scores(submission_module: ModuleType) -> AsyncIterator[ScoreSubscriber]:
    """Load a new instance of the server. One client subscribes, and another calls its tools."""
    server = get_server(load_new_instance(submission_module))
    server.add_tool(send_marker, structured_output=False)
    uris = [MARKER_URI, *(f"scores://{team}" for team in (*TEAMS, *UNKNOWN_TEAMS))]
    async with (
        connect_two_clients(server) as (client, subscribing_client),
        subscribing_client.listen(
            resources_list_changed=True, resource_subscriptions=uris
        ) as subscription,
    ):
        yield ScoreSubscriber(client, subscription)


@check("live_scores", "starts every team at 0, and adds points to a score")
def check_points_are_added(submission: Submission) -> None:
    for team in TEAMS:
        submission.read_resource(f"scores://{team}").assert_value(0, "Every team starts at 0.")
    for points in (2, 3):
        submission.call_tool("add_points", team="owls", points=points).assert_success()
    submission.read_resource("scores://owls").assert_value(5, "Add 2 points, and then 3 more.")
    submission.call_tool("reset_scores").assert_success()


@code_check("live_scores", "notifies subscribers only when add_points changes a score")
async def check_added_points_are_notified(submission_module: ModuleType) -> None:
    async with subscribe_to_scores(submission_module) as subscriber:
        for team, points in [("owls", 3), ("owls", 3), ("foxes", 0), ("owls", 0), ("otters", -4)]:
            await subscriber.add_points(team, points)
        cause = "The score changed to 0. That is a change too, so it needs a notification."
        await subscriber.add_points("otters", 4, cause)
        await subscriber.add_points("foxes", create_random("live_scores").randrange(10**9, 10**12))
        await subscriber.add_points("foxes", -1)
        cause = "The call failed, so no score changed. Validate `team` before you notify."
        await subscriber.add_points("bears", 1, cause)
        await subscriber.add_points_concurrently("owls")


@code_check("live_scores", "notifies subscribers about each score that reset_scores changes")
async def check_reset_is_notified(submission_module: ModuleType) -> None:
    async with subscribe_to_scores(submission_module) as subscriber:
        await subscriber.reset_scores()
        for additions in [
            [("otters", 4)],
            [("owls", -2), ("foxes", 2)],  # The sum of the scores is 0.
            [("otters", -3), ("foxes", -1)],
            [("otters", 1), ("owls", 1), ("foxes", 1)],
        ]:
            await subscriber.prepare_scores(additions)
            await subscriber.reset_scores()
        await subscriber.prepare_scores([("owls", 1), ("owls", -1)])
        await subscriber.reset_scores("Compare the scores, not which teams have had points.")
        cause = "The score is the same as before the reset, but this call changed it, so notify."
        await subscriber.add_points("otters", 1, cause)


@check("live_scores", "returns a link to the team's resource, or a tool error for an unknown team")
def check_result_links_to_resource(submission: Submission) -> None:
    for team, points in [("otters", 1), ("foxes", -1000), ("owls", 0), ("otters", -1)]:
        assert_links_to_team(submission.call_tool("add_points", team=team, points=points), team)
    for team, points in [*((team, 1) for team in UNKNOWN_TEAMS), ("bears", 0)]:
        result = submission.call_tool("add_points", team=team, points=points)
        result.assert_tool_error("Keep the ToolError for a team that does not exist.")
    cause = "There is no such team. Keep the `ResourceNotFoundError`, and do not add a team."
    for team in ("bears", "OWLS"):
        assert_invalid_params(submission.read_resource(f"scores://{team}"), cause)


def assert_completions(submission: Submission, prefix: str, expected: list[str]) -> None:
    """Assert the completion values for the `team` variable, in any order."""
    reference = ResourceTemplateReference(uri="scores://{team}")
    call_description = f"completion/complete for {prefix!r}"
    result = submission.send_request(
        call_description,
        lambda connection: connection.complete(reference, {"name": "team", "value": prefix}),
    )
    result.assert_success("Add an async function with the `@server.completion()` decorator.")
    cause = "Return all the teams whose names start with `argument.value`, which can be empty."
    if prefix != prefix.strip().lower():
        cause = "Use `argument.value` unchanged. Do not convert its case or remove its spaces."
    completion = result.result.completion
    assert_equal(call_description, sorted(completion.values), expected, cause)
    if completion.has_more:
        cause = "The values contain every matching team, so omit `has_more`."
        raise CheckFailedError(call_description, "a complete list", "hasMore is true", cause)
    if completion.total is not None:
        cause = "`total` is optional. It is the number of matching teams."
        assert_equal(f"{call_description}, `total`", completion.total, len(expected), cause)


@check("live_scores", "completes the names of teams")
def check_team_names_are_completed(submission: Submission) -> None:
    prefixes = ["o", "fox", "b", "", "owlsx", "s", "ol", ".", "o*", "O", " ", " ow", "otters"]
    for prefix in prefixes:
        expected = sorted(team for team in TEAMS if team.startswith(prefix))
        assert_completions(submission, prefix, expected)
