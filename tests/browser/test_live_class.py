"""Two JupyterLab learners and the dashboard, directly and under JupyterHub."""

import importlib.util
import os
import secrets
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from playwright.sync_api import expect

from mcp_kit.course import load_builtin_course
from tests.support.accessibility import find_serious_violations
from tests.support.jupyterlab import LabPage, run_jupyterlab
from tests.support.live_class import ClassServer
from tests.support.system import require_dependency

COURSE = load_builtin_course()
EXERCISE = COURSE.get_exercise("first_tool")
PREDICTION = COURSE.get_lesson("02").predictions[0]
NOTEBOOK_NAME = "00_start_here.ipynb"
SPAWN_TIMEOUT_MILLISECONDS = 180_000
HUB_CONFIG = """
c.Spawner.args += [
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.news_url=",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
"""


def run_cells(lab, *sources):
    lab.set_cells([{"cell_type": "code", "source": source} for source in sources])
    lab.run_all_cells()


def run_class_scenario(labs, join_calls, names, dashboard):
    """The first learner passes and votes. The second fails, requests help, shares a file and leaves."""
    answers = [EXERCISE.solution, "private_value = 1"]
    for lab, join_call, answer in zip(labs, join_calls, answers, strict=True):
        setup_cell = f"%load_ext mcp_kit\nimport mcp_kit as kit\n{join_call}"
        run_cells(lab, setup_cell, f"%%exercise {EXERCISE.slug}\n{answer}")
        expect(lab.page.locator(".jp-OutputArea").first).to_contain_text("Not sent")
    rows = [dashboard.locator("#rows tr", has_text=name) for name in names]
    expect(rows[0].locator(".cell.passed")).to_have_text("✓ 1")
    expect(rows[1].locator(".cell.failed")).to_have_text("✕ 1")
    expect(dashboard.locator("#failing th[scope=row]")).to_have_text([names[1]])
    expect(dashboard.locator("#failing time")).to_contain_text(" ")
    expect(dashboard.locator("#causes")).to_contain_text(EXERCISE.slug)
    assert "private_value" not in dashboard.content()

    with dashboard.expect_popup() as popup:
        dashboard.get_by_role("link", name="Projector view").click()
    projector = popup.value
    run_cells(labs[0], f"kit.ask_prediction({PREDICTION.id!r})")
    output = labs[0].page.locator(".jp-OutputArea").first
    output.get_by_text(PREDICTION.correct_option.text).first.click()
    output.get_by_role("button", name="Submit").click()
    expect(projector.locator("#votes")).to_contain_text("1 of 2 have answered")
    expect(projector.locator(".option.passed")).to_have_count(0)
    projector.get_by_role("button", name="Show the answer").click()
    expect(projector.locator(".option.passed")).to_contain_text("(100%)")
    assert not any(name in projector.content() for name in names)
    projector.close()

    run_cells(labs[1], "kit.request_help('No <b>tool</b>?')", f"kit.share_file({EXERCISE.slug!r})")
    expect(dashboard.locator("#help")).to_contain_text("No <b>tool</b>?")
    with dashboard.expect_popup() as popup:
        dashboard.locator("#help").get_by_role("link").click()
    expect(popup.value.locator("pre")).to_contain_text("private_value = 1")
    popup.value.close()
    dashboard.get_by_role("button", name="Resolve").click()
    expect(dashboard.locator("#help")).to_contain_text("Nobody is waiting")
    run_cells(labs[1], "kit.leave_class()")
    expect(rows[1]).to_contain_text("left")


def test_live_class_with_two_learners_updates_dashboard_and_projector(browser, tmp_path):
    names = ["Learner <i>A", "Learner B"]
    with ExitStack() as stack:
        server = stack.enter_context(ClassServer(tmp_path / "class.sqlite"))
        dashboard = stack.enter_context(browser.new_context()).new_page()
        dashboard.goto(server.dashboard_url)
        displayed_call = dashboard.locator("header code").inner_text()
        labs = []
        for index in range(2):
            directory = tmp_path / str(index)
            address = stack.enter_context(run_jupyterlab(directory / "course", directory))
            labs.append(LabPage(browser, address))
            stack.callback(labs[-1].close)
            labs[-1].open_notebook(NOTEBOOK_NAME)
        join_calls = [displayed_call.replace("YOUR NAME", name) for name in names]
        run_class_scenario(labs, join_calls, names, dashboard)

        server.kill()
        expect(dashboard.locator("#connection")).to_have_text("Reconnecting")
        run_cells(labs[0], f"kit.check({EXERCISE.slug!r})")
        server.start()
        expect(dashboard.locator("#rows .cell.passed")).to_have_text("✓ 2")


