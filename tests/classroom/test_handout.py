"""`mcp-kit handout` and `mcp-kit slides`, as files. tests/browser opens them."""

import re
import shutil
import subprocess
from dataclasses import replace

import nbformat
import pytest
from markupsafe import Markup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from mcp_kit.classroom.binder import find_binder_urls
from mcp_kit.classroom.handout import write_handout
from mcp_kit.classroom.publishing.notebook_blocks import read_blocks
from mcp_kit.classroom.publishing.site_pages import rewrite_notebook_links
from mcp_kit.classroom.publishing.slide_layout import MAX_CODE_LINES, create_slides
from mcp_kit.course import load_builtin_course, load_course
from mcp_kit.course.model import Lesson, Option, Question
from tests.support.cli import run_cli
from tests.support.system import require_dependency


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ('<a href="a.ipynb">a.ipynb</a>', '<a href="a.html">a.ipynb</a>'),
        ('<a id="x" href="../n/a-b.ipynb#c">', '<a id="x" href="../n/a-b.html#c">'),
        ('<a href="https://example.com/a.ipynb">', '<a href="https://example.com/a.ipynb">'),
        ('&lt;a href="a.ipynb"&gt;', '&lt;a href="a.ipynb"&gt;'),
    ],
)
def test_rewrite_notebook_links_with_each_url_kind_changes_only_relative_links(html, expected):
    assert rewrite_notebook_links(html) == expected


def create_course(directory, *cells):
    path = directory / "notebooks" / "example.ipynb"
    path.parent.mkdir(parents=True)
    nbformat.write(new_notebook(cells=list(cells)), path)
    options = [Option("option text", "explanation text", correct=True)]
    prediction = Question("example", "question text", options)
    lesson = Lesson("example", "Example", 1, path, [], [], predictions=[prediction])
    return replace(
        load_builtin_course(), directory=directory, lessons=[lesson], extra_notebook_paths=[]
    )


def render_page(directory, *cells):
    write_handout(create_course(directory, *cells), directory / "handout")
    return (directory / "handout" / "notebooks" / "example.html").read_text("utf-8")


def create_executed_cell(source, text):
    return new_code_cell(source, outputs=[new_output("stream", text=text)])


def write_short_course(directory, lesson_names, policy="always"):
    directory.mkdir(exist_ok=True)
    (directory / "course.toml").write_text(
        'format_version = 1\nid = "short"\ntitle = "Short"\nextends = "mcp"\n'
        f'lessons = {lesson_names}\nsolution_policy = "{policy}"\n'
    )
    return directory


def read_published_text(directory):
    paths = [*directory.rglob("*.html"), *directory.rglob("*.js"), *directory.rglob("*.py")]
    return " ".join(Markup(path.read_text("utf-8")).striptags() for path in paths)


def test_handout_with_prediction_collapses_explanation_and_next_output(tmp_path):
    page = render_page(
        tmp_path,
        create_executed_cell('kit.ask_prediction("example")', "snapshot"),
        create_executed_cell("first()", "predicted output"),
        create_executed_cell("second()", "later output"),
    )
    visible_html = re.sub(r"</summary>.*?</details>", "", page, flags=re.DOTALL)
    for text in ("explanation text", "predicted output"):
        assert text in page
        assert text not in visible_html
    assert "option text" in visible_html
    assert "question text" in visible_html
    assert "later output" in visible_html


def test_handout_with_instruction_to_run_cell_explains_it_in_banner(tmp_path):
    page = render_page(tmp_path, new_markdown_cell("Run the next cell."), new_code_cell("1"))
    assert page.index("where the text says to run a cell") < page.index("Run the next cell.")


def test_handout_with_images_embeds_attachments_and_outputs(tmp_path):
    markdown_cell = new_markdown_cell("![plan](attachment:my%20plan.png)")
    markdown_cell["attachments"] = {"my plan.png": {"image/png": "QUJD"}}
    output = new_output("display_data", data={"image/png": "REVG\n", "text/plain": "figure"})
    page = render_page(tmp_path, markdown_cell, new_code_cell("plot()", outputs=[output]))
    assert 'src="data:image/png;base64,QUJD"' in page
    assert 'src="data:image/png;base64,REVG" alt="figure"' in page


