"""Rendering, saving and loading of a trace, with its secrets masked."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcp_kit as kit
from mcp_kit.protocol.events import Event
from mcp_kit.servers import calculator
from tests.support.traces import make_event, make_request, make_result, make_trace, wrap_in_http

SECRET = "s3cr3t-Value_91"
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(
            st.sampled_from(["name", "content", "tools", "_meta", "code", "text"]), children
        )
    ),
)
payloads = st.dictionaries(
    st.sampled_from(["id", "method", "params", "result", "error"]), json_values
)
events = st.builds(make_event, st.sampled_from(["client", "server"]), payloads | st.text())


def render_all_outputs(trace, output_directory):
    trace.save(output_directory / "trace.jsonl")
    parts = [
        trace._repr_html_(),
        repr(trace),
        repr(trace.events),
        trace.plot().get_label(),
    ]
    return "".join(
        [*parts, trace[-1:]._repr_html_(), (output_directory / "trace.jsonl").read_text()]
    )


@pytest.mark.parametrize(
    "secret_event",
    [
        wrap_in_http(make_request(1, "tools/list"), authorization=f"Bearer {SECRET}"),
        wrap_in_http(make_request(1, "tools/list"), cookie=f"theme=dark; sid={SECRET}"),
        wrap_in_http(make_request(1, "tools/list"), x_api_key=SECRET),
        wrap_in_http(make_result(1), status=200, set_cookie=f"sid={SECRET}; HttpOnly"),
        wrap_in_http(
            make_request(1, "tools/list"), url=f"http://127.0.0.1/mcp?access_token={SECRET}"
        ),
        wrap_in_http(make_request(1, "tools/list"), url=f"http://me:{SECRET}@127.0.0.1/mcp"),
        wrap_in_http(make_event("client", f"grant_type=refresh_token&refresh_token={SECRET}")),
        make_request(1, "tools/call", name="login", arguments={"password": SECRET}),
        make_result(1, content=[{"type": "text", "text": json.dumps({"api_key": SECRET})}]),
        Event("stderr", "server", f"GITHUB_TOKEN={SECRET}"),
    ],
)
def test_trace_labeled_and_echoed_secret_is_masked_in_all_outputs(secret_event, tmp_path):
    trace = make_trace(
        secret_event, make_result(2, content=[{"type": "text", "text": f"you sent {SECRET}"}])
    )
    assert SECRET not in render_all_outputs(trace, tmp_path)
    assert SECRET in trace.messages[-1].text


def test_connect_environment_secret_is_masked_in_server_error(tmp_path):
    command = [
        sys.executable,
        "-c",
        "import os, sys; sys.exit('rejected: ' + os.environ['DB_PASSWORD'])",
    ]
    with pytest.raises(kit.ServerError, match=r"rejected: \[masked-1\]"):
        kit.connect(command, env={"DB_PASSWORD": SECRET})


def test_masked_non_secret_text_is_unchanged():
    request = make_request(
        1,
        "tools/call",
        {"progressToken": "abcdefghij"},
        text="Bearer authentication, max_tokens=5, task-runner-with-a-long-name-here",
    )
    assert make_trace(request).masked() == [request]


@given(st.lists(events, max_size=6))
def test_trace_arbitrary_events_render_and_round_trip(tmp_path_factory, trace_events):
    path = tmp_path_factory.getbasetemp() / "any.jsonl"
    assert "mcp-stepper" in make_trace(*trace_events)._repr_html_()
    make_trace(*trace_events).save(path)
    assert kit.Trace.load(path).events == make_trace(*trace_events).masked()


@given(
    st.lists(st.binary(max_size=300).filter(lambda line: b"\n" not in line), max_size=5),
    st.integers(1, 50),
)
@settings(max_examples=15)
def test_raw_arbitrary_chunk_size_records_same_lines(lines, chunk_size):
    data = b"".join(line + b"\n" for line in lines) + b'{"jsonrpc":"2.0","id":1,"result":{}}\n'
    script = f"import os; input(); data = {data!r}\nfor i in range(0, len(data), {chunk_size}): os.write(1, data[i:i + {chunk_size}])"
    with kit.raw([sys.executable, "-S", "-c", script]) as connection:
        connection.send({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    received_lines = [
        event.text.encode(errors="surrogateescape")
        for event in connection.trace.events
        if event.kind == "stray"
    ]
    assert received_lines == lines


def test_load_version_1_file_preserves_every_field(tmp_path):
    path = tmp_path / "v1.jsonl"
    path.write_text(
        '{"format": "mcp-kit-trace", "version": 1}\n'
        '{"kind": "message", "sender": "client", "text": "{\\"jsonrpc\\":\\"2.0\\",\\"id\\":1,'
        '\\"method\\":\\"ping\\"}", "at": 0.5, "original": "x", "server": "a", "http": {"exchange": 1,'
        ' "verb": "POST", "url": "http://127.0.0.1/", "headers": {"a": "b"}, "status": null, "sse": null}}\n'
        '{"kind": "stray", "sender": "server", "text": "\\udcff"}\n'
        '{"kind": "step", "sender": "user", "text": "Hi", "receiver": "client", "title": "Question"}\n'
    )
    loaded_trace = kit.Trace.load(path)
    assert (loaded_trace.messages[0].method, loaded_trace.events[1].text) == ("ping", "\udcff")
    copy_path = tmp_path / "copy.jsonl"
    loaded_trace.save(copy_path)
    assert [*map(json.loads, copy_path.read_text().splitlines())] == [
        *map(json.loads, path.read_text().splitlines())
    ]


def test_load_bom_crlf_or_truncated_file_returns_complete_events(tmp_path, capsys):
    path = tmp_path / "trace.jsonl"
    make_trace(make_request(1, "tools/list"), make_result(1, tools=[])).save(path)
    text = path.read_text()
    path.write_text(text + "\n", "utf-8-sig", newline="\r\n")
    assert len(kit.Trace.load(path).messages) == 2
    path.write_text(text[:-20])
    assert len(kit.Trace.load(path).messages) == 1
    assert "truncated in line 3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "it is empty"),
        (b"hello", "trace header"),
        (b"\xff\xfe{", "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"format": "mcp-kit-trace", "version": 3}', "Update the kit"),
        (b'{"format": "mcp-kit-trace", "version": 1}\n{invalid\n', "line 2 is not JSON"),
        (
            b'{"format": "mcp-kit-trace", "version": 1}\n{"kind": "message"}\n',
            "line 2 has an invalid sender",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_load_invalid_file_raises_one_line_format_error(tmp_path, content, expected_message):
    path = tmp_path / "invalid.jsonl"
    path.write_bytes(content)
    with pytest.raises(kit.FileFormatError, match=expected_message) as error_info:
        kit.Trace.load(path)
    assert "\n" not in str(error_info.value)


def test_load_missing_file_raises_not_found_error(tmp_path):
    with pytest.raises(kit.NotFoundError, match=r"missing\.jsonl"):
        kit.Trace.load(tmp_path / "missing.jsonl")


def test_load_newer_format_raises_unsupported_version_error(tmp_path):
    path = tmp_path / "newer.jsonl"
    path.write_text('{"format": "mcp-kit-trace", "version": 3}')
    with pytest.raises(kit.UnsupportedVersionError, match=r"newer\.jsonl: it has format version 3"):
        kit.Trace.load(path)


def test_plot_dollar_signs_are_drawn_as_literal_text():
    with kit.connect(calculator.server) as connection:
        connection.call_tool(r"$\frac{$")
    figure = connection.trace.plot()
    assert r"3. tools/call $\frac{$  (id 2)" in [text.get_text() for text in figure.axes[0].texts]
    assert 'alt="Sequence diagram.' in figure._repr_html_()
    with pytest.raises(kit.KitError, match="Plot a slice"):
        make_trace(*[make_result(1)] * 201).plot()
