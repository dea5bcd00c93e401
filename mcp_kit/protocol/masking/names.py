"""Classification of field, header, option and variable names."""

import re
from enum import IntEnum
from functools import lru_cache

MAX_NAME_LENGTH = 200

# Every name above `Sensitivity.NONE` contains one of these in lower case.
NAME_KEYWORDS = (
    *("token", "secret", "pass", "pwd", "key", "credential", "cookie", "auth", "bearer", "jwt"),
    *("session", "signature", "verifier", "assertion", "requeststate", "pat"),
)


def parse_word_set(words: str) -> frozenset[str]:
    """Parse a word list.

    Args:
        words: Words separated by whitespace.

    Returns:
        The set of the words.
    """
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A suffix match also covers names with no word boundary, such as PGPASSWORD.
_SECRET_NOUN = re.compile(
    r"(?:token|secrets?|pass(?:words?|wd|phrase|code)|credentials?|cookies?|authorization"
    r"|(?:api|access|secret|private)keys?|^jwt|^bearer)$"
)
_SECRET_PHRASE = re.compile(
    r"(?:^| )(?:(?:api|access|secret|private|signing|encryption|master|licen[cs]e|client|app"
    r"|account|auth|session|subscription|ssh|service|admin|consumer|shared|hmac) keys?"
    r"|(?:api|access|refresh|auth|bearer) tokens|pass (?:word|phrase|code)"
    r"|(?:db|database|user|admin|root|smtp|mail|ftp|redis|mysql|proxy) (?:pass|pwd)"
    r"|code verifier|client assertion|mcp session id|x auth|basic auth|git(?:hub|lab) pat)$"
)
_POSSIBLE_NOUNS = frozenset({"key", "keys", "auth", "pass", "pwd", "signature"})
# Suffixes that do not change a secret noun's sensitivity: password_confirmation, TOKEN_PROD.
_VARIANT_WORDS = parse_word_set(
    """value string str text plain plaintext raw hash hex base b pem json header confirm
    confirmation again old new prod production dev staging test live v"""
)
# Final words that make the value metadata of a secret: token_type, password_file.
_METADATA_WORDS = parse_word_set(
    """type types url uri endpoint name names id ids count limit length size file path dir
    directory method methods supported server servers expiry expires expiration at in ttl
    lifetime timeout seconds hint policy enabled required format scope scopes prefix usage budget
    env var variable field label mode provider issuer audience algorithm alg version address"""
)
# Words that make the noun after them non-sensitive: progressToken, SORT_KEY.
_NON_SECRET_QUALIFIERS = parse_word_set(
    """progress page next prev previous continuation pagination cursor sync cancel cancellation
    idempotency max min num per eos bos pad unk stop sort cache primary foreign partition public
    publishable object row index group lookup routing project issue hot"""
)
_BOOLEAN_WORDS = frozenset({"has", "is", "use", "allow", "require", "requires", "include", "show"})
# These also name non-secret values, such as a tokenizer's output.
_AMBIGUOUS_NAMES = frozenset({"token", "cookie", "cookies", "requeststate"})


class Sensitivity(IntEnum):
    """The likelihood that a name's value is a secret."""

    NONE = 0
    POSSIBLE = 1
    """The value is a secret if it resembles a credential."""
    AMBIGUOUS = 2
    """The value is masked, but if it is a single word, its other occurrences are not."""
    SECRET = 3


def is_secret_name(name: str) -> bool:
    """Return whether a field, header, option or variable called `name` contains a secret.

    Args:
        name: A name in any convention, such as `github_token`, `dbPassword` or `X-API-Key`.

    Returns:
        False for names that only resemble one, such as `progressToken`, `maxTokens`,
        `token_type` and `secretary`.
    """
    return classify_name(name) >= Sensitivity.AMBIGUOUS


@lru_cache(maxsize=4096)
def classify_name(name: str) -> Sensitivity:
    """Classify a name by its last words.

    Args:
        name: The name of a field, header, option or variable.

    Returns:
        The sensitivity of a value that is stored under `name`.
    """
    name = name[-MAX_NAME_LENGTH:]
    if name == "PWD":  # the working directory
        return Sensitivity.NONE
    if name.lower() in _AMBIGUOUS_NAMES:
        return Sensitivity.AMBIGUOUS
    words = [word.lower() for word in _WORD.findall(name)]
    while len(words) > 1 and words[-1] in _VARIANT_WORDS:
        words.pop()
    if not words or words[0] in _BOOLEAN_WORDS:
        return Sensitivity.NONE
    if _SECRET_PHRASE.search(" ".join(words)):
        return Sensitivity.SECRET
    noun = words[-1]
    qualifier = words[-2] if len(words) > 1 else ""
    if noun in _METADATA_WORDS or qualifier in _BOOLEAN_WORDS:
        return Sensitivity.NONE
    if noun in ("token", "key", "keys") and qualifier in _NON_SECRET_QUALIFIERS:
        return Sensitivity.NONE
    if _SECRET_NOUN.search(noun):
        return Sensitivity.NONE if noun == "progresstoken" else Sensitivity.SECRET
    if noun in ("key", "keys") and not qualifier:
        return Sensitivity.NONE
    has_secret_noun = any(map(_SECRET_NOUN.search, words)) or "api key" in " ".join(words)
    if not has_secret_noun and noun not in _POSSIBLE_NOUNS:
        return Sensitivity.NONE
    is_environment_variable = name.isupper() and len(words) > 1
    return Sensitivity.SECRET if is_environment_variable else Sensitivity.POSSIBLE
