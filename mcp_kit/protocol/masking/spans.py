"""The location of a secret in a text, and its translation through escape sequences."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

MASK_PATTERN = re.compile(r"\[masked-(\d{1,18})\]")

# An escape pattern matches the source of exactly one decoded character.
JSON_ESCAPE = re.compile(r"\\(?:u[dD][89abAB]..\\u[dD][c-fC-F]..|u....|.)")
PERCENT_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")


class Span(NamedTuple):
    """A range of text that contains a secret.

    Attributes:
        start: The offset of the first character.
        end: The offset after the last character.
        secret: The decoded value. Spans with an equal value have the same mask.
        is_searchable: Whether other occurrences of the value are secrets too.
        is_base64: Whether the mask must be Base64 to keep the message valid.
    """

    start: int
    end: int
    secret: str
    is_searchable: bool = True
    is_base64: bool = False

    def copy_to_range(self, start: int, end: int) -> "Span":
        """Copy the span to another range.

        Args:
            start: The new offset of the first character.
            end: The new offset after the last character.

        Returns:
            A span with the same secret and flags.
        """
        return Span(start, end, self.secret, self.is_searchable, self.is_base64)


def map_to_source(
    spans: Iterable[Span], source: str, escape: re.Pattern[str], offset: int
) -> list[Span]:
    """Translate spans of a decoded string into spans of the text that encodes it.

    Args:
        spans: Ranges in the decoded string.
        source: The encoded string.
        escape: The pattern of one escape sequence in `source`.
        offset: The offset of `source` in the enclosing text.

    Returns:
        The ranges in the enclosing text. None of them splits an escape sequence.
    """
    decoded_offsets = []
    shifts = [offset]
    for match in escape.finditer(source):
        decoded_offsets.append(match.start() - shifts[-1] + offset)
        shifts.append(shifts[-1] + len(match[0]) - 1)
    mapped_spans = []
    for span in spans:
        start = span.start + shifts[bisect_left(decoded_offsets, span.start)]
        end = span.end + shifts[bisect_left(decoded_offsets, span.end)]
        mapped_spans.append(span.copy_to_range(start, end))
    return mapped_spans


def remove_overlaps(spans: Iterable[Span]) -> list[Span]:
    """Sort spans, and trim those that overlap.

    Args:
        spans: Spans in one text, in any order.

    Returns:
        Disjoint spans, in order, that cover every character that `spans` cover.
    """
    disjoint_spans = []
    covered_end = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.end > covered_end:
            if span.start < covered_end:
                span = span.copy_to_range(covered_end, span.end)
            disjoint_spans.append(span)
            covered_end = span.end
    return disjoint_spans
