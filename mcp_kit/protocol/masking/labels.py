"""Secrets that a label identifies in free text: logs, source code, YAML, URLs and forms."""

import json
import re
import string
from collections.abc import Iterator
from urllib.parse import unquote

from mcp_kit.protocol.masking.names import (
    MAX_NAME_LENGTH,
    NAME_KEYWORDS,
    Sensitivity,
    classify_name,
    parse_word_set,
)
from mcp_kit.protocol.masking.prefilter import compile_prefilter
from mcp_kit.protocol.masking.spans import MASK_PATTERN, Span
from mcp_kit.protocol.masking.values import (
    AUTH_SCHEME,
    MIN_RANDOM_LENGTH,
    decode_base64_text,
    find_named_value,
    is_probable_credential,
    is_probable_real_credential,
)

MAX_PREVIEW_LENGTH = 256
"""The length of the prefix that classifies a value. An accepted value is masked to its end."""

# The rest of a name, and then a quote, a separator, or a space and a possible credential.
_NAME_END = (
    r"""[\w.-]{0,200}+(?=[\\"'`*\]]|[ \t]*+[:=>]| [\w ()]{1,20}+\\*"\s*:"""
    r"| (?:is )?(?:\S{0,15}[0-9]|\S{16}))"
)
# One pattern for each keyword, because `re` finds a literal prefix faster than an alternation.
_KEYWORD_PATTERNS = {keyword: re.compile(keyword + _NAME_END) for keyword in NAME_KEYWORDS}
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_LABEL = re.compile(
    r"(?<![\w.-])(?P<name>[\w.-]++)"
    r"(?:(?P<closing_quote>\\*+[\"'`]\]?|\*\*|\])?(?:: (?:str|bytes)(?= =))?"
    r"(?P<separator>[ \t]*+(?:=>|:=|=(?!=)|:(?!//|:))(?:\*\*(?= ))?[ \t]*+|>| is )"
    r"|(?P<option>(?<=\w) (?=[^\s-])))",
    re.ASCII,
)
_QUALIFIER = re.compile(r"(?i)\b(?:api|access|secret|private|license|progress|page) $")
_OPENING_QUOTE = re.compile(r"(?:[bru]|f)?((?:\\*+)(?:\"\"\"|'''|[\"'`]))")
_QUOTE = re.compile("[\"']")
_QUERY_VALUE = re.compile(r"[^\s&#\"'<>\\`]*+")
_UNQUOTED_VALUE = re.compile(
    r"(?:(?![&;,]\w[\w .-]{0,40}[=:]|</|&(?:#|quot;))[^\s\"'`\\]|[\"'`](?=\w)|\\(?![nrt\"'\\]))*+"
)
_REST_OF_LINE = re.compile(r"(?:(?! #)[^\r\n\"'\\])*+")
_YAML_BLOCK = re.compile(r"[|>]-?\r?\n( ++)(?!-----)(?P<value>[^\r\n]++(?:\r?\n\1[^\r\n]++)*+)")
_CURL_USER = re.compile(r""" (?:-u|--user) ["']?[\w.@-]++:(?P<password>[^\s"'\\]++)""")
_COOKIE_PAIR = re.compile(r"[\w.-]{1,100}=")
_OPAQUE_VALUE = re.compile(r"(?=.*[0-9A-Za-z]{12})[\w.~+/-]+=*")
_TRAILING_PUNCTUATION = ".,;:)]}"
_OAUTH_PARAMETERS = frozenset(
    {"code", "key", "sig", "state", "code_challenge", "session_id", "sessionid", "ticket"}
)
_OAUTH_PARAMETER = re.compile(rf"[?&]((?i:{'|'.join(sorted(_OAUTH_PARAMETERS))}))=")
_PLACEHOLDER = re.compile(
    r"<[A-Za-z _-]*>?|\{+[A-Za-z_][^{}]*\}*|\$\{.*|\$\(.*|\$[A-Z_]+|%[sr]|%\(?[A-Za-z_]+(?:%|\)s)"
    r"|[A-Za-z_-]*(?:\.\.\.|…)|[A-Z_]*(?:TOKEN|KEY|SECRET|PASSWORD)[A-Z_]*|(?i:your[ _-].*|x+)|\W*"
)
_EXPRESSION = re.compile(
    r"[A-Za-z_][A-Za-z_.]*+[(\[](?:[\"')]|\d{1,3}[)\]]|[A-Za-z_]++[.,=()\]])|await |lambda[ :]"
    r"|(?:self|args|settings|config|os|process|request)\.[A-Za-z_.]++(?![^\s,;)])"
)
_IDENTIFIER = re.compile(r"(?:(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+|[_.])++(?:[a-z]?\d{1,3}+)?){1,2}+")
_WORD = re.compile(r"[^\W\d_]++(?:['-][^\W\d_]++)?")
# The first word of a description, a type annotation or an error message.
_PROSE_WORDS = parse_word_set(
    """a an the this that it its your my our their no not any some at in is if for of to and or use
    used see set must should can cannot may will user field input value too please enter required
    optional missing invalid incorrect wrong expired unknown empty unset hidden redacted ok yes
    str string bytes int bool undefined nil bearer basic"""
)
_SCHEME_CREDENTIAL = re.compile(
    r"(?:[Bb]earer|BEARER|DPoP|(?P<basic>Basic)) (?!\w++=\\*\")(?P<secret>[\w.~+/-]{8,}+=*+)"
)
_USERINFO = re.compile(r"://(?:[^/\s:@\"\\]*+:(?P<password>[^/\s\"\\]+)|(?P<user>[\w.~-]{16,}+))@")
# The keywords are split by even and odd index. A single pattern has too many case variants for
# the regex engine's literal search, and is 8 times slower.
_has_even_keyword = compile_prefilter(f"(?i){'|'.join(NAME_KEYWORDS[::2])}")
_has_odd_keyword = compile_prefilter(f"(?i){'|'.join(NAME_KEYWORDS[1::2])}")
_has_scheme = compile_prefilter("(?:[Bb]earer|BEARER|DPoP|Basic) ")
_has_credential_option = compile_prefilter('"--key|curl ')
_has_oauth_parameter = compile_prefilter(_OAUTH_PARAMETER.pattern)


