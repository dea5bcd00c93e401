"""Simulates a system whose default text encoding is not UTF-8."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

NON_UTF8_ENCODING = "cp1252"


@contextmanager
def patch_default_encoding(encoding: str) -> Iterator[None]:
    """Make `encoding` the default of text files. A launch in another locale takes a second."""
    open_file = io.open

    def resolve_encoding(requested_encoding: str | None, stacklevel: int = 2) -> str:
        return encoding if requested_encoding in (None, "locale") else str(requested_encoding)

    def open_with_default(
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        *args: Any,
        **options: Any,
    ) -> Any:
        encoding = encoding if "b" in mode else resolve_encoding(encoding)
        return open_file(file, mode, buffering, encoding, *args, **options)

    class TextWrapper(io.TextIOWrapper):
        def __init__(self, buffer: Any, encoding: Any = None, *args: Any, **options: Any) -> None:
            super().__init__(buffer, resolve_encoding(encoding), *args, **options)

    with (
        mock.patch("builtins.open", open_with_default),
        mock.patch.multiple(
            io, open=open_with_default, text_encoding=resolve_encoding, TextIOWrapper=TextWrapper
        ),
        mock.patch("locale.getencoding", lambda: encoding),
        mock.patch("locale.getpreferredencoding", lambda do_setlocale=True: encoding),
    ):
        yield
