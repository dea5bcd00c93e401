"""Lenient validation of free text, such as an error's reason, a description or an instruction.

No keyword list covers every valid wording, so only text that certainly has no information fails.
"""

import json
import re
from collections.abc import Iterable

TOOL_ERROR_PREFIX_PATTERN = re.compile(r"^Error executing tool [^:]*:?")
_WORD_PATTERN = re.compile(r"[^\W_]+")
# These scripts have no spaces between words: Thai, Lao, Myanmar, Khmer, Japanese and Chinese.
_UNSPACED_SCRIPT_PATTERN = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
# These words and phrases report a failure, but not its cause.
_GENERIC_TEXT_PATTERN = re.compile(
    r"\b(an?|the|this|is|was|to|(tool)?error|exception|occurred|unexpected|tool|call|failed|failure"
    r"|invalid|bad|(input|argument|parameter|value|request)s?|something went wrong|sorry|oops"
    r"|unable|can(not|'t)|could( not|n't)|todo|fixme|tbd)\b"
)


def is_informative(text: str, inputs: Iterable[str] = (), *, min_word_count: int = 1) -> bool:
    """Return whether `text` can be an explanation, in any wording and in any language.

    Args:
        text: The text to validate. The SDK's prefix of a tool error is ignored.
        inputs: Strings that add no information if `text` repeats them, such as the arguments of
            the call. They match whole words in any case, also in their escaped forms.
        min_word_count: The minimum number of words in `text`. A reason can be as short as "Empty
            list", so increase it only if the task requires a sentence.

    Returns:
        False if `text` has fewer than `min_word_count` words, or has only generic words and
        `inputs`. Otherwise True.
    """
    text = TOOL_ERROR_PREFIX_PATTERN.sub("", text).lower()
    is_too_short = len(_WORD_PATTERN.findall(text)) < min_word_count
    if is_too_short and not _UNSPACED_SCRIPT_PATTERN.search(text):
        return False
    input_forms = {
        form.lower()
        for value in inputs
        for form in (value, repr(value)[1:-1], json.dumps(value)[1:-1])
    }
    # One form can contain another, so the longest is removed first.
    for form in sorted(input_forms, key=lambda form: (-len(form), form)):
        if form and form in text:
            text = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", " ", text)
    return bool(_WORD_PATTERN.search(_GENERIC_TEXT_PATTERN.sub(" ", text)))
