"""The layout, the dark theme and the state after a kernel stops, in real JupyterLab."""

import io
import re

from matplotlib.image import imread
from playwright.sync_api import expect

from tests.browser.conftest import SETUP_CELL
from tests.support.jupyterlab import KERNEL_EXPRESSION

# The height of the notebook's viewport in a window that is 900 pixels high.
MAX_PANEL_HEIGHT_PIXELS = 780
SETUP_HINT = "Run the first code cell"


def click_button(output, name):
    output.get_by_role("button", name=name, exact=True).click()


def assert_images_match_each_theme(lab, outputs):
    for theme, expected_brightness in (("Dark", 0.07), ("Light", 1)):
        lab.set_theme(theme)
        for output in outputs:
            brightness = imread(io.BytesIO(output.locator("img").screenshot()))[..., :3].mean(-1)
            assert abs(brightness[2, 20] - expected_brightness) < 0.05
            # An image that is blank, or that failed to load, has no contrasting pixels.
            assert (abs(brightness - expected_brightness) > 0.3).mean() > 0.005


def test_debugger_with_held_message_shows_json_once_and_fits_window(lab, cell_runner):
    (output,) = cell_runner("kit.debug(calculator.server)")
    editor = output.get_by_label("The held message (editable)")
    expect(output.locator(".title")).to_have_text("Request: server/discover")
    expect(output.locator(".body")).to_be_empty()
    click_button(output, "Drop")
    expect(output).to_contain_text(re.compile(r"falls back to initialize in \d seconds"))
    expect(output).to_contain_text("Holding the client's initialize.")
    click_button(output, "Run")
    expect(output).to_contain_text("Connected with")
    output.get_by_label("Tool", exact=True).fill("add")
    output.get_by_label("Arguments").fill('{"a": 2, "b": 3}')
    click_button(output, "Call")
    expect(editor).to_have_value(re.compile("tools/call"))
    click_button(output, "Run")
    expect(output.locator(".title")).to_have_text("Result: tools/call")
    assert output.bounding_box()["height"] <= MAX_PANEL_HEIGHT_PIXELS
    click_button(output, "List tools")
    click_button(output, "Send")
    expect(output.locator(".title")).to_have_text("Result: tools/list")
    expect(output.get_by_role("option", selected=True, name="tools")).to_be_in_viewport()
    assert output.bounding_box()["height"] <= MAX_PANEL_HEIGHT_PIXELS


def test_stepper_labels_at_1024_pixels_do_not_show_lifelines_through_text(lab, cell_runner):
    two_lanes, many_lanes = cell_runner(
        "trace = kit.connect(calculator.server, mode='legacy').trace; trace",
        "servers = dict.fromkeys(['files', 'mail'], calculator.server)\n"
        "kit.Host(servers, approve=lambda call: True).ask('2 + 2').trace",
    )
    lab.page.evaluate("jupyterapp.shell.expandLeft()")
    expect(two_lanes.locator(".label")).to_have_count(3)
    left_box, right_box = (line.bounding_box() for line in two_lanes.locator(".lifeline").all())
    for label in two_lanes.locator(".label").all():
        label_box = label.bounding_box()
        assert left_box["x"] < label_box["x"] < right_box["x"] - label_box["width"]
    for arrow in many_lanes.locator(".arrow:not(.note)").all():
        arrow_box, text_box = arrow.bounding_box(), arrow.locator(".label-text").bounding_box()
        assert (
            arrow_box["x"] < text_box["x"] < arrow_box["x"] + arrow_box["width"] - text_box["width"]
        )
    label_text = many_lanes.locator(".arrow:not(.note) .label-text").nth(0)
    expect(label_text).to_have_css("background-color", "rgb(255, 255, 255)")
    lab.page.evaluate("jupyterapp.shell.collapseLeft()")


