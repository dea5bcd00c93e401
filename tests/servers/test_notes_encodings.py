"""Unicode normalization, undecodable notes and the storage format of the notes server."""

import os
import runpy
import sys
from pathlib import Path

import nbformat
import pytest
from mcp import MCPError
from mcp.server.mcpserver.exceptions import ToolError

import mcp_kit as kit
from mcp_kit.course.paths import BUILTIN_COURSE_DIRECTORY
from mcp_kit.servers import notes
from mcp_kit.servers.note_store import NoteStore

COMPOSED_WORD = "cr\u00e8me"
DECOMPOSED_WORD = "cre\u0300me"
# Each title and body, with the file that the first release of the notes server wrote for it.
STORED_NOTES = [
    ("Grocery list", "eggs\r\nmilk", "Grocery list.md", b"eggs\r\nmilk"),
    ("A: plan/50%", "Buy cre\u0300me", "A%3A plan%2F50%25.md", b"Buy cre\xcc\x80me"),
    ("caf\u00e9", "\ufeffmarked", "caf\u00e9.md", b"\xef\xbb\xbf\xef\xbb\xbfmarked"),
    ("CON", "a\0b", "%43ON.md", b"a\x00b"),
    (".hidden", "", "%2Ehidden.md", b""),
    ("com0", "a", "%63om0.md", b"a"),
    ("LPT\u00b9 .txt", "a", "%4CPT\u00b9 .txt.md", b"a"),
    ("CLOCK$", "a", "CLOCK$.md", b"a"),
    ("console", "a", "console.md", b"a"),
]


