"""A learner's commands and outbox, against a real class server."""

import json
import socket
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import mcp_kit as kit
from mcp_kit.errors import InvalidStateError, KitError, ServerError
from mcp_kit.learner import progress_store
from mcp_kit.learner.live_class import commands, outbox, resume_delivery, sender
from tests.support.cli import run_cli, run_cli_subprocess
from tests.support.live_class import ClassServer, get_outbox, record_attempt
from tests.support.system import find_free_port
from tests.support.waiting import wait_until
from tests.support.workspaces import EXERCISE, SOLUTION

API_KEY = "sk-proj-" + "aB3dE6gH9jK2mN5pQ8sT1vW4" * 2
TIMEOUT_SECONDS = 60


@pytest.fixture
def member(builtin_workspace, server):
    """A workspace that has joined `server`. The teardown stops any sender that is retrying."""
    kit.join_class(server.url, "Learner A", server.code)
    yield builtin_workspace
    with get_outbox(builtin_workspace).acquire_lock():
        get_outbox(builtin_workspace).write_membership(None)


@pytest.fixture
def no_sender_process(monkeypatch):
    """Keeps events in the outbox until the test calls `deliver_events`."""
    monkeypatch.setattr(outbox.Outbox, "start_sender", lambda self: None)


def deliver_events(workspace):
    sender.deliver_events(get_outbox(workspace))


def wait_for_delivery(workspace):
    wait_until(lambda: not get_outbox(workspace).read_membership().events, TIMEOUT_SECONDS)


def list_attempts(server):
    return [row["attempts"] for row in server.read_csv("events.csv")]


def set_url(workspace, url):
    with get_outbox(workspace).update_membership() as membership:
        membership.url = url


def test_join_with_earlier_results_shows_disclosure_and_sends_them(
    builtin_workspace, server, no_sender_process
):
    record_attempt(builtin_workspace)
    url = server.url.removeprefix("http://") + "/"
    view = kit.join_class(url, " Learner É ", f" {server.code.lower()} ")
    assert "as Learner É." in view.text and "Not sent: Your code" in view.text
    assert "API keys" in view.html
    assert "Waiting for delivery: 1 update." in kit.class_status().text
    deliver_events(builtin_workspace)
    assert "Every result has been delivered" in kit.class_status().text

    kit.join_class(server.url, "Learner B", server.code)
    deliver_events(builtin_workspace)
    assert [row["learner"] for row in server.read_csv("events.csv")] == ["Learner B"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"code": ""}, "join code is missing"),
        ({"code": "AAAA-AAAA"}, "join code is incorrect"),
        ({"code": 1234}, "code must be a string"),
        ({"name": "YOUR NAME"}, "your own name"),
        ({"name": "\u200b"}, "your own name"),
        ({"name": "a" * 61}, "limit is 60"),
        ({"url": None}, "url is required"),
        ({"url": "ftp://127.0.0.1"}, "HTTP or HTTPS"),
        ({"url": "http://127.0.0.1:port"}, "HTTP or HTTPS"),
        ({"url": "http://127.0.0.1/dashboard?token=x"}, "no query"),
    ],
)
def test_join_with_invalid_argument_names_it(
    builtin_workspace, server, arguments, expected_message
):
    defaults = {"url": server.url, "name": "Learner A", "code": server.code}
    with pytest.raises(KitError, match=expected_message):
        kit.join_class(**defaults | arguments)
    assert not get_outbox(builtin_workspace).path.exists() and server.read_dashboard()["rows"] == []


def test_check_in_terminal_delivers_result_without_source(member, server):
    member.get_exercise_path(EXERCISE).write_bytes(SOLUTION + b"\n# private_comment\n")
    assert run_cli_subprocess("check", EXERCISE.slug).returncode == 0
    wait_for_delivery(member)
    assert server.read_csv("exercises.csv")[0][EXERCISE.slug] == "passed"
    stored_bytes = b"".join(path.read_bytes() for path in server.database_path.parent.iterdir())
    digest = progress_store.read_progress(member).exercises[EXERCISE.slug].digest
    for secret in ("private_comment", digest, get_outbox(member).read_membership().token):
        assert secret.encode() not in stored_bytes


