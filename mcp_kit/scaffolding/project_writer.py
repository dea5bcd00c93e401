"""Renders the templates of a server project, and writes them without overwriting any file."""

import json
import keyword
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import jinja2

from mcp_kit.errors import InvalidArgumentError
from mcp_kit.files import write_new_files
from mcp_kit.protocol.masking import is_secret_name
from mcp_kit.scaffolding.server_source import ServerSource, read_server_source

TEMPLATES_DIRECTORY = Path(__file__).parent / "templates"
DEFAULT_NAMESPACE = "io.github.your-username"
INITIAL_VERSION = "0.1.0"
SDK_REQUIREMENT = "mcp>=2.4.1,<3"
MAX_NAME_CHARACTERS = 64
MAX_DESCRIPTION_CHARACTERS = 100
"""The MCP Registry's limit."""
TEMPLATE_NAMES_BY_PATH = {
    "pyproject.toml": "pyproject.toml.jinja",
    "README.md": "README.md.jinja",
    "server.json": "server.json.jinja",
    ".gitignore": "gitignore.jinja",
    ".github/workflows/ci.yml": "ci.yml.jinja",
    "src/{package}/__init__.py": "init.py.jinja",
    "src/{package}/__main__.py": "main.py.jinja",
    "src/{package}/http_app.py": "http_app.py.jinja",
    "tests/conftest.py": "conftest.py.jinja",
    "tests/test_server.py": "test_server.py.jinja",
    "tests/test_http_app.py": "test_http_app.py.jinja",
}
# A package with one of these names would shadow a module that the SDK or the tests import.
RESERVED_PACKAGE_NAMES = frozenset(
    re.findall(
        r"\w+",
        "mcp mcp_types mcp_kit anyio attr attrs cffi click cryptography h11 httpx2 idna jsonschema "
        "jwt opentelemetry packaging pydantic pytest referencing starlette uvicorn test tests src "
        "python pip uv conftest",
    )
)

_NAME_PATTERN = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")
_NAMESPACE_PATTERN = re.compile(r"[A-Za-z0-9-]{1,40}(\.[A-Za-z0-9-]{1,40}){1,2}")


@dataclass(frozen=True)
class CreatedProject:
    """The result of `create_project`.

    Attributes:
        name: The name of the distribution and of its console script.
        relative_paths: The files that were written.
        required_variables: The environment variables without which the server cannot run.
        warnings: Messages about the manual steps that remain.
    """

    name: str
    relative_paths: list[str]
    required_variables: list[str]
    warnings: list[str]


def create_project(
    directory: Path,
    source_path: Path | None = None,
    name: str | None = None,
    namespace: str = DEFAULT_NAMESPACE,
) -> CreatedProject:
    """Write a server project. If any of its files exists or cannot be written, none is written.

    Args:
        directory: The project's root, which may exist.
        source_path: A server file to copy unchanged. The default is a server with one example tool.
        name: The project's name. The default is the name of `directory`.
        namespace: The part before the slash of the server's name in the MCP Registry.

    Returns:
        The project's name, files, required variables and warnings.

    Raises:
        InvalidArgumentError: `name`, `namespace` or the server file is invalid, or a file exists.
        FileAccessError: A file cannot be read or written.
        FileFormatError: The server file is not valid Python.
    """
    source = read_server_source(source_path or TEMPLATES_DIRECTORY / "example_server.py.jinja")
    name = _normalize_name(directory.resolve().name if name is None else name, source)
    if not _NAMESPACE_PATTERN.fullmatch(namespace):
        raise InvalidArgumentError(
            f"The namespace {namespace!r} is not a reversed domain name, such as io.github.USER or "
            "com.example."
        )
    contents_by_path = _render_files(name, namespace, source, is_example=source_path is None)
    write_new_files(directory, contents_by_path)
    variables = source.environment_variables
    required_variables = [variable for variable in variables if variables[variable]]
    return CreatedProject(name, sorted(contents_by_path), required_variables, source.warnings)


def _normalize_name(text: str, source: ServerSource) -> str:
    name = re.sub(r"[\s._-]+", "-", text.strip().lower())
    if not _NAME_PATTERN.fullmatch(name) or len(name) > MAX_NAME_CHARACTERS:
        raise InvalidArgumentError(
            f"{text!r} cannot be a project's name. Pass --name with up to {MAX_NAME_CHARACTERS} "
            "ASCII letters, digits and hyphens, starting with a letter."
        )
    package = name.replace("-", "_")
    reserved_names = {*RESERVED_PACKAGE_NAMES, *sys.stdlib_module_names, *source.module_names}
    if keyword.iskeyword(package) or package in reserved_names:
        raise InvalidArgumentError(
            f"The package name {package!r} is a Python keyword or the name of another module. "
            f"Choose another, such as --name {name}-server."
        )
    return name


def _render_files(
    name: str, namespace: str, source: ServerSource, *, is_example: bool
) -> dict[str, bytes]:
    package = name.replace("-", "_")
    description = source.summary
    if not 0 < len(description) <= MAX_DESCRIPTION_CHARACTERS or not description.isprintable():
        description = f"The {name} MCP server."
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES_DIRECTORY),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    # A JSON string of printable characters is also a TOML string and a Python string.
    environment.filters["literal"] = lambda value: json.dumps(value, ensure_ascii=False)
    environment.filters["is_secret_name"] = is_secret_name
    context = {
        "name": name,
        "package": package,
        "description": description,
        "version": INITIAL_VERSION,
        "registry_name": f"{namespace}/{name}",
        "has_placeholder_namespace": namespace == DEFAULT_NAMESPACE,
        "requirements": [SDK_REQUIREMENT, *source.requirements],
        "server_variable": source.variable_name,
        "variables": source.environment_variables,
        "token_variable": f"{package.upper()}_HTTP_TOKEN",
        "is_example": is_example,
    }
    contents_by_path = {f"src/{package}/server.py": source.content}
    for path, template_name in TEMPLATE_NAMES_BY_PATH.items():
        text = environment.get_template(template_name).render(context)
        contents_by_path[path.format(package=package)] = text.encode()
    return contents_by_path
