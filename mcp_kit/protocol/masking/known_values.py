"""Secrets that are known by value: passed to the kit, or detected earlier by their name."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from urllib.parse import quote, quote_plus

from mcp_kit.protocol.masking.labels import find_labeled_secrets
from mcp_kit.protocol.masking.names import classify_name
from mcp_kit.protocol.masking.prefilter import compile_prefilter
from mcp_kit.protocol.masking.spans import MASK_PATTERN, Span
from mcp_kit.protocol.masking.values import (
    MIN_CREDENTIAL_LENGTH,
    classify_option,
    decode_base64_text,
    find_named_value,
    has_letter_and_digit,
    is_probable_credential,
)

MIN_SECRET_LENGTH = 6
"""A shorter value would match unrelated text, so it is masked only beside its name."""
MAX_DIRECT_SEARCH_COUNT = 100
"""Above this many variants, one pass with a prefix table is faster than one search for each."""

_DEFAULT_WORDS = frozenset({"password", "required", "optional", "authorization"})
_URL_SAFE = re.compile(r"[\w.~-]*", re.ASCII)
_ESCAPED_CHARACTER = re.compile(r'["\\\x00-\x1f]')
_JSON_SYNTAX = re.compile(r'["\\,:{}\[\]]|^[0-9.eE+-]+$')
_COOKIE_VALUE = re.compile(r"(?:^|; ?)[\w.-]+=([^;\s]+)")
# JSON permits these escape sequences for characters that need none.
_has_optional_escape = compile_prefilter(r"\\[u/]")
_registered_secrets: list[str] = []


def register_secret(value: str) -> None:
    """Make every `Masker` in this process mask `value`, including those that already exist.

    Args:
        value: A credential that was passed to the kit, such as an API key.
    """
    if value not in _registered_secrets:
        _registered_secrets.append(value)


def count_registered_secrets() -> int:
    """Count the values that `register_secret` has received.

    Returns:
        A number that changes whenever a new `Masker` would mask an additional value.
    """
    return len(_registered_secrets)


def find_named_secrets(env: Mapping[str, str], argv: Sequence[str]) -> list[str]:
    """Return the secrets in the environment and the command line of a process.

    Args:
        env: Environment variables, or HTTP headers.
        argv: Command-line arguments.

    Returns:
        The values that have a secret name, and the secrets inside other values, such as the
        password in a database URL.
    """
    spans = []
    for name, value in env.items():
        spans += find_named_value(value, classify_name(name))
    for option, value in pairwise(argv):
        if not value.startswith("--"):
            spans += find_named_value(value, classify_option(option))
    for argument in argv:
        name, _, value = argument.partition("=")
        if name.startswith("-") or name.isupper():
            spans += find_named_value(value, classify_name(name))
    for value in [*env.values(), *argv]:
        spans += find_labeled_secrets(value, is_document=False)
    return list(dict.fromkeys(span.secret for span in spans))


class SecretIndex:
    """A set of secrets of any size, which is searched in time linear in the text."""

    def __init__(self) -> None:
        self._secrets_by_variant: dict[str, str] = {}
        self._lengths_by_prefix: dict[str, set[int]] = {}
        self._credentials: set[str] = set()
        self._has_escaped_secret = False
        self._registered_count = 0

    def __len__(self) -> int:
        return len(self._secrets_by_variant)

    def add_registered_secrets(self) -> None:
        """Add the values that `register_secret` has received since the previous call."""
        for secret in _registered_secrets[self._registered_count :]:
            self._registered_count += 1
            self.add_secret(secret)

    def add_secret(self, secret: str) -> None:
        """Add a secret, its encoded variants and the credentials that it contains.

        Args:
            secret: The value. It is ignored if it is too short or too common to search for.
        """
        if secret in self._secrets_by_variant or not _is_searchable(secret):
            return
        self._add_variants(secret)
        parts = [part for part in _COOKIE_VALUE.findall(secret) if is_probable_credential(part)]
        parts.append(decode_base64_text(secret).partition(":")[2])  # HTTP Basic authentication
        parts.append(secret.strip())
        for part in filter(_is_searchable, parts):
            self._add_variants(part)

    def has_candidate_in(self, source: str) -> bool:
        """Apply a prefilter for `find_secrets`.

        Args:
            source: JSON or free text.

        Returns:
            False if no secret occurs in `source`, at any depth of JSON escaping.
        """
        if self._has_relevant_escape(source):
            return True
        if len(self) <= MAX_DIRECT_SEARCH_COUNT:
            return any(map(source.__contains__, self._secrets_by_variant))
        return any(self._find_variants(source))

    def find_secrets(self, text: str, is_credential_required: bool) -> list[Span]:
        """Find the occurrences of the secrets in `text`.

        Args:
            text: The decoded text to search.
            is_credential_required: Whether to skip secrets that could be words or numbers.

        Returns:
            The spans. A secret that could be a word or a number matches only as a whole word.
        """
        spans = []
        for start, variant in self._find_variants(text):
            end = start + len(variant)
            secret = self._secrets_by_variant[variant]
            is_credential = secret in self._credentials
            if is_credential or (not is_credential_required and _is_whole_word(text, start, end)):
                spans.append(Span(start, end, secret))
        return spans

    def find_credentials_in_source(self, source: str) -> list[Span] | None:
        """Find the secrets in `source` without parsing it.

        Args:
            source: JSON or free text.

        Returns:
            The spans, or None if an escape sequence, a number or a word needs the structure.
        """
        if self._has_relevant_escape(source):
            return None
        spans = []
        for start, variant in self._find_variants(source):
            secret = self._secrets_by_variant[variant]
            if secret not in self._credentials or _JSON_SYNTAX.search(variant):
                return None
            if source[start - 1 : start] == "\\":
                return None
            spans.append(Span(start, start + len(variant), secret))
        return spans

    def _has_relevant_escape(self, source: str) -> bool:
        return "\\" in source and (self._has_escaped_secret or _has_optional_escape(source))

    def _add_variants(self, secret: str) -> None:
        if secret in self._secrets_by_variant:
            return
        variants = [secret]
        if not _URL_SAFE.fullmatch(secret):
            secret_bytes = secret.encode(errors="replace")
            variants += [
                quote(secret_bytes),
                quote(secret_bytes, safe=""),
                quote_plus(secret_bytes),
            ]
            variants += [json.dumps(secret)[1:-1], repr(secret)[1:-1]]
            self._has_escaped_secret |= _ESCAPED_CHARACTER.search(secret) is not None
        if is_probable_credential(secret):
            self._credentials.add(secret)
        for variant in variants:
            self._secrets_by_variant.setdefault(variant, secret)
            lengths = self._lengths_by_prefix.setdefault(variant[:MIN_SECRET_LENGTH], set())
            lengths.add(len(variant))

    def _find_variants(self, text: str) -> Iterator[tuple[int, str]]:
        if len(self) <= MAX_DIRECT_SEARCH_COUNT:
            for variant in filter(text.__contains__, self._secrets_by_variant):
                start = text.find(variant)
                while start >= 0:
                    yield start, variant
                    start = text.find(variant, start + len(variant))
            return
        lengths_by_prefix = self._lengths_by_prefix
        for start in range(len(text) - MIN_SECRET_LENGTH + 1):
            if text[start : start + MIN_SECRET_LENGTH] in lengths_by_prefix:
                for length in lengths_by_prefix[text[start : start + MIN_SECRET_LENGTH]]:
                    if text[start : start + length] in self._secrets_by_variant:
                        yield start, text[start : start + length]


def _is_searchable(secret: str) -> bool:
    if len(secret) < MIN_CREDENTIAL_LENGTH:
        return len(secret) >= MIN_SECRET_LENGTH and has_letter_and_digit(secret)
    is_blank = secret.isspace()
    return not is_blank and secret.lower() not in _DEFAULT_WORDS and not MASK_PATTERN.search(secret)


def _is_whole_word(text: str, start: int, end: int) -> bool:
    preceding_text = text[max(0, start - 2) : start]
    is_word_start = not preceding_text[-1:].isalnum() or preceding_text in ("\\n", "\\t")
    return is_word_start and not text[end : end + 1].isalnum()
