"""`report --regrade`: correct results, and isolation from files and listeners made by the test."""

import shutil
import socket
import textwrap
from pathlib import Path

import pytest

import mcp_kit as kit
from mcp_kit.classroom import regrading, sandbox
from mcp_kit.classroom.class_report import build_class_report
from mcp_kit.course import load_builtin_course
from mcp_kit.grading import grader
from tests.support.cli import run_cli
from tests.support.submissions import read_solution, write_export
from tests.support.system import ROOT, require_dependency

EXERCISE = load_builtin_course().get_exercise("first_tool")


@pytest.fixture
def bubblewrap():
    require_dependency(shutil.which("bwrap"), "bubblewrap is not installed")


def build_submission(preamble):
    """Return a solution that passes only if `preamble` runs without an exception."""
    return textwrap.dedent(preamble) + "\n" + read_solution(EXERCISE.slug)


def regrade_class(source):
    return {
        learner.name: learner.states[EXERCISE.slug]
        for learner in build_class_report(load_builtin_course(), source, True).learners
    }


def test_regrade_of_every_exported_solution_passes(bubblewrap, builtin_workspace, tmp_path):
    for exercise in load_builtin_course().exercises:
        builtin_workspace.get_exercise_path(exercise).write_text(
            read_solution(exercise.slug), "utf-8"
        )
    kit.export("A", tmp_path / "class" / "a.zip")
    (learner,) = build_class_report(
        load_builtin_course(), tmp_path / "class", regrade=True
    ).learners
    assert learner.states == {
        exercise.slug: "passed" for exercise in load_builtin_course().exercises
    }


def test_regrade_of_submissions_that_need_external_resources_fails_them(bubblewrap, tmp_path):
    source, private_file = tmp_path / "class", tmp_path / "private.txt"
    private_file.write_text("original")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        preambles = {
            "read file": f"open({str(private_file)!r}).close()",
            "write file": f"open({str(private_file)!r}, 'a').write(' changed')",
            "read solution": f"open({str(ROOT / 'solutions' / EXERCISE.relative_path)!r}).close()",
            "read other submission": f"open({str(source / 'control.zip')!r}).close()",
            "connect": f"import socket; socket.create_connection({listener.getsockname()})",
            "control": "",
        }
        for name, preamble in preambles.items():
            write_export(source / f"{name}.zip", name, {EXERCISE.slug: build_submission(preamble)})

        assert regrade_class(source) == dict.fromkeys(preambles, "failed") | {"control": "passed"}

        assert private_file.read_text() == "original"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        # Outside the sandbox the same submissions pass, so the sandbox caused the failures.
        submission_path = tmp_path / EXERCISE.relative_path.name
        submission_path.write_text(build_submission("\n".join(preambles.values())))
        assert all(result.passed for result in grader.grade_exercise(EXERCISE, submission_path))


def test_regrade_of_several_learners_isolates_their_environments(bubblewrap, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("INSTRUCTOR_SETTING", "example")
    exercise_source = build_submission("""
        import os, pathlib, socket, psutil, mcp_kit
        from helper import LEARNER
        assert "INSTRUCTOR_SETTING" not in psutil.Process().parent().environ()
        assert "INSTRUCTOR_SETTING" not in os.environ
        assert not os.access(mcp_kit.__path__[0], os.W_OK)
        (pathlib.Path.home() / f"{LEARNER}.marker").touch()
        assert len(list(pathlib.Path.home().glob("*.marker"))) == 1
        with socket.create_server(("127.0.0.1", 0)) as own_listener:
            socket.create_connection(("localhost", own_listener.getsockname()[1])).close()
    """)
    for name in "ABC":
        helper = {f"exercises/{EXERCISE.lesson_name}/helper.py": f"LEARNER = {name!r}"}
        write_export(
            tmp_path / "class" / f"{name}.zip", name, {EXERCISE.slug: exercise_source}, helper
        )
    assert regrade_class(tmp_path / "class") == dict.fromkeys("ABC", "passed")
    assert not list(tmp_path.glob("*.marker"))


def test_regrader_with_a_hidden_directory_in_the_package_mounts_it_empty(bubblewrap):
    directory = Path(sandbox.__file__).parents[1] / "views" / "assets"
    exercise_source = build_submission(
        f"import os; assert os.listdir({str(directory)!r}) == []"
    ).encode()
    assert list(directory.iterdir())
    with regrading.open_regrader(load_builtin_course(), [directory]) as regrader:
        results = regrader.grade_exercises({"a/b.py": exercise_source}, {EXERCISE.slug: "a/b.py"})
    assert results == {EXERCISE.slug: None}


def test_regrader_after_timeout_grades_remaining_exercises(bubblewrap, monkeypatch):
    read_line = regrading._read_line
    workers = []

    def expire_first_exercise(worker):
        workers.append(worker)
        with monkeypatch.context() as patch:
            if len(workers) == 2:  # The first line reports that the worker is ready.
                patch.setattr(regrading, "EXERCISE_TIMEOUT_SECONDS", 0)
            return read_line(worker)

    files = {
        "a/slow.py": b"import time; time.sleep(3600)",
        "b/correct.py": read_solution("percent_change").encode(),
    }
    exercise_paths = {"first_tool": "a/slow.py", "percent_change": "b/correct.py"}
    with regrading.open_regrader(load_builtin_course()) as regrader:
        monkeypatch.setattr(regrading, "_read_line", expire_first_exercise)
        results = regrader.grade_exercises(files, exercise_paths)
    assert results == {"first_tool": regrading.GRADER_FAILURE_TITLE, "percent_change": None}


@pytest.mark.parametrize("is_installed", [False, True])
def test_regrade_without_a_usable_sandbox_fails_and_runs_nothing(
    tmp_path, monkeypatch, is_installed
):
    marker = tmp_path / "marker"
    write_export(tmp_path / "class" / "a.zip", "A", {"first_tool": f"open({str(marker)!r}, 'w')"})
    monkeypatch.setenv("PATH", str(tmp_path))
    if is_installed:
        require_dependency(Path("/bin/sh").exists(), "the mock of bwrap is a shell script")
        (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2\nexit 1\n")
        (tmp_path / "bwrap").chmod(0o755)
    result = run_cli("report", tmp_path / "class", "--regrade", "--out", tmp_path / "out")
    assert result.exit_code == 1 and "apt install bubblewrap" in result.output
    assert ("bwrap: No permissions" in result.output) == is_installed
    assert not marker.exists() and not (tmp_path / "out").exists()
