"""Each defect in a manifest raises an error that names the file and the key."""

import pytest

from mcp_kit.course import load_course
from mcp_kit.errors import ManifestError
from tests.support.practice_course import create_practice_workspace

COURSE_MANIFEST_NAME = "course.toml"
LESSON_MANIFEST_NAME = "lessons/17_2fa.toml"


@pytest.mark.parametrize(
    ("name", "old_text", "new_text", "key", "reason"),
    [
        (
            COURSE_MANIFEST_NAME,
            "version = 1",
            "version = 2\nnew_key = 1",
            "format_version",
            "Update the kit",
        ),
        (COURSE_MANIFEST_NAME, 'id = "login"', "", "id", "required"),
        (COURSE_MANIFEST_NAME, "title =", "titel =", "titel", "unknown"),
        (COURSE_MANIFEST_NAME, "title =", "title", "", "line 3"),
        (
            COURSE_MANIFEST_NAME,
            "title =",
            'extends = "other"\ntitle =',
            "extends",
            "no course 'other'",
        ),
        (COURSE_MANIFEST_NAME, '"intro", "17_2fa"', "", "lessons", "at least 1"),
        (COURSE_MANIFEST_NAME, '"intro"', '"../intro"', "lessons[0]", "pattern"),
        (COURSE_MANIFEST_NAME, '"intro"', '"absent"', "lessons[0]", "absent.toml does not exist"),
        (COURSE_MANIFEST_NAME, '"intro"', '"17_2fa"', "lessons[1]", "listed twice"),
        (
            COURSE_MANIFEST_NAME,
            "title =",
            'extra_notebooks = ["a"]\ntitle =',
            "extra_notebooks[0]",
            "a.ipynb",
        ),
        (
            COURSE_MANIFEST_NAME,
            '"{working_directory}/codes"',
            "1",
            "server_environment.CODE_DIRECTORY",
            "string",
        ),
        (LESSON_MANIFEST_NAME, "minutes = 10", 'minutes = "10"', "minutes", "integer"),
        (LESSON_MANIFEST_NAME, '"pad_code"', '"pad code"', "exercise[0].slug", "pattern"),
        (
            LESSON_MANIFEST_NAME,
            '"pad_code"',
            '"absent"',
            "exercise[0].slug",
            "absent.py does not exist",
        ),
        (LESSON_MANIFEST_NAME, '"first_tool"', '"pad_code"', "exercise[1].slug", "already uses"),
        (LESSON_MANIFEST_NAME, ", correct = true", "", "question[0].options", "Exactly one"),
        (LESSON_MANIFEST_NAME, '"Until it expires"', '"Once"', "question[0].options", "same text"),
    ],
)
def test_load_course_with_invalid_manifest_names_file_and_key(
    course_directory, name, old_text, new_text, key, reason
):
    path = course_directory / name
    path.write_text(path.read_text().replace(old_text, new_text))
    with pytest.raises(ManifestError, match=reason) as exception_info:
        load_course(course_directory)
    assert (exception_info.value.path, exception_info.value.key) == (path, key)
    assert str(path) in str(exception_info.value) and key in str(exception_info.value)


@pytest.mark.parametrize(
    ("old_text", "new_text", "key"),
    [
        ('id = "17-tool"', 'id = "17-length"', "step[1].id"),
        ("hint = ", "hnit = ", "step[0].hnit"),
        ('[[question]]\nid = "17-', '[[prediction]]\nid = "17-', "prediction[1].id"),
    ],
)
def test_load_course_with_invalid_step_or_prediction_names_key(tmp_path, old_text, new_text, key):
    directory = create_practice_workspace(tmp_path).course.directory
    path = directory / LESSON_MANIFEST_NAME
    path.write_text(path.read_text().replace(old_text, new_text, 1))
    with pytest.raises(ManifestError) as exception_info:
        load_course(directory)
    assert exception_info.value.key == key


@pytest.mark.parametrize(
    "name",
    [
        COURSE_MANIFEST_NAME,
        "checks/17_2fa.py",
        "notebooks/intro.ipynb",
        "solutions/17_2fa/pad_code.py",
    ],
)
def test_load_course_with_missing_file_names_it(course_directory, name):
    (course_directory / name).unlink()
    with pytest.raises(ManifestError) as exception_info:
        load_course(course_directory)
    assert str(course_directory / name) in str(exception_info.value)


def test_load_course_with_bom_and_crlf_returns_same_course(course_directory):
    expected = load_course(course_directory)
    path = course_directory / COURSE_MANIFEST_NAME
    path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    assert load_course(course_directory) == expected


def test_load_course_with_utf16_manifest_names_encoding(course_directory):
    path = course_directory / COURSE_MANIFEST_NAME
    path.write_text(path.read_text(), "utf-16")
    with pytest.raises(ManifestError, match="not UTF-8"):
        load_course(course_directory)


def test_load_course_with_options_that_differ_only_in_a_number_sorts_them_by_it(tmp_path):
    options = ", ".join(
        f'{{ text = "Route {route_number}", explanation = "Why.", correct = {str(route_number == 12).lower()} }}'
        for route_number in (12, 3, 7, 1)
    )
    files = {
        "course.toml": 'format_version = 1\nid = "routes"\ntitle = "Routes"\nlessons = ["01_routes"]',
        "lessons/01_routes.toml": f'title = "Routes"\nminutes = 5\n[[question]]\nid = "route"\ntext = "Which?"\noptions = [{options}]',
        "notebooks/01_routes.ipynb": "{}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    [question] = load_course(tmp_path).lessons[0].quiz
    assert [option.text for option in question.options] == [
        f"Route {route_number}" for route_number in (1, 3, 7, 12)
    ]
