"""Truncation, escaping and formatting of text for display."""

import re


def abbreviate_prose(text: str, max_length: int = 60) -> str:
    """Collapse the whitespace of prose and truncate it. For a value, use `truncate_text`.

    Args:
        text: The prose to abbreviate.
        max_length: The maximum length of the result.

    Returns:
        One line, which ends with an ellipsis if it is truncated.
    """
    if len(text) <= max_length:
        return " ".join(text.split())
    words = text.split(maxsplit=max_length)[:max_length]
    return truncate_text(" ".join(word[: max_length + 1] for word in words), max_length)


def truncate_text(text: str, max_length: int) -> str:
    """Truncate `text` without altering the characters that remain.

    Args:
        text: The text to truncate.
        max_length: The maximum length of the result.

    Returns:
        `text` itself if it fits, and otherwise a prefix of it followed by an ellipsis.
    """
    if len(text) <= max_length:
        return text
    return text[: max_length - 1] + "…"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun.

    Args:
        count: The number of items.
        noun: A singular noun whose plural adds "s".

    Returns:
        Text such as "1 tool" or "1,200 tools".
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that a terminal does not interpret them.

    Args:
        text: Untrusted text, such as a server's output.

    Returns:
        `text` with a backslash escape for each control character except tab and newline.
    """
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def escape_surrogates(text: str) -> str:
    """Escape lone surrogates, which represent invalid UTF-8 bytes and cannot be encoded.

    Args:
        text: Text that may have been decoded with `surrogateescape`.

    Returns:
        `text` with a backslash escape for each surrogate.
    """
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()
