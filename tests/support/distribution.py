"""Building the kit's distributions, and installing them in a new virtual environment."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile
from pathlib import Path

from tests.support.system import ROOT, require_dependency

SOURCE_FILE_NAMES = ["pyproject.toml", "README.md", "LICENSE", ".gitignore", "course.toml"]
SOURCE_DIRECTORY_NAMES = [
    "mcp_kit",
    "scripts",
    "checks",
    "lessons",
    "notebooks",
    "exercises",
    "solutions",
]


def run_command(*command, cwd, expected_exit_code=0, env=None, input=None):
    """Run a command, assert its exit code and return its stdout."""
    # A git hook exports GIT_DIR, which would make git operate on the real repository.
    excluded_prefixes = ("GIT_", "PYTHONPATH")
    inherited_env = {
        name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
    }
    env = inherited_env | {"PYTHONUTF8": "1"} | (env or {})
    process = subprocess.run(
        command, cwd=cwd, env=env, input=input, capture_output=True, encoding="utf-8"
    )
    assert process.returncode == expected_exit_code, process.stdout[-4000:] + process.stderr[-4000:]
    return process.stdout


def copy_source_tree(directory):
    for name in SOURCE_DIRECTORY_NAMES:
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in SOURCE_FILE_NAMES:
        shutil.copy(ROOT / name, directory)
    return directory


def create_git_repository(tree):
    require_dependency(shutil.which("git"), "git is not installed")
    author_options = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*author_options, "commit", "-m", "Copy the kit"]):
        run_command("git", *arguments, cwd=tree, env={"GIT_CONFIG_GLOBAL": os.devnull})
    return tree


def build_distribution(tree, target):
    run_command(
        sys.executable, "-m", "hatchling", "build", "-t", target, "-d", f"dist/{target}", cwd=tree
    )
    (archive_path,) = (tree / "dist" / target).iterdir()
    return archive_path


def read_archive(archive_path):
    if archive_path.suffix == ".whl":
        with zipfile.ZipFile(archive_path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    with tarfile.open(archive_path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


class VirtualEnvironment:
    """A new venv that can import the current environment's packages, but not the checkout."""

    def __init__(self, directory):
        require_dependency(importlib.util.find_spec("pip"), "this Python has no pip")
        venv.create(directory, symlinks=os.name != "nt")
        self.directory = directory
        paths = sysconfig.get_paths("venv", {"base": directory, "platbase": directory})
        self.scripts_directory = Path(paths["scripts"])
        # Python does not read the .pth files in a directory that a .pth file adds, and an editable
        # install uses one of those to locate the checkout.
        package_directory_names = {"site-packages", "dist-packages"}
        lines = [entry for entry in sys.path if package_directory_names & set(Path(entry).parts)]
        if os.name == "nt":
            lines.append("import pywin32_bootstrap")
        Path(paths["purelib"], "parent_environment.pth").write_text("\n".join(lines))

    def run_program(self, program, *arguments, **options):
        env = {"PATH": os.pathsep.join([str(self.scripts_directory), os.environ["PATH"]])}
        return run_command(self.scripts_directory / program, *arguments, env=env, **options)

    def install_package(self, source):
        offline_options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
        pip_command = ["python", "-m", "pip", "--isolated", "--disable-pip-version-check"]
        self.run_program(
            *pip_command,
            "install",
            *offline_options,
            "--ignore-installed",
            source,
            cwd=self.directory,
        )
