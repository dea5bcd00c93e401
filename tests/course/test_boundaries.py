"""The engine's source contains no lesson name, and checks use only the engine's public names."""

import ast
import re

import mcp_kit
import mcp_kit.grading
from mcp_kit.course import load_builtin_course
from tests.support.system import ROOT

ENGINE_MODULE = re.compile(r"mcp_kit(?!\.(servers|tasks)\b)")


def test_checks_imports_from_kit_are_public_names():
    public_names = {
        "mcp_kit": [*dir(mcp_kit), "servers", "tasks"],
        "mcp_kit.grading": mcp_kit.grading.__all__,
    }
    for path in (ROOT / "checks").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("mcp_kit.") for alias in node.names), path
            elif isinstance(node, ast.ImportFrom) and ENGINE_MODULE.match(node.module or ""):
                for alias in node.names:
                    assert alias.name in public_names.get(node.module, ()), path


def test_engine_source_with_builtin_course_contains_no_lesson_name():
    course = load_builtin_course()
    # A docstring may use a name as an example.
    names = [lesson.name for lesson in course.lessons] + list(course.server_environment)
    names += [exercise.slug for exercise in course.exercises]
    pattern = re.compile(rf"\b({'|'.join(names)})\b")
    for package_name in ("course", "grading", "learner", "classroom", "cli"):
        for path in (ROOT / "mcp_kit" / package_name).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.Constant) and node not in docstrings:
                    assert not pattern.search(str(node.value)), path