def test_handout_rebuilt_with_withheld_policy_removes_solutions_and_omitted_pages(tmp_path):
    site = tmp_path / "site"
    solution_lines = ["(new - old) / abs(old) * 100 if __name__", "if result.is_error: return None"]
    course_directory = write_short_course(tmp_path / "short", ["02_calculator", "00_start_here"])
    run_cli("handout", site, "--course", course_directory)
    published_text = read_published_text(site)
    assert [line for line in solution_lines if line not in published_text] == []
    (site / "notebooks" / "own.html").write_text("The instructor's page")

    write_short_course(course_directory, ["02_calculator"], "withheld")
    run_cli("handout", site, "--course", course_directory)
    run_cli("slides", "--out", site / "slides", "--course", course_directory)
    published_text = read_published_text(site)
    assert [line for line in solution_lines if line in published_text] == []
    page_names = {path.stem for path in (site / "notebooks").iterdir()}
    assert page_names - {"glossary", "playground"} == {"02_calculator", "own"}


def test_handout_in_workspace_fails_and_writes_nothing(builtin_workspace):
    result = run_cli("handout", builtin_workspace.root)
    assert result.exit_code == 1
    assert "Specify another output directory" in result.output
    assert not (builtin_workspace.root / "index.html").exists()


def test_find_binder_urls_uses_remote_only_if_git_tracks_course(tmp_path):
    require_dependency(shutil.which("git"), "git is not installed")
    course = create_course(tmp_path)
    (tmp_path / "course.toml").touch()
    for arguments in ("init -q -b main", "remote add origin git@github.com:o/r.git"):
        subprocess.run(["git", *arguments.split()], cwd=tmp_path, check=True)
    assert find_binder_urls(course) == {}
    subprocess.run(["git", "add", "."], cwd=tmp_path, check=True)
    assert find_binder_urls(course) == {
        "example": "https://mybinder.org/v2/gh/o/r/main?urlpath=lab/tree/notebooks/example.ipynb"
    }


def test_find_binder_urls_with_inherited_lesson_omits_it(tmp_path):
    course = load_course(write_short_course(tmp_path, ["02_calculator"]))
    assert find_binder_urls(course, "github.com/o/r") == {}


def test_slides_with_unknown_lesson_fails_and_lists_lessons(tmp_path):
    result = run_cli("slides", "99", "--out", tmp_path / "slides")
    assert result.exit_code == 1
    assert "There is no lesson '99'" in result.output
    assert not (tmp_path / "slides").exists()


def test_create_slides_with_long_string_splits_code_without_losing_lines(tmp_path):
    lines = ['text = """', *(f"<line {index}>" for index in range(50)), '"""']
    course = create_course(tmp_path, new_code_cell("\n".join(lines)))
    [lesson] = course.lessons
    slides = create_slides("Course", lesson, read_blocks(course, lesson.notebook_path))
    sources = [str(slide.content["source"]) for slide in slides[1:]]
    assert all(source.count("\n") < MAX_CODE_LINES for source in sources)
    assert all(source.count("<span") == source.count("</span") for source in sources)
    assert Markup(" ".join(sources)).striptags() == " ".join(lines)


def test_create_slides_of_each_builtin_lesson_keeps_every_paragraph_in_notes():
    course = load_builtin_course()
    for lesson in course.lessons:
        blocks = read_blocks(course, lesson.notebook_path)
        slides = create_slides(course.title, lesson, blocks)
        notes = {note for slide in slides for note in slide.notes}
        paragraphs = {block.html for block in blocks if getattr(block, "kind", "") == "paragraph"}
        assert paragraphs and paragraphs - notes == set(), lesson.name