@pytest.fixture
def connection(tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_NOTES_DIR", str(tmp_path))
    with kit.connect(notes.server) as connection:
        yield connection


def search_notes(connection, query):
    return connection.call_tool("search_notes", {"query": query}).structured_content


def get_titles(entries):
    return [entry["title"] for entry in entries]


def find_cell_source(cells, marker):
    return next(cell.source for cell in cells if marker in cell.source)


@pytest.mark.parametrize("query", [COMPOSED_WORD, DECOMPOSED_WORD, DECOMPOSED_WORD.upper()])
def test_search_notes_with_either_accent_form_matches_both(connection, tmp_path, query):
    (tmp_path / "composed.md").write_text(f"List\nBuy {COMPOSED_WORD}", "utf-8-sig")
    (tmp_path / "decomposed.md").write_text(f"List\nBuy {DECOMPOSED_WORD}", "utf-8")
    (tmp_path / "unaccented.md").write_text("Buy creme", "utf-8")
    (tmp_path / f"title {DECOMPOSED_WORD}.md").write_text("List", "utf-8")
    excerpts = [match["excerpt"] for match in search_notes(connection, query)["matches"]]
    assert excerpts == [f"Buy {COMPOSED_WORD}", f"Buy {DECOMPOSED_WORD}", "List"]


def test_search_notes_with_no_break_space_in_note_matches_space(connection, tmp_path):
    (tmp_path / "pasted.md").write_text("oat\u00a0milk", "utf-8")
    assert get_titles(search_notes(connection, "oat milk")["matches"]) == ["pasted"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_search_notes_with_undecodable_note_reports_it(connection, tmp_path, encoding):
    (tmp_path / "old.md").write_text(f"Buy {COMPOSED_WORD}", encoding)
    (tmp_path / "new.md").write_text(f"Buy {COMPOSED_WORD}", "utf-8")
    result = search_notes(connection, COMPOSED_WORD)
    assert get_titles(result["matches"]) == ["new"]
    reason = "The note 'old' is not UTF-8 text. Save it as UTF-8."
    assert result["unreadable"] == [{"title": "old", "reason": reason}]
    assert get_titles(search_notes(connection, "")["matches"]) == ["new", "old"]


def test_search_notes_without_read_permission_reports_note(connection, tmp_path, monkeypatch):
    def deny_access(path):
        raise PermissionError(13, "Permission denied")

    (tmp_path / "locked.md").write_text("milk")
    monkeypatch.setattr(Path, "read_bytes", deny_access)
    [entry] = search_notes(connection, "milk")["unreadable"]
    assert entry["reason"] == "The note 'locked' could not be read: Permission denied."


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject such a file name")
def test_search_notes_with_undecodable_file_name_matches_note(connection, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.md")).write_text("milk")
    [title] = get_titles(search_notes(connection, "milk")["matches"])
    assert title == "caf\\xe9"
    assert connection.call_tool("read_note", {"title": title}).content[0].text == "milk"


def test_notes_server_with_released_directory_reads_every_note(connection, tmp_path):
    (tmp_path / ".lock").touch()
    for _, _, file_name, content in STORED_NOTES:
        (tmp_path / file_name).write_bytes(content)
    result = search_notes(connection, "")
    assert sorted(get_titles(result["matches"])) == sorted(note[0] for note in STORED_NOTES)
    assert result["unreadable"] == []
    for title, body, _, _ in STORED_NOTES:
        assert connection.call_tool("read_note", {"title": title}).content[0].text == body


@pytest.mark.parametrize(("title", "body", "file_name", "content"), STORED_NOTES)
def test_write_note_with_released_title_writes_same_file(tmp_path, title, body, file_name, content):
    NoteStore(tmp_path).write_note(title, body, overwrite=False)
    assert {path.name: path.read_bytes() for path in tmp_path.glob("*.md")} == {file_name: content}


def run_lesson_cells(directory, *extra_markers):
    cells = nbformat.read(BUILTIN_COURSE_DIRECTORY / "notebooks" / "05_notes.ipynb", 4).cells
    markers = ["import os", "sandbox = ", "server = MCPServer", "def search_notes", "def read_note"]
    sources = [find_cell_source(cells, marker) for marker in markers]
    sources += [find_cell_source(cells, marker) for marker in extra_markers]
    script = directory / "lesson.py"
    script.write_text("\n".join(sources).replace("%load_ext mcp_kit", ""), "utf-8")
    return runpy.run_path(str(script))


@pytest.mark.parametrize("title", ["x" * 300, "数" * 100], ids=["ascii", "multibyte"])
def test_lesson_tools_with_overlong_title_return_tool_error_with_cause(tmp_path, title):
    lesson = run_lesson_cells(tmp_path, "def print_call", "cannot be a path")
    with lesson["sandbox"], lesson["notes"] as connection:
        for tool, arguments in [("add_note", {"body": "text"}), ("read_note", {})]:
            result = connection.call_tool(tool, {"title": title, **arguments})
            assert result.is_error
            assert "too long for a file name" in result.content[0].text


def test_lesson_search_notes_with_mixed_encodings_matches_or_reports_each(tmp_path):
    lesson = run_lesson_cells(tmp_path)
    with lesson["sandbox"]:
        (lesson["notes_directory"] / "decomposed.md").write_text(DECOMPOSED_WORD, "utf-8")
        (lesson["notes_directory"] / "old.md").write_text(COMPOSED_WORD, "cp1252")
        assert lesson["search_notes"](COMPOSED_WORD) == {
            "titles": ["decomposed"],
            "unreadable": ["old"],
        }
        with pytest.raises(ToolError, match="'old' is not UTF-8"):
            lesson["read_note"]("old")


def connect_solution(name, directory):
    path = BUILTIN_COURSE_DIRECTORY / "solutions" / "05_notes" / f"{name}.py"
    return kit.connect(path, env={"MCP_NOTES_DIR": directory})


@pytest.mark.parametrize("name", ["append_to_note", "leaky_notes"])
def test_solution_read_note_with_undecodable_note_names_it(name, tmp_path):
    (tmp_path / "old.md").write_text(COMPOSED_WORD, "cp1252")
    with connect_solution(name, tmp_path) as connection:
        result = connection.call_tool("read_note", {"title": "old"})
    assert "'old' is not UTF-8" in result.content[0].text


@pytest.mark.parametrize(
    ("name", "uri"), [("compare_prompt", "notes://old"), ("tag_resources", "tags://")]
)
def test_solution_resource_with_undecodable_note_names_it(name, uri, tmp_path):
    (tmp_path / "old.md").write_text(COMPOSED_WORD, "cp1252")
    with (
        connect_solution(name, tmp_path) as connection,
        pytest.raises(MCPError, match="'old' is not UTF-8"),
    ):
        connection.read_resource(uri)


def test_solution_tags_with_decomposed_accent_keeps_whole_tag(tmp_path):
    (tmp_path / "soup.md").write_text(f"#{DECOMPOSED_WORD}", "utf-8")
    with connect_solution("tag_resources", tmp_path) as connection:
        assert connection.read_resource("tags://cr%C3%A8me").contents[0].text == '["soup"]'
