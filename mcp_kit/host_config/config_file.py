"""A host's config file and the server entries in it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp_kit.errors import FileFormatError
from mcp_kit.host_config.detection import HostDetection, detect_hosts, find_sections
from mcp_kit.host_config.hosts import HOSTS, JsonPath
from mcp_kit.host_config.syntax import ConfigDocument, parse_document, read_config_text
from mcp_kit.protocol.events import coerce_to_dict


@dataclass(frozen=True)
class ConfigDiagnostic:
    """An error or a warning about the value at one line of a config file.

    Attributes:
        line_number: The line, counted from 1.
        message: The cause and the fix.
        is_error: False for a warning.
    """

    line_number: int
    message: str
    is_error: bool = True

    def __str__(self) -> str:
        severity = "error" if self.is_error else "warning"
        return f"line {self.line_number}: {severity}: {self.message}"


@dataclass(frozen=True)
class ServerEntry:
    """One server in a config file.

    Attributes:
        name: The key of the entry.
        settings: The entry's object. Empty if the entry is not an object.
        json_path: The entry's path from the top-level object.
        project_directory: The project that the entry applies to, if the file determines one.
    """

    name: str
    settings: dict[str, Any]
    json_path: JsonPath
    project_directory: Path | None

    @property
    def is_top_level(self) -> bool:
        """Whether the entry is directly under the file's top-level servers key."""
        return len(self.json_path) == 2

    @property
    def label(self) -> str:
        """The quoted name, with the project if one file contains the entries of many projects."""
        quoted_name = json.dumps(self.name, ensure_ascii=False)
        if self.is_top_level or self.project_directory is None:
            return quoted_name
        return f"{quoted_name} in {self.project_directory}"


@dataclass(frozen=True)
class ConfigFile:
    """A parsed config file.

    Attributes:
        path: The absolute path, with symlinks unresolved.
        document: The content and its line numbers.
        detection: The hosts that the file can be for.
        entries: The server entries of every project.
    """

    path: Path
    document: ConfigDocument
    detection: HostDetection
    entries: list[ServerEntry]

    @property
    def servers(self) -> dict[str, ServerEntry]:
        """The entries by name, without those that belong to a project other than the current."""
        servers = {}
        for entry in self.entries:
            if entry.is_top_level or entry.project_directory in (None, Path.cwd()):
                servers[entry.name] = entry
        return servers


def read_config(path: Path, host_name: str | None = None) -> ConfigFile:
    """Read a config file and identify its host.

    Args:
        path: The file.
        host_name: A key of `HOSTS` that overrides the detection of the host.

    Returns:
        The parsed file.

    Raises:
        FileAccessError: The file is unreadable.
        LimitExceededError: The file exceeds `MAX_CONFIG_BYTES`.
        FileFormatError: The file is not UTF-8, is not JSON, or lists no servers.
    """
    return parse_config(read_config_text(path), path, host_name)


def parse_config(text: str, path: Path, host_name: str | None = None) -> ConfigFile:
    """Parse the text of a config file and identify its host.

    Args:
        text: The text of the file.
        path: The path of the file, which need not exist.
        host_name: A key of `HOSTS` that overrides the detection of the host.

    Returns:
        The parsed file. It includes entries under another host's key, so that they are checked.

    Raises:
        FileFormatError: `text` is not JSON, or lists no servers.
    """
    document = parse_document(text, path)
    # Symlinks are not resolved, because the location of the link identifies the host.
    absolute_path = Path(os.path.normpath(path.absolute()))
    detection = detect_hosts(absolute_path, document.content, host_name)
    sections: dict[JsonPath, Path | None] = {}
    for host in detection.hosts:
        sections |= find_sections(host, absolute_path, document.content)
    if not sections:
        location = detection.hosts[0].find_location(absolute_path)
        project_directory = location.get_project_directory(absolute_path) if location else None
        for host in HOSTS.values():
            sections[(host.servers_key,)] = project_directory

    entries = []
    for section_path, project_directory in sections.items():
        section = document.content
        for key in section_path:
            section = coerce_to_dict(section.get(str(key)))
        for name, settings in section.items():
            json_path = (*section_path, name)
            entries.append(
                ServerEntry(name, coerce_to_dict(settings), json_path, project_directory)
            )
    if not entries:
        keys = dict.fromkeys(f'"{host.servers_key}"' for host in detection.hosts)
        message = f"{path} lists no servers. Put them under the top-level key {' or '.join(keys)}"
        if len(detection.hosts) == 1:
            message += f" of {detection.hosts[0].location_help}"
        raise FileFormatError(f"{message}.")
    return ConfigFile(absolute_path, document, detection, entries)
