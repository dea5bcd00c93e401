"""Checks for lesson 00: a first tool."""

import string
from itertools import product

from mcp_kit.grading import CheckFailedError, Submission, check, create_random

from .random_words import generate_words

SEPARATORS = [" ", "\t", "\n", "\r\n", "\r", "     ", "\t\t", "\n\n", " \t\n "]
SYMBOLS = [*string.punctuation, *"aI7é日—’。🙂"]
JSON_TEXTS = ["null", '["one two", 3]']
# Code that normalizes or parses its input treats each of these texts specially.
UNUSUAL_TEXTS = [
    '" spaced " "in quotes" (in brackets) <b class="x">tag</b>',
    "1 000 and 3.14 in camelCase a\\nb 日本語 " + "x" * 300,
]


def assert_word_count(submission: Submission, text: str, cause: str) -> None:
    """Assert that the tool returns the number of words in `text`."""
    submission.call_tool("count_words", text=text).assert_value(len(text.split()), cause)


def assert_word_counts(submission: Submission, texts: list[str], cause: str) -> None:
    """Assert the word count of all `texts` in one request, and report the first one that fails."""
    try:
        assert_word_count(submission, " ".join(texts), cause)
    except CheckFailedError:
        for text in texts:
            assert_word_count(submission, text, cause)
        raise


@check("first_tool", "offers count_words as a tool")
def check_tool_is_listed(submission: Submission) -> None:
    submission.get_parameter_schema("count_words", "text")


@check("first_tool", "counts the words of a sentence")
def check_words_are_counted(submission: Submission) -> None:
    cause = "Your tool received the call. Split the text into words, and return how many there are."
    submission.call_tool("count_words", text="every message is real JSON").assert_value(5, cause)

    cause = "Only whitespace separates words. Punctuation and digits are parts of words."
    submission.call_tool("count_words", text="don't stop").assert_value(2, cause)
    submission.call_tool("count_words", text="A well-known café: 1,000 & 2").assert_value(6, cause)

    cause = "Count every word of the text, including a word that is repeated."
    submission.call_tool("count_words", text="to be or not to be").assert_value(6, cause)

    cause = "Any sequence of characters between whitespace is one word, in a text of any length."
    for text in JSON_TEXTS:
        word_count = len(text.split())
        response = submission.call_tool("count_words", text=text)
        if response.failed:
            failure = response.create_failure(str(word_count))
            failure.cause += "\nWithout the type hint `text: str`, the SDK parses JSON in a text."
            raise failure
        response.assert_value(word_count, cause)
    for text in ("...", "7"):
        assert_word_count(submission, text, cause)

    generator = create_random("first_tool")
    texts = [*UNUSUAL_TEXTS, *(f"a{symbol}B {symbol}" for symbol in SYMBOLS)]
    texts.append(" ".join(generate_words(generator, 4) * generator.randint(3000, 3500)))
    texts.append("Is this the end ?!")
    assert_word_counts(submission, texts, cause)


@check("first_tool", "handles extra spaces, tabs, line breaks and an empty text")
def check_extra_whitespace_is_ignored(submission: Submission) -> None:
    cause = (
        '`split(" ")` splits the text at every single space. '
        "`split()` splits it at any sequence of spaces, tabs and line breaks."
    )
    for text, word_count in [(" one   two\nthree ", 3), ("", 0), (" \n ", 0), ("one\ttwo", 2)]:
        submission.call_tool("count_words", text=text).assert_value(word_count, cause)

    cause = "Any whitespace ends a word, whichever characters are before it and after it."
    first_word, second_word = generate_words(create_random("first_tool whitespace"), 2)
    whitespace = "".join(SEPARATORS)
    for text in (whitespace, whitespace.join(["", first_word, second_word, ""])):
        assert_word_count(submission, text, cause)
    texts = ["well-\nknown", *(f"{first_word}{separator}{second_word}" for separator in SEPARATORS)]
    for template in ("{word}{symbol}{separator}{word}", "{word}{separator}{symbol}{word}"):
        phrases = [
            template.format(word=first_word, symbol=symbol, separator=separator)
            for symbol, separator in product(SYMBOLS, SEPARATORS)
        ]
        texts.append(" ".join(phrases))
    assert_word_counts(submission, texts, cause)
