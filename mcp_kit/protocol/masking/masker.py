"""Replacement of secrets with numbered masks, in text, JSON values, files and trace events."""

import base64
import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

from mcp_kit.protocol.events import Event, HttpEnvelope, Message, parse_event
from mcp_kit.protocol.masking.formats import find_private_keys
from mcp_kit.protocol.masking.known_values import SecretIndex
from mcp_kit.protocol.masking.names import classify_name
from mcp_kit.protocol.masking.spans import MASK_PATTERN, Span, remove_overlaps
from mcp_kit.protocol.masking.structure import (
    PROTOCOL_FIELD,
    TEXT_FIELD,
    Field,
    detect_secrets,
    find_known_secrets,
    has_secret_candidate,
)
from mcp_kit.protocol.masking.values import decode_base64_text

_ESCAPED_LOOPBACK_URL = re.compile(r"(?<==)http%3A%2F%2F127\.0\.0\.1(?:%3A|%2F|[\w.-])*+")
# Header names are literals, so that `mcp-kit record` starts without importing the SDK.
_PROTOCOL_HEADERS = frozenset(
    {"accept", "content-type", "mcp-method", "mcp-name", "mcp-protocol-version"}
)
_BASE64_HEADER = re.compile(r"=\?base64\?(.*)\?=")
_VISIBLE_ASCII = re.compile(r"[\x21-\x7e]+")
_BATCH_EVENT_COUNT = 64
_MAX_BATCH_CHARACTERS = 100_000

_Metadata = tuple[str, str]
"""A header's name and value. A URL, a title or other text of an event has the name ""."""


