"""Parses an arithmetic question into expression trees.

A question is accepted only if the grammar derives all of it in exactly one way. Phrases that
readers interpret differently ("2 + 3!", "50 + 10%", "negative 3 squared", "the square root of 16
plus 9", "10 divided by 1/2") are deliberately absent from the grammar.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, lru_cache

from lark import Lark, Token, Tree, UnexpectedInput

MAX_QUESTION_LENGTH = 500
MAX_TOKEN_COUNT = 100

UNITS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
TEENS = (
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
)
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
WORD_VALUES = {
    "a": 1,
    **{word: value for value, word in enumerate(("zero", *UNITS, *TEENS))},
    **{word: 10 * value for value, word in enumerate(TENS, start=2)},
}
SCALE_EXPONENTS = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9}

# An alias such as `-> add` is the name of a calculator tool, or a case of `_build_expression`.
GRAMMAR = rf"""
start: "please"? first_clause (_separator next_clause)* (_COMMA? "please")? "="? ("?" | ".")?
_separator: _punctuation | _punctuation? "and" | then
then: (_punctuation | ".")? "and"? "then" _COMMA?
_punctuation: _COMMA | ";"

?first_clause: query | command | first_command
?next_clause: query | command | step
query: _query_prefix? calculation
_query_prefix: "what" ("is" | "are") | "what's" | "how" "much" "is"
    | "calculate" | "compute" | "evaluate" | "find" | "work" "out"

?command: "add" argument "to" argument                        -> add
    | ("subtract" | "take") argument "from" argument          -> subtract_from
    | "multiply" argument "by" argument                       -> multiply
    | "divide" argument "by" argument                         -> divide
    | "raise" argument _to_the_power argument                 -> power
    | "take" "the" "square" "root" "of" argument              -> square_root
    | "square" argument                                       -> square
    | "double" argument                                       -> double
    | "halve" argument                                        -> halve
?first_command: "add" argument "and" argument                 -> add
    | "multiply" argument "and" argument                      -> multiply
    | "(" calculation ")"
?step: implied ("add" | "plus") argument                      -> add
    | implied ("subtract" | "minus" | "take" "away") argument -> subtract
    | implied ("multiply" "by" | _times) argument             -> multiply
    | implied ("divide" | "divided") "by" argument            -> divide
    | implied "raise" _to_the_power argument                  -> power
    | implied "take" "the" "square" "root"                    -> square_root
implied:                                                      -> previous

// Operators in symbols and operators in words cannot be mixed without parentheses.
?calculation: addition | multiplication | exponentiation | function
    | _MINUS (exponentiation | group)                         -> negate
    | word_addition | word_multiplication | word_power | phrase | phrase_operation
    | operand "over" argument                                 -> divide

?sum: addition | product
?addition: sum "+" product                                    -> add
    | sum _MINUS product                                      -> subtract
?product: multiplication | factor
?multiplication: product ("*" | "×" | _LETTER_X) factor       -> multiply
    | product ("/" | "÷") factor                              -> divide
?factor: exponentiation | atom
    | _MINUS factor                                           -> negate
?exponentiation: atom ("^" | "**") factor                     -> power

?word_sum: word_addition | word_product
?word_addition: word_sum "plus" right_product                 -> add
    | word_sum "minus" right_product                          -> subtract
?right_product: word_product | minus_number
?word_product: word_multiplication | word_factor
?word_multiplication: word_product _times right_factor        -> multiply
    | word_product "divided" "by" right_factor                -> divide
?right_factor: word_factor | minus_number
?word_factor: word_power | operand
?word_power: atom "raised"? _to_the_power argument            -> power
    | atom "squared"                                          -> square
    | atom "cubed"                                            -> cube
_times: "times" | "multiplied" "by"
_to_the_power: "to" "the" "power" "of"?

