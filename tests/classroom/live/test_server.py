"""The class server, through HTTP."""

import asyncio
import csv
import os
import re
import sqlite3
import stat
from contextlib import closing

import anyio
import httpx2
import psutil
import pytest

from mcp_kit.classroom.live import rate_limiter, state
from mcp_kit.classroom.live.app import create_app
from mcp_kit.classroom.live.authentication import TokenAuthenticator
from mcp_kit.classroom.live.database import ClassDatabase
from mcp_kit.course import load_builtin_course
from mcp_kit.errors import KitError, LimitExceededError
from mcp_kit.learner.live_class import messages
from tests.support.cli import run_cli
from tests.support.live_class import ClassServer

COURSE = load_builtin_course()
PREDICTION = COURSE.get_lesson("02").predictions[0]
MARKUP = "<img src=x onerror=alert(1)>"
INSTRUCTOR_PATHS = [
    *("/", "/dashboard", "/dashboard.json", "/projector", "/projector.json", "/file?id=1"),
    *("/events.csv", "/exercises.csv", "/attempts.csv", "/quiz.csv"),
]


def create_result(checks=1, failing="The sign", item="percent_change", **fields):
    fields |= {"checks": checks, "failing": failing, "passed": not failing}
    return {"kind": "exercise", "item": item, **fields}


def create_vote(option):
    fields = {"first_right": option.correct, "right": option.correct, "choice": option.text}
    return {"kind": "prediction", "item": PREDICTION.id, **fields}


def read_section(server, name):
    return server.read_dashboard()["sections"][name]


def test_server_by_default_listens_only_on_loopback(server):
    connections = psutil.Process(server.process.pid).net_connections()
    assert {connection.laddr.ip for connection in connections} == {"127.0.0.1"}
    if os.name == "posix":
        assert stat.S_IMODE(server.database_path.stat().st_mode) == 0o600


def test_instructor_routes_with_other_credentials_are_forbidden(server):
    token = server.add_learner("Learner A")
    [row] = server.read_dashboard()["rows"]
    with httpx2.Client(base_url=server.url, trust_env=False) as client:
        for credential in ("none", token, server.code):
            client.headers["Authorization"] = f"Bearer {credential}"
            for path in [*INSTRUCTOR_PATHS, f"/dashboard?token={credential}", "/?token=é"]:
                response = client.get(path)
                assert response.status_code == 403 and "Learner A" not in response.text, path
            for action in ("remove", "resolve"):
                response = client.post(
                    f"/{action}?learner={row['id']}", headers={"X-Requested-With": "test"}
                )
                assert response.status_code == 403


def test_dashboard_cookie_without_script_header_cannot_authorize_post(server):
    server.add_learner("Learner A")
    [row] = server.read_dashboard()["rows"]
    with httpx2.Client(trust_env=False, follow_redirects=True) as client:
        response = client.get(server.dashboard_url)
        assert (response.status_code, response.url) == (200, f"{server.url}/dashboard")
        assert "HttpOnly" in response.history[0].headers["Set-Cookie"]
        assert client.post(f"{server.url}/remove?learner={row['id']}").status_code == 403


def test_learner_with_same_name_and_event_id_changes_only_own_row(server):
    for name, checks in [("Learner A", 1), ("learner  a", 7)]:
        event = {"id": "same", "created_at": 0, "change": create_result(checks)}
        token = server.add_learner(name)
        for _ in range(2):  # The second request is a retransmission.
            response = server.post_as_learner("events", {"sent_at": 0, "events": [event]}, token)
            assert response.json() == {}
    rows = [(row["learner"], row["attempts"]) for row in server.read_csv("events.csv")]
    assert rows == [("Learner A", "1"), ("learner a (2)", "7")]
    assert server.send_changes("unknown", create_result()).status_code == 401


def test_pages_and_csv_with_markup_in_learner_text_escape_it(server):
    token = server.add_learner(f"={MARKUP}\u202e\n")
    changes = [create_result(failing=f"+{MARKUP}"), {"kind": "help", "message": f"@{MARKUP}"}]
    server.send_changes(token, *changes)
    for name in (f"{MARKUP}.py", f"{MARKUP}.html"):
        server.post_as_learner("files", {"name": name, "text": MARKUP}, token)
    update = server.read_dashboard()
    file_paths = re.findall(r'href="(file\?id=\d+)"', update["sections"]["files"])
    pages = [server.client.get(f"/{path}").text for path in file_paths]
    assert len(pages) == 2
    for html in [*pages, *update["sections"].values(), update["rows"][0]["html"]]:
        assert "<img" not in html
    assert "&lt;img" in update["sections"]["help"]
    result_row, help_row = server.read_csv("events.csv")
    assert (result_row["failing check"], help_row["message"]) == (f"'+{MARKUP}", f"'@{MARKUP}")
    for name in ("events.csv", "exercises.csv", "attempts.csv"):
        assert server.read_csv(name)[0]["learner"] == f"'={MARKUP}"


