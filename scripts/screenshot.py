"""Save screenshots of JupyterLab: a whole lesson as a learner sees it, or the README's image.

python scripts/screenshot.py 02_calculator OUTPUT_DIRECTORY [--dark] [--unrun]
python scripts/screenshot.py readme docs
"""

import argparse
import importlib
import io
import itertools
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

VIEWPORT_HEIGHT_PIXELS = 1900
OVERLAP_PIXELS = 200
RENDER_DELAY_MILLISECONDS = 1500
SCROLL_DELAY_MILLISECONDS = 500
SCROLL_PANEL_EXPRESSION = "document.querySelector('.jp-Notebook .jp-WindowedPanel-outer')"
CELL_OUTLINE_PIXELS = 2
README_VIEWPORT_WIDTH_PIXELS = 900
README_CELLS = [
    "%load_ext mcp_kit\nimport mcp_kit as kit",
    """%%exercise percent_change
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
server = MCPServer("percentages")

@server.tool()
def percent_change(old: float, new: float) -> float:
    \"""Return the change from old to new, as a percentage.\"""
    if old == 0:
        raise ToolError("old must not be 0.")
    return (new - old) / old * 100

server.run()""",
    """connection = kit.connect("../exercises/02_calculator/percent_change.py")
connection.call_tool("percent_change", {"old": -40, "new": -10})
connection.trace.show(reply_to="tools/call")""",
]


def save_lesson_screenshots(lab: Any, output_prefix: Path) -> None:
    """Scroll through the open notebook, and print the path of each screenshot.

    Args:
        lab: The `LabPage` that displays the notebook.
        output_prefix: The path of each file, without its suffix "-N.png".
    """
    lab.page.wait_for_timeout(RENDER_DELAY_MILLISECONDS)
    scroll_top = 0
    for page_number in itertools.count(1):
        lab.page.evaluate(f"{SCROLL_PANEL_EXPRESSION}.scrollTop = {scroll_top}")
        lab.page.wait_for_timeout(SCROLL_DELAY_MILLISECONDS)
        path = f"{output_prefix}-{page_number}.png"
        lab.page.screenshot(path=path)
        print(path)
        scroll_top += VIEWPORT_HEIGHT_PIXELS - OVERLAP_PIXELS
        scroll_height = lab.page.evaluate(f"{SCROLL_PANEL_EXPRESSION}.scrollHeight")
        # The panel has about one viewport of padding after the last cell.
        if scroll_top >= scroll_height - VIEWPORT_HEIGHT_PIXELS + OVERLAP_PIXELS:
            break


def save_readme_image(lab: Any, output_path: Path) -> None:
    """Run README_CELLS, and save the region from the exercise cell to the stepper's diagram.

    Args:
        lab: A `LabPage` that displays a notebook of a temporary workspace.
        output_path: The PNG file to write.
    """
    lab.page.set_viewport_size(
        {"width": README_VIEWPORT_WIDTH_PIXELS, "height": VIEWPORT_HEIGHT_PIXELS}
    )
    lab.set_cells([{"cell_type": "code", "source": source} for source in README_CELLS])
    lab.run_all_cells()
    lab.run_command("notebook:move-cursor-up")
    lab.run_command("notebook:move-cursor-up")
    lab.page.evaluate(f"{SCROLL_PANEL_EXPRESSION}.scrollTop = 0")
    lab.page.wait_for_timeout(RENDER_DELAY_MILLISECONDS)
    region = lab.page.locator(".jp-CodeCell").nth(1).bounding_box()
    region["y"] += CELL_OUTLINE_PIXELS
    region["height"] = lab.page.locator(".mcp-stepper .body").bounding_box()["y"] - region["y"]
    image = Image.open(io.BytesIO(lab.page.screenshot(clip=region))).convert("RGB")
    image.quantize(method=Image.Quantize.MEDIANCUT).save(output_path, optimize=True)
    print(output_path)


def main() -> None:
    """Start JupyterLab in a temporary workspace, and save the requested screenshots."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lesson", help='the name of a notebook, or "readme"')
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument(
        "--unrun", action="store_true", help="do not run the cells; the notebook stays untrusted"
    )
    options = parser.parse_args()
    is_readme = options.lesson == "readme"
    options.output_directory.mkdir(parents=True, exist_ok=True)
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    jupyterlab = importlib.import_module("tests.support.jupyterlab")
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        jupyterlab.run_jupyterlab(
            Path(temporary_directory, "course"), Path(temporary_directory)
        ) as address,
        jupyterlab.launch_chromium() as browser,
    ):
        lab = jupyterlab.LabPage(
            browser, address, height=VIEWPORT_HEIGHT_PIXELS, scale_factor=2 if is_readme else 1
        )
        lab.open_notebook("02_calculator.ipynb" if is_readme else f"{options.lesson}.ipynb")
        if options.dark:
            lab.set_theme("Dark")
        if is_readme:
            save_readme_image(lab, options.output_directory / "exercise.png")
        else:
            if not options.unrun:
                lab.run_all_cells()
            save_lesson_screenshots(lab, options.output_directory / options.lesson)
        lab.close()


if __name__ == "__main__":
    main()
