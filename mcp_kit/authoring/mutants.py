"""Generates mutants: solutions with one change to their task code.

The task code is the lines that differ from the starter. Docstrings, the wording of messages and
network addresses are not changed.
"""

import ast
import copy
import difflib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from mcp_kit.text import truncate_text

MAX_FRAGMENT_CHARACTERS = 70

COMPARISON_REPLACEMENTS: dict[type[ast.cmpop], list[ast.cmpop]] = {
    ast.Eq: [ast.NotEq()],
    ast.NotEq: [ast.Eq()],
    ast.Lt: [ast.LtE(), ast.GtE()],
    ast.LtE: [ast.Lt(), ast.Gt()],
    ast.Gt: [ast.GtE(), ast.LtE()],
    ast.GtE: [ast.Gt(), ast.Lt()],
    ast.Is: [ast.IsNot()],
    ast.IsNot: [ast.Is()],
    ast.In: [ast.NotIn()],
    ast.NotIn: [ast.In()],
}
ARITHMETIC_REPLACEMENTS: dict[type[ast.operator], list[ast.operator]] = {
    ast.Add: [ast.Sub()],
    ast.Sub: [ast.Add()],
    ast.Mult: [ast.Div()],
    ast.Div: [ast.Mult(), ast.FloorDiv()],
    ast.FloorDiv: [ast.Div()],
    ast.Mod: [ast.FloorDiv()],
    ast.Pow: [ast.Mult()],
    ast.BitAnd: [ast.BitOr()],
}
NAME_REPLACEMENTS = {"min": "max", "max": "min", "any": "all", "all": "any"}
REMOVABLE_FUNCTIONS = {"abs", "sorted", "reversed", "round", "int", "float", "str", "set", "list"}
REMOVABLE_METHODS = {"lower", "upper", "casefold", "strip", "lstrip", "rstrip", "resolve", "copy"}
REMOVABLE_METHODS |= {"replace", "removeprefix", "removesuffix"}
DELETABLE_STATEMENTS = (
    ast.Expr,
    ast.Assign,
    ast.AugAssign,
    ast.Raise,
    ast.Return,
    ast.Delete,
    ast.Assert,
    ast.Break,
    ast.Continue,
)
ADDRESS_KEYWORDS = {"host", "port", "url", "base_url"}
ADDRESS_PATTERN = re.compile(r"https?://|localhost|\d+\.\d+\.\d+\.\d+")


@dataclass(frozen=True)
class Mutant:
    """A solution with one change.

    Attributes:
        line_number: The first line of the changed code in the solution.
        line: The text of that line, without indentation.
        mutation: A description of the change. With `line`, it identifies the mutant.
        source: The source code of the changed solution.
    """

    line_number: int
    line: str
    mutation: str
    source: str = field(repr=False)


def generate_mutants(starter: str, solution: str) -> list[Mutant]:
    """Apply each mutation operator to the task code of a solution.

    Args:
        starter: The source code of the starter.
        solution: The source code of the solution.

    Returns:
        The distinct mutants, in the order of their lines.
    """
    task_line_numbers = _find_task_line_numbers(starter, solution)
    solution_lines = solution.splitlines()
    tree = ast.parse(solution)
    generated_sources = {ast.unparse(tree)}
    occurrence_counts: Counter[tuple[str, str]] = Counter()
    mutants = []
    for node in _iterate_mutable_nodes(tree):
        for target, replacement, mutation in _iterate_mutations(node):
            if task_line_numbers.isdisjoint(range(target.lineno, (target.end_lineno or 0) + 1)):
                continue
            # `deepcopy` takes an object from its memo instead of copying the original.
            source = ast.unparse(copy.deepcopy(tree, {id(target): replacement}))
            if source in generated_sources:
                continue
            generated_sources.add(source)
            line = solution_lines[target.lineno - 1].strip()
            occurrence_counts[line, mutation] += 1
            occurrence_count = occurrence_counts[line, mutation]
            suffix = f" (occurrence {occurrence_count})" if occurrence_count > 1 else ""
            mutants.append(Mutant(target.lineno, line, mutation + suffix, source))
    return sorted(mutants, key=lambda mutant: mutant.line_number)


