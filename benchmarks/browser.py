"""The latency of interactive controls in JupyterLab, measured in headless Chromium."""

from collections.abc import Iterator

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from benchmarks.inputs import SETUP_CELL
from benchmarks.timing import Row, format_speedup_row
from mcp_kit.learner.workspace import Workspace
from tests.support.jupyterlab import (
    KERNEL_EXPRESSION,
    NOTEBOOK_METADATA,
    LabPage,
    launch_chromium,
    run_jupyterlab,
)

COLUMNS = ["Operation", "The kit", "Baseline, in the same run", "Ratio"]
IMPORT_CELL = f"{SETUP_CELL}\nimport base64, io, ipywidgets, matplotlib.pyplot as plt"
STEPPER_CELL = """
from mcp_kit.servers.calculator import server
connection = kit.connect(server)
for index in range(4998):
    connection.call_tool("add", {"a": index, "b": 1})
connection.trace
"""
HTML_SLIDER_CELL = """
messages = connection.trace.messages
message_view = ipywidgets.HTML("start")
message_slider = ipywidgets.IntSlider(max=9999)
def render_message(change):
    message_view.value = f"<pre>{messages[change.new].text}</pre>"
message_slider.observe(render_message, "value")
ipywidgets.VBox([message_slider, message_view])
"""
WIRING_CELL = "kit.wiring(1, 4)"
PYPLOT_SLIDER_CELL = """
image_view = ipywidgets.HTML("start")
app_slider = ipywidgets.IntSlider(1, min=1, max=12)
def render_figure(change):
    app_count = change.new
    figure, axes = plt.subplots(1, 3, figsize=(8, 3.2))
    for app_index in range(app_count):
        axes[1].plot([0, 1], [app_index, app_count / 2])
        for tool_index in range(4):
            axes[0].plot([0, 1], [app_index, tool_index])
    axes[2].plot([[app_count * tool_count, app_count + tool_count] for tool_count in range(1, 13)])
    buffer = io.BytesIO()
    figure.savefig(buffer)
    plt.close(figure)
    encoded_png = base64.b64encode(buffer.getvalue()).decode()
    image_view.value = f'<img src="data:image/png;base64,{encoded_png}">'
app_slider.observe(render_figure, "value")
ipywidgets.VBox([app_slider, image_view])
"""
CELLS = [IMPORT_CELL, STEPPER_CELL, HTML_SLIDER_CELL, WIRING_CELL, PYPLOT_SLIDER_CELL]

MEDIAN_SECONDS_EXPRESSION = (
    "durations.sort((left, right) => left - right)[durations.length >> 1] / 1000"
)
# Measures script execution and layout for one click on the stepper's Next button.
MEASURE_STEP_SCRIPT = f"""stepper => {{
  const durations = [];
  for (let index = 0; index < 300; index++) {{
    const startedAt = performance.now();
    stepper.shadowRoot.querySelector(".next").click();
    stepper.offsetHeight;  // Forces a layout.
    durations.push(performance.now() - startedAt);
  }}
  return {MEDIAN_SECONDS_EXPRESSION};
}}"""
# Measures from a key press on a slider to the layout of the new content, which must not be empty.
MEASURE_SLIDER_SCRIPT = f"""async output => {{
  const durations = [];
  const content = [...output.querySelectorAll(".widget-html-content")].at(-1);
  for (let index = 0; index < 11; index++) {{
    await new Promise(resolve => setTimeout(resolve, 300));
    const startedAt = performance.now();
    await new Promise(resolve => {{
      const observer = new MutationObserver(() => resolve(observer.disconnect()));
      observer.observe(content, {{childList: true}});
      const keyEvent = new KeyboardEvent("keydown", {{key: "ArrowRight"}});
      output.querySelector(".noUi-handle").dispatchEvent(keyEvent);
    }});
    if (!content.offsetHeight || !content.firstChild) {{
      throw new Error(`The widget's content was empty after key press ${{index}}.`);
    }}
    durations.push(performance.now() - startedAt);
  }}
  return {MEDIAN_SECONDS_EXPRESSION};
}}"""
BLOCK_KERNEL_SCRIPT = (
    f'void {KERNEL_EXPRESSION}.requestExecute({{code: "import time; time.sleep(60)"}})'
)


def iter_rows(workspace: Workspace) -> Iterator[Row]:
    """Run the benchmarks of this group.

    Args:
        workspace: A new workspace, which is also the working directory.

    Yields:
        Each row of the table, in the order of docs/speed.md.
    """
    cells = [new_code_cell(source.strip()) for source in CELLS]
    notebook = new_notebook(cells=cells, metadata=NOTEBOOK_METADATA)
    nbformat.write(notebook, workspace.root / "notebooks" / "bench.ipynb")
    with (
        run_jupyterlab(workspace.root, workspace.root.parent) as address,
        launch_chromium() as browser,
    ):
        lab = LabPage(browser, address)
        lab.open_notebook("bench.ipynb")
        lab.run_all_cells()
        outputs = lab.page.locator(".jp-Cell-outputArea")
        lab.page.locator(".noUi-handle").nth(3).wait_for(state="attached")  # The last slider.
        html_seconds = outputs.nth(CELLS.index(HTML_SLIDER_CELL)).evaluate(MEASURE_SLIDER_SCRIPT)
        wiring_seconds = outputs.nth(CELLS.index(WIRING_CELL)).evaluate(MEASURE_SLIDER_SCRIPT)
        pyplot_seconds = outputs.nth(CELLS.index(PYPLOT_SLIDER_CELL)).evaluate(
            MEASURE_SLIDER_SCRIPT
        )
        lab.page.evaluate(BLOCK_KERNEL_SCRIPT)
        outputs.nth(CELLS.index(STEPPER_CELL)).scroll_into_view_if_needed()
        step_seconds = lab.page.locator(".mcp-stepper").evaluate(MEASURE_STEP_SCRIPT)
        lab.close()
    yield format_speedup_row(
        "One step, at 10,000 messages, kernel busy",
        step_seconds,
        "A slider and HTML, kernel idle",
        html_seconds,
    )
    yield format_speedup_row(
        "Move an N×M slider", wiring_seconds, "A new pyplot figure", pyplot_seconds
    )
