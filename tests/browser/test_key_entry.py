"""Entering an API key in real JupyterLab, with lesson 06's own cells."""

import json
import secrets
import zipfile

import nbformat
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

from tests.support.jupyterlab import NOTEBOOK_METADATA, LabPage, run_jupyterlab
from tests.support.mock_endpoint import serve_endpoint
from tests.support.system import ROOT

NOTEBOOK_NAME = "key_entry.ipynb"
LESSON_MARKERS = ("%load_ext", "def as_function", "def convert_result_to_text", "async def ask(")


def find_cell_source(sources, marker):
    return next(source for source in sources if marker in source)


def create_cells(endpoint_url):
    lesson = nbformat.read(ROOT / "notebooks" / "06_tool_loop.ipynb", 4)
    sources = [cell.source for cell in lesson.cells if cell.cell_type == "code"]
    definitions = [find_cell_source(sources, marker) for marker in LESSON_MARKERS]
    model_selection = find_cell_source(sources, "USE_A_REAL_MODEL = False")
    # The mock endpoint uses HTTP without TLS, so it must return 401 once before the kit prompts.
    first_request = f"""import os
os.environ["OPENAI_BASE_URL"] = {endpoint_url!r}
try:
    kit.Host({{}}, kit.OpenAIModel()).ask("Hello")
except kit.KitError as error:
    print(error)"""
    definitions[2] = definitions[2].partition("\n\n\n")[0]
    return [
        new_code_cell("\n".join([*definitions, first_request])),
        new_code_cell(model_selection.replace("= False", "= True")),
        new_code_cell("real_host.ask('Hello').trace.save('turn.jsonl')\nkit.export()"),
    ]


def enter_key(page, key):
    prompt = page.locator(".jp-Stdin input[type=password]")
    prompt.fill(key)
    prompt.press("Enter")


def test_key_prompt_with_entered_key_sends_it_only_to_endpoint(browser, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    valid_key = f"mock-key-{secrets.token_hex(8)}"
    mistyped_key = f"mock-key-{secrets.token_hex(8)}"
    settings_directory = tmp_path / "settings" / "@jupyter-widgets" / "jupyterlab-manager"
    settings_directory.mkdir(parents=True)
    (settings_directory / "plugin.jupyterlab-settings").write_text(json.dumps({"saveState": True}))
    workspace = tmp_path / "course"
    notebook_path = workspace / "notebooks" / NOTEBOOK_NAME

    with serve_endpoint(valid_key) as endpoint, run_jupyterlab(workspace, tmp_path) as address:
        nbformat.write(
            new_notebook(cells=create_cells(endpoint.url), metadata=NOTEBOOK_METADATA),
            notebook_path,
        )
        lab = LabPage(browser, address)
        lab.open_notebook(NOTEBOOK_NAME)
        output = lab.page.locator(".jp-Cell-outputArea").nth(1)
        run_all_cells_script = "() => { jupyterapp.commands.execute('notebook:run-all-cells') }"

        lab.page.evaluate(run_all_cells_script)
        enter_key(lab.page, mistyped_key)
        expect(output).to_contain_text("The API key is missing or wrong")
        lab.wait_until_ready()
        lab.run_command("docmanager:save")
        saved_texts = [notebook_path.read_text("utf-8")]
        assert "missing or wrong" in saved_texts[0]

        lab.set_cells(lab.get_cells()[1:])
        output = lab.page.locator(".jp-Cell-outputArea").first
        lab.page.evaluate(run_all_cells_script)
        enter_key(lab.page, valid_key)
        expect(output).to_contain_text("Mock answer")
        lab.run_all_cells()  # This returns only if there is no further prompt.
        output.get_by_label("You", exact=True).fill("Hello")
        output.get_by_role("button", name="Ask", exact=True).click()
        expect(output).to_contain_text("Answer: Mock answer")
        lab.run_command("docmanager:save")
        assert "application/vnd.jupyter.widget-state+json" in notebook_path.read_text("utf-8")
        lab.set_cells([*lab.get_cells()[:1], {"cell_type": "code", "source": "kit.export()"}])
        lab.run_all_cells()
        saved_texts.append(lab.page.content())
        lab.close()

    assert set(endpoint.received_keys) == {"none", mistyped_key, valid_key}
    assert (workspace / "notebooks" / "turn.jsonl").exists()
    archive_paths = list(workspace.rglob("*.zip"))
    assert archive_paths
    for path in archive_paths:
        with zipfile.ZipFile(path) as archive:
            saved_texts += [archive.read(name).decode("latin-1") for name in archive.namelist()]
    saved_texts += [path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    for key in (valid_key, mistyped_key):
        assert not any(key[:-2] in text for text in saved_texts)
