"""The notes server of lesson 05, and its storage."""

import os
import re
import subprocess
import sys
import tempfile
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mcp import MCPError
from mcp.types import INVALID_PARAMS

import mcp_kit as kit
from mcp_kit.servers import notes
from mcp_kit.servers.note_store import NoteError, NoteStore

TITLES = [
    "Grocery list", "../escape", "/etc/passwd", "C:\\temp\\x", "A: plan", "what? #1 & 50%, ok", "..",
    ".hidden", "CON", "nul.txt", "a%2Fb", "a/b", "trailing.", "café", "日本語のメモ", "🎉", "x.md", "1",
    "null", '["a"]', "<b>bold</b>",
]  # fmt: skip


@pytest.fixture
def connection(tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_NOTES_DIR", str(tmp_path / "notes"))
    with kit.connect(notes.server) as connection:
        yield connection


def add_note(connection, title, body, **extra_arguments):
    return connection.call_tool("add_note", {"title": title, "body": body, **extra_arguments})


def test_add_note_with_special_title_round_trips_by_tool_resource_and_prompt(connection, tmp_path):
    confirmations = {
        title: add_note(connection, title, f"about\r\n{title}").content[0].text for title in TITLES
    }
    for title, text in confirmations.items():
        body = f"about\r\n{title}"
        assert connection.call_tool("read_note", {"title": title}).content[0].text == body
        assert connection.read_resource(text.rpartition(" ")[2]).contents[0].text == body
        prompt = connection.get_prompt("summarize_note", {"title": title})
        assert prompt.messages[0].content.resource.text == body
    search_result = connection.call_tool("search_notes", {"query": "ABOUT"}).structured_content
    assert sorted(match["title"] for match in search_result["matches"]) == sorted(TITLES)
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / "notes"}


@pytest.mark.parametrize("equivalent_title", ["CAFÉ", "cafe\u0301", " café "])
def test_add_note_with_equivalent_title_requires_overwrite(connection, equivalent_title):
    add_note(connection, "café", "first")
    assert (
        "already a note called 'café'"
        in add_note(connection, equivalent_title, "second").content[0].text
    )
    assert connection.read_resource("notes://caf%C3%A9").contents[0].text == "first"
    assert not add_note(connection, equivalent_title, "second", overwrite=True).is_error
    assert connection.call_tool("search_notes", {"query": ""}).structured_content["total"] == 1


@pytest.mark.parametrize(
    ("title", "expected_message"),
    [(" ", "needs a title"), ("a\nb", "one line"), ("x" * 300, "too long")],
)
def test_add_note_with_invalid_title_reports_cause(connection, title, expected_message):
    assert expected_message in add_note(connection, title, "body").content[0].text


@pytest.mark.parametrize("title", ["x" * 10_000, "数" * 100], ids=["ascii", "multibyte"])
def test_read_with_overlong_title_reports_limit_without_repeating_title(connection, title):
    result = connection.call_tool("read_note", {"title": title})
    assert result.is_error
    assert "too long for a file name of at most 250 bytes" in result.content[0].text
    assert title not in result.content[0].text
    with pytest.raises(MCPError, match="too long") as exception_info:
        connection.get_prompt("summarize_note", {"title": title})
    assert exception_info.value.code == INVALID_PARAMS


def test_read_with_missing_note_returns_tool_error_or_invalid_params(connection):
    assert "no note called" in connection.call_tool("read_note", {"title": "x"}).content[0].text
    for send_request in (
        lambda: connection.read_resource("notes://x"),
        lambda: connection.get_prompt("summarize_note", {"title": "x"}),
    ):
        with pytest.raises(MCPError) as exception_info:
            send_request()
        assert exception_info.value.code == INVALID_PARAMS


@given(st.lists(st.text() | st.text("aA.%2F/\\ éÉe\u0301ßsSıIİi"), max_size=4), st.text())
@example(["com1", "LPT¹.x", "aux "], "\ufeffbody")
def test_write_note_with_any_title_uses_portable_file_name_or_raises(titles, body):
    with tempfile.TemporaryDirectory() as directory:
        store = NoteStore(Path(directory, "notes"))
        bodies_by_title = {}
        for index, title in enumerate(titles):
            try:
                store.write_note(title, f"{body}{index}", overwrite=False)
                bodies_by_title[title] = f"{body}{index}"
            except NoteError as error:
                assert str(error)
        assert {title: store.read_note(title) for title in bodies_by_title} == bodies_by_title
        file_names = [path.name for path in Path(directory).glob("notes/*.md")]
        for fold_case in (str.upper, str.lower, str.casefold):
            folded_names = {fold_case(unicodedata.normalize("NFD", name)) for name in file_names}
            assert len(folded_names) == len(bodies_by_title)
        forbidden_pattern = r'(?i)[\\/:*?"<>|]|^(con|prn|aux|nul|com\d|lpt\d) *\.'
        assert not [name for name in file_names if re.search(forbidden_pattern, name)]


def test_write_note_after_crash_keeps_old_note(tmp_path):
    NoteStore(tmp_path).write_note("plan", "old", overwrite=False)
    crash_script = (
        "import os, pathlib, sys; from mcp_kit.servers.note_store import NoteStore\n"
        "os.fsync = lambda fd: os._exit(9)\n"
        "NoteStore(pathlib.Path(sys.argv[1])).write_note('plan', 'new', overwrite=True)"
    )
    assert subprocess.run([sys.executable, "-c", crash_script, tmp_path]).returncode == 9
    assert list(NoteStore(tmp_path).iter_notes()) == [("plan", "old")]
    NoteStore(tmp_path).write_note("plan", "newer", overwrite=True)


def test_write_note_with_concurrent_writers_succeeds_once(tmp_path):
    def try_write_note(index):
        try:
            NoteStore(tmp_path).write_note("plan", str(index), overwrite=False)
        except NoteError:
            return None
        return str(index)

    with ThreadPoolExecutor(8) as pool:
        written_bodies = [body for body in pool.map(try_write_note, range(8)) if body]
    assert written_bodies == [NoteStore(tmp_path).read_note("plan")]


def test_read_note_with_non_utf8_encoding_decodes_or_raises(tmp_path):
    (tmp_path / "Windows.MD").write_bytes("\ufeffcafé\r\n".encode())
    (tmp_path / "old.md").write_bytes("café".encode("cp1252"))
    assert NoteStore(tmp_path).read_note("windows") == "café\r\n"
    with pytest.raises(NoteError, match="not UTF-8"):
        NoteStore(tmp_path).read_note("old")


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege on Windows")
def test_note_store_with_symbolic_link_ignores_target(tmp_path):
    target_path = tmp_path / "target"
    target_path.write_text("private")
    directory = tmp_path / "notes"
    directory.mkdir()
    (directory / "link.md").symlink_to(target_path)
    assert NoteStore(directory).read_note("link") is None
    NoteStore(directory).write_note("link", "new text", overwrite=True)
    assert target_path.read_text() == "private"