def test_failing_list_with_repeated_check_measures_duration_on_server_clock(server):
    token = server.add_learner("Learner A")

    def get_failing_minutes():
        update = server.read_dashboard()
        timestamps = re.findall(r'data-since="(\d+)"', update["sections"]["failing"])
        return [round((update["now"] - int(timestamp)) / 600) * 10 for timestamp in timestamps]

    server.send_changes(token, create_result(1), age_seconds=3000)
    server.send_changes(token, create_result(2), create_result(2, hints=1), age_seconds=1800)
    assert get_failing_minutes() == [50]
    assert '<td class="number">2</td>' in read_section(server, "failing")
    server.send_changes(token, create_result(3, "The zero"), age_seconds=1200)
    assert get_failing_minutes() == [20]
    assert "The sign" not in read_section(server, "causes")
    server.send_changes(token, create_result(4, ""))
    assert get_failing_minutes() == []


def test_dashboard_update_with_cursor_returns_only_changed_rows(server):
    tokens = [server.add_learner(name) for name in ("Learner A", "Learner B")]

    def list_changed_names(change):
        update = server.read_dashboard()
        server.send_changes(tokens[0], change)
        cursor = {key: update[key] for key in ("layout", "revision")}
        rows = server.client.get("/dashboard.json", params=cursor).json()["rows"]
        return [row["name"] for row in rows]

    assert list_changed_names(create_result(1)) == ["Learner A", "Learner B"]  # Adds columns.
    assert list_changed_names(create_result(2)) == ["Learner A"]
    assert list_changed_names(create_result(item="of_another_release")) == ["Learner A"]


def test_projector_with_repeated_votes_counts_first_and_hides_names_and_answer(server):
    incorrect_option = next(option for option in PREDICTION.options if not option.correct)
    for index, option in enumerate([PREDICTION.correct_option, incorrect_option, incorrect_option]):
        token = server.add_learner(f"Learner {index}")
        server.send_changes(token, create_vote(option), create_vote(PREDICTION.correct_option))
    server.send_changes(
        server.add_learner("Learner 3"), create_vote(option) | {"choice": "Learner"}
    )

    def read_votes(query=""):
        return server.client.get(f"/projector.json{query}").json()["sections"]["votes"]

    votes = read_votes()
    assert "3 of 4 have answered" in votes and "(67%)" in votes and "(33%)" in votes
    assert "Learner" not in votes + server.client.get("/projector").text
    assert "Correct" not in votes and "passed" not in votes
    assert "Correct" in read_votes("?revealed=true")
    server.post_action("remove", server.read_dashboard()["rows"][0]["id"])
    assert "(100%)" in read_votes()


@pytest.mark.parametrize(
    ("content", "expected_status"),
    [
        (b"{", 400),
        (b"[" * 100_000, 400),
        (b'{"sent_at": NaN, "events": []}', 400),
        (b'{"sent_at": 0, "events": [{"id": "\\ud800"}]}', 400),
        (b" " * (messages.MAX_BODY_BYTES + 1), 413),
    ],
    ids=["truncated", "nested", "nan", "surrogate", "large"],
)
def test_events_with_invalid_body_are_rejected(server, content, expected_status):
    headers = {"Authorization": f"Bearer {server.add_learner('Learner A')}"}
    response = server.client.post("/api/v1/events", content=content, headers=headers)
    assert response.status_code == expected_status
    assert server.read_csv("events.csv") == []


def test_requests_above_the_rate_limit_affect_only_their_sender(server):
    token = server.add_learner("Learner A")
    body = {"name": "a.txt", "text": ""}
    responses = (server.post_as_learner("files", body, token) for _ in range(2000))
    assert any(response.status_code == 429 for response in responses)
    assert server.send_changes(server.add_learner("Learner B"), create_result()).is_success


def test_shared_files_above_the_limit_replace_the_oldest(server):
    token = server.add_learner("Learner A")
    for index in [0, 1, 2, 3, 4, 5, 5]:
        server.post_as_learner("files", {"name": f"{index}.txt", "text": ""}, token)
    assert re.findall(r"(\d)\.txt", read_section(server, "files")) == list("54321")


def test_server_after_kill_has_same_state_and_then_limits_incorrect_codes(tmp_path):
    with ClassServer(tmp_path / "class.sqlite") as server:
        token = server.add_learner("Learner A")
        changes = [create_result(), create_vote(PREDICTION.correct_option), {"kind": "help"}]
        server.send_changes(token, *changes)
        server.post_as_learner("files", {"name": "a.txt", "text": ""}, token)
        expected_output, expected_update = server.output, server.read_dashboard()
        server.kill()
        server.start()
        assert server.output == expected_output
        for key in ("sections", "rows"):
            assert server.read_dashboard()[key] == expected_update[key]
        assert server.send_changes(token, create_result(2)).is_success

        body = {"course_id": "mcp", "token": "a" * 32, "name": "B", "credential": "WRONG"}
        assert server.post_as_learner("join", body).status_code == 403
        assert any(server.post_as_learner("join", body).status_code == 429 for _ in range(2000))


