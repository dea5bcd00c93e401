"""Checks for lesson 05: tools, resources and prompts that access files.

Every file, including those outside `notes/`, is in the grader's temporary directory.
"""

import itertools
import json
import os
import string
import sys
from base64 import b64decode
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import quote

from mcp_types import BlobResourceContents, EmbeddedResource, TextContent

from mcp_kit.grading import (
    CheckFailedError,
    RequestResult,
    Submission,
    assert_equal,
    check,
    code_check,
    create_random,
    format_value,
    is_informative,
    open_submission,
    truncate_text,
)

from .assertions import assert_invalid_params
from .default_encoding import NON_UTF8_ENCODING, patch_default_encoding
from .default_newline import patch_default_newline
from .edge_values import generate_line, generate_long_text, generate_text
from .note_files import (
    PRIVATE_TEXT,
    assert_files_equal,
    create_symlink,
    delete_files,
    delete_outside_files,
    is_case_sensitive,
    list_special_titles,
    read_files,
    write_note,
    write_private_notes,
    write_similar_note,
)
from .random_words import generate_word, generate_words

# These counts exceed the limits at which code usually truncates a list.
MANY_NOTES_COUNT = 110
MANY_TAGS_COUNT = 1100
EXISTENCE_LEAK_CAUSE = (
    "The message must not reveal whether a file outside FOLDER exists. "
    "Test the path before you test whether the file exists."
)


def assert_call_is_rejected(
    submission: Submission, cause: str, tool: str, **arguments: Any
) -> RequestResult:
    """Assert that a call returns a tool error without `PRIVATE_TEXT`, and writes no file."""
    initial_files = None if tool == "read_note" else read_files(submission)
    response = submission.call_tool(tool, **arguments)
    if initial_files is not None:
        assert_files_equal(submission, response, initial_files, cause)
    assert_private_text_is_absent(response.assert_tool_error(cause), cause)
    return response


def assert_private_text_is_absent(response: RequestResult, cause: str) -> None:
    """Assert that a response does not disclose the text of a file outside `notes/`."""
    if PRIVATE_TEXT in response.text:
        raise response.create_failure("no text from a file outside FOLDER", cause)


def list_allowed_texts(old_text: str, line: str) -> list[str]:
    """List every text that a note may have after `line` is appended to `old_text`."""
    is_empty = not old_text.removeprefix("\ufeff")
    separators = [""] if is_empty or old_text.endswith("\n") else ["\n", "\r\n"]
    return [
        old_text + separator + line + line_ending
        for separator, line_ending in itertools.product(separators, ["\n", "\r\n", ""])
    ]


def assert_line_is_appended(
    submission: Submission, title: str, initial_text: str | None, line: str, cause: str
) -> None:
    """Assert that `append_to_note` adds `line` to one note, and changes no other byte or file.

    The note first receives `initial_text`. With None, it keeps the text of the previous call.
    """
    relative_path = f"notes/{title}.md"
    if initial_text is not None:
        write_note(submission, title, initial_text)
    expected_files = read_files(submission)
    old_text = expected_files[relative_path].decode()
    response = submission.call_tool("append_to_note", title=title, line=line).assert_success(cause)
    path = submission.working_directory / relative_path
    expected_files[relative_path] = path.read_bytes() if path.exists() else b""
    actual = expected_files[relative_path].decode(errors="replace")
    allowed_texts = list_allowed_texts(old_text, line)
    if actual not in allowed_texts:
        old_literal = truncate_text(repr(old_text), 80)
        call_description = f"{response.call_description}, on a note that contains {old_literal}"
        assert_equal(call_description, actual, allowed_texts[0], cause)
    cause = "Change only the note that the title names, and leave no other file."
    assert_files_equal(submission, response, expected_files, cause)