def has_label_candidate(text: str) -> bool:
    """Apply a fast prefilter for `find_labeled_secrets`.

    Args:
        text: The text to search.

    Returns:
        False if no name or label in `text` can mark a secret.
    """
    if ("@" in text and "://" in text) or _has_credential_option(text):
        return True
    return _has_scheme(text) or next(_iter_name_offsets(text), None) is not None


def find_labeled_secrets(text: str, is_document: bool) -> list[Span]:
    """Find the values that follow a secret name or an authentication scheme, and URL passwords.

    Args:
        text: The text to search.
        is_document: Whether to accept only literals that resemble real credentials.

    Returns:
        The spans of the values.
    """
    spans = _find_scheme_credentials(text) + _find_userinfo(text)
    scanned_offset = 0
    for offset in sorted(set(_iter_name_offsets(text))):
        label = _LABEL.match(text, offset) if offset >= scanned_offset else None
        span = _find_value(text, label, is_document) if label else None
        if span:
            spans.append(span)
            scanned_offset = span.end
    if is_document:
        # A quote in the value may close an enclosing string literal, which must stay closed.
        spans = [span for span in spans if not _QUOTE.search(text, span.start, span.end)]
        return [span for span in spans if is_probable_real_credential(span.secret)]
    return spans


def _iter_name_offsets(text: str) -> Iterator[int]:
    """Yield the offsets of the sensitive names that a value may follow, in any order."""
    if "=" in text and _has_oauth_parameter(text):
        yield from (match.start(1) for match in _OAUTH_PARAMETER.finditer(text))
    if not _has_even_keyword(text) and not _has_odd_keyword(text):
        return
    # `str.lower` can change the length of non-ASCII text, which would shift the offsets.
    ascii_text = text if text.isascii() else text.encode("ascii", "replace").decode()
    lowercase_text = ascii_text.lower()
    for keyword in filter(lowercase_text.__contains__, NAME_KEYWORDS):
        for match in _KEYWORD_PATTERNS[keyword].finditer(lowercase_text):
            window_start = max(0, match.start() - MAX_NAME_LENGTH)
            start = window_start + len(text[window_start : match.start()].rstrip(_NAME_CHARACTERS))
            # "API key" is the one sensitive name whose last word is not sensitive alone.
            is_second_word = text[start - 1 : start] == " " and keyword == "key"
            if is_second_word or classify_name(text[start : match.end()]):
                yield start


