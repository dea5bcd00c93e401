"""The slides, opened from disk."""

import pytest
from playwright.sync_api import expect

from tests.support.cli import run_cli
from tests.support.docs import SLOW_TESTS_ENABLED

# These lessons have the tallest outputs. With no names, the command writes every lesson.
LESSON_NAMES = [] if SLOW_TESTS_ENABLED else ["02", "10", "17"]
# Reveal.slide() is slow, so this displays each slide without it.
FIND_OVERFLOWING_SLIDES_SCRIPT = """() => Reveal.getSlides().flatMap((slide, index) => {
    slide.style.display = slide.parentElement.style.display = "block";
    slide.hidden = slide.parentElement.hidden = false;
    for (const option of slide.querySelectorAll(".option.correct")) option.open = true;
    fitSlide(slide);
    const body = slide.querySelector(".slide-body");
    const heading = slide.querySelector("h1, h2");
    const isValid = body.clientHeight > 0 && body.scrollHeight <= body.clientHeight + 1
        && [body, heading].every(element => element.scrollWidth <= element.clientWidth + 1);
    slide.style.display = "none";
    return isValid ? [] : [`${index}: ${heading.textContent}`];
})"""


@pytest.fixture(scope="module")
def slides_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("slides")
    assert run_cli("slides", *LESSON_NAMES, "--out", directory).exit_code == 0
    return directory


def open_slides(page, path, selector="h1"):
    """Open a presentation at the first slide that contains `selector`."""
    page.goto(path.as_uri())
    page.wait_for_function("() => Reveal.isReady()")
    page.evaluate(
        """selector => {
            const { h, v } = Reveal.getIndices(document.querySelector(selector).closest("section"));
            Reveal.slide(h, v);
        }""",
        selector,
    )
    return page.locator("section.present:not(.stack)").last


def test_every_slide_fits_and_loads_no_network_resource(page, slides_directory):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    overflowing_slides = []
    for path in slides_directory.glob("*.html"):
        open_slides(page, path)
        overflowing_slides += [
            (path.stem, name) for name in page.evaluate(FIND_OVERFLOWING_SLIDES_SCRIPT)
        ]
    assert overflowing_slides == []
    assert {url.partition(":")[0] for url in requested_urls} - {"data"} == {"file"}


def test_stepper_after_click_changes_event_and_arrow_key_changes_slide(page, slides_directory):
    slide = open_slides(page, slides_directory / "02_calculator.html", ".stepper")
    slide.get_by_role("button", name="Back").click()
    expect(slide.locator(".title")).to_have_text("Request: tools/list")
    page.keyboard.press("ArrowRight")
    expect(slide.locator("table")).to_be_visible()


def test_prediction_slide_after_arrow_key_shows_answer(page, slides_directory):
    slide = open_slides(page, slides_directory / "02_calculator.html", ".question-layout")
    expect(slide.locator(".correct p")).to_be_hidden()
    page.keyboard.press("ArrowRight")
    expect(slide.locator(".correct p")).to_be_visible()


def test_speaker_view_shows_prose_that_slide_omits(page, slides_directory):
    slide = open_slides(page, slides_directory / "02_calculator.html", ".divider-layout")
    sentence = "A new server has a name and no tools."
    expect(slide.get_by_text(sentence)).to_be_hidden()
    with page.expect_popup() as popup_info:
        page.keyboard.press("s")
    notes = popup_info.value.locator(".speaker-controls-notes")
    expect(notes).to_contain_text(sentence, timeout=30_000)
    expect(notes).to_be_visible()
