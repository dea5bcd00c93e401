"""The data model of a course: lessons, exercises, steps, predictions and quiz questions."""

import difflib
import string
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Literal, TypeVar

from mcp_kit.errors import CourseError, NotFoundError
from mcp_kit.text import format_count

Item = TypeVar("Item")
PolicyName = Literal["always", "after_attempts", "withheld"]


@dataclass(frozen=True)
class SolutionPolicy:
    """When a learner may see the solution of an exercise or a step.

    Attributes:
        name: The `solution_policy` of `course.toml`.
        attempt_count: The number of graded attempts that "after_attempts" requires.
    """

    name: PolicyName = "always"
    attempt_count: int = 0

    def explain_refusal(self, attempt_count: int, is_unlocked: bool) -> str:
        """Apply the policy to one exercise or step.

        Args:
            attempt_count: The number of the learner's attempts that were graded.
            is_unlocked: Whether the learner has passed, or has already seen the solution.

        Returns:
            A sentence that states why the solution is not available, or "" if it is.
        """
        if self.name == "withheld":
            return "This course withholds its solutions."
        if is_unlocked or attempt_count >= self.attempt_count:
            return ""
        return (
            f"The solution is available after {format_count(self.attempt_count, 'attempt')}, "
            f"and you have made {attempt_count}."
        )


@dataclass(frozen=True)
class Exercise:
    """One graded file.

    Attributes:
        course_directory: The directory of the course that defines the exercise.
        lesson_name: The name of its lesson, such as `02_calculator`.
        slug: Its identifier, which is unique in the course and is the stem of its file name.
        title: A short description of the task.
        hints: The hints, from the most general to the most specific.
        server_environment: Environment variables for every file that the grader runs.
            `{working_directory}` in a value expands to the grader's temporary directory.
        self_review_questions: Questions about what no check can grade, such as a message's wording.
    """

    course_directory: Path
    lesson_name: str
    slug: str
    title: str
    hints: list[str]
    server_environment: Mapping[str, str]
    self_review_questions: list[str] = field(default_factory=list)

    @property
    def relative_path(self) -> Path:
        """The path of its file under `exercises/` and under `solutions/`."""
        return Path(self.lesson_name, f"{self.slug}.py")

    @property
    def workspace_name(self) -> str:
        """The POSIX path of its file, relative to a workspace's root."""
        return f"exercises/{self.lesson_name}/{self.slug}.py"

    @property
    def starter_path(self) -> Path:
        return self.course_directory / "exercises" / self.relative_path

    @property
    def solution_path(self) -> Path:
        return self.course_directory / "solutions" / self.relative_path

    @property
    def checks_path(self) -> Path:
        return self.course_directory / "checks" / f"{self.lesson_name}.py"

    @property
    def starter(self) -> str:
        """The source code that a new workspace receives."""
        return _read_source(self.starter_path)

    @property
    def solution(self) -> str:
        """The source code of the reference solution."""
        return _read_source(self.solution_path)


@dataclass(frozen=True)
class Step:
    """A short task that the learner types in one cell, which ends with `kit.check_step`.

    Attributes:
        notebook_path: The course's copy of the notebook that contains the cell.
        id: Its identifier, which is unique in the course.
        hint: One or two sentences of help.
        solution: The source code of the whole cell, solved, or "" if it is withheld.
    """

    notebook_path: Path
    id: str
    hint: str
    solution: str

    @property
    def checks_path(self) -> Path:
        return self.notebook_path.parents[1] / "checks" / "steps" / f"{self.notebook_path.stem}.py"


@dataclass(frozen=True)
class Option:
    """One choice in a quiz question, with the explanation that the learner reads afterwards."""

    text: str
    explanation: str
    correct: bool = False

    @property
    def verdict(self) -> str:
        return f"{'Right' if self.correct else 'Not quite'}. {self.explanation}"


@dataclass(frozen=True)
class Question:
    """A multiple-choice question of a quiz, or a prediction.

    Attributes:
        id: Its identifier, which is unique among the course's questions of the same kind.
        text: The question.
        options: The options, in display order.
        code: A trace, code or a config that is displayed as a block under `text`, or "".
    """

    id: str
    text: str
    options: list[Option]
    code: str = ""

    @property
    def plain_text(self) -> str:
        """The question for a terminal: `text`, followed by `code` as an indented block."""
        if not self.code:
            return self.text
        return f"{self.text}\n\n{textwrap.indent(self.code, ' ' * 6)}\n"

    @property
    def correct_option(self) -> Option:
        return next(option for option in self.options if option.correct)

    @property
    def options_by_letter(self) -> dict[str, Option]:
        return dict(zip(string.ascii_lowercase, self.options, strict=False))


@dataclass(frozen=True)
class Lesson:
    """A notebook with its exercises, quiz, steps and predictions."""

    name: str
    title: str
    minutes: int
    notebook_path: Path
    exercises: list[Exercise]
    quiz: list[Question]
    steps: list[Step] = field(default_factory=list)
    predictions: list[Question] = field(default_factory=list)

    @property
    def number(self) -> str:
        """The part of `name` before the first underscore, such as `02`."""
        return self.name.partition("_")[0]


