"""Step checks for lesson 05: side effects, resource templates, prompts and path validation."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import INVALID_PARAMS

from mcp_kit.grading import (
    CheckFailedError,
    RequestResult,
    format_value,
    open_submission,
    step_check,
)


def assert_invalid_params(response: RequestResult, cause: str) -> None:
    """Assert that `response` is the protocol error -32602, and report `cause` otherwise."""
    if response.error is None or response.error.code != INVALID_PARAMS:
        failure = response.create_failure(f"protocol error {INVALID_PARAMS}")
        failure.cause = cause
        raise failure


@step_check("05-protect-existing-data")
def check_existing_contact_is_protected(server: MCPServer[Any]) -> None:
    # The server keeps its contacts between checks, so each check needs unused names.
    first, second, third = (f"Contact {uuid4().hex[:6]}" for _ in range(3))
    with open_submission(server) as submission:
        new_name_cause = "This name is not in `phone_numbers` yet, so the condition must be false."
        for name in (first, second):
            response = submission.call_tool("add_contact", name=name, phone_number="555-0100")
            response.assert_success(new_name_cause)
        response = submission.call_tool("add_contact", name=first, phone_number="555-0101")
        response.assert_tool_error(
            "This name is already stored and `overwrite` is false, so the condition must be true."
        )
        for name in (first, third):
            response = submission.call_tool(
                "add_contact", name=name, phone_number="555-0102", overwrite=True
            )
            response.assert_success("When `overwrite` is true, the condition must be false.")


@step_check("05-resource-template")
def check_capitals_are_resources(server: MCPServer[Any]) -> None:
    with open_submission(server) as submission:
        cause = (
            'Put `@capital_server.resource("capitals://{country}")` above the function, and '
            "return `CAPITALS[country]` for a country in `CAPITALS`."
        )
        capitals = {"France": "Paris", "Kenya": "Nairobi", "New Zealand": "Wellington"}
        for country, capital in capitals.items():
            response = submission.read_resource(f"capitals://{quote(country)}")
            response.assert_success(cause).assert_value(capital, cause)
        for country in ("Atlantis", "Paris"):
            assert_invalid_params(
                submission.read_resource(f"capitals://{country}"),
                "Raise `ResourceNotFoundError` when `country` is not in `CAPITALS`. A returned "
                "message is a success, and a `KeyError` or a `ToolError` is an internal error.",
            )


@step_check("05-write-prompt")
def check_prompt_contains_arguments(server: MCPServer[Any]) -> None:
    with open_submission(server) as submission:
        for text, language in [("Good morning", "Swahili"), ("The shop is closed.", "Korean")]:
            response = submission.get_prompt("translate_text", text=text, language=language)
            response.assert_success(
                "Put `@translation_server.prompt()` above `translate_text(text, language)`."
            )
            if text not in response.text or language not in response.text:
                raise response.create_failure(
                    f"a message that contains {text!r} and {language!r}",
                    "The model receives only the returned messages. Include both values in them.",
                )
        assert_invalid_params(
            submission.get_prompt("translate_text", text="", language="Korean"),
            'When `text` is empty, use `raise MCPError(INVALID_PARAMS, "...")`. A returned '
            "message is a success, and a `ToolError` is only for tools.",
        )


def assert_name_is_rejected(
    get_image_path: Callable[..., Any], directory: Path, file_name: str, cause: str
) -> None:
    """Assert that `get_image_path` raises `ToolError` for `file_name`."""
    try:
        actual = get_image_path(directory, file_name)
    except ToolError:
        return
    if isinstance(actual, ToolError):
        cause = "Use `raise` for the `ToolError`, instead of `return`."
    raise CheckFailedError(
        f"get_image_path(directory, {file_name!r})", "a ToolError", format_value(actual), cause
    )


@step_check("05-validate-path")
def check_image_path_is_validated(get_image_path: Callable[..., Any]) -> None:
    with TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory).resolve()
        directory = root / "images"
        directory.mkdir()
        for file_name in ("cat.png", "wait... what.png"):
            call_description = f"get_image_path(directory, {file_name!r})"
            expected = f"the path of {file_name!r} in directory"
            try:
                actual = get_image_path(directory, file_name)
            except ToolError as error:
                cause = "This name is valid. Test the `parent` and `suffix` of the resolved path."
                raise CheckFailedError(call_description, expected, repr(error), cause) from None
            if str(actual) != str(directory / file_name):
                cause = "Return `(directory / file_name).resolve()` for a valid name."
                raise CheckFailedError(call_description, expected, format_value(actual), cause)

        cause = (
            "This file is not directly inside `directory`. Resolve the path, and then compare "
            "its `parent` with the resolved directory."
        )
        for file_name in ("../a.png", str(root / "a.png"), "../images-old/a.png", "old/a.png"):
            assert_name_is_rejected(get_image_path, directory, file_name, cause)
        cause = 'Reject a path whose `suffix` is not ".png".'
        for file_name in ("keys.txt", "cat.png.txt"):
            assert_name_is_rejected(get_image_path, directory, file_name, cause)

        (root / "private.png").touch()
        link_path = directory / "link.png"
        with suppress(OSError):  # Windows may require a privilege to create a symbolic link.
            link_path.symlink_to(root / "private.png")
        if link_path.is_symlink():
            cause = "This symbolic link resolves outside `directory`. Call `resolve` to follow it."
            assert_name_is_rejected(get_image_path, directory, link_path.name, cause)