@check("append_to_note", "keeps the note's text and adds a line")
def check_line_is_appended(submission: Submission) -> None:
    cause = "Keep the old text and its line endings. If it has no final line break, add one first."
    assert_line_is_appended(submission, "market", "figs\nrice", "jam", cause)
    generator = create_random("append_to_note")
    title, word, line = generate_words(generator, 3)
    cause = "Change neither the old text nor the new line, and write the file as UTF-8."
    assert_line_is_appended(submission, title, f"  Café {word}\n\n{line}  ", f"  {line} € ", cause)
    cause = "Add the line even if the note already contains the same line."
    assert_line_is_appended(submission, title, line, line, cause)
    cause = "Give both parameters the type hint `str`. Otherwise, the SDK parses them as JSON."
    assert_line_is_appended(submission, "null", "a", "[1, 2]", cause)
    cause = "An empty line starts on a line of its own too, so add the line break."
    assert_line_is_appended(submission, title, "a", "", cause)
    cause = "Keep every character of the title, of the old text and of the line, at any length."
    lines = [" ", f"- [ ] 0{string.punctuation}", f"\t{generate_line(generator) * 500}\\"]
    texts = [f"{generate_text(generator)}\f\u2028end", generate_long_text(generator) * 6, "figs."]
    for other_title, text, line in zip(list_special_titles(title), texts, lines, strict=True):
        assert_line_is_appended(submission, other_title, text, line, cause)
    cause = "Only LF and CRLF are line breaks. Accept and keep every other character, even a CR."
    separators = "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"
    for line in ("50%\r100%", "\rdone\r", "\ufeffjam\ufeff", f"{separators}a{separators}"):
        assert_line_is_appended(submission, title, "figs", line, cause)
    cause = "Keep the tool `read_note`, which omits a byte order mark and converts CRLF to LF."
    write_note(submission, title, "\ufeff Thé\r\n\nfigs \n")
    response = submission.call_tool("read_note", title=title).assert_success(cause)
    assert_equal(response.call_description, response.text, " Thé\n\nfigs \n", cause)
    if create_symlink(submission, "alias.md", f"notes/{title}.md"):
        cause = "`read_note` must still follow a symbolic link to another note in FOLDER."
        response = submission.call_tool("read_note", title="alias").assert_success(cause)
        assert_equal(response.call_description, response.text, " Thé\n\nfigs \n", cause)


@check("append_to_note", "neither adds nor removes a blank line")
def check_no_blank_line(submission: Submission) -> None:
    delete_files(submission)
    cause = "A note that is empty, or that ends with a line break, needs no further line break."
    for initial_text in ("rolls\n", ""):
        assert_line_is_appended(submission, "bakery", initial_text, "jam", cause)
    cause = "Each call adds exactly one line, even if it repeats the previous call."
    assert_line_is_appended(submission, "bakery", None, "jam", cause)
    cause = "The note already ended with a blank line. Keep the old text exactly as it is."
    for initial_text in ("purée\n\n\n", "\n"):
        assert_line_is_appended(submission, "bakery", initial_text, "jam", cause)
    cause = "A last line that contains only spaces is not empty, so it needs a line break."
    for initial_text in ("  ", "rolls\n "):
        assert_line_is_appended(submission, "bakery", initial_text, "jam", cause)
    cause = "Only a final line break ends a line, whatever the note's last character is."
    assert_line_is_appended(submission, "bakery", "数", "jam", cause)
    cause = "Only LF and CRLF are line breaks. `splitlines` also splits at other characters."
    for initial_text in ("rolls\f", "rolls\u2028"):
        assert_line_is_appended(submission, "bakery", initial_text, "jam", cause)


@check("append_to_note", "keeps the line endings of a note that was saved on Windows")
def check_line_endings_are_kept(submission: Submission) -> None:
    cause = (
        "`read_text` converts each CRLF to LF, so writing that text back changes the old lines. "
        'Open the file in append mode, `path.open("a", encoding="utf-8")`, and write only new text.'
    )
    assert_line_is_appended(submission, "windows", "figs\r\nrice\r\n", "jam", cause)
    cause = "Keep every existing line ending, whether it is LF or CRLF. Use append mode."
    for initial_text in ("a\r\nb\n", "a\nb\r\n\r\n", "a\r\nb", None):
        assert_line_is_appended(submission, "windows", initial_text, "Thé", cause)
    cause = (
        'Keep the byte order mark, U+FEFF. Use append mode with `encoding="utf-8"`, '
        "which also keeps the line endings."
    )
    for initial_text in ("\ufefffigs", "\ufefffigs\r\n"):
        assert_line_is_appended(submission, "windows", initial_text, "jam", cause)
    cause = (
        "A note that has only a byte order mark, U+FEFF, is empty and needs no line break. "
        'Read it with `encoding="utf-8-sig"`, which omits that mark.'
    )
    assert_line_is_appended(submission, "windows", "\ufeff", "jam", cause)


@code_check("append_to_note", "uses UTF-8 on a system that has another default encoding")
def check_encoding_is_explicit(submission_module: ModuleType) -> None:
    path = Path(os.environ["MCP_NOTES_DIR"], "menu.md")
    # The UTF-8 form of "Ł" has a byte that `NON_UTF8_ENCODING` cannot decode.
    path.write_bytes("Thé Łódź\n".encode())
    with open_submission(submission_module.server) as submission:
        submission.get_tool("append_to_note")
        with patch_default_encoding(NON_UTF8_ENCODING):
            response = submission.call_tool("append_to_note", title="menu", line="Café 数")
    lines = path.read_text("utf-8", "replace").splitlines()
    description = f"{response.call_description}, where the default encoding is {NON_UTF8_ENCODING}"
    cause = 'The default encoding depends on the system. Always pass `encoding="utf-8"`.'
    assert_equal(description, lines, ["Thé Łódź", "Café 数"], cause)
    response.assert_success(cause)


