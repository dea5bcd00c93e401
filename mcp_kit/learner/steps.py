"""`kit.check_step`: grades a short step that the learner has typed in a notebook cell."""

import ast
import inspect
import json
import linecache
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mcp_kit.course.model import Step
from mcp_kit.grading.api import CheckFailedError
from mcp_kit.grading.steps import grade_step
from mcp_kit.learner import git_status, progress_store
from mcp_kit.learner.reports import STATE_STYLES, format_feedback_lines, label_feedback
from mcp_kit.learner.workspace import Workspace, load_current_course, resolve_workspace
from mcp_kit.views.highlighting import highlight_python
from mcp_kit.views.html import render_template

StepStatus = Literal["passed", "failed", "not_attempted"]
_STATUS_LINES: dict[StepStatus, str] = {
    "passed": "Correct.",
    "failed": "Not correct yet.",
    "not_attempted": "This step is not attempted yet.",
}
_MAGIC_LINE_PATTERN = re.compile(r"^(?:# )?%.*|^get_ipython\(\)\.run_line_magic\(.*", re.MULTILINE)


@dataclass(frozen=True, repr=False)
class StepReport:
    """The result of `kit.check_step`.

    Attributes:
        step: The step.
        status: The verdict.
        failure: The feedback, if `status` is "failed".
        instruction: A sentence that states the next action, or "".
        solution_refusal: Why the solution is not displayed, or "" if it is.
    """

    step: Step
    status: StepStatus
    failure: CheckFailedError | None = None
    instruction: str = ""
    solution_refusal: str = ""

    @property
    def status_line(self) -> str:
        return _STATUS_LINES[self.status]

    @property
    def feedback(self) -> dict[str, str]:
        return label_feedback(self.failure) if self.failure else {}

    def __repr__(self) -> str:
        summary = f"{self.step.id}: {self.status_line} {self.instruction}".rstrip()
        return "\n".join([summary, *format_feedback_lines(self.feedback)])

    def _repr_html_(self) -> str:
        return render_template(
            "step.html",
            report=self,
            style=STATE_STYLES[self.status],
            solution_html="" if self.solution_refusal else highlight_python(self.step.solution),
        )


def check_step(step_id: str, *objects: object) -> StepReport:
    """Grade the step in this cell, and save the result in your progress.

    Args:
        step_id: The step's id, such as "02-double".
        *objects: The values, functions or servers that the step requires.

    Returns:
        The verdict, with a hint, and a solution if the course's policy allows it. A failing check
        raises no exception.

    Raises:
        NotFoundError: If the course has no such step.
        CourseError: If the step's checks cannot be loaded.
    """
    course = load_current_course()
    step = course.get_step(step_id)
    workspace = resolve_workspace()
    report = _grade_cell(step, objects, workspace)
    if workspace is None or course.solution_policy.name == "always":
        return report
    saved_steps = progress_store.read_progress(workspace).steps
    step_progress = saved_steps.get(step.id, progress_store.StepProgress())
    refusal = course.solution_policy.explain_refusal(step_progress.checks, step_progress.passed)
    return replace(report, solution_refusal=refusal)


def _grade_cell(step: Step, objects: Sequence[object], workspace: Workspace | None) -> StepReport:
    source = _read_caller_source()
    original_source = _find_step_cell(_read_original_notebook(step, workspace), step)
    unattempted_report = StepReport(
        step, "not_attempted", instruction="Edit the cell, and then run it again."
    )
    if any(value is ... for value in objects) or _is_same_code(source, original_source):
        return unattempted_report

    failure = grade_step(step, objects, source)
    if failure and original_source is None:
        # The saved notebook may contain the learner's edits, so only a pass shows an attempt.
        saved_source = _find_step_cell(step.notebook_path.read_bytes(), step)
        if _is_same_code(source, saved_source):
            return unattempted_report
    if workspace:
        progress_store.try_update_progress(
            workspace, lambda progress: progress.record_step(step, passed=failure is None)
        )
    if failure:
        return StepReport(step, "failed", failure, _describe_placeholder(source))
    return StepReport(step, "passed")


def _read_caller_source() -> str:
    """Return the source of the cell that called `check_step`, which IPython stores in linecache."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    return "".join(linecache.getlines(frame.f_code.co_filename)) if frame else ""


def _read_original_notebook(step: Step, workspace: Workspace | None) -> bytes | None:
    if workspace and workspace.root.resolve() == step.notebook_path.parents[1]:
        # The learner edits the course's own notebook, so only git has the original.
        name = f"notebooks/{step.notebook_path.name}"
        return git_status.read_committed_file(workspace.root, name)
    return step.notebook_path.read_bytes()


def _find_step_cell(notebook_content: bytes | None, step: Step) -> str | None:
    if notebook_content is None:
        return None
    call_pattern = re.compile(rf"""check_step\(\s*["']{re.escape(step.id)}["']""")
    for cell in json.loads(notebook_content)["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and call_pattern.search(source):
            return source
    return None


def _parse_cell(source: str) -> ast.Module | None:
    try:
        return ast.parse(_MAGIC_LINE_PATTERN.sub("", source))
    except (SyntaxError, ValueError):
        return None


def _is_same_code(source: str, original_source: str | None) -> bool:
    """Compare two cells, ignoring comments and formatting."""
    if original_source is None:
        return False
    tree = _parse_cell(source)
    original_tree = _parse_cell(original_source)
    if tree is None or original_tree is None:
        return source.strip() == original_source.strip()
    return ast.dump(tree) == ast.dump(original_tree)


def _describe_placeholder(source: str) -> str:
    """Name the first line that still has a `...` outside a type such as `tuple[int, ...]`."""
    tree = _parse_cell(source)
    if tree is None:
        return ""
    nodes = list(ast.walk(tree))
    subscript_nodes: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.Subscript):
            subscript_nodes.update(ast.walk(node.slice))
    line_numbers = [
        node.lineno
        for node in nodes
        if isinstance(node, ast.Constant) and node.value is ... and node not in subscript_nodes
    ]
    return f"Line {min(line_numbers)} still contains `...`." if line_numbers else ""
