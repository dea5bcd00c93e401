"""Compares source files with the versions that were loaded."""

import os
import time

from mcp_kit.process.scripts.sitecustomize import compute_checksum

TIMESTAMP_RESOLUTION_NS = 2_000_000_000
"""FAT's resolution, the coarsest in use. Two writes within it can have the same timestamp."""

untracked_directories: set[str] = set()
"""Directories that contain no server code, each with a trailing separator.

Before each request to a server object, every imported, tracked file is tested for an edit.
"""


class SourceFiles:
    """A set of loaded source files.

    Attributes:
        checksums: The checksum that each file had when it was loaded, by absolute path. None
            marks a file whose loaded contents are unknown.
    """

    def __init__(self) -> None:
        self.checksums: dict[str, int | None] = {}
        self._verified_signatures: dict[str, tuple[int | None, ...]] = {}

    def find_changed_paths(self) -> list[str]:
        """Return the files that now have other contents or are missing, in load order."""
        return [
            path
            for path, checksum in self.checksums.copy().items()
            if not self._has_checksum(path, checksum)
        ]

    def _has_checksum(self, path: str, checksum: int | None) -> bool:
        """Read the file only if its metadata does not prove that it is unchanged."""
        try:
            stat_result = os.stat(path)  # noqa: PTH116  (runs for each file before each request)
        except OSError:
            return False
        signature = (
            checksum,
            stat_result.st_ino,
            stat_result.st_size,
            stat_result.st_mtime_ns,
            stat_result.st_ctime_ns,
        )
        if self._verified_signatures.get(path) == signature:
            return True
        age_ns = time.time_ns() - max(stat_result.st_mtime_ns, stat_result.st_ctime_ns)
        if compute_checksum(path) != checksum:
            return False
        if age_ns > TIMESTAMP_RESOLUTION_NS:
            self._verified_signatures[path] = signature
        return True
