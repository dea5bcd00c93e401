"""`python start.py` opens the course, and `python start.py test` runs the tests.

The first run installs the project into .venv. Other arguments are passed to `mcp-kit`.
"""

import hashlib
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
FILE_SYSTEM_REGISTRY_KEY = r"SYSTEM\CurrentControlSet\Control\FileSystem"
MAX_WINDOWS_ROOT_LENGTH = 90
"""Windows limits a path to 259 characters, and JupyterLab's files add 162 to that of ROOT."""


def install_project(extras: str) -> None:
    """Install the project into .venv, unless the installation is current.

    It is out of date if the checkout has moved, pyproject.toml has changed or `extras` is missing.

    Args:
        extras: The suffix of the pip requirement: "[dev]" or an empty string.

    Raises:
        SystemExit: The checkout's path is too long for Windows, or uv and pip both failed.
    """
    checksum = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp_path = VENV / "installed.txt"
    has_installation = PYTHON.exists() and stamp_path.exists()
    if has_installation and stamp_path.read_text().startswith(checksum + extras):
        return
    _check_path_length()
    print("Installing into .venv. The first time, this takes about a minute.", flush=True)
    if not has_installation:
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    install_arguments = ["install", "--editable", f".{extras}"]
    if not _install_with_uv(install_arguments):
        print("Installing with pip, which takes a few minutes.", flush=True)
        exit_code = subprocess.call([PYTHON, "-m", "pip", *install_arguments], cwd=ROOT)
        if exit_code:
            sys.exit(
                f"pip install failed with exit code {exit_code}; its output is above. "
                "Run this again to retry."
            )
    _escape_path_file()
    stamp_path.write_text(checksum + extras)


def _check_path_length() -> None:
    """Exit if Windows could not create the files of .venv."""
    if sys.platform == "win32" and len(str(ROOT)) > MAX_WINDOWS_ROOT_LENGTH:
        import winreg

        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, FILE_SYSTEM_REGISTRY_KEY) as key:
                has_long_paths, _ = winreg.QueryValueEx(key, "LongPathsEnabled")
        except OSError:
            has_long_paths = False
        if not has_long_paths:
            sys.exit(
                f"The path {ROOT} has {len(str(ROOT))} characters. On Windows the installation "
                f"needs one of at most {MAX_WINDOWS_ROOT_LENGTH}. Move this directory to a shorter "
                f"path, such as {Path.home() / 'mcp-kit'}, and run this again."
            )


def _escape_path_file() -> None:
    """Rewrite the editable install's .pth file in ASCII, if it has other characters.

    It is written in UTF-8, but on Windows, Python before 3.12.4 reads it in the ANSI code page.
    """
    for path_file in VENV.glob("Lib/site-packages/*mcp_teaching_kit.pth"):
        if not path_file.read_bytes().isascii():
            path_file.write_text(f"import sys; sys.path.append({str(ROOT)!a})\n")


def _install_with_uv(install_arguments: "list[str]") -> bool:
    """Install uv with pip, and then the project with uv. Return whether both succeeded."""
    pip_settings = _read_pip_settings()
    if "no-index" in pip_settings:
        return False
    environment = dict(os.environ)
    if "index-url" in pip_settings:  # uv does not read pip's configuration.
        environment.setdefault("UV_DEFAULT_INDEX", pip_settings["index-url"])
    pip_command = [str(PYTHON), "-m", "pip", "install", "--quiet", "--only-binary=uv", "uv"]
    if subprocess.call(pip_command):
        return False
    # With the default hard links, an edit to an installed file would also change uv's cache.
    uv_options = ["--python", str(PYTHON), "--link-mode=copy"]
    uv_command = [str(PYTHON), "-m", "uv", "pip", *install_arguments, *uv_options]
    return subprocess.call(uv_command, cwd=ROOT, env=environment) == 0


def _read_pip_settings() -> "dict[str, str]":
    """Return the settings of `pip install`, from pip's configuration files and variables."""
    output = subprocess.run(
        [PYTHON, "-m", "pip", "config", "list"], capture_output=True, text=True, errors="replace"
    ).stdout
    settings: dict[str, str] = {}
    for section in ("global", "install", ":env:"):  # in increasing precedence
        settings.update(re.findall(rf"^{section}\.([\w-]+)='(.*)'$", output, re.MULTILINE))
    return settings


# The annotation is quoted so that Python 3.8 and older can run the version check.
def main(arguments: "list[str]") -> int:
    """Install the project if necessary, then run the tests or an `mcp-kit` command.

    Args:
        arguments: The command-line arguments. The default command is `lab`.

    Returns:
        The command's exit code.

    Raises:
        SystemExit: Python is older than 3.11, or the installation failed.
    """
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"The course needs Python 3.11 or newer. This is {sys.version.split()[0]}.")
    if arguments[:1] == ["test"]:
        install_project("[dev]")
        return subprocess.call(
            [PYTHON, ROOT / "scripts" / "run_tests.py", *arguments[1:]], cwd=ROOT
        )
    install_project("")
    if not arguments or arguments[0].startswith("-"):
        arguments = ["lab", *arguments]
    command = [str(PYTHON), "-m", "mcp_kit", *arguments]
    # The kit selects this checkout's workspace when the working directory is in no other.
    environment = {**os.environ, "MCP_KIT_CHECKOUT": str(ROOT)}
    with subprocess.Popen(command, env=environment) as process:
        while True:
            try:
                return process.wait()
            except KeyboardInterrupt:
                # JupyterLab also receives SIGINT, and prompts for confirmation before it exits.
                continue


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