def test_serve_with_unusable_arguments_names_the_cause(server, tmp_path):
    (tmp_path / "notes.txt").write_text("These are notes. " * 100)
    with closing(sqlite3.connect(tmp_path / "other.sqlite")) as connection:
        connection.execute("CREATE TABLE other (value)")
    ClassDatabase(tmp_path / "course.sqlite", "company").close()
    ClassDatabase(tmp_path / "newer.sqlite", "mcp").close()
    with closing(sqlite3.connect(tmp_path / "newer.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 2")
    for path, expected_message in [
        (server.database_path, "Another class server"),
        (tmp_path / "notes.txt", "not a usable class file"),
        (tmp_path / "other.sqlite", "another program"),
        (tmp_path / "course.sqlite", "the course 'company'"),
        (tmp_path / "newer.sqlite", "newer version"),
    ]:
        with pytest.raises(KitError, match=expected_message):
            ClassDatabase(path, "mcp")
    assert "Cannot listen" in run_cli("class", "serve", "--port", server.port).output
    assert "JUPYTERHUB_SERVICE_URL" in run_cli("class", "serve", "--jupyterhub").output


def test_live_class_with_failed_commit_or_full_quota_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "MAX_LEARNER_COUNT", 1)
    monkeypatch.setattr(state, "MAX_EVENTS_PER_LEARNER", 1)
    event = {"id": "1", "created_at": 0, "change": create_result()}
    batch = messages.EventBatch(sent_at=0, events=[event])

    def raise_disk_full_error(rows):
        raise sqlite3.OperationalError("database or disk is full")

    with closing(ClassDatabase(tmp_path / "class.sqlite", "mcp")) as database:
        live_class = state.LiveClass(COURSE, database)
        learner = live_class.add_learner("A", "token", None)
        with pytest.raises(LimitExceededError):
            live_class.add_learner("B", "other token", None)
        with monkeypatch.context() as patch, pytest.raises(sqlite3.OperationalError):
            patch.setattr(database, "insert_events", raise_disk_full_error)
            anyio.run(live_class.record_batch, learner, batch)
        assert learner.attempt_count == 0
        anyio.run(live_class.record_batch, learner, batch)
        assert learner.attempt_count == 1
        with pytest.raises(LimitExceededError):
            anyio.run(live_class.record_batch, learner, batch)


@pytest.mark.anyio
async def test_events_csv_with_deletion_scheduled_during_download_omits_later_rows(
    tmp_path, monkeypatch
):
    event_count = 1200
    with closing(ClassDatabase(tmp_path / "class.sqlite", "mcp")) as database:
        live_class = state.LiveClass(COURSE, database)
        retained_learner = live_class.add_learner("Learner A", "token a", None)
        deleted_learner = live_class.add_learner("Learner B", "token b", None)
        for start_index in range(0, event_count, 100):
            events = [
                {"id": str(index), "created_at": 0, "change": create_result(index + 1)}
                for index in range(start_index, start_index + 100)
            ]
            batch = messages.EventBatch(sent_at=0, events=events)
            for learner in (retained_learner, deleted_learner):
                await live_class.record_batch(learner, batch)
        iterate_events = database.iterate_events

        def schedule_deletion_and_iterate_events():
            asyncio.get_running_loop().call_soon(live_class.delete_learner, deleted_learner)
            yield from iterate_events()

        monkeypatch.setattr(database, "iterate_events", schedule_deletion_and_iterate_events)
        base_url = "http://127.0.0.1"
        app = create_app(live_class, TokenAuthenticator(database, base_url))
        headers = {"Authorization": f"Bearer {database.instructor_token}"}
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as client:
            response = await client.get(f"{base_url}/events.csv", headers=headers)

    rows = list(csv.DictReader(response.content.decode("utf-8-sig").splitlines()))
    attempt_counts = [int(row["attempts"]) for row in rows if row["learner"] == "Learner A"]
    assert attempt_counts == list(range(1, event_count + 1))
    # If the download blocked the event loop, the deletion would run after the last row.
    assert 0 < sum(row["learner"] == "Learner B" for row in rows) < event_count


def test_rate_limiter_after_refill_interval_allows_operation(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(rate_limiter.time, "monotonic", lambda: clock[0])
    limiter = rate_limiter.RateLimiter(burst_count=2, rate_per_second=1)
    for _ in range(2):
        limiter.record_operation("a")
    assert not limiter.is_allowed("a") and limiter.is_allowed("b")
    clock[0] = 1.0
    assert limiter.is_allowed("a")
