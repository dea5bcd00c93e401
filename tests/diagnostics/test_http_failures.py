"""An HTTP failure is attributed to its cause, and `kit.serve` runs an app's lifespan."""

import contextlib
import socket
import threading

import pytest
from mcp import Client
from mcp.client.sse import sse_client
from mcp.server import MCPServer
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount

import mcp_kit as kit
from mcp_kit.client.server_probing import probe_server
from mcp_kit.diagnostics.hint_rule import HintContext

parametrize_mode = pytest.mark.parametrize("mode", ["auto", "legacy"])


@pytest.fixture
def server():
    return MCPServer("demo", log_level=None)


def get_error_message(url, **options):
    with pytest.raises(kit.ServerError) as error_info, kit.connect(url, **options) as connection:
        connection.list_tools()
    return str(error_info.value)


@parametrize_mode
def test_serve_with_sdk_app_accepts_connections(server, mode):
    with (
        kit.serve(server.streamable_http_app()) as served,
        kit.connect(f"{served.url}/mcp", mode=mode) as connection,
    ):
        assert connection.server_info.name == "demo"


def test_serve_with_lifespan_runs_startup_and_shutdown():
    events = []

    @contextlib.asynccontextmanager
    async def lifespan(app):
        events.append("startup")
        yield
        events.append("shutdown")

    with kit.serve(Starlette(lifespan=lifespan)):
        assert events == ["startup"]
    assert events == ["startup", "shutdown"]


def test_serve_with_failing_lifespan_reports_error_and_line():
    @contextlib.asynccontextmanager
    async def lifespan(app):
        raise OSError("no database")
        yield

    with pytest.raises(kit.ServerError, match=r"OSError: no database\n.*py line \d+: raise"):
        kit.serve(Starlette(lifespan=lifespan))


def test_serve_with_app_started_twice_suggests_new_app(server):
    app = server.streamable_http_app()
    kit.serve(app).close()
    with pytest.raises(kit.ServerError, match="Call that method again"):
        kit.serve(app)
    kit.serve(server.streamable_http_app()).close()


def test_serve_with_options_for_asgi_app_raises():
    with pytest.raises(kit.KitError, match="json_response"):
        kit.serve(Starlette(), json_response=True)


@parametrize_mode
def test_connect_to_mounted_app_without_lifespan_suggests_working_fix(server, mode, capsys):
    fix = "lifespan=lambda app: server.session_manager.run()"
    routes = [Mount("/mcp", server.streamable_http_app())]
    with kit.serve(Starlette(routes=routes)) as served:
        message = get_error_message(f"{served.url}/mcp/mcp", mode=mode)
    assert "returned 500" in message
    assert fix in message
    assert "path" not in message
    assert fix in capsys.readouterr().err
    app = Starlette(routes=routes, lifespan=lambda app: server.session_manager.run())
    with kit.serve(app) as served:
        assert "/mcp/mcp for an app mounted" in get_error_message(f"{served.url}/mcp/", mode=mode)
        kit.connect(f"{served.url}/mcp/mcp", mode=mode).close()


@parametrize_mode
@pytest.mark.parametrize("path", ["/sse", "/mcp"])
def test_connect_to_sse_server_reports_transport_and_url(server, mode, path):
    with kit.serve(server.sse_app()) as served:
        message = get_error_message(served.url + path, mode=mode)
    assert "/sse uses the deprecated HTTP+SSE transport" in message
    assert "Check the path" not in message
    assert served.path not in message


@pytest.mark.anyio
async def test_suggested_sse_client_with_sse_server_connects(server):
    with kit.serve(server.sse_app()) as served:
        async with Client(sse_client(f"{served.url}/sse"), mode="legacy") as client:
            assert client.server_info.name == "demo"


def test_connect_to_sse_server_that_streams_for_post_reports_transport():
    stream = Response("event: endpoint\ndata: /messages\n\n", media_type="text/event-stream")
    with kit.serve(stream) as served:
        assert "deprecated HTTP+SSE" in get_error_message(f"{served.url}/sse")


def test_connect_to_sse_path_of_streamable_server_reports_path(server):
    with kit.serve(server.streamable_http_app()) as served:
        message = get_error_message(f"{served.url}/sse")
    assert "Check the path" in message
    assert "SSE" not in message


def test_sse_probe_of_another_path_sends_no_credentials():
    authorization_by_path = {}

    async def record_request(scope, receive, send):
        path = scope["path"].rpartition("/")[2]
        authorization_by_path[path] = dict(scope["headers"]).get(b"authorization")
        await Response(status_code=404)(scope, receive, send)

    with kit.serve(record_request) as served:
        get_error_message(f"{served.url}/mcp", headers={"Authorization": "Bearer abcdefgh"})
    assert authorization_by_path == {"mcp": b"Bearer abcdefgh", "sse": None}


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (302, "a redirect to /login"),
        (400, "Its log"),
        (405, "does not accept POST"),
        (406, "Accept header"),
        (413, "max_request_body_size"),
        (418, "log has the reason"),
        (429, "request rate"),
        (502, "proxy"),
        (503, "overloaded"),
        (504, "read timeout"),
    ],
)
def test_connect_with_status_other_than_404_omits_path_hint(status, expected):
    with kit.serve(Response("no", status, {"location": "/login"})) as served:
        message = get_error_message(f"{served.url}/mcp")
    assert f"returned {status}" in message
    assert expected in message
    assert "Check the path" not in message


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        (HintContext.NOTEBOOK, "the headers argument"),
        (HintContext.CONFIG_FILE, 'the "headers" object'),
        (HintContext.COMMAND_LINE, "the --header option"),
    ],
)
def test_status_401_in_each_context_names_its_header_syntax(context, expected):
    with kit.serve(Response(status_code=401)) as served:
        transport = kit.tap(f"{served.url}/mcp", hint_context=context)
        with pytest.raises(kit.ServerError, match=f"valid token in an Authorization.*{expected}"):
            probe_server(transport, "auto", 60)


def test_connect_with_https_to_http_server_suggests_http(server):
    with kit.serve(server) as served:
        assert "needs http://" in get_error_message(served.url.replace("http:", "https:"))


@pytest.mark.parametrize("url", ["http://", "http://127.0.0.1:abc/mcp", "http://127.0.0.1:99999/"])
def test_connect_with_malformed_url_raises_kit_error(url):
    with pytest.raises(kit.KitError, match="is not a valid URL"):
        kit.connect(url)


@pytest.mark.parametrize("value", ["private\n", " private", "private\u00e9"])
def test_connect_with_invalid_header_reports_name_without_value(server, value):
    with kit.serve(server) as served, pytest.raises(kit.KitError, match="'X-Team'") as error_info:
        kit.connect(served.url, headers={"X-Team": value})
    assert "private" not in str(error_info.value)


def test_connect_with_connection_reset_reports_reason():
    def close_without_reading(listener):
        connection, _ = listener.accept()
        connection.recv(1)
        connection.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=close_without_reading, args=[listener], daemon=True).start()
        message = get_error_message(
            f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", mode="legacy"
        )
    assert message.partition("was interrupted:")[2].strip()