@dataclass(frozen=True)
class Course:
    """A validated course.

    Attributes:
        directory: The directory that contains `course.toml`.
        id: A short identifier, which another course can name in `extends`.
        title: The title of the course's pages.
        lessons: The lessons in teaching order, including those of an extended course.
        extra_notebook_paths: Notebooks that learners receive and that are not lessons.
        server_environment: The variables of the extended course, overridden by this course's.
        base_course: The course that this one extends, if any.
        solution_policy: When learners may see the solutions of every lesson.
        extra_file_paths: Images, data and modules that learners receive with the notebooks.
        tests_directory: The directory that contains `variants/` and `equivalent_mutants/`, relative
            to `directory`.
    """

    directory: Path
    id: str
    title: str
    lessons: list[Lesson]
    extra_notebook_paths: list[Path]
    server_environment: Mapping[str, str]
    base_course: "Course | None" = field(default=None, repr=False)
    solution_policy: SolutionPolicy = SolutionPolicy()
    extra_file_paths: list[Path] = field(default_factory=list)
    tests_directory: Path = Path("tests")

    @property
    def own_lessons(self) -> list[Lesson]:
        """The lessons that the course does not inherit."""
        return [lesson for lesson in self.lessons if not self.is_inherited(lesson.notebook_path)]

    @property
    def exercises(self) -> list[Exercise]:
        return [exercise for lesson in self.lessons for exercise in lesson.exercises]

    @property
    def steps(self) -> list[Step]:
        return [step for lesson in self.lessons for step in lesson.steps]

    @property
    def predictions(self) -> list[Question]:
        return [prediction for lesson in self.lessons for prediction in lesson.predictions]

    @property
    def notebook_paths(self) -> list[Path]:
        return [*(lesson.notebook_path for lesson in self.lessons), *self.extra_notebook_paths]

    @cached_property
    def omitted_notebook_names(self) -> frozenset[str]:
        """The stems of the extended course's notebooks that this course does not select."""
        base_paths = self.base_course.notebook_paths if self.base_course else []
        selected_names = {path.stem for path in self.notebook_paths}
        return frozenset(path.stem for path in base_paths) - selected_names

    def is_inherited(self, notebook_path: Path) -> bool:
        """Test whether a notebook belongs to the extended course.

        Args:
            notebook_path: One of `notebook_paths`.

        Returns:
            Whether the notebook is outside this course's `notebooks/` directory.
        """
        return notebook_path.parents[1] != self.directory

    def get_exercise(self, slug: str) -> Exercise:
        """Look up an exercise.

        Args:
            slug: The exercise's slug, or the name or path of its file.

        Returns:
            The exercise.

        Raises:
            NotFoundError: If the course has no such exercise.
        """
        exercises_by_slug = {exercise.slug: exercise for exercise in self.exercises}
        stem = _extract_stem(slug, ".py")
        if stem in exercises_by_slug:
            return exercises_by_slug[stem]
        suggestions = difflib.get_close_matches(stem, exercises_by_slug, n=1)
        hint = (
            f"Did you mean {suggestions[0]!r}?"
            if suggestions
            else "The course map lists each slug."
        )
        raise NotFoundError(f"There is no exercise called {slug!r}. {hint}")

    def get_step(self, step_id: str) -> Step:
        """Look up a step.

        Args:
            step_id: The `id` of a `[[step]]` table.

        Returns:
            The step.

        Raises:
            NotFoundError: If the course has no such step.
        """
        return _get_by_id({step.id: step for step in self.steps}, step_id, "step")

    def get_prediction(self, question_id: str) -> Question:
        """Look up a prediction.

        Args:
            question_id: The `id` of a `[[prediction]]` table.

        Returns:
            The prediction's question.

        Raises:
            NotFoundError: If the course has no such prediction.
        """
        predictions_by_id = {prediction.id: prediction for prediction in self.predictions}
        return _get_by_id(predictions_by_id, question_id, "prediction")

    def get_lesson(self, name: str | int) -> Lesson:
        """Look up a lesson.

        Args:
            name: The lesson's number, its name with or without the number, or its notebook's path.

        Returns:
            The lesson.

        Raises:
            NotFoundError: If no lesson matches `name`, or if several do.
        """
        stem = _extract_stem(name, ".ipynb").zfill(2)
        matches = [lesson for lesson in self.lessons if lesson.name == stem]
        if not matches:
            matches = [lesson for lesson in self.lessons if stem in lesson.name.split("_", 1)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            names = ", ".join(lesson.name for lesson in matches)
            raise NotFoundError(f"{name!r} matches several lessons: {names}. Use the full name.")
        numbers = ", ".join(lesson.number for lesson in self.lessons)
        raise NotFoundError(f"There is no lesson {name!r}. The lessons are {numbers}.")


def _get_by_id(items_by_id: Mapping[str, Item], item_id: object, item_kind: str) -> Item:
    if not isinstance(item_id, str):
        raise NotFoundError(f"The {item_kind}'s id must be a string, not {type(item_id).__name__}.")
    if item_id in items_by_id:
        return items_by_id[item_id]
    suggestions = difflib.get_close_matches(item_id, items_by_id, n=1)
    hint = f" Did you mean {suggestions[0]!r}?" if suggestions else ""
    raise NotFoundError(f"There is no {item_kind} with the id {item_id!r}.{hint}")


def _read_source(path: Path) -> str:
    try:
        # The file can be a submission, in any encoding, if the workspace is the course directory.
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise CourseError(f"Cannot read the course's file {path}: {error.strerror}.") from None


def _extract_stem(name_or_path: object, suffix: str) -> str:
    # PureWindowsPath accepts both kinds of path separator.
    return PureWindowsPath(str(name_or_path).strip()).name.removesuffix(suffix)
