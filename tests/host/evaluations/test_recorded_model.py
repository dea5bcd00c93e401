"""`kit.RecordedModel` replays exactly the requests that it recorded."""

import pytest

import mcp_kit as kit
from tests.support.evaluations import ADD_CASE, MockModel, create_add_reply, create_server


@pytest.fixture
def recording_path(tmp_path):
    """A recording of two repeats, of which only the first passes."""
    path = tmp_path / "replies.jsonl"
    model = MockModel(create_add_reply(), create_add_reply(9), reports_usage=True)
    kit.evaluate_tools(create_server(), [ADD_CASE], kit.RecordedModel(path, model), repeats=2)
    return path


def test_replay_used_twice_returns_each_recorded_repeat(recording_path):
    model = kit.RecordedModel(recording_path)
    for _ in range(2):
        report = kit.evaluate_tools(create_server(), [ADD_CASE], model, repeats=2)
        assert report.pass_rates_by_repeat == [1, 0]
    assert report.token_cost.total == 140
    assert report.model_label.startswith("a replay of mock, recorded on ")


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"repeats": 3}, "no reply for repeat 3"),
        ({"system": "Be brief."}, "other tool definitions, messages"),
        ({"allow": ["add"]}, "other tool definitions, messages"),
        ({"cases": [ADD_CASE | {"question": "Add 2 and 3"}]}, "never recorded"),
    ],
)
def test_replay_with_unrecorded_request_raises(options, expected_text, recording_path):
    arguments = {"cases": [ADD_CASE], "repeats": 2, **options}
    with pytest.raises(kit.ModelError, match=expected_text):
        kit.evaluate_tools(create_server(), model=kit.RecordedModel(recording_path), **arguments)


def test_replay_with_changed_server_raises(recording_path):
    server = create_server()
    server.remove_tool("notes.delete")
    with pytest.raises(kit.ModelError, match="tool definitions") as exception_info:
        kit.evaluate_tools(server, [ADD_CASE], kit.RecordedModel(recording_path))
    assert "Reply with" not in str(exception_info.value)


def test_recording_when_resumed_sends_only_missing_requests(recording_path):
    recording_path.write_text(recording_path.read_text().rstrip("\n"))
    model = MockModel(create_add_reply())
    kit.evaluate_tools(create_server(), [ADD_CASE], kit.RecordedModel(recording_path, model))
    assert len(model.requests) == 1
    report = kit.evaluate_tools(create_server(), [ADD_CASE], kit.RecordedModel(recording_path))
    assert report.pass_rates_by_repeat == [1, 0, 1]


def test_recording_with_other_options_or_other_file_raises_without_writing(recording_path):
    model = MockModel()
    model.request_options = {"temperature": 1}
    with pytest.raises(kit.InvalidArgumentError, match="Record to another file"):
        kit.RecordedModel(recording_path, model)
    recording_path.write_text("My notes")
    with pytest.raises(kit.FileFormatError, match="not a recording"):
        kit.RecordedModel(recording_path, model)
    assert recording_path.read_text() == "My notes"


def test_recording_with_truncated_line_names_it(recording_path):
    recording_path.write_text(recording_path.read_text()[:-20])
    with pytest.raises(kit.FileFormatError, match="Line 5"):
        kit.RecordedModel(recording_path)
