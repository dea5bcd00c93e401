"""Helpers for tests that edit the course of `mcp-kit course new`."""

import nbformat

NOTEBOOK_NAME = "notebooks/a1_orders.ipynb"
LESSON_MANIFEST_NAME = "lessons/a1_orders.toml"
STARTER_NAME = "exercises/a1_orders/order_total.py"
SOLUTION_NAME = "solutions/a1_orders/order_total.py"
CHECKS_NAME = "checks/a1_orders.py"
VARIANTS_NAME = "tests/variants/a1_orders.toml"


def replace_text(path, old_text, new_text):
    text = path.read_text("utf-8")
    assert old_text in text, f"{path} does not contain {old_text!r}"
    path.write_text(text.replace(old_text, new_text), "utf-8")


def append_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def append_notebook_cell(path, source, cell_type="code"):
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(getattr(nbformat.v4, f"new_{cell_type}_cell")(source))
    nbformat.write(notebook, path)


def set_policy(course_directory, policy):
    replace_text(course_directory / "course.toml", 'policy = "always"', f'policy = "{policy}"')


def read_all_text(directory):
    """Concatenate every file under `directory`, including hidden files."""
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return "\n".join(path.read_text("utf-8", errors="replace") for path in paths)
