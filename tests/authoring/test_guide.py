"""Runs docs/authoring.md as written, with a wheel that is installed outside the checkout."""

import re
import shlex

from mcp_kit.authoring.notebook_runs import build_nbval_arguments, solve_notebook
from mcp_kit.course import load_course
from tests.support.authoring import append_notebook_cell, append_text, read_all_text
from tests.support.distribution import VirtualEnvironment, build_distribution, copy_source_tree
from tests.support.submissions import read_csv
from tests.support.system import ROOT

BLOCK_PATTERN = re.compile(r"(.*?)^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
INSTRUCTION_PATTERN = re.compile(r"(Create|Append to|Add a code cell to)\s`([^`]+)`:\s+\Z")


def apply_file_block(directory, introduction, block):
    action, name = INSTRUCTION_PATTERN.search(introduction).groups()
    assert (directory / name).exists() == (action != "Create"), name
    if action == "Add a code cell to":
        append_notebook_cell(directory / name, block)
    else:
        append_text(directory / name, block)


def complete_course(environment, course, root):
    """Answer the inherited exercises and every quiz in a terminal, and run the new lesson."""
    for exercise in course.exercises:
        if exercise.course_directory != course.directory:
            (root / exercise.workspace_name).write_text(exercise.solution, "utf-8")
    environment.run_program("mcp-kit", "check", cwd=root)
    notebook_path = root / "notebooks" / "a1_orders.ipynb"
    solve_notebook(notebook_path, course)
    arguments = build_nbval_arguments(notebook_path.name, compare_outputs=False)
    environment.run_program("python", *arguments, cwd=notebook_path.parent)
    for lesson in course.lessons:
        letters = [
            letter
            for question in lesson.quiz
            for letter, option in question.options_by_letter.items()
            if option.correct
        ]
        environment.run_program("mcp-kit", "quiz", lesson.name, cwd=root, input="\n".join(letters))
    return environment.run_program("mcp-kit", "progress", cwd=root)


def test_guide_with_installed_wheel_produces_course_that_report_shows_as_completed(tmp_path):
    environment = VirtualEnvironment(tmp_path / "venv")
    environment.install_package(build_distribution(copy_source_tree(tmp_path / "tree"), "wheel"))
    root_directory = working_directory = tmp_path / "work"
    root_directory.mkdir()
    output = ""

    guide = (ROOT / "docs" / "authoring.md").read_text("utf-8")
    for introduction, language, block in BLOCK_PATTERN.findall(guide):
        if language != "console":
            apply_file_block(root_directory, introduction, block)
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            if program == "cd":
                working_directory = (working_directory / arguments[0]).resolve()
                continue
            if arguments[0] == "export":
                output += complete_course(
                    environment, load_course(root_directory / "acme"), root_directory / "ada"
                )
            output += environment.run_program(program, *arguments, cwd=working_directory)

    assert "MCP at Acme: 4 lessons, 8 exercises, 90 minutes" in output
    assert "Mutation score: raw" in output
    assert "8 of 8 exercises passed" in output
    assert "Continue:" not in output
    for solution_fragment in ('item["price"]', "zfill(3)", "len(ORDERS[order_id])"):
        assert solution_fragment in read_all_text(root_directory / "acme")
        assert solution_fragment not in read_all_text(root_directory / "acme-learners")
    [row] = read_csv(root_directory / "class-report" / "exercises.csv")
    assert row["learner"] == "Ada"
    slugs = [exercise.slug for exercise in load_course(root_directory / "acme").exercises]
    assert [row[slug] for slug in slugs] == ["passed"] * 8
    assert "pair_replies" not in row