def _find_scheme_credentials(text: str) -> list[Span]:
    if not _has_scheme(text):
        return []
    spans = []
    for match in _SCHEME_CREDENTIAL.finditer(text):
        secret = match["secret"].rstrip(".")
        if match["basic"]:
            is_secret = ":" in decode_base64_text(secret)
        else:
            is_secret = not _WORD.fullmatch(secret) or is_probable_credential(secret)
        if is_secret and not _PLACEHOLDER.fullmatch(match["secret"]):
            spans.append(Span(match.start("secret"), match.start("secret") + len(secret), secret))
    return spans


def _find_userinfo(text: str) -> list[Span]:
    spans = []
    matches = list(_USERINFO.finditer(text)) if "@" in text else []
    if "curl " in text:
        matches += _CURL_USER.finditer(text)
    for match in matches:
        group = "password" if match["password"] else "user"
        secret = match[group]
        if MASK_PATTERN.fullmatch(secret) or _PLACEHOLDER.fullmatch(secret):
            continue
        if group == "password" or is_probable_credential(secret):
            spans.append(Span(*match.span(group), unquote(secret)))
    return spans


def _find_value(text: str, label: re.Match[str], is_document: bool) -> Span | None:
    name = label["name"]
    if name.lower() in ("key", "token"):
        qualifier = _QUALIFIER.search(text, max(0, label.start() - 10), label.start())
        name = qualifier[0] + name if qualifier else name
    sensitivity = classify_name(name)
    previous_character = text[label.start() - 1 : label.start()]
    if label["separator"] == "=" and previous_character in ("?", "&"):
        return _find_query_value(text, label, sensitivity)
    if sensitivity is Sensitivity.NONE:
        return None
    if label["separator"] == ">" and previous_character != "<":
        return None
    is_assignment = label["separator"] in ("=", ">") or label["closing_quote"] is not None
    is_prose = label["option"] or label["separator"] == " is "
    if name.lower() == "cookie" and _COOKIE_PAIR.match(text, label.end()):
        sensitivity = Sensitivity.SECRET
    elif is_prose or (sensitivity is Sensitivity.AMBIGUOUS and not is_assignment):
        sensitivity = Sensitivity.POSSIBLE

    # Only an accepted value is read past the preview, so the total time stays linear.
    preview_end = label.end() + MAX_PREVIEW_LENGTH
    span = _read_value(text, label, sensitivity, is_document, preview_end)
    if span and label["option"] and not name.startswith("--") and not _is_opaque(span.secret):
        return None
    if span and span.end > preview_end - MAX_PREVIEW_LENGTH // 4:
        return _read_value(text, label, Sensitivity.SECRET, is_document, len(text)) or span
    return span


def _is_opaque(value: str) -> bool:
    """Return whether `value` is the credential in `rejected token VALUE`, and not the next word."""
    return _OPAQUE_VALUE.fullmatch(value) is not None and not _IDENTIFIER.fullmatch(value)


def _find_query_value(text: str, label: re.Match[str], sensitivity: Sensitivity) -> Span | None:
    is_oauth_parameter = label["name"].lower() in _OAUTH_PARAMETERS
    if sensitivity is Sensitivity.NONE and not is_oauth_parameter:
        return None
    start = label.end()
    preview = _match_text(_QUERY_VALUE, text, start, start + MAX_PREVIEW_LENGTH)
    if MASK_PATTERN.match(preview) or _PLACEHOLDER.fullmatch(preview):
        return None
    if sensitivity <= Sensitivity.POSSIBLE:
        is_long = len(preview) >= MIN_RANDOM_LENGTH + 4
        if not is_long and not is_probable_credential(unquote(preview)):
            return None
    source = _match_text(_QUERY_VALUE, text, start, len(text)).rstrip(_TRAILING_PUNCTUATION)
    return Span(start, start + len(source), unquote(source))


