import pytest

from tests.support.cli import run_cli


@pytest.fixture
def course_directory(tmp_path):
    """The result of `mcp-kit course new`, with two built-in lessons in reverse order."""
    directory = tmp_path.resolve() / "acme é"
    result = run_cli("course", "new", directory, "--lessons", "02,00")
    assert result.exit_code == 0, result.output
    return directory