class Masker:
    """Replaces each secret with `[masked-N]`, where equal secrets have the same N.

    A secret is found by its name, its label, its format or its value. The masker retains each
    secret that it finds, and from then on masks it in any context.

    Args:
        known_secrets: Values to mask wherever they occur, besides those of `register_secret`.
    """

    def __init__(self, known_secrets: Iterable[str] = ()) -> None:
        self._secret_index = SecretIndex()
        self._masks: dict[str, str] = {}
        self._last_mask_id = 0
        self._reserved_mask_ids: set[int] = set()
        self._sources: dict[str, list[str]] = {}
        self._streams_in_key: set[tuple[str, str, str]] = set()
        self.add_secrets(known_secrets)

    def add_secrets(self, secrets: Iterable[str]) -> None:
        """Add values that later calls mask wherever they occur.

        Args:
            secrets: The values.
        """
        for secret in secrets:
            self._secret_index.add_secret(secret)

    @property
    def known_secret_count(self) -> int:
        """The number of strings that are masked by value. It increases when a secret is found."""
        return len(self._secret_index)

    def mask_text(self, text: str) -> str:
        """Mask JSON or free text.

        Args:
            text: A message, a log, a URL or any other text.

        Returns:
            `text` with only its secrets changed. Valid JSON stays valid.
        """
        spans = self._detect_spans(text)
        return self._replace_spans_reversibly(text, spans + self._find_known_spans(text))

    def mask_known_secrets(self, text: str) -> str:
        """Mask only the secrets that were added or detected earlier.

        Args:
            text: JSON or free text.

        Returns:
            The masked text.
        """
        self._reserve_mask_ids(text)
        return self._replace_spans_reversibly(text, self._find_known_spans(text))

    def mask_value(self, value: Any) -> Any:
        """Mask a parsed JSON value.

        Args:
            value: A value that `json.dumps` accepts. It is not modified.

        Returns:
            A masked copy with the same structure.
        """
        return json.loads(self.mask_text(json.dumps(value, ensure_ascii=False)))

    def mask_document(self, text: str) -> str:
        """Mask a learner's file, where a false positive would destroy work.

        Args:
            text: Python, a notebook's JSON, Markdown, or a config or environment file.

        Returns:
            `text` without credentials in well-known formats, known credentials, and literals that
            have a secret name and resemble real credentials. Python and JSON stay parseable.
        """
        return self.mask_documents([text])[0]

    def mask_documents(self, texts: Sequence[str]) -> list[str]:
        """Apply `mask_document` to several files.

        Args:
            texts: The content of each file.

        Returns:
            The masked texts. A credential is masked even in texts before the one that labels it.
        """
        detected_spans = [self._detect_spans(text, is_document=True) for text in texts]
        masked_texts = []
        for text, spans in zip(texts, detected_spans, strict=True):
            spans += find_private_keys(text)[0]  # a notebook stores each line in its own string
            spans += self._find_known_spans(text, is_document=True)
            masked_texts.append(self._replace_spans(text, spans))
        return masked_texts

    def restore_secrets(self, text: str) -> str:
        """Restore the secrets in a result of `mask_text` that a user may have edited.

        Args:
            text: The edited text.

        Returns:
            `text` with each mask replaced by its secret, escaped as it was in the original.
        """
        if not self._sources:
            return text
        sources = {mask: iter(variants) for mask, variants in self._sources.items()}

        def get_source(match: re.Match[str]) -> str:
            return next(sources[match[0]], self._sources[match[0]][0])

        return re.sub("|".join(map(re.escape, sources)), get_source, text)

    def mask_events(self, events: Sequence[Event]) -> list[Event]:
        """Mask the events of a trace.

        Args:
            events: A whole trace, or the next events of a recording.

        Returns:
            The masked events. A secret is masked even in events before the one that names it.
        """
        events = [_unescape_loopback_urls(event) if event.http else event for event in events]
        text_spans: dict[int, list[Span]] = defaultdict(list)
        metadata_spans: dict[_Metadata, list[Span]] = {}
        logs: dict[str, list[int]] = defaultdict(list)
        has_candidate_by_batch = _prefilter_batches(events)
        for index, event in enumerate(events):
            for name, value in _list_metadata(event):
                if (name, value) not in metadata_spans:
                    metadata_spans[name, value] = self._detect_metadata_spans(name, value)
            if event.kind == "stderr":
                logs[event.server].append(index)
                continue
            has_candidate = has_candidate_by_batch[index // _BATCH_EVENT_COUNT]
            spans = self._detect_spans(event.text) if has_candidate else []
            if event.kind == "stray":
                spans += self._detect_key_lines(event, event.text)
            if spans:
                text_spans[index] = spans
        self._detect_log_spans(events, list(logs.values()), text_spans)

        self._secret_index.add_registered_secrets()
        if not self._secret_index and not text_spans and not any(metadata_spans.values()):
            return list(events)
        for (name, value), spans in metadata_spans.items():
            spans += self._find_known_spans(value, _get_header_field(name))
        return [
            self._mask_event(event, text_spans.get(index, []), metadata_spans)
            for index, event in enumerate(events)
        ]

    def _detect_spans(
        self, text: str, field: Field = TEXT_FIELD, is_document: bool = False
    ) -> list[Span]:
        self._reserve_mask_ids(text)
        spans = detect_secrets(text, field, is_document)
        for span in spans:
            if span.is_searchable:
                self._secret_index.add_secret(span.secret)
        return spans

    def _find_known_spans(
        self, text: str, field: Field = TEXT_FIELD, is_document: bool = False
    ) -> list[Span]:
        self._secret_index.add_registered_secrets()
        return find_known_secrets(text, self._secret_index, field, is_document)

    def _reserve_mask_ids(self, text: str) -> None:
        """Keep new masks distinct from those that `text` already contains."""
        if "[masked-" in text:
            self._reserved_mask_ids.update(map(int, MASK_PATTERN.findall(text)))

    def _detect_metadata_spans(self, name: str, value: str) -> list[Span]:
        if name == "mcp-session-id":
            # Characters that are invalid in a session id stay, because lint reports them.
            self._reserve_mask_ids(value)
            self._secret_index.add_secret(value if _VISIBLE_ASCII.fullmatch(value) else "")
            runs = _VISIBLE_ASCII.finditer(value)
            return [Span(*run.span(), run[0]) for run in runs if not MASK_PATTERN.fullmatch(run[0])]
        return self._detect_spans(value, _get_header_field(name))

    def _detect_key_lines(self, event: Event, text: str) -> list[Span]:
        """Find the lines of a private key whose header was in an earlier event of the stream."""
        stream = (event.server, event.sender, event.kind)
        spans, is_end_in_key = find_private_keys(text, stream in self._streams_in_key)
        if is_end_in_key:
            self._streams_in_key.add(stream)
        else:
            self._streams_in_key.discard(stream)
        return spans

    def _detect_log_spans(
        self, events: Sequence[Event], logs: list[list[int]], text_spans: dict[int, list[Span]]
    ) -> None:
        """Search each server's stderr as one text, since a read can end inside a secret."""
        texts = ["".join(events[index].text for index in indexes) for indexes in logs]
        detected_spans = [self._detect_spans(text) for text in texts]
        for indexes, text, spans in zip(logs, texts, detected_spans, strict=True):
            spans += self._detect_key_lines(events[indexes[0]], text) + self._find_known_spans(text)
            offsets = [0, *accumulate(len(events[index].text) for index in indexes)]
            for span in spans:
                chunk_index = bisect_right(offsets, span.start) - 1
                while offsets[chunk_index] < span.end:
                    start = max(span.start, offsets[chunk_index]) - offsets[chunk_index]
                    end = min(span.end, offsets[chunk_index + 1]) - offsets[chunk_index]
                    text_spans[indexes[chunk_index]].append(span.copy_to_range(start, end))
                    chunk_index += 1

    def _mask_event(
        self, event: Event, spans: list[Span], metadata_spans: dict[_Metadata, list[Span]]
    ) -> Event:
        def mask_metadata(value: str, name: str = "") -> str:
            return self._replace_spans(value, metadata_spans[name, value])

        changes: dict[str, Any] = {}
        http = event.http
        if http:
            url = mask_metadata(http.url)
            sse = http.sse and {name: mask_metadata(value) for name, value in http.sse.items()}
        text = event.text
        if event.kind != "stderr":
            spans = spans + find_known_secrets(text, self._secret_index)
        if spans:
            text = changes["text"] = self._replace_spans(text, spans)
            if isinstance(event, Message):
                changes["head"] = getattr(parse_event(event.sender, text), "head", {})
        if http:
            headers = {}
            for name, value in http.headers.items():
                if name.lower().startswith(("mcp-param-", "mcp-name")):
                    headers[name] = self._mask_mirrored_header(name.lower(), value, text)
                else:
                    headers[name] = mask_metadata(value, name.lower())
            changes["http"] = HttpEnvelope(http.exchange, http.verb, url, headers, http.status, sse)
        if event.original:
            changes["original"] = mask_metadata(event.original)
        if event.title:
            changes["title"] = mask_metadata(event.title)
        return replace(event, **changes) if changes else event

    def _mask_mirrored_header(self, name: str, value: str, masked_body: str) -> str:
        """Mask a header that repeats a value of the body, so that the two still match."""
        base64_match = _BASE64_HEADER.fullmatch(value)
        decoded_value = decode_base64_text(base64_match[1]) if base64_match else value
        if json.dumps(decoded_value, ensure_ascii=False) in masked_body and decoded_value:
            return value
        if decoded_value in self._masks:
            return self._masks[decoded_value]
        field = PROTOCOL_FIELD if name == "mcp-name" else TEXT_FIELD
        spans = self._detect_spans(decoded_value, field) + self._find_known_spans(
            decoded_value, field
        )
        if not spans:
            return value
        masked_value = self._replace_spans(decoded_value, spans)
        return f"=?base64?{_encode_base64(masked_value)}?=" if base64_match else masked_value

    def _replace_spans_reversibly(self, text: str, spans: list[Span]) -> str:
        sources: dict[str, list[str]] = defaultdict(list)
        for span in remove_overlaps(spans):
            sources[self._get_mask(span)].append(text[span.start : span.end])
        self._sources.update(sources)
        return self._replace_spans(text, spans)

    def _replace_spans(self, text: str, spans: list[Span]) -> str:
        if not spans:
            return text
        parts = []
        offset = 0
        for span in remove_overlaps(spans):
            parts += [text[offset : span.start], self._get_mask(span)]
            offset = span.end
        return "".join([*parts, text[offset:]])

    def _get_mask(self, span: Span) -> str:
        if span.secret not in self._masks:
            self._last_mask_id += 1
            while self._last_mask_id in self._reserved_mask_ids:
                self._last_mask_id += 1
            self._masks[span.secret] = f"[masked-{self._last_mask_id}]"
        mask = self._masks[span.secret]
        return _encode_base64(mask) if span.is_base64 else mask


def _encode_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _prefilter_batches(events: Sequence[Event]) -> list[bool]:
    """Return whether each batch of events may contain a secret or a mask.

    One search of a batch is faster than one search of each short message in it.
    """
    has_candidate_by_batch = []
    for start in range(0, len(events), _BATCH_EVENT_COUNT):
        texts = [event.text for event in events[start : start + _BATCH_EVENT_COUNT]]
        if len(texts) < _BATCH_EVENT_COUNT or sum(map(len, texts)) > _MAX_BATCH_CHARACTERS:
            has_candidate_by_batch.append(True)
        else:
            text = "\n".join(texts)
            has_candidate_by_batch.append("[masked-" in text or has_secret_candidate(text))
    return has_candidate_by_batch


def _get_header_field(name: str) -> Field:
    return Field(classify_name(name), is_protocol=name in _PROTOCOL_HEADERS)


def _list_metadata(event: Event) -> list[_Metadata]:
    metadata = []
    if event.http:
        metadata += [(name.lower(), value) for name, value in event.http.headers.items()]
        metadata += [("", value) for value in (event.http.sse or {}).values()]
        metadata.append(("", event.http.url))
    if event.original:
        metadata.append(("", event.original))
    if event.title:
        metadata.append(("", event.title))
    return metadata


def _unescape_loopback_urls(event: Event) -> Event:
    """Decode `:` and `/` in the loopback URLs that OAuth puts in queries and forms.

    Both forms are equivalent there, and a learner can read the decoded one.
    """
    http = event.http
    text = event.text if event.kind == "http" else ""
    if not http or "%3A" not in "".join([http.url, text, *http.headers.values()]):
        return event

    def unescape_urls(value: str) -> str:
        return _ESCAPED_LOOPBACK_URL.sub(lambda url: unquote(url[0]), value)

    headers = {name: unescape_urls(value) for name, value in http.headers.items()}
    http = replace(http, url=unescape_urls(http.url), headers=headers)
    return replace(event, http=http, text=unescape_urls(text) or event.text)
