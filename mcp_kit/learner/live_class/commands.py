"""The learner's commands for a live class: join, leave, request help and share a file."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from mcp_kit.errors import (
    FileAccessError,
    InvalidArgumentError,
    InvalidStateError,
    KitError,
    LimitExceededError,
    NotFoundError,
)
from mcp_kit.learner import progress_store
from mcp_kit.learner.live_class import messages, sender
from mcp_kit.learner.live_class.http_client import RequestRejectedError, send_request
from mcp_kit.learner.live_class.outbox import MAX_PENDING_EVENTS, Membership, Outbox
from mcp_kit.learner.reports import render_notice
from mcp_kit.learner.workspace import Workspace, find_workspace
from mcp_kit.text import escape_control_characters, escape_surrogates, format_count
from mcp_kit.views.html import View, render_template

# Each value is the Python call and the equivalent shell command.
_COMMAND_EXAMPLES = {
    "join": (
        'kit.join_class("URL", "YOUR NAME", code="CODE")',
        'mcp-kit class join URL "YOUR NAME" --code CODE',
    ),
    "status": ("kit.class_status()", "mcp-kit class status"),
    "ask": ('kit.request_help("your question")', 'mcp-kit class ask "your question"'),
    "cancel": ("kit.request_help(cancel=True)", "mcp-kit class ask --cancel"),
    "share": ("kit.share_file", "mcp-kit class share"),
    "leave": ("kit.leave_class()", "mcp-kit class leave"),
}


def join_class(
    url: str | None = None, name: str = "", code: str = "", *, in_terminal: bool = False
) -> View:
    """Join a live class, so that the instructor sees your results. Your code is not sent.

    Args:
        url: The class server's URL. On JupyterHub, omit every argument to use your login.
        name: The name that the instructor sees. To change it, join again.
        code: The join code that the instructor shows.
        in_terminal: Whether messages name terminal commands instead of Python calls.

    Returns:
        A description of the data that is sent.

    Raises:
        InvalidArgumentError: If an argument is missing or malformed.
        RequestRejectedError: If the server refuses `code`, `name` or the workspace's course.
        ServerError: If the server is unreachable.
        WorkspaceError: If there is no workspace.
    """
    workspace = find_workspace()
    join_code = "".join(filter(str.isalnum, _validate_text("code", code))).upper()
    if url is None:
        # The hub's token is sent only to the URL that the hub itself has configured.
        url = os.environ.get(messages.HUB_URL_VARIABLE)
        credential = os.environ.get("JUPYTERHUB_API_TOKEN", "")
        if not url:
            raise InvalidArgumentError(
                "url is required. Use the URL and the code that your instructor shows: "
                f"{_format_command('join', in_terminal)}"
            )
    else:
        credential = join_code
    url = _normalize_url(url)
    outbox = _get_outbox(workspace)
    previous_membership = outbox.read_membership()
    # The code identifies the class, whose URL changes if the instructor changes networks.
    is_same_class = previous_membership is not None and (
        previous_membership.join_code == join_code if join_code else previous_membership.url == url
    )
    token = (
        previous_membership.token
        if previous_membership and is_same_class
        else secrets.token_urlsafe(32)
    )
    request = messages.JoinRequest(
        course_id=workspace.course.id,
        token=token,
        name=_validate_text("name", name),
        credential=credential,
    )
    response = messages.JoinResponse.model_validate(send_request(url, "join", request))

    membership = Membership(url=url, name=response.name, token=token, join_code=join_code)
    outbox.create_directory()
    with outbox.acquire_lock():
        current_membership = outbox.read_membership()
        if current_membership and current_membership.token == token and not response.is_new:
            membership.queued_results = current_membership.queued_results
            membership.events = current_membership.events
        outbox.write_membership(membership)
    with progress_store.update_progress(workspace):
        pass  # Every update queues the results that the class has not received.
    status_line = f"You have joined the class at {url} as {response.name}."
    if previous_membership and not is_same_class:
        status_line += f" The class at {previous_membership.url} receives no further results."
    return _render_membership(status_line, in_terminal)


def class_status(*, in_terminal: bool = False) -> View:
    """Show your class, the data that it receives, and the number of undelivered results.

    Args:
        in_terminal: Whether messages name terminal commands instead of Python calls.

    Returns:
        The status.

    Raises:
        WorkspaceError: If there is no workspace.
    """
    outbox = _get_outbox(find_workspace())
    membership = outbox.read_membership()
    if membership is None:
        return render_notice("You are not in a class, so nothing is sent.")
    if membership.rejection:
        delivery_status = f"The server no longer accepts your results. {membership.rejection}"
    elif membership.events:
        outbox.start_sender()
        delivery_status = f"Waiting for delivery: {format_count(len(membership.events), 'update')}."
    else:
        delivery_status = "Every result has been delivered."
    return _render_membership(
        f"You are in the class at {membership.url} as {membership.name}. {delivery_status}",
        in_terminal,
    )


def leave_class(erase: bool = False, *, in_terminal: bool = False) -> View:
    """Stop sending results to the class. Your own progress is not changed.

    Args:
        erase: Whether the server also deletes your name, results and shared files.
        in_terminal: Whether messages name terminal commands instead of Python calls.

    Returns:
        A confirmation.

    Raises:
        InvalidStateError: If you are not in a class.
        ServerError: If `erase` is set and the server is unreachable. You stay in the class.
        RequestRejectedError: If `erase` is set and the server has no record of your token.
    """
    outbox = _get_outbox(find_workspace())
    membership = _require_membership(outbox.read_membership(), in_terminal)
    request = messages.LeaveRequest(erase=erase)
    if erase:
        send_request(membership.url, "leave", request, membership.token)
        text = "The server has deleted your name, results and files."
    else:
        with suppress(KitError):  # Leaving must not depend on the server.
            while sender.send_batch(outbox):
                pass
            send_request(membership.url, "leave", request, membership.token)
        text = "The instructor keeps the results that were delivered."
        unsent_count = len((outbox.read_membership() or membership).events)
        if unsent_count:
            text += f" Not delivered: {format_count(unsent_count, 'update')}."
    with outbox.acquire_lock():
        outbox.write_membership(None)
    return render_notice(f"You have left the class, and nothing more is sent. {text}")


def request_help(message: str = "", *, cancel: bool = False, in_terminal: bool = False) -> View:
    """Enter the instructor's help queue. A second request replaces the first one's message.

    Args:
        message: Your question. API keys in it are masked.
        cancel: Whether to leave the queue instead.
        in_terminal: Whether messages name terminal commands instead of Python calls.

    Returns:
        A confirmation.

    Raises:
        InvalidStateError: If you are not in a class.
        InvalidArgumentError: If `message` is not a string, or is too long.
        LimitExceededError: If the outbox is full.
        RequestRejectedError: If the server has stopped accepting your results.
    """
    from mcp_kit.learner.file_masking import create_masker

    workspace = find_workspace()
    outbox = _get_outbox(workspace)
    _require_membership(outbox.read_membership(), in_terminal)
    masked_message = create_masker(workspace).mask_document(_validate_text("message", message))
    request = messages.HelpRequest(
        message=masked_message[: messages.MAX_TEXT_CHARACTERS], is_open=not cancel
    )
    with outbox.update_membership() as current_membership:
        membership = _require_membership(current_membership, in_terminal)
        if membership.rejection:
            raise RequestRejectedError(membership.rejection)
        if len(membership.events) >= MAX_PENDING_EVENTS:
            raise LimitExceededError(
                f"{MAX_PENDING_EVENTS:,} updates are waiting, because {membership.url} is "
                "unreachable. Ask your instructor directly."
            )
        membership.add_event(request)
    outbox.start_sender()
    if cancel:
        return render_notice("Your request for help is cancelled.")
    return render_notice(
        "Your request is queued for the instructor. To withdraw it, run "
        f"{_format_command('cancel', in_terminal)}."
    )


def share_file(name: str | os.PathLike[str], *, in_terminal: bool = False) -> View:
    """Send a copy of one text file to the instructor, with its API keys masked.

    Args:
        name: An exercise's name, or the path of a file.
        in_terminal: Whether messages name terminal commands instead of Python calls.

    Returns:
        A confirmation.

    Raises:
        InvalidStateError: If you are not in a class.
        NotFoundError: If `name` is neither a file nor an exercise.
        InvalidArgumentError: If the file is hidden, or is not text.
        LimitExceededError: If the file is too large.
        ServerError: If the server is unreachable. A file is not queued.
    """
    from mcp_kit.learner.file_masking import create_masker

    workspace = find_workspace()
    membership = _require_membership(_get_outbox(workspace).read_membership(), in_terminal)
    path = _resolve_shared_path(workspace, str(name))
    text = _read_shared_text(path)
    masked_text = create_masker(workspace).mask_document(text)
    shared_file = messages.SharedFile(
        name=escape_surrogates(path.name)[:200], text=masked_text[: messages.MAX_FILE_BYTES]
    )
    send_request(membership.url, "files", shared_file, membership.token)
    masking_note = "" if masked_text == text else " Its credentials were masked."
    return render_notice(f"The instructor can now read this version of {path.name}.{masking_note}")


def _get_outbox(workspace: Workspace) -> Outbox:
    return Outbox(progress_store.get_outbox_path(workspace))


def _format_command(name: str, in_terminal: bool) -> str:
    python_call, shell_command = _COMMAND_EXAMPLES[name]
    return f"`{shell_command if in_terminal else python_call}`"


def _require_membership(membership: Membership | None, in_terminal: bool) -> Membership:
    if membership is None:
        raise InvalidStateError(
            f"You are not in a class. Join one with {_format_command('join', in_terminal)}."
        )
    return membership


def _validate_text(parameter_name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidArgumentError(
            f"{parameter_name} must be a string, not {type(value).__name__}."
        )
    text = escape_surrogates(value).strip()
    if len(text) > messages.MAX_TEXT_CHARACTERS:
        raise InvalidArgumentError(
            f"{parameter_name} has {len(text):,} characters, and the limit is "
            f"{messages.MAX_TEXT_CHARACTERS}."
        )
    return text


def _normalize_url(url: str) -> str:
    """Return `url` with a scheme, and with no trailing slash."""
    text = _validate_text("url", url)
    with suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"http://{text}")
        is_http = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if is_http and not (parts.query or parts.fragment or parts.username or " " in text):
            return parts.geturl().rstrip("/")
    # The value is not quoted, because a dashboard's URL contains the instructor's token.
    raise InvalidArgumentError(
        "url must be an HTTP or HTTPS address with no query or user name, such as "
        "http://192.168.1.20:8765."
    )


def _resolve_shared_path(workspace: Workspace, name: str) -> Path:
    with suppress(OSError):
        for path in (Path(name), workspace.root / name):
            if path.is_file():
                return path
    try:
        return workspace.get_exercise_path(workspace.course.get_exercise(name))
    except NotFoundError as error:
        raise NotFoundError(f"{name!r} is not a file. {error}") from None


def _read_shared_text(path: Path) -> str:
    resolved_path = path.resolve()
    if resolved_path.name.startswith(".") or ".mcp-kit" in resolved_path.parts:
        raise InvalidArgumentError(f"{path} is a hidden file, which may contain credentials.")
    try:
        with path.open("rb") as file:
            content = file.read(messages.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise FileAccessError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > messages.MAX_FILE_BYTES:
        raise LimitExceededError(f"{path} exceeds the limit of {messages.MAX_FILE_BYTES:,} bytes.")
    is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    if "\0" in text:
        raise InvalidArgumentError(f"{path} is not a text file.")
    return text


def _create_disclosure(in_terminal: bool) -> dict[str, str]:
    return {
        "Sent": (
            "Your name, and your results in this course, including earlier ones: what passed, the "
            "title of the first failing check, your counts of attempts and hints, whether you "
            "viewed a solution, your quiz and prediction choices, and the time of each."
        ),
        "Not sent": (
            "Your code, notebooks, outputs and API keys. A file is sent only if you run "
            f"{_format_command('share', in_terminal)}."
        ),
        "Visible to": "The instructor. The projector shows totals, with no names.",
        "Commands": ", ".join(
            _format_command(name, in_terminal) for name in ("ask", "status", "leave")
        ),
    }


def _render_membership(status_line: str, in_terminal: bool) -> View:
    disclosure = _create_disclosure(in_terminal)
    status_line = escape_control_characters(status_line)
    lines = [status_line, *(f"{label}: {text}" for label, text in disclosure.items())]
    return View(
        lambda: render_template("class_membership.html", status_line=status_line, rows=disclosure),
        "\n".join(lines),
    )
