"""Checks for `leaky_bundle`: the packing of a project as an MCPB bundle."""

import contextlib
import gc
import hashlib
import itertools
import json
import os
import tempfile
import zipfile
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from unittest import mock

from mcp_kit.grading import CheckFailedError, assert_equal, code_check, create_random, format_value

from ..default_encoding import NON_UTF8_ENCODING, patch_default_encoding
from ..module_instances import load_new_instance
from ..random_words import generate_word
from .simulated_systems import simulate_file_system

PACK_CALL = "pack_bundle(project_directory, bundle_path)"
EARLIER_TIME_NS = 10**18
MAX_FILE_COUNT = 150
MAX_FILE_BYTES = 2_000_000
# Other packaging tools omit such names and such content, but the task includes them.
INCLUDED_NAMES = [
    *("__pycache__2", "old__pycache__", "__PYCACHE__", "__pycache__.py", "__pypackages__"),
    *("__MACOSX", "_private", "build", "env", "a..b", " .a", "e\u0301", "a.py~", "#a#", "~a", "$a"),
    *("a.egg-info", "a.tmp", "a.bak", "a.pyo", "key.pem", "uv.lock", "Thumbs.db", "id_rsa"),
]
INCLUDED_PATHS = [
    *("a.pyc", "node_modules/a.js", "venv/a.py", "tests/a.py", "dist/a.zip", "Thé & notes.log"),
    *("secrets.json", "credentials.json", "LICENSE", "src/manifest.json", "README.md", "a.key"),
    *("pyproject.toml", "package-lock.json", "desktop.ini", "a.db", "a.sqlite3", "a.js.map"),
    *("a.whl", "a.so", "a.exe", "a.swp", "a.dxt", "test_a.py", "a.pyd", "a.dll", "a.orig", "a.crt"),
    *("runtime/pyvenv.cfg", "runtime/lib/a.py", "downloads/CACHEDIR.TAG", "a%20b.txt"),
    *("target/a", "tmp/a", "logs/a", "cache/a", "coverage/a", "htmlcov/a", "secrets/a", "a.ipynb"),
]
SENSITIVE_CONTENT = b"API_KEY=sk-example\npassword = 'a'\nBEGIN PRIVATE KEY\n"
# Other packaging tools include some of these paths, but the task omits them.
OMITTED_PATHS = [
    *("__pycache__/a.txt", "docs/__pycache__", "a/b/.c/d/e.py", "a/__pycache__/b/c.py", "..a"),
    *(".env.example", ".env.sample", ".env.template", ".well-known/a", ".github/a.yml", ".1"),
    *(".python-version", "a/.gitkeep", ".mcp.json", ".npmrc", ".config/a", ".é", ". a", "._a"),
    *("b/.a/a", "b/.b/a", "b/.c/a", "b/__pycache__/a", "c/.icon.png", ".d/manifest.json"),
]


def is_omitted(relative_path: str) -> bool:
    """Return whether a part of `relative_path` starts with a dot or is __pycache__."""
    return any(part.startswith(".") or part == "__pycache__" for part in Path(relative_path).parts)