def _read_value(
    text: str, label: re.Match[str], sensitivity: Sensitivity, is_document: bool, end: int
) -> Span | None:
    quote = _OPENING_QUOTE.match(text, label.end(), end)
    yaml_block = _YAML_BLOCK.match(text, label.end(), end)
    if quote:
        start = quote.end()
        value = _read_quoted_value(text, start, end, quote[1])
        if _is_closing_quote(text, label, value):
            return None
    elif yaml_block:
        start = yaml_block.start("value")
        value = yaml_block["value"]
    else:
        start = label.end()
        value = _read_unquoted_value(text, label, is_document, end)
    for span in find_named_value(value, sensitivity, is_document):
        is_template = quote is not None and quote[0].startswith("f") and "{" in value
        if not is_template and not _PLACEHOLDER.fullmatch(span.secret):
            secret = _unescape_string(span.secret) if quote else span.secret
            return Span(start + span.start, start + span.end, secret, span.is_searchable)
    return None


def _unescape_string(source: str) -> str:
    """Return the value of a string literal's body, or `source` if it is not valid in JSON."""
    try:
        return str(json.loads(f'"{source}"'))
    except ValueError:
        return source


def _read_quoted_value(text: str, start: int, end: int, quote: str) -> str:
    """Return the text up to the closing quote, or to the end of the line if there is none."""
    newline = "" if quote[-3:] in ('"""', "'''") else r"\n"
    backslash_count = min(quote.count("\\"), 15)
    closing_pattern = re.escape("\\" * backslash_count + quote.lstrip("\\"))
    pattern = re.compile(rf"(?s)(?:(?!{closing_pattern})(?:\\.|[^\\{newline}]))*+")
    return _match_text(pattern, text, start, end)


def _is_closing_quote(text: str, label: re.Match[str], value: str) -> bool:
    """Return whether the quote after `label` ends a string, as in `input("Password: ")`."""
    if label["closing_quote"] or not value.startswith((")", ",", " ", "]", "}")):
        return False
    line = text[max(0, label.start() - MAX_PREVIEW_LENGTH) : label.start()].rpartition("\n")[2]
    return line.count(text[label.end()]) % 2 == 1


def _read_unquoted_value(text: str, label: re.Match[str], is_document: bool, end: int) -> str:
    """Return the unquoted value after `label`, or "" if code or prose follows it."""
    start = label.end()
    name = label["name"].lower()
    if _EXPRESSION.match(text, start, end) or text.startswith(("{", "["), start):
        return ""
    if text.startswith("(", start) and label["separator"] != "=":
        return ""
    scheme = AUTH_SCHEME.match(text, start, end)
    value_start = scheme.end() if scheme else start
    word = _match_text(_UNQUOTED_VALUE, text, value_start, end)
    if MASK_PATTERN.match(word) or _PLACEHOLDER.fullmatch(word):
        return ""
    word = word.rstrip(_TRAILING_PUNCTUATION)
    is_header_list = "cookie" in name or (scheme is not None and "digest" in scheme[0].lower())
    if is_header_list and "=" in word:
        return _match_text(_REST_OF_LINE, text, start, end).rstrip()
    value = text[start:value_start] + word
    is_assignment = label["separator"] in ("=", ">")
    if is_document:
        is_environment_variable = is_assignment and label["name"].isupper()
        is_code = _IDENTIFIER.fullmatch(word) or "(" in word or "[" in word
        return "" if is_code and not is_environment_variable else value
    if word.lower() == name.rpartition(".")[2] or (word.isdigit() and "pass" not in name):
        return value if len(word) >= MIN_RANDOM_LENGTH and word.isdigit() else ""
    if is_assignment or not _WORD.fullmatch(word) or is_probable_credential(word):
        return value
    if word.lower() in _PROSE_WORDS:
        return ""
    return value if scheme else _read_unquoted_words(text, label, word, end)


def _read_unquoted_words(text: str, label: re.Match[str], word: str, end: int) -> str:
    """Return the value in `password: swordfish`, and "" in `api_key: Key for the service`."""
    line = _match_text(_REST_OF_LINE, text, label.end(), end).rstrip()
    if line != word and word.istitle():
        return ""
    prefix = text[max(0, label.start() - MAX_PREVIEW_LENGTH) : label.start()]
    is_line_start = not prefix.rpartition("\n")[2].strip(" \t-")
    if is_line_start and _PROSE_WORDS.isdisjoint(line.lower().split()):
        return line
    return word if "pass" in label["name"].lower() else ""


def _match_text(pattern: re.Pattern[str], text: str, start: int, end: int) -> str:
    match = pattern.match(text, start, end)
    return match[0] if match else ""
