"""Record the local model's replies to the requests of lesson 17.

Usage: `python scripts/record_evaluations.py`, after `mcp-kit model download`.

Only the requests that the recording lacks are sent. To record everything again, which takes about
six minutes of one core, delete the recording first. The model samples at random, so then build
the lesson, and correct each result that its text, its manifest and docs/evaluations.md quote.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK_PATH = Path(__file__).resolve().parents[1] / "notebooks" / "17_evaluating_tools.ipynb"
REPLAY_LINE = "model = kit.RecordedModel(shop.RECORDING_PATH)"
RECORDING_CELL = """
local_model = kit.LocalModel()
local_model.request_options.update(temperature=0.7, max_tokens=200)
model = kit.RecordedModel(shop.RECORDING_PATH, record_from=local_model)
"""
# These cells need a workspace, or depend on which trials failed.
SKIPPED_MARKERS = ("%%", "kit.check_step", "kit.ask_prediction", "kit.quiz", "show_failure")


def main() -> None:
    """Run the lesson's evaluations with a recording model in place of the replay."""
    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    notebook.cells = [
        cell
        for cell in notebook.cells
        if cell.cell_type == "code" and not any(marker in cell.source for marker in SKIPPED_MARKERS)
    ]
    [model_cell] = [cell for cell in notebook.cells if cell.source.startswith(REPLAY_LINE)]
    model_cell.source = RECORDING_CELL
    # The kernel is started as `python`, which must be this interpreter.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as directory:
        resources = {"metadata": {"path": directory}}
        NotebookClient(notebook, timeout=None, resources=resources).execute()


if __name__ == "__main__":
    main()
