"""Simulates the newline translation that Windows applies to text files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock


@contextmanager
def patch_default_newline() -> Iterator[None]:
    """Convert each written LF to CRLF in text files that are opened without `newline`.

    `os.linesep` is CRLF too.
    """
    open_file = io.open

    def open_with_crlf(
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        *args: Any,
        **options: Any,
    ) -> Any:
        if newline is None and "b" not in mode and set(mode) & set("wax+"):
            newline = "\r\n"
        return open_file(file, mode, buffering, encoding, errors, newline, *args, **options)

    with (
        mock.patch("builtins.open", open_with_crlf),
        mock.patch("io.open", open_with_crlf),
        mock.patch("os.linesep", "\r\n"),
    ):
        yield