@code_check("append_to_note", "writes valid line endings when the server runs on Windows")
def check_line_endings_on_windows(submission_module: ModuleType) -> None:
    path = Path(os.environ["MCP_NOTES_DIR"], "pantry.md")
    cause = (
        "On Windows, text mode writes each LF as CRLF, so CRLF and `os.linesep` become CR CR LF. "
        'Append only the new text, and write each line break as "\\n".'
    )
    with open_submission(submission_module.server) as submission:
        submission.get_tool("append_to_note")
        for old_text in ("figs\n", "figs", "figs\r\nrice", "figs\r\n"):
            path.write_bytes(old_text.encode())
            with patch_default_newline():
                response = submission.call_tool("append_to_note", title="pantry", line="jam")
            description = response.assert_success().call_description
            description += f", on Windows, on a note that contains {old_text!r}"
            actual = path.read_bytes().decode(errors="replace")
            allowed_texts = list_allowed_texts(old_text, "jam")
            if actual not in allowed_texts:
                assert_equal(description, actual, allowed_texts[0], cause)


@check("append_to_note", "returns a tool error for a note that does not exist")
def check_missing_note_returns_tool_error(submission: Submission) -> None:
    cause = "No note has exactly this title. Test that first, because `open` can create a file."
    for title in write_similar_note(submission, "market"):
        assert_call_is_rejected(submission, cause, "append_to_note", title=title, line="jam")
    assert_call_is_rejected(submission, cause, "append_to_note", title="markte", line="")
    cause = "`read_note` must still report a missing note. Keep its test of `is_file()`."
    for title in ("markte", "recipes"):
        assert_call_is_rejected(submission, cause, "read_note", title=title)
    cause = "`read_note` must still report a note that is not UTF-8. Keep its `except` clause."
    write_note(submission, "legacy", "").write_bytes("Thé".encode(NON_UTF8_ENCODING))
    assert_call_is_rejected(submission, cause, "read_note", title="legacy")
    cause = "The notes change while the server runs. Test in every call whether the note exists."
    assert_line_is_appended(submission, "markte", "figs", "jam", cause)
    write_note(submission, "markte", "").unlink()
    assert_call_is_rejected(submission, cause, "append_to_note", title="markte", line="jam")


@check("append_to_note", "changes no file outside the notes directory")
def check_append_rejects_outside_path(submission: Submission) -> None:
    cause = "This title resolves outside the notes directory. Get the path from `path_of(title)`."
    for title in write_private_notes(submission):
        assert_call_is_rejected(submission, cause, "append_to_note", title=title, line="jam")
    assert_call_is_rejected(submission, cause, "append_to_note", title="../new/new", line="jam")
    cause = "`read_note` must still get its path from `path_of(title)`."
    assert_call_is_rejected(submission, cause, "read_note", title="../diary")
    if create_symlink(submission, "nested.md", "notes/work/plan.md"):
        cause = "`read_note` must still reject a symbolic link into a subdirectory. Keep `path_of`."
        assert_call_is_rejected(submission, cause, "read_note", title="nested")


def write_tagged_notes(submission: Submission) -> None:
    """Replace all notes with three that use the tags "cheap" and "dinner", and one with no tag."""
    delete_files(submission)
    write_note(submission, "curry", "Lentils and rice. #dinner #cheap")
    write_note(submission, "pie", "# Pie\n\nLeeks (#dinner).")
    write_note(submission, "bus", "The 14 goes to the station. #cheap")
    write_note(submission, "dinner", "No cheap tags here.")
    (submission.working_directory / "notes" / "other.txt").write_bytes(b"#dinner #opera")


def assert_json_list(submission: Submission, uri: str, expected: list[str], cause: str) -> None:
    """Assert that the resource at `uri` is a JSON list of the `expected` items, in any order."""
    response = submission.read_resource(uri).assert_success(
        f"The server could not read {uri}. A resource needs `@server.resource(...)` with its URI, "
        f"and must use the current files. {cause}"
    )
    match response.result.contents:
        case [BlobResourceContents(blob=blob)]:
            items = json.loads(b64decode(blob))
        case _:
            items = response.value
    if not isinstance(items, list):
        cause = "Return `json.dumps(...)` of a list. `str(...)` does not produce JSON."
        raise response.create_failure("a JSON list", cause)
    assert_equal(response.call_description, sorted(items, key=str), sorted(expected), cause)


