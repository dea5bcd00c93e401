"""Runs Sphinx in a temporary directory, and copies the result to the output directory."""

import io
import json
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace, patch_docutils

from mcp_kit.classroom.publishing import sphinx_extension
from mcp_kit.classroom.publishing.sphinx_extension import GENERATED_PAGE_MARKER, SOURCE_SUFFIX, Page
from mcp_kit.course.model import Course
from mcp_kit.errors import FileAccessError
from mcp_kit.files import write_file_atomically

STATIC_DIRECTORY_NAME = "static"
_COMMON_SETTINGS = {
    "html_copy_source": False,
    "html_show_copyright": False,
    "html_show_search_summary": False,  # It needs fetch(), which a file: URL does not allow.
    "html_use_index": False,
    "language": "en",
    "smartquotes": False,
}
_BUILD_FILE_NAMES = {".buildinfo", "objects.inv"}


def build_pages(
    builder_name: str,
    pages: list[Page],
    static_files: Mapping[str, str],
    settings: Mapping[str, Any],
) -> dict[str, bytes]:
    """Build pages with Sphinx.

    Args:
        builder_name: The name of a Sphinx builder.
        pages: The pages. The first is the root document.
        static_files: The content of each script and style sheet, by its name in `_static/`.
        settings: Sphinx configuration values.

    Returns:
        The content of each output file, by its relative POSIX path.
    """
    overrides = {**_COMMON_SETTINGS, **settings, "root_doc": pages[0].name}
    overrides["extensions"] = [sphinx_extension.__name__, *settings["extensions"]]
    with tempfile.TemporaryDirectory(prefix="mcp-kit-sphinx-") as directory:
        source_directory = Path(directory, "source")
        build_directory = Path(directory, "build")
        sources = {page.name + SOURCE_SUFFIX: json.dumps(asdict(page)) for page in pages}
        sources |= {f"{STATIC_DIRECTORY_NAME}/{name}": text for name, text in static_files.items()}
        sources["conf.py"] = ""
        for name, text in sources.items():
            (source_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (source_directory / name).write_text(text, "utf-8")
        with patch_docutils(source_directory), docutils_namespace():
            Sphinx(
                srcdir=source_directory,
                confdir=source_directory,
                outdir=build_directory,
                doctreedir=Path(directory, "doctrees"),
                buildername=builder_name,
                confoverrides=overrides,
                status=None,
                warning=io.StringIO(),
            ).build()
        return {
            path.relative_to(build_directory).as_posix(): path.read_bytes()
            for path in build_directory.rglob("*")
            if path.is_file() and path.name not in _BUILD_FILE_NAMES and path.suffix != ".map"
        }


def read_linked_files(course: Course) -> Iterator[tuple[str, bytes]]:
    """Read the images and data that the course's notebooks link to.

    Args:
        course: The course.

    Yields:
        Each file's POSIX path relative to `notebooks/`, and its content.

    Raises:
        FileAccessError: If a file cannot be read.
    """
    for path in course.extra_file_paths:
        try:
            yield path.relative_to(course.directory / "notebooks").as_posix(), path.read_bytes()
        except OSError as error:
            raise FileAccessError(f"Could not read {path}: {error.strerror}.") from None


def write_files(output_directory: Path, contents_by_path: Mapping[str, bytes]) -> None:
    """Write or replace files.

    Args:
        output_directory: The destination, which is created if necessary.
        contents_by_path: The content of each file, by its relative path.

    Raises:
        FileAccessError: If a file cannot be written.
    """
    for name, content in contents_by_path.items():
        write_file_atomically(output_directory / name, content)


def remove_obsolete_pages(directory: Path, current_names: set[str]) -> None:
    """Delete the pages of an earlier build, which may contain solutions that are now withheld.

    Args:
        directory: The directory to search. A file that the kit did not generate is kept.
        current_names: The stems of the pages to keep.

    Raises:
        FileAccessError: If a page cannot be read or deleted.
    """
    for path in directory.glob("*.html"):
        try:
            if (
                path.stem not in current_names
                and GENERATED_PAGE_MARKER.encode() in path.read_bytes()
            ):
                path.unlink()
        except OSError as error:
            raise FileAccessError(f"Could not delete {path}: {error.strerror}.") from None
