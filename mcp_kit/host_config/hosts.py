"""The config file rules of each host. To support another host, add an item to `HOSTS`.

`mcp-kit config` generates from this table, and `mcp-kit config --check` validates against it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

JsonPath = tuple[str | int, ...]
"""The object keys and array indexes that lead to a value in a JSON document."""

PROJECT_KEY = "*"
"""In a section path, matches any object key. The key is the directory of a project."""


class Support(Enum):
    """Whether a host supports a feature. The check warns about an `UNDOCUMENTED` feature."""

    YES = auto()
    NO = auto()
    UNDOCUMENTED = auto()


@dataclass(frozen=True)
class ConfigLocation:
    """A path from which a host reads server entries.

    Attributes:
        pattern: A glob for the end of the path. A leading `~/` anchors it to the home directory.
        project_depth: The index of the project directory in `path.parents`, or None for a file
            that applies to every project.
        extra_sections: Objects that contain server entries, in addition to the top-level one.
    """

    pattern: str
    project_depth: int | None = None
    extra_sections: tuple[JsonPath, ...] = ()

    def is_matching_path(self, path: Path) -> bool:
        """Test a path against `pattern`.

        Args:
            path: The absolute path of a config file.

        Returns:
            Whether the file is at this location.
        """
        if self.pattern.startswith("~/"):
            return path.resolve() == Path(self.pattern).expanduser().resolve()
        return path.match(self.pattern)

    def get_project_directory(self, path: Path) -> Path | None:
        """Find the project that a config file applies to.

        Args:
            path: An absolute path that matches this location.

        Returns:
            The project directory, or None if the file applies to every project.
        """
        return None if self.project_depth is None else path.parents[self.project_depth]


@dataclass(frozen=True)
class HostRules:
    """How one host finds, parses and applies its config file.

    Attributes:
        title: The product name.
        docs_url: The host's documentation of its config file.
        locations: The paths that the host reads. The first match applies.
        location_help: The location of the file, for a message.
        identifying_patterns: Globs for paths that are intended for this host, read or not.
        shared_files: Globs for files that the host reads in the format of another host, each
            with that host's key in `HOSTS`.
        servers_key: The top-level key of the object that contains the server entries.
        reserved_names: Server names that the host skips.
        has_stdio_type: Whether a generated entry has `"type": "stdio"`.
        url_schemes: The schemes that `url` can have. Empty if the host skips `url` entries.
        remote_types: The values of `type` for a `url` entry. Empty if the host infers the type.
        remote_help: How to add a remote server, if the host skips `url` entries.
        byte_order_mark: Support for a UTF-8 byte order mark.
        jsonc: Support for comments and trailing commas.
        non_string_env: Support for numbers and null as `env` values.
        cwd: Support for the `cwd` key.
        env_file: Support for the `envFile` key.
        relative_env_file: Support for an `envFile` that is relative to the project directory.
        tilde: Support for `~` at the start of the command or an argument.
        project_working_directory: Whether a server starts in the project directory.
        is_environment_inherited: Whether a server receives all of the user's environment variables.
        project_env_variable: The environment variable that the host sets to the project directory.
        env_prefix: The text before NAME in a `${NAME}` reference to an environment variable, or
            None if the host expands no environment variables.
        has_default_expansion: Whether the host expands `${NAME:-default}`.
        predefined_variables: The host's variables whose values the check can compute.
        runtime_variables: A regular expression for variables that only the running host resolves.
        inputs_key: The top-level key of the array that declares `${input:ID}` variables.
    """

    title: str
    docs_url: str
    locations: tuple[ConfigLocation, ...]
    location_help: str
    identifying_patterns: tuple[str, ...] = ()
    shared_files: Mapping[str, str] = field(default_factory=dict)
    servers_key: str = "mcpServers"
    reserved_names: tuple[str, ...] = ()
    has_stdio_type: bool = False
    url_schemes: tuple[str, ...] = ("http", "https")
    remote_types: tuple[str, ...] = ()
    remote_help: str = ""
    byte_order_mark: Support = Support.NO
    jsonc: Support = Support.NO
    non_string_env: Support = Support.NO
    cwd: Support = Support.NO
    env_file: Support = Support.NO
    relative_env_file: Support = Support.UNDOCUMENTED
    tilde: Support = Support.NO
    project_working_directory: Support = Support.NO
    is_environment_inherited: bool = False
    project_env_variable: str | None = None
    env_prefix: str | None = None
    has_default_expansion: bool = False
    predefined_variables: tuple[str, ...] = ()
    runtime_variables: str | None = None
    inputs_key: str | None = None

    def find_location(self, path: Path) -> ConfigLocation | None:
        """Find the location from which the host reads a file.

        Args:
            path: The absolute path of a config file.

        Returns:
            The first matching location, or None if the host does not read `path`.
        """
        for location in self.locations:
            if location.is_matching_path(path):
                return location
        return None


EDITOR_VARIABLES = ("workspaceFolder", "workspaceFolderBasename", "userHome", "pathSeparator", "/")
DEFAULT_HOST = "claude-desktop"

HOSTS = {
    "claude-desktop": HostRules(
        title="Claude Desktop",
        docs_url="https://modelcontextprotocol.io/docs/2026-07-28/develop/connect-local-servers",
        locations=(
            ConfigLocation("Application Support/Claude/claude_desktop_config.json"),
            ConfigLocation("Roaming/Claude/claude_desktop_config.json"),
            ConfigLocation(".config/Claude/claude_desktop_config.json"),
        ),
        location_help="claude_desktop_config.json (Settings, Developer, Edit Config)",
        identifying_patterns=("claude_desktop_config*",),
        url_schemes=(),
        remote_help="Add a remote server under Settings, Connectors.",
    ),
    "claude-code": HostRules(
        title="Claude Code",
        docs_url="https://code.claude.com/docs/en/mcp",
        locations=(
            ConfigLocation(".mcp.json", project_depth=0),
            ConfigLocation(
                ".claude.json", extra_sections=(("projects", PROJECT_KEY, "mcpServers"),)
            ),
        ),
        location_help=".mcp.json in your project",
        identifying_patterns=(".claude/*",),
        reserved_names=(
            "workspace",
            "claude-in-chrome",
            "computer-use",
            "Claude Preview",
            "Claude Browser",
        ),
        has_stdio_type=True,
        url_schemes=("http", "https", "ws", "wss"),
        remote_types=("http", "streamable-http", "sse", "ws"),
        project_working_directory=Support.YES,
        is_environment_inherited=True,
        project_env_variable="CLAUDE_PROJECT_DIR",
        env_prefix="",
        has_default_expansion=True,
    ),
    "cursor": HostRules(
        title="Cursor",
        docs_url="https://cursor.com/docs/mcp",
        locations=(
            ConfigLocation("~/.cursor/mcp.json"),
            ConfigLocation(".cursor/mcp.json", project_depth=1),
        ),
        location_help=".cursor/mcp.json in your project or home directory",
        identifying_patterns=(".cursor/*",),
        byte_order_mark=Support.UNDOCUMENTED,
        jsonc=Support.UNDOCUMENTED,
        non_string_env=Support.UNDOCUMENTED,
        cwd=Support.UNDOCUMENTED,
        env_file=Support.YES,
        relative_env_file=Support.YES,
        tilde=Support.UNDOCUMENTED,
        project_working_directory=Support.UNDOCUMENTED,
        env_prefix="env:",
        predefined_variables=EDITOR_VARIABLES,
    ),
    "vscode": HostRules(
        title="VS Code",
        docs_url="https://code.visualstudio.com/docs/agents/reference/mcp-configuration",
        locations=(
            ConfigLocation(".vscode/mcp.json", project_depth=1),
            ConfigLocation("User/mcp.json"),
            ConfigLocation("User/profiles/*/mcp.json"),
            ConfigLocation("*.code-workspace", extra_sections=(("settings", "mcp", "servers"),)),
        ),
        location_help=".vscode/mcp.json in your project",
        identifying_patterns=(".vscode/*",),
        shared_files={".mcp.json": "claude-code"},
        servers_key="servers",
        has_stdio_type=True,
        url_schemes=("http", "https", "unix", "pipe"),
        byte_order_mark=Support.YES,
        jsonc=Support.YES,
        non_string_env=Support.YES,
        cwd=Support.YES,
        env_file=Support.YES,
        tilde=Support.YES,
        project_working_directory=Support.YES,
        is_environment_inherited=True,
        env_prefix="env:",
        predefined_variables=EDITOR_VARIABLES,
        runtime_variables=(
            r"(input|config|command|workspaceFolder|extensionInstallFolder):.+"
            r"|cwd|execPath|workspaceRoot|(file|relativeFile)\w*"
        ),
        inputs_key="inputs",
    ),
}