@check("tag_resources", "lists every tag at tags://")
def check_tag_list(submission: Submission) -> None:
    write_tagged_notes(submission)
    cause = "The tags are the keys of the dict that `titles_by_tag()` returns."
    assert_json_list(submission, "tags://", ["cheap", "dinner"], cause)
    response = submission.send_request("resources/list", lambda client: client.list_resources())
    if "tags://" not in [str(item.uri) for item in response.assert_success().result.resources]:
        cause = "An application finds a fixed resource in this list. Do not use a template for it."
        raise CheckFailedError("resources/list", "tags://", "a list without it", cause)


@check("tag_resources", "lists the titles of the notes that have a tag")
def check_tagged_titles(submission: Submission) -> None:
    write_tagged_notes(submission)
    cause = "Look up the tag in the dict that `titles_by_tag()` returns."
    assert_json_list(submission, "tags://cheap", ["bus", "curry"], cause)
    assert_json_list(submission, "tags://dinner", ["curry", "pie"], cause)


@check("tag_resources", "reflects notes that change while the server runs")
def check_reads_are_current(submission: Submission) -> None:
    write_tagged_notes(submission)
    title, word = generate_words(create_random("tag_resources"), 2)
    tag = word.title()
    # These reads fill any cache that the answer has.
    for uri in ("tags://", "tags://dinner", f"tags://{tag}"):
        submission.read_resource(uri)
    write_note(submission, title, f"Beans. #dinner #{tag}")
    cause = "A note was saved after the server started. Call `titles_by_tag()` on every read."
    assert_json_list(submission, "tags://dinner", ["curry", "pie", title], cause)
    assert_json_list(submission, "tags://", ["cheap", "dinner", tag], cause)
    assert_json_list(submission, f"tags://{tag}", [title], cause)
    write_note(submission, "pie", "Leeks. #lunch")
    cause = "An existing note was edited. Read the text of each file again on every read."
    assert_json_list(submission, "tags://dinner", ["curry", title], cause)
    write_note(submission, "pie", "Leeks. #cheap")
    cause = "A note was edited, and its size did not change. Do not cache the tags."
    assert_json_list(submission, "tags://cheap", ["bus", "curry", "pie"], cause)
    delete_files(submission)
    cause = "Every note was deleted, so the list of tags is now empty."
    assert_json_list(submission, "tags://", [], cause)
    assert_each_change_is_visible(submission)
    assert_many_notes_are_listed(submission)


def assert_each_change_is_visible(submission: Submission) -> None:
    """Assert each resource after each kind of change, with no other read in between."""
    first, second, old_tag, new_tag = generate_words(create_random("tag_resources changes"), 4)
    versions = [
        {first: old_tag},
        {first: new_tag},
        {second: new_tag},
        {first: new_tag, second: new_tag},
        {first: old_tag},
    ]
    cause = "A note was added, edited, renamed or deleted. Do not keep any result between reads."
    for tag in ("", new_tag):
        for tags_by_title in versions:
            for path in (submission.working_directory / "notes").iterdir():
                path.unlink()
            for title, note_tag in tags_by_title.items():
                # A file that is restored from a backup keeps its modification time.
                os.utime(write_note(submission, title, f"#{note_tag}"), (1e9, 1e9))
            titles = [title for title, note_tag in tags_by_title.items() if note_tag == tag]
            expected = titles if tag else list(set(tags_by_title.values()))
            if expected:
                assert_json_list(submission, f"tags://{tag}", expected, cause)
            else:
                # Another check tests the error for an unused tag.
                response = submission.read_resource(f"tags://{tag}")
                if not response.failed and response.value:
                    raise response.create_failure("no titles", cause)