def test_progress_update_with_unresponsive_server_returns_before_the_request_ends(member):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(TIMEOUT_SECONDS)
        set_url(member, f"http://127.0.0.1:{listener.getsockname()[1]}")
        record_attempt(member)
        with listener.accept()[0] as connection:
            record_attempt(member)
            connection.settimeout(0.2)
            with pytest.raises(TimeoutError):  # The sender has not closed its connection.
                while connection.recv(65536):
                    pass
    assert len(get_outbox(member).read_membership().events) == 2


def test_outbox_after_outage_delivers_each_result_once_in_order(builtin_workspace, tmp_path):
    with ClassServer(tmp_path / "class.sqlite") as server:
        kit.join_class(server.url, "Learner A", server.code)
        record_attempt(builtin_workspace)
        server.kill()
        for _ in range(3):
            record_attempt(builtin_workspace)
        server.start()
        wait_for_delivery(builtin_workspace)
        assert list_attempts(server) == ["1", "2", "3", "4"]


def test_outbox_after_crash_before_acknowledgement_delivers_once(member, server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(outbox.Outbox, "start_sender", lambda self: None)
        record_attempt(member)
        unacknowledged_content = get_outbox(member).path.read_bytes()
        deliver_events(member)
        get_outbox(member).path.write_bytes(unacknowledged_content)
        record_attempt(member)
    resume_delivery()
    wait_for_delivery(member)
    assert list_attempts(server) == ["1", "2"]


def test_outbox_at_size_limit_coalesces_results(no_sender_process, member, server, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_PENDING_EVENTS", 2)
    for _ in range(5):
        record_attempt(member)
    deliver_events(member)
    assert list_attempts(server) == ["1", "5"]


def test_sender_with_login_page_response_keeps_events(no_sender_process, member):
    class LoginPageHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n{}")

    record_attempt(member)
    with HTTPServer(("127.0.0.1", 0), LoginPageHandler) as login_server:
        set_url(member, f"http://127.0.0.1:{login_server.server_port}")
        threading.Thread(target=login_server.handle_request).start()
        with pytest.raises(ServerError, match="not as a class server"):
            sender.send_batch(get_outbox(member))
    assert get_outbox(member).read_membership().has_deliverable_events


def test_outbox_after_learner_removal_warns_and_allows_rejoin(
    no_sender_process, member, server, capsys
):
    server.post_action("remove", server.read_dashboard()["rows"][0]["id"])
    record_attempt(member)
    deliver_events(member)
    record_attempt(member)
    assert "no longer accepts your results" in capsys.readouterr().err
    kit.join_class(server.url, "Learner A", server.code)
    deliver_events(member)
    assert list_attempts(server) == ["2"]


@pytest.mark.parametrize(
    ("content", "expected_message"), [("{", "is corrupt"), ('{"version": 2}', "newer version")]
)
def test_progress_update_with_unreadable_outbox_warns_and_saves(
    member, capsys, content, expected_message
):
    get_outbox(member).path.write_text(content)
    record_attempt(member)
    assert expected_message in capsys.readouterr().err
    assert progress_store.read_progress(member).exercises["first_tool"].checks == 1


def test_class_commands_in_terminal_and_python_suggest_matching_syntax(
    no_sender_process, member, server
):
    for arguments, expected_command in [
        (["join", server.url, "Learner A", "--code", server.code], "`mcp-kit class share`"),
        (["status"], '`mcp-kit class ask "your question"`'),
        (["ask", "Why?"], "`mcp-kit class ask --cancel`"),
    ]:
        output = run_cli("class", *arguments).output
        assert expected_command in output and "kit." not in output
    assert "`kit.leave_class()`" in kit.class_status().text
    assert "`kit.request_help(cancel=True)`" in kit.request_help("Why?").text


@pytest.mark.parametrize("arguments", [["join"], ["ask"], ["share", "notes.txt"], ["leave"]])
def test_class_command_without_membership_suggests_terminal_join(arguments, builtin_workspace):
    output = run_cli("class", *arguments).output
    assert "`mcp-kit class join URL" in output and "kit." not in output


def test_request_help_with_api_key_masks_it_and_supports_cancellation(
    no_sender_process, member, server
):
    def read_queue():
        deliver_events(member)
        return server.read_dashboard()["sections"]["help"]

    assert run_cli("class", "ask", f"Why does {API_KEY} fail?").exit_code == 0
    assert "Why does" in read_queue() and API_KEY not in read_queue()
    kit.request_help(cancel=True)
    assert "Learner A" not in read_queue()


def test_share_file_with_key_or_unsupported_file_masks_or_rejects_it(member, server):
    member.get_exercise_path(EXERCISE).write_text(f"visible_name = '{API_KEY}'", "utf-16")
    assert "masked" in kit.share_file(EXERCISE.slug).text
    [_, link] = server.read_dashboard()["sections"]["files"].split('href="')
    page = server.client.get("/" + link.partition('"')[0]).text
    assert "visible_name" in page and API_KEY not in page
    files = {".env": b"A=1", "large.txt": b"a" * 100_001, "image.png": b"\x89PNG\0"}
    for name, content in files.items():
        (member.root / name).write_bytes(content)
    for name, expected_message in [
        (".env", "hidden"),
        (".mcp-kit/class/outbox.json", "hidden"),
        ("large.txt", "100,000 bytes"),
        ("image.png", "not a text file"),
        ("first_tol", "Did you mean"),
    ]:
        with pytest.raises(KitError, match=expected_message):
            kit.share_file(name)


def test_leave_with_pending_results_delivers_them_and_revokes_token(
    no_sender_process, member, server
):
    token = get_outbox(member).read_membership().token
    record_attempt(member)
    kit.leave_class()
    record_attempt(member)
    assert list_attempts(server) == ["1"] and not get_outbox(member).path.exists()
    assert server.send_changes(token).status_code == 401
    for command in (commands.leave_class, commands.request_help):
        with pytest.raises(InvalidStateError):
            command()


def test_leave_with_erase_removes_data_from_the_class_file(no_sender_process, member, server):
    record_attempt(member, failing="A unique title")
    deliver_events(member)
    assert run_cli("class", "leave", "--erase").exit_code == 0
    assert server.read_dashboard()["rows"] == []
    for path in server.database_path.parent.iterdir():
        assert b"A unique title" not in path.read_bytes()


def test_leave_with_unreachable_server_succeeds_unless_erasing(no_sender_process, member):
    record_attempt(member)
    set_url(member, f"http://127.0.0.1:{find_free_port()}")
    with pytest.raises(ServerError):
        kit.leave_class(erase=True)
    assert "Not delivered: 1 update." in kit.leave_class().text
    assert "not in a class" in kit.class_status().text


def test_export_of_class_member_contains_no_membership(member, server, tmp_path):
    membership = get_outbox(member).read_membership()
    kit.export("Learner A", tmp_path / "export.zip")
    with zipfile.ZipFile(tmp_path / "export.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    for secret in (membership.token, membership.join_code, server.url):
        assert secret.encode() not in content


def test_progress_update_outside_a_class_imports_no_class_module(builtin_workspace):
    code = (
        "import json, sys, mcp_kit; mcp_kit.hint('first_tool'); print(json.dumps([*sys.modules]))"
    )
    module_names = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert "mcp_kit.learner.progress_store" in module_names
    assert [name for name in module_names if "live" in name or "classroom" in name] == []