@dataclass
class Project:
    """A temporary project, and the contents that its bundle must have, by path.

    Attributes:
        root: The temporary directory that contains the project and its bundle.
        directory: The absolute path of the project.
        bundle_path: The absolute path of the bundle.
        expected_contents: The bytes of each file of the bundle, by its name in the archive.
        arguments: The arguments of `pack_bundle`, if they are not the two absolute paths.
    """

    root: Path
    directory: Path
    bundle_path: Path
    expected_contents: dict[str, bytes] = field(default_factory=dict)
    arguments: tuple[Path, Path] | None = None

    def write_file(self, relative_path: str, content: bytes, *, is_expected: bool = True) -> None:
        """Write a file of the project."""
        path = self.directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if is_expected:
            self.expected_contents[relative_path] = content

    def delete_file(self, relative_path: str) -> None:
        """Delete a file of the project."""
        (self.directory / relative_path).unlink()
        del self.expected_contents[relative_path]

    def write_manifest(self, entry_point: str, server_type: str = "uv") -> None:
        """Write a manifest.json that names `entry_point`, and other files that may not exist."""
        mcp_config = {"command": "uv", "args": ["${__dirname}/run.py"], "env": {"API_KEY": "1"}}
        server = {"type": server_type, "entry_point": entry_point, "mcp_config": mcp_config}
        manifest = {"manifest_version": "0.4", "icon": "logo.png", "server": server}
        manifest["entry_point"] = "icon.png"  # Only the key inside `server` is relevant.
        # `json.dumps` escapes a non-ASCII `entry_point`, so a wrong encoding changes only "icon".
        text = json.dumps(manifest).replace("logo.png", "thé.png")
        self.write_file("manifest.json", f" {text}\r\n".encode())

    def stat_other_files(self) -> dict[str, tuple[int, int]]:
        """Get the size and modification time of each file under `root` except the bundle.

        A directory has zero for both, because writing the bundle modifies its directory.
        """
        stats_by_path = {}
        for parent, _, file_names in os.walk(self.root):
            stats_by_path[parent] = (0, 0)
            for file_name in file_names:
                path = f"{parent}{os.sep}{file_name}"
                file_stat = os.lstat(path)
                stats_by_path[path] = (file_stat.st_size, file_stat.st_mtime_ns)
        stats_by_path.pop(str(self.bundle_path), None)
        return stats_by_path

    def pack_bundle(self, module: ModuleType, call_description: str) -> object:
        """Call the submission's function, and assert that it changes no file except the bundle."""
        stats_by_path = self.stat_other_files()
        working_directory = Path.cwd()
        try:
            return module.pack_bundle(*(self.arguments or (self.directory, self.bundle_path)))
        except OSError:
            # Report this exception, and not a temporary file that remains because of it.
            stats_by_path = self.stat_other_files()
            raise
        finally:
            if Path.cwd() != working_directory:
                os.chdir(working_directory)
                cause = "Do not change the working directory. The caller's paths depend on it."
                raise CheckFailedError(call_description, cause=cause)
            changed_items = stats_by_path.items() ^ self.stat_other_files().items()
            if changed_items:
                actual = f"a change to {Path(min(changed_items)[0]).name}"
                cause = "Another file was created, changed or deleted. Write only to `bundle_path`."
                raise CheckFailedError(call_description, "no other change", actual, cause)

    def assert_bundle(self, module: ModuleType, scenario: str, cause: str) -> object:
        """Call `pack_bundle`, assert the archive's files, and return the function's result."""
        call_description = f"{PACK_CALL}, {scenario}"
        result = self.pack_bundle(module, call_description)
        if not zipfile.is_zipfile(self.bundle_path):
            raise CheckFailedError(call_description, cause="Write a zip archive to `bundle_path`.")
        with zipfile.ZipFile(self.bundle_path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
            assert_equal(call_description, sorted(names), sorted(self.expected_contents), cause)
            for name in set(archive.namelist()) - set(names):
                if is_omitted(name) or name.startswith("/") or not (self.directory / name).is_dir():
                    raise CheckFailedError(call_description, "no such directory", name, cause)
            for name, content in self.expected_contents.items():
                content_cause = "Store the bytes of each file unchanged."
                assert_equal(f"the file {name}", archive.read(name), content, content_cause)
        return result

    def assert_hash(self, module: ModuleType, scenario: str) -> None:
        """Call `pack_bundle`, and assert the archive's files and the returned hash."""
        actual = self.assert_bundle(module, scenario, "Store every file, regardless of its size.")
        if actual != hashlib.sha256(self.bundle_path.read_bytes()).hexdigest():
            raise CheckFailedError(
                f"{PACK_CALL}, {scenario}",
                "the file's SHA-256 hash, as 64 hexadecimal digits",
                format_value(actual),
                "Return `hexdigest()` after the `with` block. Closing an archive writes its index.",
            )

    def assert_rejection(
        self, module: ModuleType, entry_point: str, earlier_content: bytes | None
    ) -> None:
        """Assert that `entry_point` raises a `ValueError`, and that `bundle_path` is unchanged.

        Before the call, `bundle_path` has `earlier_content`, or does not exist if that is None.
        """
        self.bundle_path.unlink(missing_ok=True)
        if earlier_content is not None:
            self.bundle_path.write_bytes(earlier_content)
            os.utime(self.bundle_path, ns=(EARLIER_TIME_NS, EARLIER_TIME_NS))
        call_description = f"{PACK_CALL}, with the entry point {format_value(entry_point)}"
        try:
            self.pack_bundle(module, call_description)
        except ValueError as error:
            if entry_point not in str(error) and repr(entry_point) not in str(error):
                cause = "Put the entry point, unchanged, in the message of the ValueError."
                raise CheckFailedError(call_description, entry_point, str(error), cause) from None
        else:
            cause = "Look for the entry point, exactly as written, among the paths that you store."
            raise CheckFailedError(call_description, "a ValueError", "no exception", cause)
        actual_state = None
        if self.bundle_path.exists():
            actual_state = (self.bundle_path.read_bytes(), self.bundle_path.stat().st_mtime_ns)
        if actual_state != (
            None if earlier_content is None else (earlier_content, EARLIER_TIME_NS)
        ):
            cause = "`bundle_path` was changed. Test the entry point before you open the archive."
            raise CheckFailedError(call_description, cause=cause)


@contextlib.contextmanager
def detect_temporary_files() -> Iterator[None]:
    """Give `tempfile` a new default directory, and assert that it contains no file afterwards."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = str(Path(temporary_directory).resolve())
        with mock.patch.object(tempfile, "tempdir", directory), simulate_file_system(directory):
            yield
        if any(file_names for _, _, file_names in os.walk(directory)):
            gc.collect()  # An unreferenced `NamedTemporaryFile` deletes its file.
        if any(file_names for _, _, file_names in os.walk(directory)):
            cause = "Delete each temporary file, even after an exception. Change no other file."
            raise CheckFailedError(PACK_CALL, "no temporary file", "an undeleted file", cause)


@contextlib.contextmanager
def create_project(directory_name: str = "project") -> Iterator[Project]:
    """Create a valid project, whose bundle is written beside it."""
    generator = create_random("leaky_bundle")
    with tempfile.TemporaryDirectory() as temporary_directory, detect_temporary_files():
        root = Path(temporary_directory).resolve()
        project = Project(root, root / directory_name, root / "server.mcpb")
        entry_point = f"src/{generate_word(generator)}/server.py"
        project.write_manifest(entry_point)
        project.write_file(entry_point, f"# {generate_word(generator)}\r\n".encode())
        project.write_file("icon.png", b"\x89PNG" + generator.randbytes(8))
        yield project


@code_check("leaky_bundle", "stores each file under its relative path")
def check_bundle_layout(module: ModuleType) -> None:
    with create_project() as project:
        cause = "Give `archive.write` the path relative to `project_directory` itself."
        project.assert_bundle(module, "the files in the archive", cause)
        for entry_point, server_type in [
            ("main.py", "python"),
            ("Server/My main.js", "node"),
            ("bin/server", "binary"),
            ("Thé [1]/e\u0301/ a..b.py", "uv"),
            ("manifest.json", "uv"),
        ]:
            project.write_file(entry_point, b"")
            project.write_manifest(entry_point, server_type)
            project.bundle_path.unlink()
            project.assert_bundle(module, f"with the entry point {entry_point}", cause)
    for directory_name in ("src", "My [project] 1.0"):
        with create_project(directory_name) as project:
            for path in ("src/src/a.py", "project/a.py", "a/b/c/d/e/f/g/h/i/j/k.py", "a.py"):
                project.write_file(path, path.encode())
            # This relative path contains the absolute path of the project.
            path = Path("copy", *project.directory.parts[1:], "a.py").as_posix()
            project.write_file(path, b"", is_expected=not is_omitted(path))
            project.assert_bundle(module, f"for the directory {directory_name}", cause)


@code_check("leaky_bundle", "omits hidden files and caches, and nothing else")
def check_hidden_files(module: ModuleType) -> None:
    word = generate_word(create_random("hidden"))
    cause = "Test each item of `relative_path.parts`: it may start with a dot, or be __pycache__."
    with create_project() as project:
        for path in (".env", f".{word}/lib/a.py", f"src/.{word}", "src/__pycache__/a.pyc"):
            project.write_file(path, b"secret", is_expected=False)
        for path in ("src/__init__.py", "a.env", "not__pycache__.md"):
            project.write_file(path, b"")
        project.assert_bundle(module, "with hidden files", cause)
    other_cause = "Apply exactly the task's rules. Do not omit or keep a file for another reason."
    with create_project() as project:
        for path in INCLUDED_PATHS:
            project.write_file(path, SENSITIVE_CONTENT)
        for name in INCLUDED_NAMES:
            project.write_file(f"files/{name}", b"")
            project.write_file(f"directories/{name}/a.txt", b"")
        for path in ("license", "Tests/a.py", "files/\u00e9"):
            if not (project.directory / path).exists():  # Some file systems equate these names.
                project.write_file(path, b"")
        for path in OMITTED_PATHS:
            project.write_file(path, b"", is_expected=False)
        for path in (".gitignore", ".mcpbignore"):
            project.write_file(path, b"*.log\nLICENSE\n", is_expected=False)
        file_count = sum(len(file_names) for _, _, file_names in os.walk(project.directory))
        for index in range(file_count, MAX_FILE_COUNT):
            project.write_file(f"files/{index}", b"")
        project.assert_bundle(module, "with many kinds of file", other_cause)
    with create_project() as project:
        for entry_point in ("old__pycache__/__main__.py", "~a/node_modules/$a.env.pyc"):
            project.write_file(entry_point, b"")
            project.write_manifest(entry_point)
            project.bundle_path.unlink(missing_ok=True)
            project.assert_bundle(module, f"with the entry point {entry_point}", other_cause)
    cause = "Test only the relative path. The parent directories are irrelevant."
    for directory_name in (".projects/project", "__pycache__/project", ".project"):
        with create_project(directory_name) as project:
            for path in (".env", "src/__pycache__/a.pyc"):
                project.write_file(path, b"secret", is_expected=False)
            project.assert_bundle(module, "for a project in a hidden directory", cause)


@code_check("leaky_bundle", "replaces an earlier bundle, and does not pack it")
def check_earlier_bundle(module: ModuleType) -> None:
    cause = 'Skip only the file at `bundle_path`, and open the archive in the mode "w".'
    with create_project() as project:
        project.bundle_path = project.directory / "server.mcpb"
        project.write_file("examples/server.mcpb", b"another file")
        for scenario in ("with the bundle inside the project", "called a second time"):
            project.assert_bundle(module, scenario, cause)
        project.write_file("examples/copy.mcpb", project.bundle_path.read_bytes())
        project.write_file("docs/server.mcpb/a.txt", b"")
        if not (project.directory / "Server.mcpb").exists():  # The file system is case-sensitive.
            project.write_file("Server.mcpb", b"")
        project.assert_bundle(module, "with a copy of the earlier bundle", cause)
    for bundle_name in ("project/dist/out.mcpb", "project/src/a/Out [1].zip", "project-dist/out"):
        with create_project() as project:
            project.bundle_path = project.directory.parent / bundle_name
            project.bundle_path.parent.mkdir(parents=True, exist_ok=True)
            file_name = project.bundle_path.name
            for path in (
                file_name,
                f"old/dist/{file_name}",
                "dist/out.mcpb.sha256",
                "dist/out",
                "dist/out.txt",
                "dist/old.mcpb",
                "src/a/b.py",
            ):
                project.write_file(path, b"another file")
            scenario = f"with the bundle at {bundle_name}"
            project.assert_bundle(module, scenario, cause)
            project.write_file("icon.png", b"a new image!")
            project.delete_file("src/a/b.py")
            project.assert_bundle(module, f"{scenario}, after files changed", cause)
            if file_name == "out.mcpb":
                project.write_file("icon.png", b"a new photo!")
                project.assert_bundle(module, f"{scenario}, after one file changed", cause)
            project.bundle_path.write_bytes(b"An earlier file. " * 1000)
            project.assert_bundle(module, f"{scenario}, over another file", cause)
            if b"An earlier file. " in project.bundle_path.read_bytes():
                raise CheckFailedError(f"{PACK_CALL}, {scenario}, over another file", cause=cause)
    cause = "Either argument may be relative. Call `resolve()` on both before you compare paths."
    with create_project() as project:
        project.write_file(".env", b"secret", is_expected=False)
        project.write_file("project/a.py", b"")
        for bundle_path, form_count in [
            (project.directory / "src/server.mcpb", None),
            (project.root / "~server.mcpb", 2),
            (project.directory / ".server", 1),
        ]:
            project.bundle_path = bundle_path
            bundle_path.write_bytes(b"An earlier file.")
            with contextlib.closing(iterate_path_forms(project)) as scenarios:
                for scenario in itertools.islice(scenarios, form_count):
                    project.assert_bundle(module, scenario, cause)
            bundle_path.unlink()


def iterate_path_forms(project: Project) -> Generator[str, None, None]:
    """Select each working directory and form of `project.arguments`, and yield a description."""
    for working_directory, directory_form, bundle_form in [
        (project.root, "relative", "relative"),
        (project.directory, "relative", "relative"),
        (project.directory, "relative", "absolute"),
        (project.root, "absolute", "relative"),
        (project.root, "unnormalized", "absolute"),
        (project.root, "absolute", "unnormalized"),
        (project.directory / "src", "relative", "relative"),
    ]:
        paths = []
        for path, form in [(project.directory, directory_form), (project.bundle_path, bundle_form)]:
            relative_path = Path(os.path.relpath(path, working_directory))
            unnormalized_path = project.directory / ".." / relative_path
            paths.append(
                {"relative": relative_path, "unnormalized": unnormalized_path}.get(form, path)
            )
        description = f"with the paths {paths[0]} and {paths[1]}"
        project.arguments = (paths[0], paths[1])
        try:
            with contextlib.chdir(working_directory):
                yield description.replace(str(project.root), f"{os.sep}home")
        finally:
            project.arguments = None


@code_check("leaky_bundle", "refuses an entry point that is not in the bundle")
def check_missing_entry_point(module: ModuleType) -> None:
    word = generate_word(create_random("entry point"))
    omitted_paths = [f".{word}/a.py", "__pycache__/a.py", "src/.a.py", "../outside.py"]
    entry_points = [f"{word}.py", *omitted_paths, "src", "src/", "server.py", "ICON.PNG", "icon"]
    entry_points += ["lib/icon.png", ".icon.png", "*.png", "", ".", "project/icon.png", "dist/a"]
    entry_points += ["dist/server.mcpb", "dist/missing.py"]
    entry_points += ["./icon.png", "/icon.png", "icon.png/", "src/../icon.png", "dist//a.py"]
    entry_points += ["dist\\a.py", "dist.a", " icon.png", "${__dirname}/icon.png", "dist/a.py:main"]
    entry_points += ["dist/e\u0301.py", "dist/%61.py", "dist/a_py", "dist.a.py", "a/" * 60 + "b.py"]
    server_types = itertools.cycle(["uv", "python", "node", "binary"])
    with create_project() as project:
        for path in omitted_paths:
            project.write_file(path, b"", is_expected=False)
        project.write_file("dist/a.py", b"")
        project.write_file("dist/\u00e9.py", b"")
        entry_points.append(str(project.directory / "icon.png"))
        project.write_manifest(entry_points[0])
        for bundle_path in (project.bundle_path, project.directory / "dist/server.mcpb"):
            project.bundle_path.unlink(missing_ok=True)
            project.bundle_path = bundle_path
            for earlier_content in (None, b"earlier"):
                project.assert_rejection(module, entry_points[0], earlier_content)
        for entry_point in entry_points[1:]:
            project.write_manifest(entry_point, next(server_types))
            project.assert_rejection(module, entry_point, b"earlier")
        for entry_point in (omitted_paths[0], "dist/server.mcpb"):
            project.write_manifest(entry_point)
            project.assert_rejection(module, entry_point, None)
        with contextlib.closing(iterate_path_forms(project)) as scenarios:
            for _ in itertools.islice(scenarios, 4):
                project.assert_rejection(module, "dist/server.mcpb", b"")
        project.write_manifest("dist/a.py")
        project.assert_bundle(module, "after a ValueError", "Keep no state between calls.")
        project.delete_file("dist/a.py")
        project.assert_rejection(module, "dist/a.py", project.bundle_path.read_bytes())


@code_check("leaky_bundle", "returns the hash of the finished bundle")
def check_bundle_hash(module: ModuleType) -> None:
    with create_project() as project:
        for bundle_path in (project.bundle_path, project.directory / "server.mcpb"):
            project.bundle_path = bundle_path
            for scenario in ("for a new bundle", "for an unchanged project"):
                project.assert_hash(module, scenario)
        random_bytes = create_random("data").randbytes(1_100_000)
        project.write_file("data.bin", random_bytes.ljust(MAX_FILE_BYTES))
        project.assert_hash(module, "with a file of 2 MB")


@code_check("leaky_bundle", "reads the manifest as UTF-8")
def check_manifest_encoding(module: ModuleType) -> None:
    scenario = f"with the entry point thé.py and the default encoding {NON_UTF8_ENCODING}"
    cause = 'JSON is UTF-8. Read manifest.json with `read_bytes()`, or pass `encoding="utf-8"`.'
    with create_project() as project:
        project.write_file("thé.py", b"")
        project.write_manifest("thé.py")
        manifest = json.loads(project.expected_contents["manifest.json"])
        project.write_file("manifest.json", json.dumps(manifest, ensure_ascii=False).encode())
        try:
            with patch_default_encoding(NON_UTF8_ENCODING):
                # A new instance imports the patched functions, even with a `from` statement.
                project.assert_bundle(load_new_instance(module), scenario, cause)
        except (ValueError, OSError) as error:
            call_description = f"{PACK_CALL}, {scenario}"
            raise CheckFailedError(call_description, "a bundle", repr(error), cause) from None