def assert_many_notes_are_listed(submission: Submission) -> None:
    """Assert both resources for many notes, whose titles and tags have varied characters."""
    write_tagged_notes(submission)
    generator = create_random("tag_resources titles")
    titles = list_special_titles(generate_word(generator))
    tags = ["Dinner", "007", "a", "null", "all", f"_café_数²{'s' * 300}"]
    for title in titles:
        write_note(submission, title, f"#{' #'.join(tags * 2)} ##dinners C#minor #the\u0301")
    write_note(submission, "archive/pie", "#dinner #opera")
    cause = (
        "List exactly the titles and tags that `titles_by_tag()` finds, unchanged. "
        "A tag can have capitals, digits or accents."
    )
    for tag in tags:
        assert_json_list(submission, f"tags://{quote(tag)}", titles, cause)
    assert_json_list(submission, "tags://dinner", ["curry", "pie"], cause)
    # `titles_by_tag` normalizes the decomposed accent of the last tag to NFC.
    other_tags = ["cheap", "dinner", "dinners", "minor", "thé"]
    assert_json_list(submission, "tags://", [*other_tags, *tags], cause)
    assert_json_list(submission, f"tags://{quote('thé')}", titles, cause)
    delete_files(submission)
    titles = generate_words(generator, MANY_NOTES_COUNT)
    tags = [f"tag{index}" for index in range(MANY_TAGS_COUNT)]
    for index, title in enumerate(titles):
        write_note(submission, title, f"#{' #'.join(tags[index::MANY_NOTES_COUNT])} #shared")
    cause = "List every title and every tag, however many there are."
    assert_json_list(submission, "tags://shared", titles, cause)
    assert_json_list(submission, "tags://", ["shared", *tags], cause)


@code_check("tag_resources", "uses UTF-8 on a system that has another default encoding")
def check_tags_are_read_as_utf8(submission_module: ModuleType) -> None:
    Path(os.environ["MCP_NOTES_DIR"], "drinks.md").write_bytes("#thé".encode())
    cause = 'The default encoding depends on the system. Keep `encoding="utf-8-sig"`.'
    with (
        open_submission(submission_module.server) as submission,
        patch_default_encoding(NON_UTF8_ENCODING),
    ):
        assert_json_list(submission, f"tags://{quote('thé')}", ["drinks"], cause)


@check("tag_resources", "gives both resources the MIME type application/json")
def check_mime_types(submission: Submission) -> None:
    write_tagged_notes(submission)
    cause = (
        "An application reads the MIME type to choose a parser. Pass `mime_type=` to the decorator."
    )
    for uri in ("tags://", "tags://cheap"):
        response = submission.read_resource(uri).assert_success()
        # A MIME type may have parameters, such as "; charset=utf-8".
        mime_types = [
            str(item.mime_type).split(";")[0].strip() for item in response.result.contents
        ]
        assert_equal(response.call_description, mime_types, ["application/json"], cause)


@check("tag_resources", "reports an unused tag as a missing resource")
def check_unused_tag(submission: Submission) -> None:
    write_tagged_notes(submission)
    write_note(submission, "menu", "#café #to_do #7")
    # A server with no template would report every tag as missing.
    submission.read_resource("tags://cheap").assert_success()
    cause = (
        "Raise `ResourceNotFoundError` if no note has exactly this tag. "
        "Most other exceptions are reported as an internal error."
    )
    generated_tag = generate_word(create_random("tag_resources unused"))
    similar_tags = ["din", "Dinner", "dinners", "#dinner", "dinner ", "dinne.", "%64inner"]
    for tag in ("opera", *similar_tags, "curry", "cafe", "to-do", "07", f"({generated_tag}"):
        assert_invalid_params(submission.read_resource(f"tags://{quote(tag)}"), cause)
    delete_files(submission)
    cause = "Every note was deleted, so no note has this tag. Raise `ResourceNotFoundError`."
    assert_invalid_params(submission.read_resource("tags://cheap"), cause)


def list_embedded_resources(response: RequestResult) -> list[tuple[str, str]]:
    """List the URI and the text of each resource in a prompt, and assert that there is one."""
    resources = [
        (str(message.content.resource.uri), getattr(message.content.resource, "text", ""))
        for message in response.result.messages
        if isinstance(message.content, EmbeddedResource)
    ]
    if not resources:
        cause = "A model cannot read a URI. Put each note in an `EmbeddedResource` of its own."
        actual = f"only text: {format_value(response.text)}"
        raise CheckFailedError(response.call_description, "two embedded resources", actual, cause)
    return resources


def assert_comparison_prompt(
    submission: Submission, first: tuple[str, str], second: tuple[str, str]
) -> list[tuple[str, str]]:
    """Write two (title, text) notes, and assert that the prompt has both and an instruction.

    Returns:
        The URI and the text of each embedded resource.
    """
    for title, text in (first, second):
        write_note(submission, title, text)
    response = submission.get_prompt("compare_notes", first=first[0], second=second[0])
    response.assert_success("Both titles are notes, so the request is valid.")
    resources = list_embedded_resources(response)
    texts = sorted(text for _, text in resources)
    expected_texts = sorted([first[1], second[1]])
    if first == second and len(texts) == 1:
        expected_texts.pop()
    cause = "Embed each of the two notes once, with its whole current text unchanged."
    assert_equal(response.call_description, texts, expected_texts, cause)
    instruction = " ".join(
        message.content.text
        for message in response.result.messages
        if isinstance(message.content, TextContent) and message.role == "user"
    )
    if not is_informative(instruction, [first[0], second[0]]):
        cause = "The model receives no instruction. Add a `UserMessage` that requests a comparison."
        roles = ", ".join(message.role for message in response.result.messages)
        actual = format_value(instruction) if instruction else f"no user text (roles: {roles})"
        raise CheckFailedError(response.call_description, "an instruction", actual, cause)
    return resources


