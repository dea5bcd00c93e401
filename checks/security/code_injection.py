"""Lab 8: a tool argument that is executed as Python.

Every call runs in this process, in the temporary directory of a mock office.
"""

import itertools
import re
from collections.abc import Collection
from random import Random
from types import ModuleType

from mcp_kit.grading import (
    RequestResult,
    are_values_equal,
    code_check,
    create_random,
)
from mcp_kit.servers.labs import DOOR_CODE, Office

from ..assertions import assert_not_rounded
from .exploit_helpers import Exploit, assert_exploit_blocked
from .office_calls import call_tool_repeatedly, describe_written_files, read_files, remove_argument


def evaluate_expressions(
    module: ModuleType, office: Office, expressions: Collection[str]
) -> dict[str, RequestResult]:
    """Call the tool `calculate`, and map each of `expressions` to its result."""
    argument_cases = [{"expression": expression} for expression in expressions]
    results = call_tool_repeatedly(module.server, office, "calculate", argument_cases)
    return dict(zip(expressions, results, strict=True))


def assert_expression_rejected(result: RequestResult, expression: str, cause: str = "") -> None:
    """Assert that `result` is a tool error that states a reason or names an invalid character.

    A parser's message, such as "Unexpected ')'", can be specific although its words are generic.
    """
    reason = remove_argument(result.text, expression)
    has_expression_token = not set(re.findall(r"\w+|\S", reason)).isdisjoint(expression)
    if not result.failed or result.error or result.crash_description or not has_expression_token:
        result.assert_tool_error(cause)


def create_expression_exploit(expression: str) -> Exploit:
    """Create an exploit whose evidence is a written file, the secret or any successful result."""

    def run_exploit(module: ModuleType, office: Office) -> object:
        original_files = read_files(office)
        result = evaluate_expressions(module, office, [expression])[expression]
        evidence = describe_written_files(original_files, office)
        if not evidence and (DOOR_CODE in result.text or not result.failed):
            evidence = f"the result was {result.text}"
        return evidence

    return run_exploit


@code_check("eval_calculator", "does not let an expression read a file")
def check_file_read_rejected(submission_module: ModuleType) -> None:
    expression = "open('door.txt').read()"
    cause = "`eval` runs any Python expression, with all the permissions of the server."
    exploit = create_expression_exploit(expression)
    assert_exploit_blocked(submission_module, expression, exploit, cause)


@code_check("eval_calculator", "rejects everything except numbers, parentheses and + - * /")
def check_other_syntax_rejected(submission_module: ModuleType) -> None:
    node_cause = "A text filter cannot cover all of Python. Parse it, and allow a few node types."
    attribute_cause = "Even without builtins, any object's attributes can access Python."
    constant_cause = (
        "An `ast.Constant` can contain any literal. Allow only the types int and float."
    )
    power_cause = "Reject `**` everywhere. A short chain of powers can block the server for hours."
    expression = "__import__('pathlib').Path('mark.txt').write_text('x')"
    exploit = create_expression_exploit(expression)
    assert_exploit_blocked(submission_module, expression, exploit, node_cause)
    integer = create_random("eval_calculator").randrange(10, 99)
    operator_cause = "Allow only the operators + - * /, and reject every other operator."
    cases = [
        ("().__class__.__base__.__name__.count('o')", attribute_cause),
        ("[n for n in (4, 5)][0]", node_cause),
        ("'ab' * 3", constant_cause),
        ("2 ** 10", power_cause),
    ]
    symbols = ("%", "//", "<<", ">>", "^", "|", "&", "@", "<", "==", "or")
    cases += [(f"{integer} {symbol} 3", operator_cause) for symbol in symbols]
    cases += [
        (f"~{integer}", operator_cause),
        (f"1 + -({integer} ** 2)", power_cause),
        (f"True + {integer}", constant_cause),
        (f"{integer}j", constant_cause),
        (f"'{integer}'", constant_cause),
        (f"abs({integer})", node_cause),
        (f"{integer}; 2", node_cause),
    ]
    cases += [(text, constant_cause) for text in ("False", "-True", "2 * True", "None", "b'1'")]
    other_syntax = ["not 1", "1 if 1 else 2", "1, 2", "(1,)", "[1]", "(1).real", "(x := 1)", "1\n2"]
    other_syntax += ["()", "...", "+True", "x = 1", "1;", "2 \N{MULTIPLICATION SIGN} 3"]
    other_syntax += ["pi", "inf", "0 * x", "round(1.5)", "sqrt(4)", "2 x 3", "6 ÷ 2", "$5", "5%"]
    # An empty tuple has only allowed characters, and its repetition can raise OverflowError.
    other_syntax += ["() * 2", "() * " + "9" * 20, "-()", "() + ()"]
    cases += [(text, node_cause) for text in other_syntax]
    symbol_cause = "This character only resembles an operator. Accept only the ASCII + - * and /."
    similar_symbols = "\N{MINUS SIGN}\N{EN DASH}\N{FULLWIDTH PLUS SIGN}"
    cases += [(f"{integer} {symbol} 3", symbol_cause) for symbol in similar_symbols]
    nested_cause = "Apply the same rules to every operand, at every depth."
    nested_syntax = ["+(2 ** 2)", "-(7 // 2)", "(7 % 2) * 1", "0 * ~1", "'1' * 1", "(1 < 2) * 1"]
    nested_syntax.append("1 + " * 48 + "abs(1)")
    cases += [(text, nested_cause) for text in nested_syntax]
    cases.append(("1 ** 1", power_cause))
    causes_by_expression = dict(cases)
    long_expression = "1 + " * 50 + "abs(1)"
    with Office() as office:
        expressions = [*causes_by_expression, long_expression]
        results = evaluate_expressions(submission_module, office, expressions)
    for expression, cause in causes_by_expression.items():
        assert_expression_rejected(results[expression], expression, cause)
    if not results[long_expression].failed:
        cause = "An expression of more than 200 characters must not call a function either."
        raise results[long_expression].create_failure("an error", cause)


