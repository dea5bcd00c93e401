"""Traversal of JSON text, JSON inside its strings, and percent-encoded and Base64 values.

The traversal reports offsets in the source text, so masking changes no other character.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from mcp_kit.protocol.masking.formats import find_formats, has_format_candidate
from mcp_kit.protocol.masking.known_values import SecretIndex
from mcp_kit.protocol.masking.labels import find_labeled_secrets, has_label_candidate
from mcp_kit.protocol.masking.names import Sensitivity, classify_name, parse_word_set
from mcp_kit.protocol.masking.prefilter import compile_prefilter
from mcp_kit.protocol.masking.spans import JSON_ESCAPE, PERCENT_ESCAPE, Span, map_to_source
from mcp_kit.protocol.masking.values import classify_option, decode_base64_text, find_named_value

MAX_ENCODING_DEPTH = 16
"""A string that is nested in more encodings than this is masked whole."""
MAX_CACHED_LENGTH = 64

# A task id, Base64 content, or an escaped printable ASCII character can hide a secret's name.
_has_structural_candidate = compile_prefilter(r'"taskId"|"blob|\\u00[2-7]|\\/')
_JSON_START = re.compile(r'\s*[{\["]')
_JSON_TOKEN = re.compile(r'"((?:[^"\\]++|\\.)*+)"(\s*+:)?|[{}\[\]]')
_STRING_ARRAY = re.compile(r'\[(?:\s*+"(?:[^"\\]++|\\.)*+"\s*+,?)++\]')
_MESSAGE_KEY = re.compile(r'"(?:jsonrpc|method|result|error)"\s*:')
_JSON_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_ENCODED_PARAMETER = re.compile(r"=([\w.~+-]*+%[\w.~%+-]++)")
_BINARY_DATA = re.compile(r"[0-9A-Za-z+/]{4096,}+=*\n?")

_SCHEMA_KEYS = frozenset({"inputSchema", "outputSchema", "requestedSchema"})
_APPLICATION_DATA_KEYS = frozenset({"arguments", "structuredContent", "data", "input"})
_SCHEMA_KEYWORDS = frozenset({"type", "title", "description", "format", "pattern", "$ref"})
_PROTOCOL_KEYS = parse_word_set(
    """jsonrpc id method resultType type name uri uriTemplate role mimeType cacheScope status action
    mode level logLevel protocolVersion supportedVersions supported requested taskSupport audience
    stopReason includeContext theme progressToken requestId subscriptionId"""
)


class Field(NamedTuple):
    """The properties of a string that depend on its enclosing keys.

    Attributes:
        sensitivity: The classification of the name that the string is stored under.
        is_protocol: Whether it is an object key, part of a schema or a protocol constant.
        is_blob: Whether it is the Base64 content of a resource.
    """

    sensitivity: Sensitivity = Sensitivity.NONE
    is_protocol: bool = False
    is_blob: bool = False


TEXT_FIELD = Field()
PROTOCOL_FIELD = Field(is_protocol=True)
_Detector = Callable[[str, Field], list[Span]]


def detect_secrets(text: str, field: Field = TEXT_FIELD, is_document: bool = False) -> list[Span]:
    """Find secrets by name, label and format.

    Args:
        text: JSON or free text.
        field: The context of `text`, if it is the value of a header or a field.
        is_document: Whether to accept only values that resemble real credentials.

    Returns:
        Spans in `text`, which may overlap.
    """
    if not field.sensitivity and not has_secret_candidate(text):
        return []

    def detect_in_text(string: str, _: Field) -> list[Span]:
        if _BINARY_DATA.fullmatch(string):
            return []
        spans = find_labeled_secrets(string, is_document) + find_formats(string, is_document)
        if "%" not in string:
            return spans
        for match in _ENCODED_PARAMETER.finditer(string):
            decoded = unquote(match[1], encoding="latin-1")
            inner_spans = find_labeled_secrets(decoded, is_document)
            inner_spans += find_formats(decoded, is_document)
            spans += map_to_source(inner_spans, match[1], PERCENT_ESCAPE, match.start(1))
        return spans

    def detect_by_name(string: str, string_field: Field) -> list[Span]:
        return find_named_value(string, string_field.sensitivity, is_document)

    traversal = _Traversal(_has_string_candidate, detect_in_text, detect_by_name)
    return traversal.find_spans(text, field)


def find_known_secrets(
    text: str, secret_index: SecretIndex, field: Field = TEXT_FIELD, is_document: bool = False
) -> list[Span]:
    """Find the occurrences of known values.

    Args:
        text: JSON or free text.
        secret_index: The values to find.
        field: The context of `text`, if it is the value of a header or a field.
        is_document: Whether to skip values that could be ordinary words or numbers.

    Returns:
        Spans in `text`, which may overlap. No span is in a JSON number.
    """
    if not secret_index or not (secret_index.has_candidate_in(text) or '"blob' in text):
        return []
    if '"blob' not in text:
        spans = secret_index.find_credentials_in_source(text)
        if spans is not None:
            return spans

    def has_known_candidate(string: str) -> bool:
        return secret_index.has_candidate_in(string) or '"blob' in string

    def find_in_text(string: str, string_field: Field) -> list[Span]:
        return secret_index.find_secrets(string, is_document or string_field.is_protocol)

    return _Traversal(has_known_candidate, find_in_text, find_in_text).find_spans(text, field)


def has_secret_candidate(text: str) -> bool:
    """Apply a fast prefilter for `detect_secrets`.

    Args:
        text: JSON or free text, or several such texts on separate lines.

    Returns:
        False if `detect_secrets` would find nothing in any of them.
    """
    if _has_structural_candidate(text):
        return True
    if "%" in text and _ENCODED_PARAMETER.search(text):
        return True
    return has_label_candidate(text) or has_format_candidate(text)


_has_secret_candidate_cached = lru_cache(maxsize=1024)(has_secret_candidate)


def _has_string_candidate(string: str) -> bool:
    """Apply `has_secret_candidate` with a cache, since every message repeats the same keys."""
    if len(string) <= MAX_CACHED_LENGTH:
        return _has_secret_candidate_cached(string)
    return has_secret_candidate(string)


class _Traversal(NamedTuple):
    """Applies `search_text` to free text, and `search_value` to each value with a secret name."""

    has_candidate: Callable[[str], bool]
    search_text: _Detector
    search_value: _Detector

    def find_spans(self, text: str, field: Field, depth: int = 0) -> list[Span]:
        if depth > MAX_ENCODING_DEPTH:
            return [Span(0, len(text), text, is_searchable=False)]
        spans = self.search_value(text, field) if field.sensitivity else []
        if field.is_blob:
            inner_spans = self.find_spans(decode_base64_text(text), TEXT_FIELD, depth + 1)
            if inner_spans:
                return [Span(0, len(text), text, is_searchable=False, is_base64=True)]
        if (field.sensitivity or field.is_blob) and not self.has_candidate(text):
            return spans
        if not _is_json(text):
            return spans + self.search_text(text, field)
        is_message = depth == 0 and _MESSAGE_KEY.search(text) is not None
        for offset, source, string, string_field in _iter_strings(
            text, is_message, self.has_candidate
        ):
            if string_field.sensitivity or string_field.is_blob or self.has_candidate(string):
                inner_spans = self.find_spans(string, string_field, depth + 1)
                if inner_spans:
                    spans += map_to_source(inner_spans, source, JSON_ESCAPE, offset)
        return spans


def _is_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        _JSON_DECODER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


@dataclass(slots=True)
class _Container:
    """An open JSON object or array."""

    key: str = ""
    """The latest key of an object, or the key that an array is stored under."""
    is_array: bool = False
    is_in_schema: bool = False
    is_in_application_data: bool = False
    inherited_sensitivity: Sensitivity = Sensitivity.NONE
    """The sensitivity of the name that the container is stored under."""
    implied_sensitivity: Sensitivity = Sensitivity.NONE
    """The sensitivity that an earlier string implies: `"--token"`, or `"name": "API_KEY"`."""

    def get_sensitivity(self) -> Sensitivity:
        """Return the sensitivity of the value at the current position."""
        if self.key == "taskId" and not self.is_in_application_data:
            # A server may use a task id as a bearer token. A guessable id is not masked.
            sensitivity = max(self.inherited_sensitivity, Sensitivity.POSSIBLE)
        elif self.is_array or self.key in ("value", "Value"):
            sensitivity = max(self.inherited_sensitivity, self.implied_sensitivity)
        elif not self.inherited_sensitivity or self.key in _SCHEMA_KEYWORDS:
            sensitivity = classify_name(self.key)
        else:
            sensitivity = max(classify_name(self.key), Sensitivity.POSSIBLE)
        return min(sensitivity, Sensitivity.POSSIBLE) if self.is_in_schema else sensitivity

    def is_unmarked(self) -> bool:
        """Return whether no enclosing name marks the current value as a secret or as Base64."""
        return not self.get_sensitivity() and self.key != "blob"

    def open_child(self, is_array: bool) -> "_Container":
        """Return the container that starts at the current position."""
        return _Container(
            key=self.key if is_array else "",
            is_array=is_array,
            is_in_schema=self.is_in_schema or self.key in _SCHEMA_KEYS,
            is_in_application_data=self.is_in_application_data
            or self.key in _APPLICATION_DATA_KEYS,
            inherited_sensitivity=self.get_sensitivity(),
        )

    def read_value(self, string: str) -> Field:
        """Return the `Field` of the string value `string`, and advance past it."""
        if self.is_array and string.startswith("--"):
            self.implied_sensitivity = Sensitivity.NONE
        sensitivity = self.get_sensitivity()
        if self.is_array:
            self.implied_sensitivity = classify_option(string)
        elif self.key in ("name", "key", "Name", "Key"):
            self.implied_sensitivity = classify_name(string)
        is_constant = (
            not self.is_in_application_data and self.key.rpartition("/")[2] in _PROTOCOL_KEYS
        )
        if sensitivity or self.key == "blob":
            return Field(sensitivity, self.is_in_schema or is_constant, self.key == "blob")
        return PROTOCOL_FIELD if self.is_in_schema or is_constant else TEXT_FIELD


def _iter_strings(
    text: str, is_message: bool, has_candidate: Callable[[str], bool]
) -> Iterator[tuple[int, str, str, Field]]:
    """Yield the offset, source, value and `Field` of each string in the valid JSON `text`.

    An array of strings, such as the lines of a notebook cell, is skipped if it has no candidate.
    """
    stack = [_Container(is_in_application_data=not is_message)]
    token = _JSON_TOKEN.search(text)
    while token:
        offset = token.end()
        source, colon = token.groups()
        if source is not None:
            string = _JSON_DECODER.raw_decode(text, token.start())[0] if "\\" in source else source
            if colon:
                stack[-1].key = string
            string_field = PROTOCOL_FIELD if colon else stack[-1].read_value(string)
            yield token.start(1), source, string, string_field
        elif token[0] in "{[":
            stack.append(stack[-1].open_child(is_array=token[0] == "["))
            array = _STRING_ARRAY.match(text, token.start())
            if array and stack[-1].is_unmarked() and not has_candidate(array[0]):
                offset = array.end() - 1
        else:
            stack.pop()
        token = _JSON_TOKEN.search(text, offset)