def test_live_class_under_jupyterhub_uses_the_hub_login(browser, peers_directory):
    if sys.platform != "linux":
        pytest.skip("the hub's configuration is for Linux")
    require_dependency(importlib.util.find_spec("jupyterhub"), "jupyterhub is not installed")
    peer_directories = [peers_directory / "node" / "bin", peers_directory / "node_modules" / ".bin"]
    search_path = os.pathsep.join([*map(str, peer_directories), os.environ["PATH"]])
    require_dependency(
        shutil.which("configurable-http-proxy", path=search_path),
        "configurable-http-proxy is not installed: run scripts/install_peers.py",
        "peers",
    )
    from benchmarks.hub import find_free_port_range, run_hub

    names = ["learner1", "learner2"]
    port = find_free_port_range()
    origin = f"http://127.0.0.1:{port}"
    password = secrets.token_hex(32)
    environment = {"PATH": search_path, "MCP_KIT_INSTRUCTORS": "teacher"}

    def log_in(page, path, name):
        page.goto(origin + path)
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()

    with ExitStack() as stack:
        # A path under pytest's directory is too long for a kernel's Unix socket.
        directory = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        user_names = {*names, "teacher"}
        stack.enter_context(run_hub(directory, port, user_names, password, environment, HUB_CONFIG))
        labs = [LabPage(browser, (origin, "")) for _ in names]
        for lab, name in zip(labs, names, strict=True):
            stack.callback(lab.page.close)
            lab.page.set_default_timeout(SPAWN_TIMEOUT_MILLISECONDS)
            log_in(lab.page, "/hub/", name)
        for lab in labs:
            lab.wait_until_ready()
        dashboard = stack.enter_context(browser.new_context()).new_page()
        log_in(dashboard, "/services/mcp-class/", "teacher")
        expect(dashboard.locator("header code")).to_have_text("kit.join_class()")
        join_calls = ["kit.join_class()", "kit.join_class(name='learner1')"]
        run_class_scenario(labs, join_calls, names, dashboard)

        run_cells(labs[1], "kit.join_class()")
        expect(dashboard.locator("#rows")).not_to_contain_text("left")
        expect(dashboard.locator("#rows th")).to_have_text(names)
        run_cells(labs[1], f"kit.join_class('{origin}/services/mcp-class', 'learner1', 'CODE')")
        expect(labs[1].page.locator(".jp-OutputArea").first).to_contain_text("JupyterHub's login")
        for path in ("dashboard", "events.csv"):
            response = labs[0].page.request.get(f"{origin}/services/mcp-class/{path}")
            assert response.status == 403 and "Only an instructor" in response.text()


def test_dashboard_with_many_learners_pages_filters_and_is_accessible(
    browser, peers_directory, tmp_path
):
    with (
        ClassServer(tmp_path / "class.sqlite") as server,
        browser.new_context(bypass_csp=True) as context,  # The policy would block axe-core.
    ):
        tokens = [server.add_learner(f"Learner {index + 1}") for index in range(52)]
        vote = {"first_right": True, "right": True, "choice": PREDICTION.correct_option.text}
        server.send_changes(
            tokens[0],
            {"kind": "exercise", "item": EXERCISE.slug, "checks": 2, "failing": "A check"},
            {"kind": "prediction", "item": PREDICTION.id, **vote},
            {"kind": "help", "message": "A question"},
        )
        page = context.new_page()
        page.goto(server.dashboard_url)
        page.get_by_role("button", name="Next").click()
        expect(page.locator("#rows th")).to_have_text(["Learner 51", "Learner 52"])
        page.get_by_label("Filter by name").fill("learner 52")
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Remove").click()
        expect(page.locator("#rows tr")).to_have_count(0)
        for path in ("dashboard", "projector"):
            page.goto(f"{server.url}/{path}")
            expect(page.locator("#connection")).to_have_text("Connected")
            for color_scheme, width in [("dark", 1024), ("light", 390)]:
                page.emulate_media(color_scheme=color_scheme)
                page.set_viewport_size({"width": width, "height": 800})
                assert find_serious_violations(page, peers_directory, "html") == [], (
                    path,
                    color_scheme,
                )
                assert page.evaluate("document.documentElement.scrollWidth") <= width