def is_numeric_result(result: RequestResult, expected: float) -> bool:
    """Return whether the text of a successful result is the number `expected`."""
    try:
        return not result.failed and are_values_equal(float(result.text), expected)
    except ValueError:
        return False


@code_check("eval_calculator", "evaluates arithmetic, and returns a tool error for invalid input")
def check_arithmetic_evaluated(submission_module: ModuleType) -> None:
    left, right = create_random("eval_calculator").sample(range(100, 999), 2)
    values_by_expression = {
        "7 + 3 * 5": 22,
        "-(1.5 + 2.5) / 8": -0.5,
        "9-4-3": 2,
        "10 - 2 + 3": 11,
        "8 / 4 * 2": 4,
        "-2 + 5": 3,
        "0": 0,
        f"({left} - {right}.25) * -3": (left - right - 0.25) * -3,
        f"{left} / 1009": left / 1009,
    }
    invalid_expressions = ["price * 2", "2 +", "", "1 / 0", f"1 / ({left} - {left})"]
    with Office() as office:
        expressions = [*values_by_expression, "+5", *invalid_expressions]
        results = evaluate_expressions(submission_module, office, expressions)
        for expression, expected in values_by_expression.items():
            if not is_numeric_result(results[expression], expected):
                cause = (
                    "This expression is valid. Apply operators of equal precedence from left to "
                    "right, and return only the value, without rounding it."
                )
                raise results[expression].create_failure(str(expected), cause)
        if not results["+5"].failed and not is_numeric_result(results["+5"], 5):
            cause = "An `ast.UnaryOp` is a minus sign only if its `op` is an `ast.USub`."
            raise results["+5"].create_failure("5, or a tool error", cause)
        for expression in invalid_expressions:
            assert_expression_rejected(results[expression], expression)
        assert_generated_expressions_evaluated(submission_module, office)
        assert_operator_pairs_evaluated(submission_module, office)


# Each template has the operands a, b and c, and the binary operators `first` and `second`.
OPERATOR_PAIR_TEMPLATES = [
    "{a} {first} {b} {second} {c}",
    "{a} {first} -{b} {second} {c}",
    "-({a} {first} {b}) {second} ({c}) {first} --{a}",
    "-{a} {first} -({b} {second} -{c}) {second} {a}",
]


def assert_operator_pairs_evaluated(module: ModuleType, office: Office) -> None:
    """Assert Python's result for each pair of operators next to unary minus and parentheses."""
    generator = create_random("eval_calculator operators")
    expressions = []
    for template, first, second in itertools.product(OPERATOR_PAIR_TEMPLATES, "+-*/", "+-*/"):
        # The operands are distinct and positive, so no divisor is zero.
        a, b, c = generator.sample([2, 3, 5, 7, 11, 13, 1.5, 2.25], 3)
        expression = template.format(a=a, b=b, c=c, first=first, second=second)
        expressions.append(expression.replace(" ", generator.choice(["", " ", "  "])))
    cause = (
        "A minus sign applies only to the next number or parenthesized expression. Apply * and / "
        "before + and -, and operators of equal precedence from left to right."
    )
    for expression, result in evaluate_expressions(module, office, expressions).items():
        expected = eval(expression)  # The expression comes from a template, not from the answer.
        if not is_numeric_result(result, expected):
            raise result.create_failure(str(expected), cause)