def test_figures_in_each_theme_match_its_background(lab, cell_runner):
    outputs = cell_runner(
        "kit.connect(calculator.server, mode='legacy').trace.plot()",
        "display({'text/html': kit.architecture()._repr_mimebundle_()['text/html']}, raw=True)",
    )
    assert_images_match_each_theme(lab, outputs)


def test_figures_in_untrusted_outputs_match_background_of_each_theme(lab, cell_runner):
    outputs = cell_runner(
        "kit.connect(calculator.server, mode='legacy').trace.plot()",
        "display({'text/html': kit.architecture()._repr_mimebundle_()['text/html']}, raw=True)",
    )
    lab.page.evaluate(
        "for (const cell of jupyterapp.shell.currentWidget.model.cells) cell.trusted = false"
    )
    expect(lab.page.locator(".jp-Cell-outputArea style")).to_have_count(0)
    assert_images_match_each_theme(lab, outputs)


def test_warning_in_notebook_is_displayed_as_text_without_error_background(cell_runner):
    (output,) = cell_runner("from mcp_kit.errors import print_warning\nprint_warning('<i>a</i>')")
    expect(output.locator(".mcp-card")).to_have_text("Note: <i>a</i>")
    expect(output.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)


def test_notebook_after_kernel_shutdown_disables_only_earlier_panels(lab, cell_runner):
    outputs = cell_runner("kit.wiring()", "kit.quiz('02')")
    expect(outputs[1].get_by_role("radio").first).to_be_enabled()
    lab.page.evaluate(f"async () => {{ await {KERNEL_EXPRESSION}.reconnect() }}")
    lab.wait_until_ready()
    expect(lab.page.locator(".mcp-disconnected-notice")).to_have_count(0)

    lab.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    for output in outputs:
        expect(output.locator(".mcp-disconnected-notice")).to_contain_text("shut down")
    expect(outputs[0].locator(".widget-slider[inert]")).to_have_count(2)
    expect(outputs[1].locator("input:enabled")).to_have_count(0)

    session_context = "jupyterapp.shell.currentWidget.sessionContext"
    lab.page.evaluate(
        f"async () => {{ await {session_context}.changeKernel({{name: 'python3'}}) }}"
    )
    lab.wait_until_ready()
    (output,) = cell_runner(f"{SETUP_CELL}\nkit.quiz('02')")
    expect(output.get_by_role("radio").first).to_be_enabled()
    expect(output.locator(".mcp-disconnected-notice")).to_have_count(0)


def test_notebook_after_kernel_restart_disables_panels_and_prints_setup_hint(lab, cell_runner):
    outputs = cell_runner(
        "kit.wiring()",
        "kit.quiz('02')",
        "kit.chat(kit.Host({'c': calculator.server}))",
        "kit.debug(calculator.server)",
    )
    expect(outputs[-1].locator(".title")).to_be_attached()
    expect(lab.page.locator(".mcp-disconnected-notice")).to_have_count(0)
    lab.page.evaluate(f"{KERNEL_EXPRESSION}.restart()")
    for output in outputs:
        expect(output.locator(".mcp-disconnected-notice")).to_contain_text("Run the notebook's")
    enabled_controls = ".mcp-panel :is(button, input, select, textarea):enabled"
    assert lab.page.evaluate(f"document.querySelectorAll('{enabled_controls}').length") == 0
    expect(outputs[0].locator(".widget-slider[inert]")).to_have_count(2)
    expect(outputs[-1].get_by_role("button", name="Play")).to_be_enabled()
    lab.wait_until_ready()
    for source in ("%%exercise percent_change\npass", "kit.wiring()"):
        (output,) = cell_runner(source)
        expect(output).to_contain_text(SETUP_HINT)
    (output,) = cell_runner("undefined_name")
    expect(output).to_contain_text("NameError")
    expect(output).not_to_contain_text(SETUP_HINT)
    (output,) = cell_runner(f"{SETUP_CELL}\nkit.wiring()")
    expect(output.get_by_role("slider")).to_have_count(2)
    expect(output.locator(".mcp-disconnected-notice")).to_have_count(0)