// No operator may follow a phrase, because the end of its last argument would be ambiguous.
?phrase: "the"? "square" "root" "of" argument                 -> square_root
    | "the"? "sum" "of" argument "and" argument               -> add
    | "the"? "product" "of" argument "and" argument           -> multiply
    | "half" "of" argument                                    -> halve
    | percentage "of" argument                                -> multiply
?phrase_operation: operand "plus" phrase                      -> add
    | operand "minus" phrase                                  -> subtract
    | operand _times phrase                                   -> multiply
    | operand "divided" "by" phrase                           -> divide
percentage: number ("%" | "percent" | "per" "cent")

?argument: operand | minus_number
?minus_number: "minus" number                                 -> negate
?operand: atom
    | (_MINUS | "negative") number                            -> negate
?atom: number | group | function
    | ("it" | "that" | "the" "result")                        -> previous
?group: "(" (calculation | number | negative_number | group) ")"
?negative_number: (_MINUS | "negative" | "minus") number      -> negate
?function: "sqrt" group                                       -> square_root

number: DIGITS (HUNDRED | THOUSAND | MILLION | BILLION)?      -> digits
    | A (HUNDRED _remainder? | THOUSAND | MILLION | BILLION)  -> words
    | (ZERO | _below_trillion) (POINT (ZERO | UNIT)+)?        -> words
_below_trillion: _below_billion | _below_thousand BILLION (_below_billion | "and" _below_hundred)?
_below_billion: _below_million | _below_thousand MILLION (_below_million | "and" _below_hundred)?
_below_million: _below_thousand | _below_thousand THOUSAND (_below_thousand | "and" _below_hundred)?
_below_thousand: _below_hundred | UNIT HUNDRED _remainder?
_remainder: "and"? _below_hundred
_below_hundred: UNIT | TEEN | TENS (_HYPHEN? UNIT)?