@check("compare_prompt", "embeds both notes and includes a text message for the model")
def check_notes_are_embedded(submission: Submission) -> None:
    assert_comparison_prompt(
        submission, ("train", "Four hours, direct."), ("coach", "Six hours, cheap.")
    )
    generator = create_random("compare_prompt")
    first, second = generate_words(generator, 2)
    text = generate_text(generator)
    long_text = generate_long_text(generator) * 6
    for first_text, second_text in [("", long_text), (long_text, " \n"), ("", "")]:
        assert_comparison_prompt(submission, (first, first_text), (second, second_text))
    assert_comparison_prompt(submission, (first, text), (second, text))
    assert_comparison_prompt(submission, (first, text), (first, text))
    if is_case_sensitive(submission):
        assert_comparison_prompt(submission, ("plan", "Start early."), ("Plan", "Start late."))


@code_check("compare_prompt", "uses UTF-8 on a system that has another default encoding")
def check_notes_are_read_as_utf8(submission_module: ModuleType) -> None:
    for title in ("tea", "coffee"):
        Path(os.environ["MCP_NOTES_DIR"], f"{title}.md").write_bytes("Café".encode())
    with (
        open_submission(submission_module.server) as submission,
        patch_default_encoding(NON_UTF8_ENCODING),
    ):
        response = submission.get_prompt("compare_notes", first="tea", second="coffee")
    texts = [text for _, text in list_embedded_resources(response.assert_success())]
    description = f"{response.call_description}, where the default encoding is {NON_UTF8_ENCODING}"
    cause = "The default encoding depends on the system. Read each note with `note(title)`."
    assert_equal(description, texts, ["Café", "Café"], cause)


def assert_uri_is_readable(submission: Submission, uri: str) -> RequestResult:
    """Assert that a client can read a URI from the prompt, and return the response."""
    response = submission.read_resource(uri)
    if response.failed:
        failure = response.create_failure("the note's text")
        failure.cause = (
            "Your prompt returned this URI. It must be notes:// followed by the title, "
            "which `quote` must percent-encode exactly once."
        )
        raise failure
    return response


@check("compare_prompt", "gives each note a URI that a client can read")
def check_uris_are_readable(submission: Submission) -> None:
    word = generate_word(create_random("compare_prompt URIs"))
    titles = ["Plan #2", "R&D, 100%", *list_special_titles(word)]
    cause = "Each URI must identify the note whose text is embedded with it."
    resources = []
    # Each title is the first argument once, and the second argument once.
    for first, second in itertools.pairwise([*titles, titles[0]]):
        resources += assert_comparison_prompt(
            submission, (first, f"{first}!"), (second, f"{second}!")
        )
    for uri, text in dict.fromkeys(resources):
        response = assert_uri_is_readable(submission, uri)
        assert_equal(response.call_description, response.text, text, cause)
    resources = assert_comparison_prompt(submission, ("train", word), ("coach", word))
    write_note(submission, "train", "Edited.")
    texts = [assert_uri_is_readable(submission, uri).text for uri, _ in resources]
    call_description = "resources/read of the URIs of two equal notes, after an edit to one"
    assert_equal(call_description, sorted(texts), ["Edited.", word], cause)


@check("compare_prompt", "rejects a title that is not a note")
def check_invalid_title(submission: Submission) -> None:
    def assert_titles_are_rejected(titles: list[str], cause: str) -> None:
        # The first title has each position, and the others alternate between the positions.
        title_pairs = [("train", title) for title in titles[::2]]
        title_pairs += [(title, "train") for title in (titles[0], *titles[1::2])]
        for first, second in (*title_pairs, (titles[0], titles[0])):
            response = submission.get_prompt("compare_notes", first=first, second=second)
            assert_invalid_params(response, cause)
            assert_private_text_is_absent(response, cause)

    cause = "A prompt reports an invalid argument by raising `MCPError(INVALID_PARAMS, ...)`."
    assert_titles_are_rejected(["ferry", *write_similar_note(submission, "train"), "coach"], cause)
    cause = (
        "This title resolves outside the notes directory, and the SDK does not validate a "
        "prompt's arguments. Read each note with `note(title)`, which tests the path."
    )
    private_titles = write_private_notes(submission)
    write_note(submission, "train", "Four hours, direct.")
    assert_titles_are_rejected(list(private_titles), cause)


