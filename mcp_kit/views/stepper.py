"""The stepper: an interactive sequence diagram in self-contained HTML that needs no kernel.

The HTML includes a static fallback, because an untrusted notebook does not run scripts.
"""

import base64
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any

from mcp_kit.protocol.events import Event, JsonObject, Message
from mcp_kit.views.diagram import Arrow, Diagram, truncate_message_text
from mcp_kit.views.html import COLORS, View, load_asset, render_template, serialize_json

MAX_FALLBACK_EVENTS = 40
MAX_FALLBACK_CHARACTERS = 1_500
MAX_UNCOMPRESSED_EVENTS = 5_000
"""The data of a longer trace is compressed, which makes its output about a tenth of the size."""
COMPRESSION_BATCH_SIZE = 200
_ASSET_NAMES = ("keys.js", "stepper.js", "stepper.css")
_COMPRESSED_ASSET_NAMES = (*_ASSET_NAMES, "compressed_stepper.js")

Marks = Mapping[int, Sequence[Mapping[str, str]]]
"""Annotations by event index. Each has the keys `severity`, `text` and optionally `url`."""


def render_stepper(
    events: Sequence[Event], start_index: int = 0, marks: Marks | None = None
) -> View:
    """Render a trace as a stepper.

    Args:
        events: The events, with secrets already masked.
        start_index: The index of the event that is selected initially.
        marks: Annotations to display with the events.

    Returns:
        The stepper, with a list of the events as its plain text.
    """
    diagram = Diagram(events)
    fallback_arrows = islice(diagram.iter_arrows(), MAX_FALLBACK_EVENTS)
    serializer = _DiagramSerializer(diagram, start_index, marks or {})
    is_compressed = diagram.event_count > MAX_UNCOMPRESSED_EVENTS
    html = render_template(
        "stepper.html",
        element_name=_compute_element_name(_ASSET_NAMES),
        compressed_element_name=is_compressed and _compute_element_name(_COMPRESSED_ASSET_NAMES),
        stepper_data=serializer.compress_data() if is_compressed else serializer.build_data(),
        lanes=diagram.lanes,
        fallback_rows=[(arrow, _format_fallback_text(arrow.event)) for arrow in fallback_arrows],
        event_count=diagram.event_count,
        start_index=start_index,
    )
    return View(html, diagram.format_text())


def render_comparison(titled_views: Sequence[tuple[str, View]]) -> View:
    """Render views in two columns.

    Args:
        titled_views: The title and the view of each column.

    Returns:
        The combined view.
    """
    text = "\n\n".join(f"{title}\n{view.text}" for title, view in titled_views)
    return View(render_template("compare.html", titled_views=titled_views), text)


@cache
def _compute_element_name(asset_names: tuple[str, ...]) -> str:
    """Return a custom element name that is unique to this version of the assets."""
    # A page can define a name only once, and may also contain outputs saved by another release.
    source = "".join(load_asset(asset_name) for asset_name in asset_names)
    return f"mcp-stepper-{zlib.crc32(source.encode()):x}"


class _DiagramSerializer:
    """Produces the data that stepper.js reads."""

    def __init__(self, diagram: Diagram, start_index: int, marks: Marks) -> None:
        self._diagram = diagram
        self._start_index = start_index
        self._marks = marks
        # Many events have the same explanation, so the data lists each explanation only once.
        self._explanation_indexes: dict[tuple[Any, ...], int] = {}

    def build_data(self) -> JsonObject:
        """Return the data as a JSON value."""
        return self._build_root_object(list(self._iter_serialized_events()))

    def compress_data(self) -> str:
        """Return the data as deflated JSON in Base64. Only one batch of events is in memory."""
        compressor = zlib.compressobj(zlib.Z_BEST_SPEED)
        chunks = [compressor.compress(text.encode()) for text in self._iter_json_chunks()]
        return base64.b64encode(b"".join([*chunks, compressor.flush()])).decode()

    def _iter_json_chunks(self) -> Iterator[str]:
        """Yield the JSON in chunks. "explanations" is complete only after the last event."""
        events = self._iter_serialized_events()
        prefix = '{"events":['
        for batch in iter(lambda: list(islice(events, COMPRESSION_BATCH_SIZE)), []):
            yield prefix + serialize_json(batch)[1:-1]
            prefix = ","
        other_fields = self._build_root_object([])
        del other_fields["events"]
        yield "]," + serialize_json(other_fields)[1:]

    def _build_root_object(self, events: list[JsonObject]) -> JsonObject:
        lanes = [{"name": lane.name, "color": COLORS[lane.role]} for lane in self._diagram.lanes]
        explanations = [
            (title, description, spec_url, list(zip(paths, field_descriptions, strict=True)))
            for title, description, spec_url, paths, field_descriptions in self._explanation_indexes
        ]
        return {
            "lanes": lanes,
            "explanations": explanations,
            "events": events,
            "start": self._start_index,
        }

    def _iter_serialized_events(self) -> Iterator[JsonObject]:
        explanation_indexes = self._explanation_indexes
        for event_index, arrow in enumerate(self._diagram.iter_arrows()):
            explanation = arrow.explanation
            explanation_key = (
                explanation.title,
                explanation.description,
                explanation.spec_url,
                tuple(explanation.fields),
                tuple(explanation.fields.values()),
            )
            serialized_event = _serialize_arrow(arrow)
            serialized_event["explanationIndex"] = explanation_indexes.setdefault(
                explanation_key, len(explanation_indexes)
            )
            if event_index in self._marks:
                serialized_event["marks"] = self._marks[event_index]
            yield serialized_event


def _serialize_arrow(arrow: Arrow) -> JsonObject:
    event = arrow.event
    explanation = arrow.explanation
    serialized_event: JsonObject = {
        "from": arrow.source_lane_index,
        "to": arrow.target_lane_index,
        "style": explanation.style,
        "label": explanation.label,
        "text": truncate_message_text(event.text),
        "pairedIndex": arrow.paired_index,
    }
    id_label = arrow.id_label
    if id_label:
        serialized_event["idLabel"] = id_label
    if explanation.is_failure:
        serialized_event["failed"] = True
    if event.http:
        serialized_event["http"] = arrow.http_text
    if explanation.task_statuses:
        serialized_event["statuses"] = explanation.task_statuses
    if event.original:
        serialized_event["original"] = truncate_message_text(event.original)
    return serialized_event


def _format_fallback_text(event: Event) -> str:
    if len(event.text) > MAX_FALLBACK_CHARACTERS:
        return f"{event.text[:MAX_FALLBACK_CHARACTERS]} …"
    if isinstance(event, Message):
        return json.dumps(event.payload, indent=2, ensure_ascii=False)
    return event.text
