"""Identifying the host that a config file is for."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from mcp_kit.host_config.hosts import HOSTS, PROJECT_KEY, HostRules, JsonPath
from mcp_kit.protocol.events import coerce_to_dict


class Evidence(Enum):
    """The basis of a host detection. Each value completes "The rules were chosen ..."."""

    OPTION = "by --host"
    SHARED_FORMAT = "because the host named by --host reads this file in the same format"
    PATH = "from the file's name and location"
    CONTENT = "from the file's keys"


@dataclass(frozen=True)
class HostDetection:
    """The result of `detect_hosts`.

    Attributes:
        hosts: The hosts that a file can be for. More than one means that the file is ambiguous.
        evidence: The basis of the detection.
    """

    hosts: tuple[HostRules, ...]
    evidence: Evidence


def detect_hosts(path: Path, content: dict[str, Any], host_name: str | None) -> HostDetection:
    """Identify the host from `host_name`, or else from `path`, or else from `content`.

    Args:
        path: The absolute path of the file.
        content: The file's top-level object.
        host_name: A key of `HOSTS` that overrides the detection, or None.

    Returns:
        The possible hosts, in the order of `HOSTS`.
    """
    if host_name is not None:
        for pattern, format_host_name in HOSTS[host_name].shared_files.items():
            if path.match(pattern):
                return HostDetection((HOSTS[format_host_name],), Evidence.SHARED_FORMAT)
        return HostDetection((HOSTS[host_name],), Evidence.OPTION)

    hosts = [host for host in HOSTS.values() if host.find_location(path)]
    if not hosts:
        hosts = [host for host in HOSTS.values() if any(map(path.match, host.identifying_patterns))]
    if hosts:
        return HostDetection(tuple(hosts), Evidence.PATH)

    section_counts = [len(find_sections(host, path, content)) for host in HOSTS.values()]
    for host, section_count in zip(HOSTS.values(), section_counts, strict=True):
        if section_count == max(section_counts):
            hosts.append(host)
    return HostDetection(tuple(hosts), Evidence.CONTENT)


def find_sections(
    host: HostRules, path: Path, content: dict[str, Any]
) -> dict[JsonPath, Path | None]:
    """Find the non-empty objects from which a host reads server entries.

    Args:
        host: The host's rules.
        path: The absolute path of the file.
        content: The file's top-level object.

    Returns:
        The JSON path of each object, with its project directory if it belongs to one project.
    """
    location = host.find_location(path)
    project_directory = location.get_project_directory(path) if location else None
    patterns: list[JsonPath] = [(host.servers_key,)]
    for possible_location in [location] if location else host.locations:
        patterns.extend(possible_location.extra_sections)

    sections: dict[JsonPath, Path | None] = {}
    for pattern in patterns:
        for section_path in _match_sections(content, pattern):
            sections[section_path] = project_directory
            if PROJECT_KEY in pattern:
                sections[section_path] = Path(str(section_path[pattern.index(PROJECT_KEY)]))
    return sections


def _match_sections(value: Any, pattern: JsonPath) -> Iterator[JsonPath]:
    """Yield the path of each non-empty object in `value` that matches `pattern`."""
    if not pattern:
        if coerce_to_dict(value):
            yield ()
        return
    for key, child in coerce_to_dict(value).items():
        if pattern[0] in (key, PROJECT_KEY):
            for child_path in _match_sections(child, pattern[1:]):
                yield (key, *child_path)
