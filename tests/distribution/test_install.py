"""Installing the kit as a user would, and using it outside the checkout.

Nothing is downloaded: each new environment imports its dependencies from the current one.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from mcp_kit.authoring.notebook_runs import build_nbval_arguments
from mcp_kit.course import load_builtin_course
from mcp_kit.course.paths import COURSE_ENTRIES
from mcp_kit.learner.workspace import Workspace
from tests.support.distribution import (
    VirtualEnvironment,
    build_distribution,
    copy_source_tree,
    create_git_repository,
    read_archive,
    run_command,
)
from tests.support.system import ROOT, require_dependency
from tests.support.workspaces import restore_saved_outputs

UNTRACKED_FILE_NAMES = [
    ".env",
    "exercises/scratch.py",
    "exercises/02_calculator/scratch.py",
    "mcp_kit/.env",
    "mcp_kit/scratch.py",
    "mcp_kit/scratch.txt",
    "mcp_kit/wire/.ipynb_checkpoints/tap-checkpoint.py",
    "mcp_kit/wire/tap.py.orig",
    "mcp_kit/wire/untitled.py",
    "my-course/notebooks/00_start_here.ipynb",
    "my-course/.mcp-kit/progress.json",
    "notebooks/.env",
    "notebooks/.ipynb_checkpoints/02_calculator-checkpoint.ipynb",
    "notebooks/02_calculator-Copy1.ipynb",
    "notebooks/Untitled.ipynb",
    "notebooks/calculator.py",
    "solutions/scratch.py",
]
UNTRACKED_CONTENT = b"content of an untracked file"
SERVER_CONFIG_NAME = "etc/jupyter/jupyter_server_config.d/mcp_kit.json"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build_distribution(copy_source_tree(tmp_path_factory.mktemp("tree")), "wheel")


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_installed_kit_runs_lesson_and_grades_exercise(source, wheel, tmp_path):
    if source == "git URL":
        repository = create_git_repository(copy_source_tree(tmp_path / "repository"))
        requirement = f"git+{repository.as_uri()}"
    else:
        requirement = wheel
    environment = VirtualEnvironment(tmp_path / "venv")
    environment.install_package(requirement)
    working_directory = tmp_path / "work"
    working_directory.mkdir()

    code = "import json, sys, mcp_kit; print(json.dumps([mcp_kit.__file__, *sys.path]))"
    package_path, *search_paths = json.loads(
        environment.run_program("python", "-c", code, cwd=working_directory)
    )
    assert Path(package_path).resolve().is_relative_to(environment.directory.resolve())
    assert str(ROOT) not in search_paths
    assert (environment.directory / SERVER_CONFIG_NAME).is_file()

    environment.run_program("mcp-kit", "init", "my course", cwd=working_directory)
    workspace_directory = working_directory / "my course"
    for lesson in load_builtin_course().lessons:
        assert (workspace_directory / "notebooks" / f"{lesson.name}.ipynb").is_file()
    restore_saved_outputs(Workspace(workspace_directory))
    arguments = build_nbval_arguments("02_calculator.ipynb")
    output = environment.run_program("python", *arguments, cwd=workspace_directory / "notebooks")
    assert " passed" in output

    output = environment.run_program(
        "mcp-kit", "check", "percent_change", cwd=workspace_directory, expected_exit_code=1
    )
    assert "not attempted" in output
    submission_path = workspace_directory / "exercises" / "02_calculator" / "percent_change.py"
    submission_path.write_text(
        environment.run_program("mcp-kit", "solution", "percent_change", cwd=workspace_directory),
        "utf-8",
    )
    assert "checks pass" in environment.run_program(
        "mcp-kit", "check", "percent_change", cwd=workspace_directory
    )


@pytest.mark.skipif(os.name == "nt", reason="postBuild is a shell script")
def test_post_build_in_checkout_installs_separate_starters(tmp_path):
    checkout = copy_source_tree(tmp_path / "checkout")
    environment = VirtualEnvironment(tmp_path / "venv")
    variables = {
        "PATH": os.pathsep.join([str(environment.scripts_directory), os.environ["PATH"]]),
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads 0 as "disable build isolation".
    }
    run_command("bash", ROOT / "postBuild", cwd=checkout, env=variables)
    notebooks_directory = checkout / "notebooks"
    exercise = load_builtin_course().get_exercise("rug_pull")
    submission_path = checkout / exercise.workspace_name
    output = environment.run_program(
        "mcp-kit", "check", exercise.slug, cwd=notebooks_directory, expected_exit_code=1
    )
    assert "not attempted" in output
    submission_path.write_text(exercise.solution, "utf-8")
    assert "checks pass" in environment.run_program(
        "mcp-kit", "check", exercise.slug, cwd=notebooks_directory
    )
    environment.run_program("mcp-kit", "reset", exercise.slug, cwd=notebooks_directory)
    assert submission_path.read_text("utf-8") == exercise.starter


@pytest.mark.parametrize("git_state", ["in a clone", "without .git", "without .gitignore either"])
def test_build_with_untracked_files_excludes_them(git_state, wheel, tmp_path):
    tree = copy_source_tree(tmp_path)
    if git_state == "in a clone":
        create_git_repository(tree)
    elif git_state == "without .gitignore either":
        (tree / ".gitignore").unlink()
    for name in UNTRACKED_FILE_NAMES:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_bytes(UNTRACKED_CONTENT)
    wheel_files = read_archive(build_distribution(tree, "wheel"))
    distributed_files = wheel_files | read_archive(build_distribution(tree, "sdist"))
    assert [
        name for name, content in distributed_files.items() if UNTRACKED_CONTENT in content
    ] == []
    assert wheel_files == read_archive(wheel)


def test_wheel_contains_server_config_views_and_course(wheel):
    wheel_files = read_archive(wheel)
    (config,) = [
        content for name, content in wheel_files.items() if name.endswith(SERVER_CONFIG_NAME)
    ]
    assert json.loads(config)["ServerApp"]["jpserver_extensions"] == {"mcp_kit.jupyter": True}
    view_names = ["assets/stepper.js", "assets/stepper.css", "templates/stepper.html"]
    expected_names = {f"mcp_kit/views/{name}" for name in [*view_names, "templates/wiring.svg"]}
    for exercise in load_builtin_course().exercises:
        expected_names.add(f"mcp_kit/builtin_course/{exercise.workspace_name}")
        expected_names.add(f"mcp_kit/builtin_course/solutions/{exercise.relative_path.as_posix()}")
    assert expected_names - wheel_files.keys() == set()


def test_wheel_contains_every_tracked_file(wheel):
    require_dependency(shutil.which("git") and (ROOT / ".git").exists(), "this is not a git clone")
    names = ["mcp_kit", "notebooks", "exercises", *COURSE_ENTRIES]
    git_output = run_command("git", "ls-files", "-z", *names, cwd=ROOT)
    packaged_names = {name.removeprefix("mcp_kit/builtin_course/") for name in read_archive(wheel)}
    tracked_names = {name for name in git_output.split("\0") if (ROOT / name).is_file()}
    missing_names = tracked_names - packaged_names
    assert not missing_names, "add these to `include` under [tool.hatch.build] in pyproject.toml"
