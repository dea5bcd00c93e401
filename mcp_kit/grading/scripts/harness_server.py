"""An MCP server whose one tool runs a code check on an exercise file. `harness.py` runs it."""

import importlib.util
import inspect
import sys
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import anyio
from mcp.server import MCPServer

from mcp_kit.grading.check_loading import load_checks
from mcp_kit.grading.exception_parsing import convert_to_failure
from mcp_kit.grading.random_inputs import seed_inputs
from mcp_kit.grading.results import CodeCheckResult, CodeCheckStatus

server: MCPServer[None] = MCPServer("harness", log_level="ERROR")


@cache
def _load_submission_module(exercise_path: Path) -> ModuleType:
    sys.path[0] = str(exercise_path.parent)
    module = importlib.util.module_from_spec(ModuleSpec(exercise_path.stem, None))
    module.__file__ = str(exercise_path)
    sys.modules[exercise_path.stem] = module
    # An import could use cached bytecode, which misses an edit made within the same second.
    exec(compile(exercise_path.read_bytes(), exercise_path, "exec"), module.__dict__)
    return module


@server.tool()
def run_check(check_index: int) -> CodeCheckResult:
    """Run one code check. The first call imports the submission.

    Args:
        check_index: The index of the check among all checks of the exercise.

    Returns:
        The status and the feedback. Any exception, including `SystemExit`, is a failure.
    """
    exercise_path = Path(sys.argv[1])
    check = load_checks(Path(sys.argv[2]), sys.argv[3])[check_index]
    seed_inputs(exercise_path.read_bytes())
    try:
        submission_module = _load_submission_module(exercise_path)
    except BaseException as error:
        return CodeCheckResult(CodeCheckStatus.LOAD_FAILED, convert_to_failure(error))
    try:
        if inspect.iscoroutinefunction(check.function):
            anyio.run(check.function, submission_module)
        else:
            check.function(submission_module)
    except BaseException as error:
        return CodeCheckResult(CodeCheckStatus.FAILED, convert_to_failure(error))
    return CodeCheckResult(CodeCheckStatus.PASSED)
