"""A long trace has the same stepper data and masks as a short one."""

import base64
import json
import re
import zlib

from mcp_kit.protocol.masking import register_secret
from mcp_kit.views import stepper
from tests.support.traces import make_event, make_request, make_result, make_trace


def make_calls(call_count):
    events = []
    for index in range(call_count):
        events.append(make_request(index, "tools/call", name="a", arguments={"n": index}))
        events.append(make_result(index, content=[{"type": "text", "text": f"é {index}"}]))
    return events


def test_render_stepper_above_event_limit_compresses_same_data(monkeypatch):
    events = [*make_calls(stepper.COMPRESSION_BATCH_SIZE), make_event("server", "</script>\udcff")]
    marks = {3: [{"severity": "error", "text": "A finding."}]}
    html = stepper.render_stepper(events, 7, marks).html
    monkeypatch.setattr(stepper, "MAX_UNCOMPRESSED_EVENTS", len(events) - 1)
    compressed_html = stepper.render_stepper(events, 7, marks).html
    expected = json.loads(re.search('application/json">(.*?)</script>', html)[1])
    base64_text = re.search('application/zlib">(.*?)</script>', compressed_html)[1]
    assert json.loads(zlib.decompress(base64.b64decode(base64_text))) == expected
    assert len(expected["events"]) == len(events)


def test_masked_with_one_secret_in_long_trace_masks_each_occurrence_with_unused_id():
    events = make_calls(200)
    events[10] = make_event("server", "quoted hunter2-hunter2")
    events[100] = make_event("server", "saved as [masked-1]")
    events[300] = make_event("server", "password=hunter2-hunter2")
    masked_events = make_trace(*events).masked()
    assert masked_events[10].text == "quoted [masked-2]"
    assert masked_events[300].text == "password=[masked-2]"


def test_masked_after_trace_or_secrets_change_does_not_reuse_previous_result():
    trace = make_trace(make_event("server", "first-7Hq2Lw9 second-3Kd8Zp1 third-5Vb4Xn6"))
    assert "first-7Hq2Lw9" in trace.masked().pop().text
    trace.secrets.append("first-7Hq2Lw9")
    assert "first-7Hq2Lw9" not in trace.masked()[0].text
    register_secret("second-3Kd8Zp1")
    assert "second-3Kd8Zp1" not in trace.masked()[0].text
    trace.events.append(make_event("server", "password=third-5Vb4Xn6"))
    assert "third-5Vb4Xn6" not in trace.masked()[0].text
