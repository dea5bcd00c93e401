"""The course website, opened from disk."""

from dataclasses import replace
from urllib.parse import unquote, urldefrag

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from playwright.sync_api import expect

from mcp_kit.classroom.handout import write_handout
from mcp_kit.classroom.slides import write_slides
from mcp_kit.course import load_builtin_course
from mcp_kit.course.model import Lesson, Option, Question
from tests.support.accessibility import find_serious_violations
from tests.support.cli import run_cli
from tests.support.keyboard import Keyboard

INSPECT_PAGE_SCRIPT = """() => {
    for (const details of document.querySelectorAll("details")) details.open = true;
    const root = document.documentElement;
    return {
        overflow: root.scrollWidth - root.clientWidth,
        links: [...document.querySelectorAll("a[href]")].map(link => link.href),
        ids: [...document.querySelectorAll("[id]")].map(element => element.id),
        outputText: [...document.querySelectorAll(".rich-output")].map(output => output.innerText).join(),
    };
}"""


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site") / "memory stick"
    assert run_cli("handout", directory, "--repo", "github.com/o/r", "--ref", "v1").exit_code == 0
    return directory


@pytest.fixture
def page(page):
    """A page whose test fails on a script error, a blocked resource or a network request."""
    error_messages = []
    page.on("pageerror", lambda error: error_messages.append(error.message))
    page.on(
        "console", lambda message: message.type == "error" and error_messages.append(message.text)
    )
    page.on(
        "request",
        lambda request: request.url.startswith("http") and error_messages.append(request.url),
    )
    yield page
    assert error_messages == []


def test_every_page_at_390_pixels_has_valid_links_and_no_horizontal_scroll(page, site_directory):
    page.set_viewport_size({"width": 390, "height": 844})
    reports = {}
    for path in site_directory.rglob("*.html"):
        page.goto(path.as_uri())
        reports[path.as_uri()] = page.evaluate(INSPECT_PAGE_SCRIPT)
    file_urls = {path.as_uri() for path in site_directory.rglob("*")}
    assert {url: report["overflow"] for url, report in reports.items() if report["overflow"]} == {}
    for page_url, report in reports.items():
        assert "Run the cell" not in report["outputText"], page_url
        for link in report["links"]:
            target_url, anchor = urldefrag(link)
            if link.startswith("file:"):
                assert target_url in file_urls, (page_url, link)
                assert not anchor or unquote(anchor) in reports[target_url]["ids"], (page_url, link)
    for lesson in load_builtin_course().lessons:
        binder_url = (
            f"https://mybinder.org/v2/gh/o/r/v1?urlpath=lab/tree/notebooks/{lesson.name}.ipynb"
        )
        assert (
            binder_url
            in reports[(site_directory / "notebooks" / f"{lesson.name}.html").as_uri()]["links"]
        )


def test_lesson_opened_with_keyboard_has_working_stepper_and_neighbor_links(page, site_directory):
    keyboard = Keyboard(page)
    page.goto((site_directory / "index.html").as_uri())
    page.locator("#contents").get_by_role("link", name="Build a calculator server").press("Enter")
    result = page.locator(".prediction-result").first
    expect(result.locator(".title")).to_be_hidden()
    result.locator("summary").first.press("Enter")
    expect(result.locator(".title")).to_have_text("Result: tools/list")
    keyboard.operate_control(result.get_by_role("button", name="Back"))
    expect(result.locator(".title")).to_have_text("Request: tools/list")
    expect(page.locator(".next-page")).to_have_attribute("href", "03_message_flow.html")
    expect(page.locator(".prev-page")).to_have_attribute("href", "01_why_mcp.html")


def test_quiz_with_wrong_first_choice_scores_it_and_colors_verdicts(page, site_directory):
    page.goto((site_directory / "notebooks" / "00_start_here.html").as_uri())
    questions = page.locator(".quiz .question")
    verdict_colors = set()
    for index, class_name in [(0, "incorrect"), (0, "correct"), (1, "correct")]:
        option = questions.nth(index).locator(f".{class_name}").first
        expect(option.locator("p")).to_be_hidden()
        option.locator("summary").click()
        verdict_colors.add(option.evaluate("option => getComputedStyle(option).backgroundColor"))
    assert len(verdict_colors) == 2
    expect(page.locator(".score")).to_have_text(
        f"2 of {questions.count()} answered, 1 correct on the first choice."
    )


def test_search_from_disk_shows_excerpt_and_opens_its_section(page, site_directory):
    page.goto((site_directory / "index.html").as_uri())
    page.set_viewport_size({"width": 1360, "height": 900})
    page.locator(".sidebar-search").fill("bearer token")
    page.keyboard.press("Enter")
    result = page.locator("ul.search li", has_text="Glossary")
    expect(result).to_contain_text("bearer token: A token", timeout=30_000)
    result.get_by_role("link").click()
    expect(page).to_have_url((site_directory / "notebooks" / "glossary.html").as_uri() + "#B")


def test_pages_in_both_color_schemes_have_no_serious_axe_violation(
    browser, site_directory, peers_directory
):
    page = browser.new_page()  # axe-core logs errors, because it cannot fetch a file: URL.
    for name in ("index", "notebooks/00_start_here"):
        page.goto((site_directory / f"{name}.html").as_uri())
        page.add_style_tag(content="* { transition: none !important }")
        for color_scheme in ("dark", "light"):
            page.emulate_media(color_scheme=color_scheme)
            assert find_serious_violations(page, peers_directory, "html") == [], (
                name,
                color_scheme,
            )


def test_site_and_slides_with_markup_in_course_text_display_it_as_text(page, tmp_path):
    text = 'Widget </title><u class="injected">"{{ x }}" & `y`</u>'
    notebook_path = tmp_path / "notebooks" / "example.ipynb"
    notebook_path.parent.mkdir()
    cells = [
        new_markdown_cell(
            f"## ``{text}``\n\n<script>document.body.className = 'injected'</script>"
        ),
        new_code_cell(f"# {text}", outputs=[new_output("stream", text=text)]),
        new_code_cell('kit.quiz("example")'),
    ]
    nbformat.write(new_notebook(cells=cells), notebook_path)
    question = Question("example", text, [Option(text, text, correct=True)], code=text)
    lesson = Lesson("example", text, 1, notebook_path, [], [question])
    course = replace(load_builtin_course(), title=text, lessons=[lesson], extra_notebook_paths=[])
    index_path = write_handout(course, tmp_path / "site")
    [slides_path] = write_slides(course, [lesson], tmp_path / "slides")
    for url, selector in [
        (index_path.as_uri(), "h1"),
        (index_path.with_name("search.html").as_uri() + "?q=widget", "ul.search .context"),
        ((tmp_path / "site" / "notebooks" / "example.html").as_uri(), "pre.output"),
        (slides_path.as_uri(), "h1"),
    ]:
        page.goto(url)
        expect(page.locator(selector).first).to_contain_text(text)
        assert page.locator(".injected").count() == 0, url
