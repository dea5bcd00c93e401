"""The SQLite file of a live class. It stores each event once, and no derived statistics."""

import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from mcp_kit.errors import (
    FileAccessError,
    FileFormatError,
    InvalidArgumentError,
    UnsupportedVersionError,
)

SCHEMA_VERSION = 1
APPLICATION_ID = 0x4D43504B
# Digits and uppercase letters, without the ambiguous characters 0, 1, I, L and O.
JOIN_CODE_ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
JOIN_CODE_LENGTH = 8
EVENT_PAGE_SIZE = 500
_SCHEMA_STATEMENTS = [
    "CREATE TABLE settings (course_id TEXT, join_code TEXT, instructor_token TEXT)",
    """CREATE TABLE learners (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL,
        account TEXT UNIQUE,
        token_digest TEXT UNIQUE
    )""",
    """CREATE TABLE events (
        sequence INTEGER PRIMARY KEY,
        learner_id INTEGER NOT NULL REFERENCES learners ON DELETE CASCADE,
        event_id TEXT NOT NULL,
        occurred_at REAL NOT NULL,
        change_json TEXT NOT NULL,
        UNIQUE (learner_id, event_id)
    )""",
    """CREATE TABLE files (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        learner_id INTEGER NOT NULL REFERENCES learners ON DELETE CASCADE,
        name TEXT NOT NULL,
        shared_at REAL NOT NULL,
        text TEXT NOT NULL,
        UNIQUE (learner_id, name)
    )""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
]


class EventRow(NamedTuple):
    """A stored event. `occurred_at` is a Unix time on the server's clock."""

    learner_id: int
    event_id: str
    occurred_at: float
    change_json: str


class FileRow(NamedTuple):
    """A shared file, without its text."""

    id: int
    learner_id: int
    name: str
    shared_at: float


class ClassDatabase:
    """An open class file. Each method that writes has committed to disk when it returns.

    Args:
        path: The file, which is created with a new join code and token if it does not exist.
        course_id: The id of the course that the class takes.

    Attributes:
        join_code: The code that a learner needs to join.
        instructor_token: The credential for the dashboard.

    Raises:
        FileAccessError: If the file cannot be opened, or another server has it open.
        FileFormatError: If it is not a class file of this release.
        InvalidArgumentError: If it belongs to another course.
    """

    def __init__(self, path: Path, course_id: str) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
            # One event loop uses the connection, on a thread that may not be this one.
            self._connection = sqlite3.connect(path, timeout=0, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise FileAccessError(f"Cannot open {path}: {error}.") from None
        try:
            self.join_code, self.instructor_token = self._initialize_file(path, course_id)
        except BaseException as error:
            self.close()
            if not isinstance(error, sqlite3.Error):
                raise
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise FileAccessError(f"Another class server is using {path}.") from None
            if isinstance(error, sqlite3.OperationalError):
                raise FileAccessError(f"Cannot open {path}: {error}.") from None
            raise FileFormatError(f"{path} is not a usable class file: {error}.") from None

    def _initialize_file(self, path: Path, course_id: str) -> tuple[str, str]:
        execute = self._connection.execute
        [application_id] = execute("PRAGMA application_id").fetchone()
        [version] = execute("PRAGMA user_version").fetchone()
        is_empty = execute("SELECT 1 FROM sqlite_master").fetchone() is None
        if not is_empty and application_id != APPLICATION_ID:
            raise FileFormatError(f"{path} is the database of another program.")
        if version > SCHEMA_VERSION:
            raise UnsupportedVersionError(f"A newer version of the kit wrote {path}.")
        execute("PRAGMA locking_mode = EXCLUSIVE")
        execute("PRAGMA journal_mode = WAL")
        execute("PRAGMA synchronous = FULL")
        execute("PRAGMA foreign_keys = ON")
        execute("PRAGMA secure_delete = ON")
        with self._connection:
            execute("BEGIN EXCLUSIVE")
            if is_empty:
                for statement in _SCHEMA_STATEMENTS:
                    execute(statement)
                code = "".join(secrets.choice(JOIN_CODE_ALPHABET) for _ in range(JOIN_CODE_LENGTH))
                settings = (course_id, code, secrets.token_urlsafe(32))
                execute("INSERT INTO settings VALUES (?, ?, ?)", settings)
        stored_course_id, join_code, token = execute("SELECT * FROM settings").fetchone()
        if stored_course_id != course_id:
            raise InvalidArgumentError(
                f"{path} is a class of the course {stored_course_id!r}, not {course_id!r}. "
                "Specify that course with --course, or another file with --database."
            )
        return join_code, token

    def close(self) -> None:
        """Close the file."""
        self._connection.close()

    def list_learners(self) -> list[tuple[int, str, str | None, str | None]]:
        """List the learners.

        Returns:
            Each learner's id, name, JupyterHub account and token digest.
        """
        return self._connection.execute("SELECT * FROM learners ORDER BY id").fetchall()

    def save_learner(
        self, learner_id: int | None, name: str, account: str | None, token_digest: str | None
    ) -> int:
        """Insert or update a learner.

        Args:
            learner_id: The id to update, or None to insert.
            name: The display name.
            account: The JupyterHub user name, or None.
            token_digest: The digest of the learner's token, or None if they have left.

        Returns:
            The learner's id.
        """
        with self._connection:
            cursor = self._connection.execute(
                "INSERT INTO learners VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE "
                "SET name = excluded.name, token_digest = excluded.token_digest",
                (learner_id, name, account, token_digest),
            )
        return learner_id or cursor.lastrowid or 0

    def delete_learner(self, learner_id: int) -> None:
        """Delete a learner with their events and files, also from the WAL file.

        Args:
            learner_id: The learner's id.
        """
        with self._connection:
            self._connection.execute("DELETE FROM learners WHERE id = ?", (learner_id,))
        self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def iterate_events(self) -> Iterator[EventRow]:
        """Read every event.

        Each page of `EVENT_PAGE_SIZE` rows is a separate query, so no cursor stays open, and the
        caller may write to the database between two rows.

        Yields:
            The events, in the order of arrival.
        """
        query = (
            "SELECT sequence, learner_id, event_id, occurred_at, change_json FROM events "
            "WHERE sequence > ? ORDER BY sequence LIMIT ?"
        )
        last_sequence = 0
        while True:
            rows = self._connection.execute(query, (last_sequence, EVENT_PAGE_SIZE)).fetchall()
            if not rows:
                return
            last_sequence = rows[-1][0]
            for row in rows:
                yield EventRow._make(row[1:])

    def insert_events(self, rows: Iterable[EventRow]) -> list[EventRow]:
        """Store events in one transaction.

        Args:
            rows: The events, which may include retransmissions.

        Returns:
            Those that were not stored before.
        """
        statement = "INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?)"
        with self._connection:
            return [row for row in rows if self._connection.execute(statement, row).rowcount]

    def list_files(self) -> list[FileRow]:
        """List the shared files.

        Returns:
            The files, newest first.
        """
        query = "SELECT id, learner_id, name, shared_at FROM files ORDER BY id DESC"
        return list(map(FileRow._make, self._connection.execute(query)))

    def read_file(self, file_id: int) -> str:
        """Read a shared file.

        Args:
            file_id: The id of an existing file.

        Returns:
            The file's text.
        """
        query = "SELECT text FROM files WHERE id = ?"
        return str(self._connection.execute(query, (file_id,)).fetchone()[0])

    def save_file(
        self, learner_id: int, name: str, shared_at: float, text: str, max_file_count: int
    ) -> None:
        """Store a file, in place of the learner's earlier one with the same name.

        Args:
            learner_id: The owner.
            name: The file's name.
            shared_at: The Unix time of its arrival.
            text: Its content.
            max_file_count: The number of the learner's newest files to keep.
        """
        with self._connection:
            self._connection.execute(
                "INSERT OR REPLACE INTO files VALUES (NULL, ?, ?, ?, ?)",
                (learner_id, name, shared_at, text),
            )
            self._connection.execute(
                "DELETE FROM files WHERE id IN "
                "(SELECT id FROM files WHERE learner_id = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
                (learner_id, max_file_count),
            )