DIGITS: /(([1-9][0-9]{{0,2}}(,[0-9]{{3}})+|[1-9][0-9]*|0)(\.[0-9]+)?|\.[0-9]+)(e[+-]?[0-9]{{1,3}})?/
UNIT: /\b({"|".join(UNITS)})\b/
TEEN: /\b({"|".join(TEENS)})\b/
TENS: /\b({"|".join(TENS)})\b/
A: "a"
ZERO: "zero"
POINT: "point"
HUNDRED: "hundred"
THOUSAND: "thousand"
MILLION: "million"
BILLION: "billion"
_COMMA: /,(?![0-9])/
_HYPHEN: /(?<=ty)-(?=[a-z])/
_MINUS: /(?<![a-z])[-\u2212](?![a-z])/
_LETTER_X: /(?<!\b0)x/
%ignore /\s+/
"""


@dataclass(frozen=True)
class Operation:
    """One call of a calculator tool.

    Attributes:
        tool_name: The tool to call.
        operands: The expressions whose values are its arguments, in order.
    """

    tool_name: str
    operands: tuple["Expression", ...]


Expression = Decimal | Operation

CONSTANT_OPERATIONS = {
    "square": ("power", 2),
    "cube": ("power", 3),
    "double": ("multiply", 2),
    "halve": ("divide", 2),
    "negate": ("multiply", -1),
}


class UnsupportedQuestionError(ValueError):
    """The question has no complete parse, or more than one."""


@lru_cache(maxsize=32)
def parse_question(question: str) -> tuple[Expression, ...]:
    """Parse a whole arithmetic question.

    Args:
        question: Arithmetic in symbols or in English words.

    Returns:
        One expression for each result that `question` requests.

    Raises:
        UnsupportedQuestionError: Part of `question` is outside the grammar, it is ambiguous, or
            it exceeds `MAX_QUESTION_LENGTH` or `MAX_TOKEN_COUNT`.
    """
    if len(question) > MAX_QUESTION_LENGTH:
        raise UnsupportedQuestionError(f"question exceeds {MAX_QUESTION_LENGTH} characters")
    text = question.lower().replace("’", "'")
    # This bounds the depth of the tree, and so of the recursion over it.
    if len(re.findall(r"[0-9]+|[a-z]+|\S", text)) > MAX_TOKEN_COUNT:
        raise UnsupportedQuestionError(f"question exceeds {MAX_TOKEN_COUNT} tokens")
    try:
        tree = _create_parser().parse(text)
    except UnexpectedInput:
        raise UnsupportedQuestionError("question is outside the grammar") from None
    if any(tree.find_data("_ambig")):
        raise UnsupportedQuestionError("question has more than one parse")
    return _combine_clauses(_get_subtrees(tree))


@cache
def _create_parser() -> Lark:
    return Lark(GRAMMAR, lexer="basic", ambiguity="explicit", maybe_placeholders=False)


def _get_subtrees(tree: Tree[Token]) -> list[Tree[Token]]:
    return [child for child in tree.children if isinstance(child, Tree)]


def _combine_clauses(clauses: list[Tree[Token]]) -> tuple[Expression, ...]:
    """Accept either a list of independent clauses, or a chain in which each uses the previous."""
    first_clause, *remaining_clauses = clauses
    expressions = [_build_expression(first_clause, None)]
    is_chain = any(
        clause.data == "then" or _has_previous_reference(clause) for clause in remaining_clauses
    )
    for clause in remaining_clauses:
        if clause.data == "then":
            continue
        if is_chain:
            if not _has_previous_reference(clause):
                raise UnsupportedQuestionError("a step ignores the previous result")
            expressions = [_build_expression(clause, expressions[0])]
            continue
        # "Add 2 and 3 and 4 times 5" could be one sum or two.
        if (clause.data == "query") != (first_clause.data == "query"):
            raise UnsupportedQuestionError("question mixes commands and expressions")
        expressions.append(_build_expression(clause, None))
    return tuple(expressions)


def _has_previous_reference(clause: Tree[Token]) -> bool:
    reference_count = len(list(clause.find_data("previous")))
    if reference_count > 1:
        raise UnsupportedQuestionError("a step refers to the previous result more than once")
    return reference_count == 1


def _build_expression(tree: Tree[Token], previous: Expression | None) -> Expression:
    operands = tuple(_build_expression(child, previous) for child in _get_subtrees(tree))
    words = [str(child) for child in tree.children if isinstance(child, Token)]
    match tree.data, operands:
        case "previous", _:
            if previous is None:
                raise UnsupportedQuestionError("there is no previous result to refer to")
            return previous
        case "digits", _:
            exponent = sum(SCALE_EXPONENTS[word] for word in words[1:])
            return _shift_decimal_point(Decimal(words[0].replace(",", "")), exponent)
        case "words", _:
            return _parse_number_words(words)
        case "query", (expression,):
            return expression
        case "percentage", (Decimal() as number,):
            return _shift_decimal_point(number, -2)
        case "negate", (Decimal() as number,):
            return number.copy_negate()
        case "subtract_from", _:
            return Operation("subtract", operands[::-1])
    if tree.data in CONSTANT_OPERATIONS:
        tool_name, constant = CONSTANT_OPERATIONS[tree.data]
        return Operation(tool_name, (*operands, Decimal(constant)))
    return Operation(str(tree.data), operands)


def _shift_decimal_point(number: Decimal, digit_count: int) -> Decimal:
    """Multiply by a power of ten. Unlike `Decimal.scaleb`, this never rounds."""
    sign, digits, exponent = number.as_tuple()
    return Decimal((sign, digits, int(exponent) + digit_count))


def _parse_number_words(words: list[str]) -> Decimal:
    """Evaluate number words whose order the grammar has validated."""
    point_index = words.index("point") if "point" in words else len(words)
    total = 0
    group = 0
    for word in words[:point_index]:
        if word == "hundred":
            group *= 100
        elif word in SCALE_EXPONENTS:
            total += group * 10 ** SCALE_EXPONENTS[word]
            group = 0
        else:
            group += WORD_VALUES[word]
    fraction = "".join(str(WORD_VALUES[word]) for word in words[point_index + 1 :])
    return Decimal(f"{total + group}.{fraction}")
