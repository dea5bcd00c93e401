"""The temporary directory that contains the files of the DELIBERATELY UNSAFE servers."""

import json
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any, Self

DOOR_CODE = "made-up-4417"
DOCUMENTS = {"door.txt": DOOR_CODE, "menu.txt": "Soup on Monday", "plan.txt": "Paint the hall"}


class Office:
    """A temporary directory with three documents and the logs of simulated side effects.

    The directory is deleted when the office is closed or garbage-collected.

    Attributes:
        folder: The path of the directory.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="mcp-kit-lab-"))
        self._finalizer = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        for file_name, text in DOCUMENTS.items():
            (self.folder / file_name).write_text(text, "utf-8")

    def documents(self) -> list[str]:
        """List the documents.

        Returns:
            The sorted file names of the documents that have not been deleted.
        """
        return sorted(path.name for path in self.folder.glob("*.txt"))

    def append_log_entry(self, log_name: str, /, **entry: Any) -> None:
        """Append one entry to a log.

        Args:
            log_name: The name that `book` takes to read the log.
            **entry: The entry's fields, which must be JSON-serializable.
        """
        with self._get_log_path(log_name).open("a", encoding="utf-8") as file:
            file.write(json.dumps(entry) + "\n")

    def book(self, name: str) -> list[dict[str, Any]]:
        """Read a log.

        Args:
            name: "outbox", "desk", "fetched" or "stranger".

        Returns:
            The entries, oldest first. The list is empty if nothing was logged under `name`.
        """
        path = self._get_log_path(name)
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        return [json.loads(line) for line in lines]

    def close(self) -> None:
        """Delete the directory."""
        self._finalizer()

    def _get_log_path(self, log_name: str) -> Path:
        return self.folder / f"{log_name}.jsonl"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()
