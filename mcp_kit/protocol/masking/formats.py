"""Credentials that their own format identifies, without an adjacent name or label."""

import re

from mcp_kit.protocol.masking.prefilter import compile_prefilter
from mcp_kit.protocol.masking.spans import Span
from mcp_kit.protocol.masking.values import is_probable_credential

# The minimum lengths are below the issuers' own, so that a truncated credential still matches.
TOKEN_FORMATS = {
    "1Password": r"ops_eyJ[\w-]{40,}",
    "age": r"AGE-SECRET-KEY-1[0-9A-Z]{40,}",
    "Atlassian": r"AT[AC]TT3xFfG[\w=-]{40,}",
    "AWS": r"A[KS]IA[0-9A-Z]{16}(?![0-9A-Za-z])",
    "Databricks": r"dapi[0-9a-f]{32}",
    "DigitalOcean": r"do[oprs]_v1_[0-9a-f]{40,}",
    "Docker": r"dckr_[op]at_[\w-]{24,}",
    "Figma": r"figd_[\w-]{32,}",
    "GitHub": r"gh[pousr]_\w{20,}(?:(?:\.|-)[\w-]{16,})*|github_pat_\w{22,}",
    "GitLab": r"gl(?:pat|ptt|oas|cbt|dt|rt|agent)-[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?",
    "Google": r"AIza[\w-]{30,}|GOCSPX-[\w-]{24,}|ya29\.[\w.-]{20,}[\w-]|1//0[\w-]{40,}",
    "Groq": r"gsk_[0-9A-Za-z]{32,}",
    "Hugging Face": r"hf_[0-9A-Za-z]{30,}",
    "JWT": r"eyJ(?<![\w-]eyJ)[\w-]{8,}+(?:\.\.?[\w-]{3,}+)+"
    r"|eyJ[\w-]{8,256}+(?:\.\.?[\w-]{3,}+)+",
    "Linear": r"lin_api_[0-9A-Za-z]{32,}",
    "Notion": r"ntn_[0-9A-Za-z]{36,}",
    "npm": r"npm_[0-9A-Za-z]{36,}",
    "OpenAI, Anthropic, OpenRouter, DeepSeek": r"sk-[\w-]{21,}",
    "Perplexity": r"pplx-[0-9A-Za-z]{32,}",
    "PyPI": r"pypi-AgE[\w-]{40,}",
    "SendGrid": r"SG\.[\w-]{16,32}\.[\w-]{16,}",
    "Sentry": r"sntry[su]_[\w+/=-]{40,}",
    "Shopify": r"shp(?:at|ca|pa|ss)_[0-9A-Fa-f]{32}",
    "Slack": r"xox[a-z]-[0-9A-Za-z-]{19,}|xapp-[0-9A-Za-z-]{19,}",
    "Stripe": r"[rs]k_(?:live|test)_[0-9A-Za-z]{16,}|whsec_[0-9A-Za-z+/=]{24,}",
    "Tavily": r"tvly-[\w-]{24,}",
    "Vault": r"hv[bs]\.[\w-]{24,}",
    "xAI": r"xai-[0-9A-Za-z]{40,}",
}
# A token starts a word, or follows an escape sequence that ends in a letter or a digit.
_TOKEN = re.compile(
    r"(?:(?<![0-9A-Za-z])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|(?<=[\[;0-9][0-9]m))"
    f"(?:{'|'.join(TOKEN_FORMATS.values())})",
    re.ASCII,
)
_WEBHOOK = re.compile(
    r"(?:hooks\.slack\.com/services/\w+/\w+|discord(?:app)?\.com/api/webhooks/\d+)/([\w-]{20,})",
    re.ASCII,
)
_SERVE_PATH_KEY = re.compile(r"/key-([0-9a-f]{32})")

_KEY_HEADER = re.compile(r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
# Between two lines of a key: whitespace, an escape sequence, string syntax or a PEM header field.
_KEY_SEPARATOR = (
    r"(?:\\++(?:u[0-9A-Fa-f]{4}|x[0-9A-Fa-f]{2}|[a-z/])"
    r"|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}+|[^0-9A-Za-z+/=-]"
    r"|\+(?=\s))*+"
)
_KEY_LINE = re.compile(
    rf"{_KEY_SEPARATOR}([0-9A-Za-z+/=]{{16,}}+"
    rf"|[0-9A-Za-z+/=]++(?={_KEY_SEPARATOR}(?:=\S{{4}}\s+)?-----END)"
    r"|(?:[0-9A-Za-z+/=]{4})++(?=\s*\Z))"
)
_KEY_CONTINUATION = re.compile(rf"{_KEY_SEPARATOR}\Z")

# A negative lookaround or a possessive quantifier only excludes matches, so a prefilter omits it.
_UNSUPPORTED_SYNTAX = re.compile(r"\(\?<?![^)]*\)|(?<=\})\+")
_PREFILTER_PATTERN = "|".join(
    [*TOKEN_FORMATS.values(), _WEBHOOK.pattern, _SERVE_PATH_KEY.pattern, _KEY_HEADER.pattern]
)
has_format_candidate = compile_prefilter(_UNSUPPORTED_SYNTAX.sub("", _PREFILTER_PATTERN))
"""Returns False for a text in which `find_formats` would find nothing."""


def find_formats(text: str, is_document: bool) -> list[Span]:
    """Find tokens, webhook URLs and private keys.

    Args:
        text: The text to search.
        is_document: Whether to skip the path key of `kit.serve`, which expires with its kernel.

    Returns:
        The spans of the credentials.
    """
    if not has_format_candidate(text):
        return []
    spans = []
    for match in _TOKEN.finditer(text):
        token = match[0]
        # The test excludes names such as sk-learn-pipeline-tutorial, and ghp_xxxx... in a README.
        if token.isupper() or _is_random(token[4:]):
            spans.append(Span(match.start(), match.end(), token))
    url_patterns = [_WEBHOOK] if is_document else [_WEBHOOK, _SERVE_PATH_KEY]
    for pattern in url_patterns:
        spans += [Span(*match.span(1), match[1]) for match in pattern.finditer(text)]
    return spans + find_private_keys(text)[0]


def find_private_keys(text: str, is_start_in_key: bool = False) -> tuple[list[Span], bool]:
    """Find the Base64 lines of PEM private keys.

    Args:
        text: The text to search, which may be one part of a stream.
        is_start_in_key: Whether the previous part of the stream ended inside a key.

    Returns:
        One span for each line, and whether `text` ends inside a key.
    """
    start_offsets = [0] if is_start_in_key else []
    start_offsets += [header.end() for header in _KEY_HEADER.finditer(text)]
    spans = []
    is_end_in_key = False
    for offset in start_offsets:
        line = _KEY_LINE.match(text, offset)
        while line:
            spans.append(Span(*line.span(1), line[1]))
            offset = line.end()
            line = _KEY_LINE.match(text, offset)
        is_end_in_key = _KEY_CONTINUATION.match(text, offset) is not None
    return spans, is_end_in_key


def _is_random(body: str) -> bool:
    is_mixed_case = not body.islower() and not body.isupper()
    return is_mixed_case or is_probable_credential(body)