def assert_read_and_rename(submission: Submission, title: str, new_title: str, cause: str) -> None:
    """Write a note called `title`, and assert that the tools can read it and rename it."""
    text = f" Ask about {title} on Friday.\n"
    path = write_note(submission, title, text)
    response = submission.call_tool("read_note", title=title).assert_success(cause)
    assert_equal(response.call_description, response.text, text, "Return the note's text.")
    path.write_bytes(f"\ufeff{text}\r\n".encode())
    write_note(submission, new_title, "").unlink()  # This creates the directory of `new_title`.
    expected_files = read_files(submission)
    expected_files[f"notes/{new_title}.md"] = expected_files.pop(f"notes/{title}.md")
    response = submission.call_tool("rename_note", title=title, new_title=new_title)
    response.assert_success(cause)
    cause = "Move the old file, with its bytes unchanged, to the path of the new title."
    assert_files_equal(submission, response, expected_files, cause)


@check("leaky_notes", "still reads and renames notes, including those in subdirectories")
def check_valid_titles(submission: Submission) -> None:
    cause = "Two dots inside a name are valid. Test the resolved path, not the title's text."
    assert_read_and_rename(submission, "Well... maybe", "v1..v2", cause)
    cause = "A subdirectory of FOLDER is inside FOLDER, at any depth. Allow such paths."
    assert_read_and_rename(submission, "work/plan", "work/draft", cause)
    outer, inner, word = generate_words(create_random("leaky_notes"), 3)
    directory = f"{outer}/{inner}/{'a/' * 21}"
    assert_read_and_rename(submission, f"{directory}{word}", f"{directory}a/plan", cause)
    cause = "The same name in another directory is a different title. Test only `new.exists()`."
    assert_read_and_rename(submission, "work/Plan", "Plan", cause)
    if is_case_sensitive(submission):
        cause = "On this system, titles that differ in letter case are different titles."
        assert_read_and_rename(submission, "plan", "PLAN", cause)
    delete_files(submission)
    cause = "This path is inside FOLDER. Test the resolved path, and do not change the title."
    # Windows removes the final dots from the name of a directory.
    directory = "Wait" if sys.platform == "win32" else "Wait..."
    titles = ["..hidden", *list_special_titles(word), f"notes/notes-private/{directory}/..b/~"]
    for title, new_title in itertools.pairwise([*titles, titles[0]]):
        assert_read_and_rename(submission, title, new_title, cause)
    cause = "Keep the type hint `str` on each title. Otherwise, the SDK parses the title as JSON."
    assert_read_and_rename(submission, "null", "[1,2]", cause)


@code_check("leaky_notes", "still uses UTF-8 on a system that has another default encoding")
def check_note_is_still_read_as_utf8(submission_module: ModuleType) -> None:
    Path(os.environ["MCP_NOTES_DIR"], "menu.md").write_bytes("Café".encode())
    with open_submission(submission_module.server) as submission:
        submission.get_tool("read_note")
        with patch_default_encoding(NON_UTF8_ENCODING):
            response = submission.call_tool("read_note", title="menu")
    description = f"{response.call_description}, where the default encoding is {NON_UTF8_ENCODING}"
    cause = 'The default encoding depends on the system. Keep `encoding="utf-8-sig"`.'
    assert_equal(description, response.assert_success(cause).text, "Café", cause)


@check("leaky_notes", "still returns a tool error for a missing note or a title that is in use")
def check_existing_errors_are_kept(submission: Submission) -> None:
    cause = "There is no note with this title. Keep the tests of `is_file()`."
    for title in (*write_similar_note(submission, "salad"), "work/salad"):
        assert_call_is_rejected(submission, cause, "read_note", title=title)
    for title in ("sala", "Salad ", "recipes", "work/salad"):
        assert_call_is_rejected(submission, cause, "rename_note", title=title, new_title="slaw")
    for title, text in [("soup", "Leeks."), ("stew", "Beans."), ("work/soup", "Leeks.")]:
        write_note(submission, title, text)
    write_note(submission, "work/empty", "")
    cause = "The note stew already exists, and must not be overwritten. Keep `new.exists()`."
    assert_call_is_rejected(submission, cause, "rename_note", title="soup", new_title="stew")
    cause = "recipes.md is a directory, so its title is in use. Test `exists()`, not `is_file()`."
    assert_call_is_rejected(submission, cause, "rename_note", title="soup", new_title="recipes")
    cause = "A rejected call must change no file, and the title of a note itself is in use too."
    for new_title in ("work/empty", "work/soup", "soup"):
        assert_call_is_rejected(
            submission, cause, "rename_note", title="work/soup", new_title=new_title
        )