def _find_task_line_numbers(starter: str, solution: str) -> set[int]:
    matcher = difflib.SequenceMatcher(
        None, starter.splitlines(), solution.splitlines(), autojunk=False
    )
    line_numbers: set[int] = set()
    for tag, _, _, start_index, end_index in matcher.get_opcodes():
        if tag != "equal":
            line_numbers.update(range(start_index + 1, end_index + 1))
    return line_numbers


def _iterate_mutable_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Walk the tree in source order, except docstrings, messages and network addresses."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    if isinstance(node, ast.keyword) and node.arg in ADDRESS_KEYWORDS:
        return
    yield node
    if isinstance(node, ast.Raise):
        return
    for child in ast.iter_child_nodes(node):
        is_message_text = isinstance(node, ast.JoinedStr) and isinstance(child, ast.Constant)
        if not is_message_text:
            yield from _iterate_mutable_nodes(child)


def _iterate_mutations(node: ast.AST) -> Iterator[tuple[ast.expr | ast.stmt, ast.AST, str]]:
    """Yield the node to replace, its replacement and a description, for each mutation of `node`."""
    if isinstance(node, DELETABLE_STATEMENTS):
        yield node, ast.Pass(), "delete the statement"
    if isinstance(node, ast.Raise) and isinstance(node.exc, ast.Call):
        exception_type = node.exc.func
        yield exception_type, ast.Name("RuntimeError"), "raise RuntimeError instead"
    if isinstance(node, ast.If | ast.While | ast.IfExp):
        yield node.test, ast.UnaryOp(ast.Not(), node.test), "negate the condition"
    if isinstance(node, ast.comprehension):
        for condition in node.ifs:
            yield condition, ast.Constant(True), "remove the filter"
    if isinstance(node, ast.Call):
        for keyword in node.keywords:
            if keyword.arg and keyword.arg not in ADDRESS_KEYWORDS:
                keywords = [other for other in node.keywords if other is not keyword]
                yield node, ast.Call(node.func, node.args, keywords), f"remove {keyword.arg}="
    if isinstance(node, ast.expr | ast.AugAssign):
        for replacement in _iterate_replacements(node):
            yield node, replacement, f"{_format_node(node)} -> {_format_node(replacement)}"


def _iterate_replacements(node: ast.AST) -> Iterator[ast.AST]:
    match node:
        case ast.Compare(left, operators, comparators):
            for index, operator in enumerate(operators):
                for new_comparison in COMPARISON_REPLACEMENTS[type(operator)]:
                    new_operators = [*operators[:index], new_comparison, *operators[index + 1 :]]
                    yield ast.Compare(left, new_operators, comparators)
        case ast.BinOp() | ast.AugAssign():
            for new_operator in ARITHMETIC_REPLACEMENTS.get(type(node.op), []):
                replacement = copy.copy(node)
                replacement.op = new_operator
                yield replacement
        case ast.BoolOp(boolean_operator, operands):
            is_conjunction = isinstance(boolean_operator, ast.And)
            yield ast.BoolOp(ast.Or() if is_conjunction else ast.And(), operands)
            for index in range(len(operands)):
                yield ast.BoolOp(boolean_operator, [*operands[:index], *operands[index + 1 :]])
        case ast.UnaryOp(ast.Not() | ast.USub(), operand) | ast.Await(operand):
            yield operand
        case ast.Constant(bool() as flag):
            yield ast.Constant(not flag)
        case ast.Constant(int() | float() as number):
            yield ast.Constant(number + 1)
            if number >= 1:
                yield ast.Constant(number - 1)
        case ast.Constant(str() as text):
            is_prose = len(text.split()) > 1
            if not is_prose and not ADDRESS_PATTERN.search(text):
                yield ast.Constant(text + "X")
        case ast.Call(ast.Name(name), arguments, keywords) if name in NAME_REPLACEMENTS:
            yield ast.Call(ast.Name(NAME_REPLACEMENTS[name]), arguments, keywords)
        case ast.Call(ast.Name(name), [argument, *_]) if name in REMOVABLE_FUNCTIONS:
            yield argument
        case ast.Call(ast.Attribute(receiver, name)) if name in REMOVABLE_METHODS:
            yield receiver


def _format_node(node: ast.AST) -> str:
    return truncate_text(ast.unparse(node), MAX_FRAGMENT_CHARACTERS)
