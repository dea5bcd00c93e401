"""The instructor's pages: the dashboard, the projector view, shared files and CSV downloads."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Route

from mcp_kit.classroom.live.authentication import Authenticator
from mcp_kit.classroom.live.state import CHANGE_ADAPTER, LiveClass, LiveLearner
from mcp_kit.classroom.overview import ClassOverview
from mcp_kit.classroom.spreadsheet import Table, iterate_csv_chunks
from mcp_kit.views.highlighting import highlight_python
from mcp_kit.views.html import render_template

POLL_INTERVAL_SECONDS = 0.5
SCRIPT_HEADER = "X-Requested-With"
"""A header that another origin's page cannot send, so requiring it prevents request forgery."""

SECTION_NAMES = (
    "totals",
    "help",
    "failing",
    "lessons",
    "causes",
    "exercises",
    "questions",
    "files",
)
EVENT_COLUMNS = {
    "kind": "kind",
    "item": "item",
    "checks": "attempts",
    "passed": "passed",
    "failing": "failing check",
    "hints": "hints",
    "saw_solution": "viewed solution",
    "choice": "choice",
    "right": "correct",
    "message": "message",
    "is_open": "needs help",
}


class Dashboard:
    """The dashboard's request handlers, each of which requires an instructor's credential.

    Args:
        live_class: The class.
        authenticator: Authenticates instructors.

    Attributes:
        routes: The routes.
    """

    def __init__(self, live_class: LiveClass, authenticator: Authenticator) -> None:
        self._live_class = live_class
        self._authenticator = authenticator
        handlers = [
            ("GET", "/", self._redirect_to_dashboard),
            ("GET", "/dashboard", self._show_dashboard),
            ("GET", "/dashboard.json", self._get_dashboard_update),
            ("GET", "/projector", self._show_projector),
            ("GET", "/projector.json", self._get_projector_update),
            ("GET", "/file", self._show_file),
            ("GET", "/{name}.csv", self._download_csv),
            ("POST", "/resolve", self._close_help_request),
            ("POST", "/remove", self._remove_learner),
        ]
        self.routes = [
            Route(path, self._require_instructor(handler), methods=[method])
            for method, path, handler in handlers
        ]

    def _require_instructor(
        self, handler: Callable[[Request], Response]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def handle_request(request: Request) -> Response:
            is_script = SCRIPT_HEADER in request.headers
            if request.method == "POST" and not is_script:
                raise HTTPException(HTTPStatus.FORBIDDEN, f"The {SCRIPT_HEADER} header is missing.")
            if await self._authenticator.is_instructor(request):
                return handler(request)
            if is_script:
                raise HTTPException(HTTPStatus.FORBIDDEN, "Your login has expired.")
            return self._authenticator.start_login(request)

        return handle_request

    def _redirect_to_dashboard(self, request: Request) -> Response:
        return RedirectResponse("dashboard", HTTPStatus.SEE_OTHER)

    def _show_dashboard(self, request: Request) -> Response:
        return self._render_page("class_dashboard.html")

    def _show_projector(self, request: Request) -> Response:
        return self._render_page("class_projector.html", live_class=self._live_class)

    def _render_page(self, template_name: str, **variables: Any) -> Response:
        html = self._create_overview().render_view(
            template_name,
            join_call=self._authenticator.format_join_call(),
            poll_interval_seconds=POLL_INTERVAL_SECONDS,
            **variables,
        )
        return HTMLResponse(html)

    def _create_overview(self) -> ClassOverview:
        return ClassOverview(self._live_class.course, list(self._live_class.learners.values()))

    def _get_dashboard_update(self, request: Request) -> Response:
        """Return every section, and the heat map's rows that have changed since `revision`."""
        live_class = self._live_class
        overview = self._create_overview()
        layout = f"{live_class.generation}-{len(overview.active_lessons)}"
        is_incremental = request.query_params.get("layout") == layout
        client_revision = _get_integer_parameter(request, "revision") if is_incremental else -1
        rows = [
            {
                "id": learner.id,
                "name": learner.name,
                "html": overview.render_view("class_live_row.html", learner=learner),
            }
            for learner in live_class.learners.values()
            if learner.revision > client_revision
        ]
        variables = _summarize_activity(live_class)
        sections = {
            name: overview.render_view("class_sections.html", section=name, **variables)
            for name in (*SECTION_NAMES, "columns")
        }
        return JSONResponse(
            {
                "now": time.time(),
                "layout": layout,
                "revision": live_class.revision,
                "sections": sections,
                "rows": rows,
            }
        )

    def _get_projector_update(self, request: Request) -> Response:
        """Return the votes on one question. The template receives no learner."""
        live_class = self._live_class
        kind, _, question_id = request.query_params.get("question", "").partition(":")
        key = (kind, question_id) if kind else live_class.latest_question
        html = render_template(
            "class_votes.html",
            key=key,
            question=live_class.questions.get(key) if key else None,
            lesson=live_class.lessons_by_item.get(key) if key else None,
            vote_counts=live_class.vote_counts.get(key, Counter()) if key else Counter(),
            member_count=sum(not learner.has_left for learner in live_class.learners.values()),
            is_revealed=request.query_params.get("revealed") == "true",
        )
        return JSONResponse({"question": ":".join(key or ()), "sections": {"votes": html}})

    def _show_file(self, request: Request) -> Response:
        file_id = _get_integer_parameter(request, "id")
        file = next((file for file in self._live_class.files if file.id == file_id), None)
        if file is None:
            raise HTTPException(HTTPStatus.NOT_FOUND, "This file was replaced or deleted.")
        text = self._live_class.database.read_file(file.id)
        return self._render_page(
            "class_file.html",
            file=file,
            learner=self._live_class.learners[file.learner_id],
            content=highlight_python(text) if file.name.endswith(".py") else text,
        )

    def _download_csv(self, request: Request) -> Response:
        name = f"{request.path_params['name']}.csv"
        tables = self._create_overview().create_csv_tables()
        event_header = ["time", "learner", *EVENT_COLUMNS.values()]
        tables["events.csv"] = (event_header, self._iterate_event_rows())
        if name not in tables:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return StreamingResponse(_stream_csv(tables[name]), headers=headers, media_type="text/csv")

    def _iterate_event_rows(self) -> Iterator[list[object]]:
        for row in self._live_class.database.iterate_events():
            learner = self._live_class.learners.get(row.learner_id)
            if learner is None:  # The learner was deleted during the download.
                continue
            fields = dict(CHANGE_ADAPTER.validate_json(row.change_json))
            yield [
                datetime.fromtimestamp(row.occurred_at, UTC).isoformat(timespec="seconds"),
                learner.name,
                *(fields.get(key, "") for key in EVENT_COLUMNS),
            ]

    def _close_help_request(self, request: Request) -> Response:
        self._live_class.close_help_request(self._get_learner(request))
        return JSONResponse({})

    def _remove_learner(self, request: Request) -> Response:
        self._live_class.delete_learner(self._get_learner(request))
        return JSONResponse({})

    def _get_learner(self, request: Request) -> LiveLearner:
        learner = self._live_class.learners.get(_get_integer_parameter(request, "learner"))
        if learner is None:
            raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such learner.")
        return learner


async def _stream_csv(table: Table) -> AsyncIterator[str]:
    """Yield `table` in chunks, and let the event loop serve other requests between them.

    A worker thread cannot do this work, because only the event loop may use the class's state.
    """
    for chunk in iterate_csv_chunks(*table):
        yield chunk
        await asyncio.sleep(0)


def _summarize_activity(live_class: LiveClass) -> dict[str, Any]:
    """Return the variables of `class_sections.html`, with the longest wait first in each list."""
    members = [learner for learner in live_class.learners.values() if not learner.has_left]
    members_by_lesson = defaultdict(list)
    for learner in members:
        members_by_lesson[learner.lesson.name if learner.lesson else ""].append(learner)
    files_by_learner = defaultdict(list)
    for file in live_class.files:
        files_by_learner[file.learner_id].append(file)
    help_queue = [learner for learner in members if learner.help_requested_at]
    failing_learners = [learner for learner in members if learner.failure]
    help_queue.sort(key=lambda learner: learner.help_requested_at or 0)
    failing_learners.sort(key=lambda learner: learner.failure.started_at if learner.failure else 0)
    return {
        "live_class": live_class,
        "member_count": len(members),
        "members_by_lesson": dict(members_by_lesson),
        "files_by_learner": files_by_learner,
        "help_queue": help_queue,
        "failing_learners": failing_learners,
    }


def _get_integer_parameter(request: Request, name: str) -> int:
    try:
        return int(request.query_params.get(name, ""))
    except ValueError:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"{name} must be an integer.") from None