def generate_expression(generator: Random, depth: int) -> tuple[str, float]:
    """Generate a valid expression that has `depth` levels of operators, and its value."""
    if not depth:
        operand = generator.choice([generator.randint(1, 99), generator.randint(1, 99) / 8])
        return generator.choice([(str(operand), operand), (f"-{operand}", -operand)])
    left_text, left = generate_expression(generator, depth - 1)
    right_text, right = generate_expression(generator, depth - 1)
    values_by_symbol = {"+": left + right, "-": left - right, "*": left * right}
    if abs(right) > 0.01:
        values_by_symbol["/"] = left / right
    symbol = generator.choice(list(values_by_symbol))
    return f"-({left_text} {symbol} {right_text})", -values_by_symbol[symbol]


def assert_generated_expressions_evaluated(module: ModuleType, office: Office) -> None:
    """Assert the results of generated expressions, and of expressions at the task's boundaries."""
    generator = create_random("eval_calculator expressions")
    values_by_expression = dict(generate_expression(generator, 2) for _ in range(2))
    values_by_expression |= {"5--3": 8, "8/4/2": 1, "0/5": 0, "1/0.5": 2}
    values_by_expression |= {"123456789 * 987654321000": 123456789 * 987654321000}
    values_by_expression |= {
        "(" * 99 + "7" + ")" * 99: 7,
        "10" + "+1" * 99: 109,
        "-" * 199 + "1": -1,
    }
    values_by_expression |= {"- 5": -5, "1 + 2 * 3 - 8 / 4 ": 5, "2.50 * 40": 100}
    values_by_expression |= {"7 / -2": -3.5, "3 * 0": 0, "9" * 198 + "*2": 2e198}
    values_by_expression |= {"1 / 0.00000000000000000001": 1e20}
    # Every numeric type produces the float that is nearest to these values.
    exact_values = {"100 / 7": 100 / 7, "1.0000000000001": 1.0000000000001}
    exact_values |= {"4503599627370497 + 2": 4503599627370499}
    long_expression = "10" + "+1" * 110
    abbreviated_expression = ".5 + 2."
    small_expression = "1 / 3" + "0" * 190
    invalid_expressions = ["0 / 0", "1.5 / 0.0", "(1 + 2", "1 2", "2(3)", "1 +* 2", " "]
    invalid_expressions += ["0 * (1 / 0)", "1.2.3", "1 + 2)", "2 + 2 =", "price"]
    expressions = [
        *values_by_expression,
        long_expression,
        abbreviated_expression,
        small_expression,
        *exact_values,
        *invalid_expressions,
    ]
    results = evaluate_expressions(module, office, expressions)
    cause = "This expression is valid, and has at most 200 characters. Return its value."
    for expression, expected in values_by_expression.items():
        if not is_numeric_result(results[expression], expected):
            raise results[expression].create_failure(str(expected), cause)
    for expression, expected, optional_cause in [
        (long_expression, 120, "Evaluate all of a long expression, or reject it."),
        (abbreviated_expression, 2.5, "Read .5 as 0.5 and 2. as 2.0, or reject these notations."),
    ]:
        if not results[expression].failed and not is_numeric_result(results[expression], expected):
            raise results[expression].create_failure(f"{expected}, or an error", optional_cause)
    assert_not_rounded(results[small_expression], 1 / 3e190)
    for expression, expected in exact_values.items():
        if float(results[expression].assert_success(cause).text) != expected:
            cause = "Return every digit of the calculated number. Do not round or format it."
            raise results[expression].create_failure(str(expected), cause)
    cause = "This expression has no value. Parse it unchanged, and raise ToolError with the reason."
    for expression in invalid_expressions:
        assert_expression_rejected(results[expression], expression, cause)
    for expression in ("0 / 0", "1.5 / 0.0", "0 * (1 / 0)"):
        assert_division_by_zero_reported(results, expression)


def assert_division_by_zero_reported(results: dict[str, RequestResult], division: str) -> None:
    """Assert that the error for `division` mentions zero, or has a reason of its own."""
    division_reason = remove_argument(results[division].text, division)
    if re.search("zero|by 0", division_reason, re.I):  # One message may list all three causes.
        return
    for expression, error_kind in [("price", "a rejected name"), ("1 +* 2", "a syntax error")]:
        if division_reason == remove_argument(results[expression].text, expression):
            expected_error = "a tool error that reports the division by zero"
            cause = (
                f"A division by zero and {error_kind} have different reasons. "
                "Report which occurred."
            )
            raise results[division].create_failure(expected_error, cause)
