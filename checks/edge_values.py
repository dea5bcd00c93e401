"""Generated values that expose code which strips, truncates, normalizes or drops its input."""

from random import Random

from mcp_kit.grading import JsonObject

from .random_words import generate_word

# This length exceeds the limits at which code usually truncates a text.
LONG_TEXT_LENGTH = 21_000
# A lenient parser repairs these texts, but none of them is valid JSON.
MALFORMED_JSON_OBJECTS = ['{"a": 1,}', "```json\n{}\n```", "Arguments: {}", "{a: 1}", '{"a": "\n"}']


def generate_line(generator: Random) -> str:
    """Generate one line with outer spaces, mixed case, quotes, escapes and non-ASCII letters."""
    return f" {generate_word(generator).title()}  Café 数 'a' \"B\" \\n {{0}} 5% <&> #e\u0301. "


def generate_text(generator: Random) -> str:
    """Generate several lines, including a blank one and a duplicate, with outer line breaks."""
    line = generate_line(generator)
    return f"\n{line}\n\n\t{line}\n{line}\n"


def generate_long_text(generator: Random) -> str:
    """Generate a text of more than `LONG_TEXT_LENGTH` characters that has a unique last word."""
    text = generate_text(generator)
    return text * (LONG_TEXT_LENGTH // len(text) + 1) + generate_word(generator)


def generate_arguments(generator: Random) -> JsonObject:
    """Generate a JSON object with every type of value, including each falsy value."""
    return {
        "none": None,
        "off": False,
        "zero": 0,
        "blank": "",
        "digits": "007",
        "Items": [2, 1, 1, None, []],
        "_options": {"on": True, "ratio": -1.5, "extra": {}, "none": None},
        "name": "import os; eval('true')",
        generate_word(generator): generate_line(generator),
    }


def generate_ids(generator: Random) -> list[int | str]:
    """Generate JSON-RPC ids that differ only in type, sign, case or surrounding spaces."""
    number = generator.randint(2, 999)
    word = generate_word(generator)
    return [0, "", number, -number, str(number), 2**53 - 1, word, word.upper(), f" {word} "]


def list_similar_names(name: str) -> list[str]:
    """List names that match `name` only in a comparison that is not exact."""
    return [name.swapcase(), name[:-1], name[1:], f"{name}s", f"my_{name}", f"my.{name}"]
