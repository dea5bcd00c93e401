"""The optional dependencies: `xllamacpp` runs the model, and `gguf` writes its file."""

import importlib
import importlib.util
import subprocess
import sys

from mcp_kit.errors import ModelError
from mcp_kit.protocol.masking import Masker

REQUIREMENTS = {"xllamacpp": "xllamacpp==2026.10.11549", "gguf": "gguf>=0.19,<0.20"}
"""Each module's requirement, as in the `local` extra of pyproject.toml."""
DOWNLOAD_BYTES = 35_000_000
INSTALLED_BYTES = 110_000_000
"""The sizes on Linux, whose wheel is the largest."""
MAX_LOG_LINE_COUNT = 4


def find_missing_requirements() -> list[str]:
    """Find the optional dependencies that are not installed, without importing any.

    Returns:
        Their requirement specifiers.
    """
    importlib.invalidate_caches()
    return [
        requirement
        for module_name, requirement in REQUIREMENTS.items()
        if importlib.util.find_spec(module_name) is None
    ]


def install_requirements(requirements: list[str]) -> None:
    """Install wheels into this Python environment with pip. Nothing is compiled.

    Args:
        requirements: The requirement specifiers.

    Raises:
        ModelError: pip is absent or fails.
    """
    quoted_requirements = " ".join(f'"{requirement}"' for requirement in requirements)
    if importlib.util.find_spec("pip") is None:
        raise ModelError(
            f"Cannot install the model's runtime, because {sys.executable} has no pip. Install it "
            f"with this environment's own tool, such as `uv pip install {quoted_requirements}`, "
            "and try again."
        )
    command = [sys.executable, "-P", "-m", "pip", "install", "--quiet", "--no-input"]
    command += ["--disable-pip-version-check", "--only-binary=:all:", *requirements]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if result.returncode:
        last_lines = Masker().mask_text(result.stderr).strip().splitlines()[-MAX_LOG_LINE_COUNT:]
        raise ModelError(
            f"pip could not install the model's runtime, {quoted_requirements}. Check the network "
            "connection and the free disk space. If this platform has no wheel, run a model in "
            "Ollama and use `kit.OpenAIModel`. pip reported:\n" + "\n".join(last_lines)
        )
    # A user site directory that pip has just created is not on sys.path.
    if find_missing_requirements():
        raise ModelError("The model's runtime is installed. Restart the kernel, and try again.")
