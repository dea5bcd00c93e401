"""The complete notes server of lesson 05: tools, resources and a prompt."""

import os
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import ResourceSecurity, UserMessage
from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError, ToolError
from mcp.types import INVALID_PARAMS, EmbeddedResource, TextResourceContents, ToolAnnotations
from pydantic import BaseModel, Field

from mcp_kit.servers.note_store import (
    MAX_FILE_NAME_BYTES,
    TITLE_TOO_LONG_MESSAGE,
    NoteError,
    NoteStore,
    normalize_text,
)

server: MCPServer[None] = MCPServer("notes", version="1.0.0", log_level="WARNING")

DEFAULT_NOTES_DIRECTORY = "~/mcp-notes"
READ_ONLY_ANNOTATIONS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
MAX_MATCH_COUNT = 50
MAX_EXCERPT_CHARACTERS = 200
Title = Annotated[str, Field(description="The note's title. Capitals make no difference.")]


class Match(BaseModel):
    title: str
    uri: str
    excerpt: str


class UnreadableNote(BaseModel):
    title: str
    reason: str


class Matches(BaseModel):
    total: int = Field(description=f"How many notes match. At most {MAX_MATCH_COUNT} are listed.")
    matches: list[Match]
    unreadable: list[UnreadableNote] = Field(
        description="Notes whose text could not be searched. Tell the user about them."
    )


def _create_store() -> NoteStore:
    directory = os.environ.get("MCP_NOTES_DIR") or DEFAULT_NOTES_DIRECTORY
    return NoteStore(Path(directory).expanduser())


def _build_uri(title: str) -> str:
    return f"notes://{quote(title, safe='')}"


def _get_excerpt(text: str, search_term: str) -> str:
    """Return the start of the first line that contains `search_term`, or else of `text`."""
    for line in text.splitlines():
        if search_term in normalize_text(line):
            return line[:MAX_EXCERPT_CHARACTERS]
    return text[:MAX_EXCERPT_CHARACTERS]


def _read_body(title: str) -> str:
    """Return the text of a note. Raise `ResourceError` if it is missing or unreadable."""
    try:
        body = _create_store().read_note(title)
    except NoteError as error:
        raise ResourceError(str(error)) from None
    if body is None:
        if len(title.encode()) > MAX_FILE_NAME_BYTES:
            raise ResourceNotFoundError(TITLE_TOO_LONG_MESSAGE)
        raise ResourceNotFoundError(f"There is no note called {title!r}. Try search_notes.")
    return body


@server.tool(annotations=ToolAnnotations(destructive_hint=True, open_world_hint=False))
def add_note(
    title: Title,
    body: Annotated[str, Field(description="The text of the note, in Markdown")],
    overwrite: Annotated[bool, Field(description="Replace a note that has this title")] = False,
) -> str:
    """Save a note. It will not replace an existing note unless overwrite is set."""
    try:
        stored_title = _create_store().write_note(title, body, overwrite)
    except NoteError as error:
        raise ToolError(str(error)) from None
    return f"Saved {stored_title!r} as {_build_uri(stored_title)}"


@server.tool(annotations=READ_ONLY_ANNOTATIONS)
def search_notes(
    query: Annotated[
        str, Field(description="Text to look for. Leave it empty to list every note.")
    ],
) -> Matches:
    """Find the notes whose title or text contains the query, ignoring capitals."""
    search_term = normalize_text(query.strip())
    result = Matches(total=0, matches=[], unreadable=[])
    for title, body in _create_store().iter_notes():
        if isinstance(body, NoteError):
            result.unreadable.append(UnreadableNote(title=title, reason=str(body)))
        text = body if isinstance(body, str) else ""
        if search_term in normalize_text(title) or search_term in normalize_text(text):
            result.total += 1
            if result.total <= MAX_MATCH_COUNT:
                excerpt = _get_excerpt(text, search_term)
                result.matches.append(Match(title=title, uri=_build_uri(title), excerpt=excerpt))
    return result


@server.tool(annotations=READ_ONLY_ANNOTATIONS)
def read_note(title: Title) -> str:
    """Return the text of one note."""
    return _read_body(title)


@server.resource("notes://", name="index", mime_type="text/markdown")
def read_index() -> str:
    """The title and address of every note."""
    titles = _create_store().list_titles()
    return "\n".join(f"- {title} <{_build_uri(title)}>" for title in titles)


# The SDK's path validation would reject a title such as "A: plan". The exemption is safe because
# `NoteStore` never uses a title as a path.
@server.resource(
    "notes://{title}",
    name="note",
    mime_type="text/markdown",
    security=ResourceSecurity(exempt_params={"title"}),
)
def read_note_resource(title: str) -> str:
    """One note. Percent-encode its title."""
    return _read_body(title)


@server.prompt()
def summarize_note(title: Title) -> list[UserMessage]:
    """Ask for a short summary of one note."""
    try:
        contents = TextResourceContents(
            uri=_build_uri(title), mime_type="text/markdown", text=_read_body(title)
        )
    except ResourceError as error:
        raise MCPError(INVALID_PARAMS, str(error)) from None
    return [
        UserMessage(EmbeddedResource(type="resource", resource=contents)),
        UserMessage("Summarize the note above in two sentences."),
    ]


if __name__ == "__main__":
    from mcp_kit.servers.command_line import run_command_line

    run_command_line(server)
