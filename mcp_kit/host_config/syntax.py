"""Parsing the text of a config file, with the line number of each value."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp_kit.errors import FileAccessError, FileFormatError, LimitExceededError
from mcp_kit.host_config.hosts import JsonPath
from mcp_kit.protocol.events import coerce_to_dict
from mcp_kit.protocol.json_input import describe_json_error

MAX_CONFIG_BYTES = 20_000_000
BYTE_ORDER_MARK = "\ufeff"

# An unterminated string or comment is one token, which keeps tokenization linear.
_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\\n]|\\.)*+(?P<closing_quote>")?)'
    r"|(?P<comment>//[^\n]*|/\*.*?\*/)"
    r"|/\*.*|[\w.+-]+|\S",
    re.DOTALL,
)
_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})')


@dataclass
class ConfigDocument:
    """A parsed config file, and the lines where its text is not strict JSON.

    Attributes:
        content: The top-level object.
        line_numbers: The line of each object key and array item, by JSON path.
        duplicate_keys: The JSON path of each key that its object repeats.
        has_byte_order_mark: Whether the text starts with U+FEFF.
        comment_lines: The line number of each comment.
        trailing_comma_lines: The line number of each trailing comma.
        invalid_escape_lines: The line number of each string that has an invalid escape sequence.
    """

    content: dict[str, Any] = field(default_factory=dict)
    line_numbers: dict[JsonPath, int] = field(default_factory=dict)
    duplicate_keys: list[JsonPath] = field(default_factory=list)
    has_byte_order_mark: bool = False
    comment_lines: list[int] = field(default_factory=list)
    trailing_comma_lines: list[int] = field(default_factory=list)
    invalid_escape_lines: list[int] = field(default_factory=list)

    def get_line_number(self, json_path: JsonPath) -> int:
        """Find a value in the text.

        Args:
            json_path: The value's path from the top-level object.

        Returns:
            The line number of the value, or of its nearest existing ancestor.
        """
        while json_path and json_path not in self.line_numbers:
            json_path = json_path[:-1]
        return self.line_numbers.get(json_path, 1)


def read_config_text(path: Path) -> str:
    """Read a config file.

    Args:
        path: The file.

    Returns:
        Its text. A byte order mark is kept, because some hosts reject it.

    Raises:
        FileAccessError: The file is unreadable.
        LimitExceededError: The file exceeds `MAX_CONFIG_BYTES`.
        FileFormatError: The file is not UTF-8.
    """
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise LimitExceededError(f"{path} exceeds the limit of {MAX_CONFIG_BYTES // 10**6} MB.")
        return path.read_text(encoding="utf-8")
    except OSError as error:
        raise FileAccessError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FileFormatError(
            f"{path} is not UTF-8 text. Save it again with the encoding UTF-8."
        ) from None


def parse_document(text: str, path: Path) -> ConfigDocument:
    """Parse a config file. A deviation from JSON with an unambiguous fix is only recorded.

    Args:
        text: The text of the file.
        path: The file, for error messages.

    Returns:
        The parsed document.

    Raises:
        FileFormatError: `text` has any other syntax error.
    """
    document = ConfigDocument(has_byte_order_mark=text.startswith(BYTE_ORDER_MARK))
    strict_text = _convert_to_strict_json(text.removeprefix(BYTE_ORDER_MARK), document)
    error_message = describe_json_error(strict_text)
    if error_message:
        raise FileFormatError(f"{path}: {error_message}")
    document.content = coerce_to_dict(json.loads(strict_text))
    _index_line_numbers(strict_text, document)
    return document


def _convert_to_strict_json(text: str, document: ConfigDocument) -> str:
    """Return `text` as strict JSON with the same line numbers, and record each correction."""
    parts: list[str] = []
    line_number = 1
    offset = 0
    comma_index: int | None = None
    comma_line_number = 0
    for token in _TOKEN.finditer(text):
        line_number += text.count("\n", offset, token.start())
        parts.append(text[offset : token.start()])
        offset = token.end()
        token_text = token[0]
        if token["comment"]:
            document.comment_lines.append(line_number)
            parts.append(re.sub(r"[^\n]", " ", token_text))
            line_number += token_text.count("\n")
            continue
        if comma_index is not None and token_text in ("}", "]"):
            document.trailing_comma_lines.append(comma_line_number)
            parts[comma_index] = " "
        comma_index = len(parts) if token_text == "," else None
        comma_line_number = line_number
        if token["closing_quote"] and "\\" in _ESCAPE.sub("", token_text):
            document.invalid_escape_lines.append(line_number)
            token_text = re.sub(r'(\\")|\\\\?', lambda match: match[1] or r"\\", token_text)
        parts.append(token_text)
    parts.append(text[offset:])
    return "".join(parts)


def _index_line_numbers(strict_text: str, document: ConfigDocument) -> None:
    """Populate `document.line_numbers` and `document.duplicate_keys` from valid JSON text."""
    json_path: list[str | int] = []
    object_keys: list[set[str]] = []
    previous_token = ""
    for line_number, line in enumerate(strict_text.split("\n"), start=1):
        for match in _TOKEN.finditer(line):
            token = match[0]
            if token in ("}", "]"):
                json_path.pop()
                object_keys.pop()
            elif previous_token in ("{", "[", ","):
                if isinstance(json_path[-1], int):
                    json_path[-1] += 1
                else:
                    key = json.loads(token)
                    json_path[-1] = key
                    if key in object_keys[-1]:
                        document.duplicate_keys.append(tuple(json_path))
                    object_keys[-1].add(key)
                document.line_numbers[tuple(json_path)] = line_number
            if token in ("{", "["):
                json_path.append("" if token == "{" else -1)
                object_keys.append(set())
            previous_token = token
