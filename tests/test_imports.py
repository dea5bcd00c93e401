"""Import tuning. Each test runs in a new interpreter, because the functions change global state."""

import subprocess
import sys

from tests.support.system import ROOT

SKIP_FORMAT_CHECKERS_SOURCE = """
import sys
from mcp_kit import imports
imports.skip_iri_grammar()
imports.skip_format_checkers()
import jsonschema
print([name for name in imports.FORMAT_CHECKER_MODULES if sys.modules[name]])
validator = jsonschema.Draft202012Validator({"type": "string", "format": "duration"})
print(validator.is_valid("P1D"), validator.is_valid(1))
"""


def test_skip_format_checkers_before_jsonschema_import_keeps_validation():
    output = subprocess.check_output([sys.executable, "-c", SKIP_FORMAT_CHECKERS_SOURCE], text=True)
    assert output.splitlines() == ["[]", "True False"]


def test_lint_command_in_new_interpreter_imports_no_skipped_module():
    server_path = ROOT / "mcp_kit" / "servers" / "calculator.py"
    command = [sys.executable, "-m", "mcp_kit", "lint", server_path]
    assert "0 errors" in subprocess.check_output(command, text=True)
