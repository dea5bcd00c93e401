"""Classification of values: credential, placeholder or non-secret text."""

import base64
import re

from mcp_kit.protocol.masking.names import Sensitivity, classify_name
from mcp_kit.protocol.masking.spans import MASK_PATTERN, Span

MIN_CREDENTIAL_LENGTH = 8
MIN_RANDOM_LENGTH = 16

AUTH_SCHEME = re.compile(r"(?i:bearer|basic|dpop|token|digest|negotiate|ntlm|apikey|bot) +(?=\S)")
_LETTER = re.compile(r"[A-Za-z]")
_DIGIT = re.compile(r"[0-9]")
_NOT_CREDENTIAL = re.compile(r"\s|://|\[masked-|^[~.]{0,2}/[\w.-]*[a-z]{3}/|^[A-Za-z]:\\|^#/")
_REFERENCE = re.compile(r"\$\{[^{}]*\}|\$\{\{[^{}]*\}\}|[.*…•]*|(?i:true|false|null|none|bearer ?)")
_EXAMPLE = re.compile(
    r"(?i)made.?up|example|placeholder|change.?me|dummy|fake|(?<![a-z])(?:your|test|demo)(?![a-z])"
    r"|x{6}|\.\.\.|\*\*\*|[{}<>]"
)


def is_probable_credential(value: str) -> bool:
    """Return whether a value resembles a credential.

    Args:
        value: The decoded value.

    Returns:
        True if `value` is unlikely to be a word, a number, a path or a protocol constant.
    """
    if len(value) < MIN_CREDENTIAL_LENGTH or _NOT_CREDENTIAL.search(value):
        return False
    if has_letter_and_digit(value):
        return True
    uppercase_ratio = sum(map(str.isupper, value)) / len(value)
    return len(value) >= MIN_RANDOM_LENGTH and 0.25 <= uppercase_ratio <= 0.75


def is_probable_real_credential(value: str) -> bool:
    """Return whether a value resembles a credential that is not an example.

    Args:
        value: The decoded value.

    Returns:
        The result of `is_probable_credential`, except False for values such as `your-key-123`.
    """
    return is_probable_credential(value) and not _EXAMPLE.search(value)


def has_letter_and_digit(value: str) -> bool:
    """Return whether a value mixes letters and digits.

    Args:
        value: The text to test.

    Returns:
        True if `value` contains both an ASCII letter and a digit.
    """
    return bool(_DIGIT.search(value) and _LETTER.search(value))


def decode_base64_text(value: str) -> str:
    """Decode Base64 that encodes UTF-8 text.

    Args:
        value: The possibly encoded value.

    Returns:
        The text, or "" if `value` is not Base64 or does not encode UTF-8.
    """
    try:
        return base64.b64decode(value, validate=True).decode()
    except ValueError:
        return ""


def find_named_value(value: str, sensitivity: Sensitivity, is_document: bool = False) -> list[Span]:
    """Find the secret in the complete value of a field, header or variable.

    Args:
        value: The decoded value.
        sensitivity: The classification of its name.
        is_document: Whether to accept only values that resemble real credentials.

    Returns:
        At most one span. It excludes an authentication scheme such as `Bearer`.
    """
    if sensitivity is Sensitivity.NONE:
        return []
    scheme = AUTH_SCHEME.match(value)
    start = scheme.end() if scheme else 0
    secret = value[start:]
    if _REFERENCE.fullmatch(secret) or not MASK_PATTERN.sub("", secret).strip():
        return []
    if is_document and not is_probable_real_credential(secret):
        return []
    if sensitivity is Sensitivity.SECRET:
        return [Span(start, len(value), secret)]
    is_credential = is_probable_credential(secret)
    if sensitivity is Sensitivity.POSSIBLE and not is_credential:
        return []
    is_searchable = is_credential or scheme is not None or len(secret) >= MIN_RANDOM_LENGTH
    return [Span(start, len(value), secret, is_searchable)]


def classify_option(argument: str) -> Sensitivity:
    """Classify a command-line option by its name.

    Args:
        argument: One command-line argument, such as `--token`.

    Returns:
        The sensitivity of the argument that follows it.
    """
    if not argument.startswith("-") or "=" in argument or " " in argument:
        return Sensitivity.NONE
    if argument == "--key":
        return Sensitivity.POSSIBLE
    if argument.startswith("--no-"):
        return Sensitivity.NONE
    return classify_name(argument)