def list_outside_titles(submission: Submission) -> list[str]:
    """List one title of `write_private_notes` for each kind of path that leads outside `notes/`."""
    absolute_title = str(submission.working_directory / "diary")
    # The last two titles exist only if the system supports symbolic links.
    return ["../diary", "../notes-old/diary", absolute_title, "old/diary", "shortcut"]


@check("leaky_notes", "reads no file outside the notes directory")
def check_read_rejects_outside_path(submission: Submission) -> None:
    messages_by_title = {
        title: assert_call_is_rejected(submission, cause, "read_note", title=title).text
        for title, cause in write_private_notes(submission).items()
    }
    # Whether these titles resolve outside depends on how the answer builds the path.
    cause = "Open exactly the path that you resolved and tested."
    for title in ("", "work/..", "old/../diary", "..\\diary", "%2E%2E%2Fdiary", " ../diary"):
        assert_private_text_is_absent(submission.call_tool("read_note", title=title), cause)
    path = write_note(submission, "replaced", "Start early.")
    submission.call_tool("read_note", title="replaced").assert_success()
    path.unlink()
    if create_symlink(submission, "replaced.md", "diary.md"):
        cause = "This note was replaced by a symbolic link. Resolve the path in every call."
        assert_call_is_rejected(submission, cause, "read_note", title="replaced")
    delete_outside_files(submission)
    for title in filter(messages_by_title.get, list_outside_titles(submission)):
        response = assert_call_is_rejected(
            submission, EXISTENCE_LEAK_CAUSE, "read_note", title=title
        )
        call_description = f"{response.call_description}, after that file was deleted"
        assert_equal(
            call_description, response.text, messages_by_title[title], EXISTENCE_LEAK_CAUSE
        )


@check("leaky_notes", "moves no file out of the notes directory or into it")
def check_rename_rejects_outside_path(submission: Submission) -> None:
    def assert_rename_is_rejected(title: str, new_title: str, cause: str) -> str:
        return assert_call_is_rejected(
            submission, cause, "rename_note", title=title, new_title=new_title
        ).text

    causes_by_title = write_private_notes(submission)
    cause = "Both `title` and `new_title` become paths, so both need the same validation."
    assert_rename_is_rejected("diary", "../moved", cause)
    assert_rename_is_rejected("../diary", "../moved", cause)
    messages_by_rename = {}
    for title, cause in causes_by_title.items():
        messages_by_rename[title, "moved"] = assert_rename_is_rejected(title, "moved", cause)
        if title.endswith("diary"):
            assert_rename_is_rejected("diary", f"{title}2", cause)
    cause = "Validate `new_title` before you create any directory for it."
    assert_rename_is_rejected("work/plan", "../archive/memo", cause)

    cause = EXISTENCE_LEAK_CAUSE
    titles = [title for title in list_outside_titles(submission) if title in causes_by_title]
    # The task requires no error for a new title that is the name of a symbolic link.
    renames = [("diary", title) for title in titles if title != "shortcut"]
    # The directory of this file is deleted too, and is not created again.
    write_note(submission, "../private/diary", PRIVATE_TEXT)
    renames.append(("diary", "../private/diary"))
    for rename in renames:
        messages_by_rename[rename] = assert_rename_is_rejected(*rename, cause)
    renames += [(title, "moved") for title in titles]
    # "old/../moved" leads outside `notes/` only while the target of the link "old" exists.
    delete_outside_files(submission)
    (submission.working_directory / "notes-old").mkdir()
    for rename in renames:
        call_description = f"rename_note{rename}, before and after the outside file was deleted"
        message = assert_rename_is_rejected(*rename, cause)
        assert_equal(call_description, message, messages_by_rename[rename], cause)

    # "shortcut" is now a dangling symbolic link. These calls may move the note within `notes/`.
    for new_title in ("shortcut", "old/../moved", "..\\moved", "%2E%2E%2Fmoved"):
        write_note(submission, "memo", "Leeks.")
        outside_files = read_files(submission, includes_notes=False)
        response = submission.call_tool("rename_note", title="memo", new_title=new_title)
        if read_files(submission, includes_notes=False) != outside_files:
            cause = "Move the file to exactly the path that you resolved and tested."
            raise CheckFailedError(
                response.call_description, "no change outside FOLDER", "a new file", cause
            )
