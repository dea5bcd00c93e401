"""Fast tests that exclude most text before a detector's own patterns run."""

from collections.abc import Callable

from pydantic_core import SchemaValidator, core_schema


def compile_prefilter(pattern: str) -> Callable[[str], bool]:
    """Compile a search that tests all the alternatives of a pattern in one pass.

    It uses pydantic's regex engine, which is an automaton. `re` tries each alternative at each
    offset, which is slow on a long text.

    Args:
        pattern: An ASCII pattern in the syntax of Rust's `regex` crate, which has no lookaround.

    Returns:
        A function that returns whether `pattern` matches anywhere in a text, in which each
        non-ASCII character is read as "?".
    """
    validator = SchemaValidator(core_schema.str_schema(pattern=f"(?-u){pattern}"))

    def has_match(text: str) -> bool:
        # The validator rejects a string with a lone surrogate, whether or not it matches.
        ascii_text = text if text.isascii() else text.encode("ascii", "replace")
        return validator.isinstance_python(ascii_text)

    return has_match
