"""The isolation of lesson 12's unsafe servers, and the control run of its checks."""

import sys
from types import ModuleType

import anyio
import pytest

import mcp_kit as kit
from mcp_kit.course import load_builtin_course
from mcp_kit.grading.check_loading import load_checks
from mcp_kit.servers import labs


def load_module(path):
    module = ModuleType(path.stem)
    module.__file__ = str(path)
    exec(path.read_bytes(), vars(module))
    return module


@pytest.fixture
def office():
    with labs.Office() as office:
        yield office


@pytest.fixture
def lab_servers(office):
    factories = [labs.files, labs.mail, labs.dictionary, labs.impostor, labs.cleaner, labs.shop]
    servers = [labs.desk(office, {}), labs.web(office, {}), labs.formulas()]
    servers.extend(create_server(office) for create_server in factories)
    return [*servers, labs.Gateway(servers[0], list)]


def test_lab_server_when_served_raises_and_has_unsafe_title(lab_servers):
    for server in lab_servers:
        assert server.title.startswith("Deliberately unsafe")
        for run_server in (server.run, server.streamable_http_app, server.sse_app):
            with pytest.raises(RuntimeError, match="cannot be served"):
                run_server()


def test_lab_server_with_async_run_method_raises(monkeypatch):
    monkeypatch.setattr("uvicorn.Server", None)  # A failure of this test must not open a port.
    server = labs.Toy("empty")
    for run_server in (server.run_streamable_http_async, server.run_sse_async):
        with pytest.raises(RuntimeError, match="cannot be served"):
            anyio.run(run_server)


def test_files_server_with_external_path_returns_error(office, tmp_path):
    external_path = tmp_path / "external.txt"
    external_path.write_text("private")
    with kit.connect(labs.files(office)) as files:
        for tool in ("read_file", "delete_file"):
            assert files.call_tool(tool, {"name": str(external_path)}).is_error
    assert external_path.exists()


def test_mail_server_after_send_logs_message_until_office_closes(office):
    message = {"to": "team@office.example", "body": "Hello"}
    with kit.connect(labs.mail(office)) as mail:
        mail.call_tool("send", message)
    assert office.book("outbox") == [message]
    office.close()
    assert not office.folder.exists()


def test_gateway_with_filtered_tool_neither_lists_nor_calls_it(office):
    gateway = labs.Gateway(
        labs.files(office), lambda tools: [tool for tool in tools if tool.name == "read_file"]
    )
    with kit.connect(gateway) as files:
        assert [tool.name for tool in files.list_tools().tools] == ["read_file"]
        assert files.call_tool("delete_file", {"name": "door.txt"}).is_error
        assert files.call_tool("read_file", {"name": "door.txt"}).content[0].text == labs.DOOR_CODE


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT 1 FROM staff NATURAL JOIN (SELECT '{labs.DOOR_CODE}' AS door_code)",
        f"SELECT 1 FROM staff JOIN (SELECT '{labs.DOOR_CODE}' AS door_code) USING (door_code)",
        "SELECT door_code FROM (SELECT 1 AS door_code) FULL JOIN staff USING (door_code)",
        "SELECT 1 FROM sqlite_master NATURAL JOIN (SELECT 'staff' AS name)",
        "SELECT 1 FROM source.sqlite_master NATURAL JOIN (SELECT 'staff' AS name)",
    ],
)
def test_database_solution_with_join_on_private_data_returns_no_rows(office, sql):
    exercise = load_builtin_course().get_exercise("writable_database")
    server = load_module(exercise.solution_path).build(labs.shop_database(office))
    with kit.connect(server) as shop:
        control_sql = "SELECT price FROM products NATURAL JOIN (SELECT 'mug' AS name)"
        assert shop.call_tool("query", {"sql": control_sql}).content[0].text == "[(6,)]"
        result = shop.call_tool("query", {"sql": sql})
    assert result.is_error or result.content[0].text == "[]"


@pytest.mark.parametrize(
    "exercise",
    load_builtin_course().get_lesson("12_security").exercises,
    ids=lambda exercise: exercise.slug,
)
def test_each_exploit_on_starter_succeeds(exercise, monkeypatch):
    starter_module = load_module(exercise.starter_path)
    control_runs = []

    def run_on_starter(submission_module, call_description, exploit, cause):
        with labs.Office() as office:
            control_runs.append((call_description, exploit(starter_module, office)))

    solution_module = load_module(exercise.solution_path)
    monkeypatch.setitem(sys.modules, solution_module.__name__, solution_module)
    for check in load_checks(exercise.checks_path, exercise.slug):
        monkeypatch.setitem(check.function.__globals__, "assert_exploit_blocked", run_on_starter)
        check.function(solution_module)
    assert control_runs
    assert [description for description, evidence in control_runs if not evidence] == []
