"""Removing saved outputs from notebooks, so that a learner sees a result only by running its cell.

`python -m mcp_kit.learner.notebook_outputs NOTEBOOK...` rewrites the given files.
"""

import codecs
import sys
from pathlib import Path
from typing import Any

import pydantic_core

from mcp_kit.files import write_file_atomically


def strip_outputs(content: bytes) -> bytes:
    """Remove a notebook's outputs, execution counts, execution times and widget state.

    Args:
        content: The notebook file.

    Returns:
        The notebook in Jupyter's JSON layout, or `content` itself if it is not a notebook.
    """
    try:
        notebook = pydantic_core.from_json(content.removeprefix(codecs.BOM_UTF8))
        clear_outputs(notebook)
        return serialize_notebook(notebook)
    except (ValueError, KeyError, TypeError, AttributeError):
        return content


def clear_outputs(notebook: dict[str, Any]) -> None:
    """Apply `strip_outputs` to a parsed notebook.

    Args:
        notebook: A notebook in nbformat 4, which is modified in place.
    """
    notebook.get("metadata", {}).pop("widgets", None)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
            cell.get("metadata", {}).pop("execution", None)


def serialize_notebook(notebook: dict[str, Any]) -> bytes:
    """Serialize a notebook in Jupyter's JSON layout, without the import time of nbformat.

    Args:
        notebook: A notebook in nbformat 4.

    Returns:
        The content of its file.
    """
    # With indentation, the standard library selects its pure-Python encoder.
    return pydantic_core.to_json(notebook, indent=1) + b"\n"


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        write_file_atomically(path, strip_outputs(path.read_bytes()))
