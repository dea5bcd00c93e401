"""Builders of Python projects, and of environments that need no package installation."""

import json
import os
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import jsonschema
import pytest

PYPROJECT = """
[project]
name = "shop"
version = "1.0"
dependencies = ["mcp"]

[project.scripts]
shop-mcp = "shop.cli:main"
"""
SERVER_SOURCE = '''
import sys
from mcp.server import MCPServer
from .pricing import RATE

server = MCPServer("shop")

@server.tool()
def get_facts() -> list[str]:
    """Return the rate, the environment and the arguments."""
    return [str(RATE), sys.prefix, *sys.argv[1:]]
'''
SHOP_FILES = {
    "pyproject.toml": PYPROJECT,
    "src/shop/__init__.py": "",
    "src/shop/pricing.py": "RATE = 7\n",
    "src/shop/server.py": SERVER_SOURCE,
    "src/shop/cli.py": "from shop.server import server\n\ndef main():\n    server.run()\n",
}


def write_files(directory, texts_by_path):
    """Write each text below `directory`, and return `directory`."""
    for relative_path, text in texts_by_path.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), "utf-8")
    return directory


def create_environment(directory, has_sdk=True):
    """Create a virtual environment without the kit, and return its `site-packages`.

    With `has_sdk`, a .pth file adds this interpreter's packages. Python does not read the .pth
    files among those, so the kit's editable install is not importable.
    """
    venv.create(directory, symlinks=sys.platform != "win32")
    paths = {"base": str(directory), "platbase": str(directory)}
    site_packages = Path(sysconfig.get_path("purelib", "venv", paths))
    if has_sdk:
        (site_packages / "sdk.pth").write_text(sysconfig.get_path("purelib"))
    return site_packages


def create_stub_environment(directory, interpreter_path="bin/python", settings="version = 3.12.1"):
    """Create the files that identify an environment, and return the interpreter's path."""
    write_files(directory, {interpreter_path: "", "pyvenv.cfg": settings})
    (directory / interpreter_path).chmod(0o755)
    return str(directory / interpreter_path)


def run_checked(*command, **options):
    """Run a command that must succeed, and return its stdout."""
    process = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=600, **options
    )
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    return process.stdout


def validate_registry_entry(entry):
    """Validate a `server.json` with the MCP Registry's own schema, or skip the rest of the test."""
    path = os.environ.get("MCP_KIT_REGISTRY_SCHEMA")
    if not path:
        pytest.skip("MCP_KIT_REGISTRY_SCHEMA does not name the MCP Registry's server.schema.json")
    schema = json.loads(Path(path).read_bytes())
    jsonschema.validate(entry, schema)
    assert entry["$schema"] == schema["$id"]
