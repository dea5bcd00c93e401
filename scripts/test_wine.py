"""Run tests/windows on Windows CPython under Wine.

The tests run in a copy of this checkout that has CRLF line endings and a path with spaces and
accents, and that `start.py` has installed. All files are stored in MCP_KIT_WINE, by default
~/.cache/mcp-kit-wine. Other arguments go to pytest.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WINE_DIRECTORY = Path(os.environ.get("MCP_KIT_WINE") or Path.home() / ".cache" / "mcp-kit-wine")
PREFIX_DIRECTORY = WINE_DIRECTORY / "prefix"
PYTHON_DIRECTORY = WINE_DIRECTORY / "cpython"
CHECKOUT_DIRECTORY = WINE_DIRECTORY / "Ángela Müller" / "mcp kit"
"""The UTF-8 encoding of "Á" has a byte that code page 1252 cannot decode."""
STAMP_PATH = WINE_DIRECTORY / "installed.txt"

LINKER = "x86_64-w64-mingw32-ld"
REQUIRED_PROGRAMS = ("git", "micromamba", "wine", "wineserver", LINKER)
DEBIAN_PACKAGES = "wine wine64 binutils-mingw-w64-x86-64"
PYTHON_REQUIREMENT = "python=3.11"
"""Later versions call a function of propsys.dll that Wine 8 lacks."""
RANDOM_LIBRARY_DEFINITION = "EXPORTS\nProcessPrng = advapi32.SystemFunction036\n"


def run_under_wine(*command: str | Path) -> int:
    """Run a Windows program in the copy of the checkout, and relay its output.

    Args:
        *command: The program and its arguments.

    Returns:
        The exit code.
    """
    # Windows Python does not start if a standard stream is a regular file of the host.
    with subprocess.Popen(
        ["wine", *command],
        cwd=CHECKOUT_DIRECTORY,
        env=_get_wine_environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout
        relay = subprocess.Popen(["cat"], stdin=process.stdout)
        try:
            return process.wait()
        finally:
            # Wine's own services inherit the pipe. This kills only the processes of this prefix.
            subprocess.run(["wineserver", "--kill"], env=_get_wine_environment())
            relay.wait()


def copy_checkout() -> None:
    """Mirror the files that git does not ignore, with CRLF line endings in text files."""
    command = ["git", "ls-files", "-z", "--eol", "--cached", "--others", "--exclude-standard"]
    manifest_path = WINE_DIRECTORY / "files.txt"
    previous_names = set(manifest_path.read_text().splitlines() if manifest_path.exists() else ())
    names = []
    for entry in subprocess.check_output(command, cwd=ROOT, text=True).split("\0")[:-1]:
        attributes, _, name = entry.partition("\t")
        if not (ROOT / name).is_file():
            continue
        names.append(name)
        content = (ROOT / name).read_bytes()
        if "w/lf" in attributes.split():
            content = content.replace(b"\n", b"\r\n")
        path = CHECKOUT_DIRECTORY / name
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    for name in previous_names.difference(names):
        (CHECKOUT_DIRECTORY / name).unlink(missing_ok=True)
    manifest_path.write_text("\n".join(names))


def create_wine_prefix() -> None:
    """Install conda-forge's Windows CPython, and create a Wine prefix that reports Windows 10.

    Raises:
        subprocess.CalledProcessError: micromamba or the linker failed.
        SystemExit: Wine failed.
    """
    for directory in (PYTHON_DIRECTORY, PREFIX_DIRECTORY):
        shutil.rmtree(directory, ignore_errors=True)
    options = ["--yes", "--quiet", "--platform=win-64", "--channel=conda-forge"]
    create_command = ["micromamba", "create", *options, f"--prefix={PYTHON_DIRECTORY}"]
    subprocess.run([*create_command, PYTHON_REQUIREMENT], check=True)
    if run_under_wine("winecfg", "-v", "win10"):
        sys.exit(f"Wine could not create the prefix {PREFIX_DIRECTORY}.")
    # Programs written in Rust import this library, which Wine 8 lacks.
    library_path = PREFIX_DIRECTORY / "drive_c/windows/system32/bcryptprimitives.dll"
    if not library_path.exists():
        definition_path = WINE_DIRECTORY / "bcryptprimitives.def"
        definition_path.write_text(RANDOM_LIBRARY_DEFINITION)
        link_command = [LINKER, "--shared", "--entry=0", f"--output={library_path}"]
        subprocess.run([*link_command, definition_path], check=True)
    STAMP_PATH.write_text(PYTHON_REQUIREMENT)


def _get_wine_environment() -> dict[str, str]:
    environment = {
        **os.environ,
        "LC_ALL": "C.UTF-8",  # Wine decodes the host's file names with this locale.
        "WINEDEBUG": "-all",
        # NumPy needs the C runtime of conda-forge. The other two would prompt for a download.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=",
        "WINEPATH": f"Z:{PYTHON_DIRECTORY};Z:{PYTHON_DIRECTORY}/Library/bin",
        "WINEPREFIX": str(PREFIX_DIRECTORY),
    }
    for name in ("PIP_FIND_LINKS", "PYTHONIOENCODING", "PYTHONUTF8", "VIRTUAL_ENV"):
        environment.pop(name, None)
    return environment


def main() -> int:
    """Install the missing components, then run the tests.

    Returns:
        The exit code of the installation if it failed, and otherwise that of pytest.

    Raises:
        SystemExit: A required program is missing.
    """
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--install-only", action="store_true", help="run no tests")
    parser.add_argument("--short", action="store_true", help="run only the selection of CI")
    options, pytest_arguments = parser.parse_known_args()
    missing_programs = [name for name in REQUIRED_PROGRAMS if not shutil.which(name)]
    if missing_programs:
        sys.exit(
            f"Not on the PATH: {', '.join(missing_programs)}. On Debian, install git, "
            f"micromamba, and the packages {DEBIAN_PACKAGES}."
        )
    CHECKOUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    copy_checkout()
    if not STAMP_PATH.exists() or STAMP_PATH.read_text() != PYTHON_REQUIREMENT:
        create_wine_prefix()
    exit_code = run_under_wine(PYTHON_DIRECTORY / "python.exe", "start.py", "doctor", "--help")
    if exit_code or options.install_only:
        return exit_code
    os.environ["MCP_KIT_TEST_SLOW"] = "" if options.short else "1"
    # tests/conftest.py needs the development tools, which a learner's installation lacks.
    pytest_command = ["-m", "pytest", "--confcutdir=tests/windows", "tests/windows"]
    python_path = CHECKOUT_DIRECTORY / ".venv" / "Scripts" / "python.exe"
    return run_under_wine(python_path, *pytest_command, *pytest_arguments)


if __name__ == "__main__":
    sys.exit(main())
