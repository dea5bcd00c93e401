"""The trace: a record of all traffic between a client and a server."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from mcp_kit.errors import NotFoundError
from mcp_kit.protocol.app_descriptions import build_app_conversation
from mcp_kit.protocol.conversation import Conversation
from mcp_kit.protocol.events import Event, Message
from mcp_kit.protocol.masking import Masker
from mcp_kit.protocol.masking.known_values import count_registered_secrets
from mcp_kit.text import escape_surrogates
from mcp_kit.tracing import trace_file
from mcp_kit.views.diagram import MAX_TEXT_ARROWS, Diagram
from mcp_kit.views.findings import Findings, convert_to_marks
from mcp_kit.views.html import View
from mcp_kit.views.stepper import Marks, render_comparison, render_stepper

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mcp_kit.lint import Finding


class Trace:
    """Events in chronological order. A notebook displays a trace as a stepper.

    `events` contains the exact text. Secrets are masked in every view and saved file.

    Args:
        events: The initial events.
        secrets: Values to mask wherever they occur.

    Attributes:
        truncation_reason: Why the trace lacks its last events, or "" if it is complete.
    """

    def __init__(self, events: Iterable[Event] = (), secrets: Iterable[str] = ()) -> None:
        self.events = list(events)
        self.secrets = list(secrets)
        self.truncation_reason = ""
        self._marks: Marks = {}
        self._masking_cache: tuple[object, Masker, list[Event]] | None = None

    @property
    def messages(self) -> list[Message]:
        """The JSON-RPC messages, without logs, stray text or HTTP events that have no message."""
        return [event for event in self.events if isinstance(event, Message)]

    @property
    def stderr(self) -> str:
        """The server's stderr output, unmasked."""
        return "".join(event.text for event in self.events if event.kind == "stderr")

    def request(self, method: str) -> Message:
        """Return the latest request or notification with a method.

        Args:
            method: The method, such as "tools/call".

        Returns:
            The unmasked message.

        Raises:
            NotFoundError: If the trace has no such message.
        """
        return self._find_latest_message(method, is_response=False)[1]

    def reply(self, method: str) -> Message:
        """Return the latest response to a request with a method.

        Args:
            method: The method of the request, such as "tools/call".

        Returns:
            The unmasked result or error.

        Raises:
            NotFoundError: If the trace has no such response.
        """
        return self._find_latest_message(method, is_response=True)[1]

    def show(
        self, at: int | str = 1, *, reply_to: str | None = None, marks: Marks | None = None
    ) -> View:
        """Render the trace as a stepper.

        Args:
            at: The initial event: a 1-based event number, a negative offset from the end, or a
                method, which selects its latest request.
            reply_to: A method whose latest response is selected first. It overrides `at`.
            marks: Annotations by event index. The default is the findings of the latest `lint`.

        Returns:
            The HTML view.

        Raises:
            NotFoundError: If no message matches the method in `at` or `reply_to`.
        """
        if reply_to:
            start_index, _ = self._find_latest_message(reply_to, is_response=True)
        elif isinstance(at, str):
            start_index, _ = self._find_latest_message(at, is_response=False)
        else:
            start_index = at - 1 if at > 0 else len(self.events) + at
            start_index = max(0, min(len(self.events) - 1, start_index))
        marks = marks or self._marks or self._build_truncation_marks()
        return render_stepper(self.masked(), start_index, marks)

    def plot(self, title: str = "") -> "Figure":
        """Draw the trace as a sequence diagram.

        Args:
            title: The title of the figure.

        Returns:
            A matplotlib figure.

        Raises:
            LimitExceededError: If the trace has too many events for one figure.
        """
        from mcp_kit.views.figures import create_sequence_figure  # matplotlib is slow to import

        return create_sequence_figure(Diagram(self.masked()), title)

    def lint(self) -> Findings:
        """Check the trace against the specification. The stepper then marks each finding.

        Returns:
            The findings, with secrets masked.
        """
        from mcp_kit.lint import Finding, lint_events  # it loads the types of every revision

        raw_findings = lint_events(list(self.events))
        if self.truncation_reason:
            raw_findings.append(
                Finding(
                    severity="warning",
                    rule="truncated-trace",
                    index=None,
                    step=max(1, len(self.events)),
                    what=self.truncation_reason,
                    why="The messages after this event are missing, so they were not checked.",
                    fix="Remove the cause, or record a shorter session, and lint the new trace.",
                    spec_url="",
                )
            )
        findings = Findings(self._mask_findings(raw_findings) if raw_findings else ())
        self._marks = convert_to_marks(findings)
        return findings

    def masked(self) -> list[Event]:
        """Mask the secrets in the events.

        Returns:
            A new list of masked events. The trace is not modified.
        """
        return list(self._mask_events()[1])

    def create_masker(self) -> Masker:
        """Create a masker for other text that may quote this trace.

        Returns:
            A masker that contains every secret of the trace.
        """
        masker = Masker(self.secrets)
        masker.mask_events(list(self.events))
        return masker

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trace as JSON Lines, with its secrets masked.

        Args:
            path: The file to create or replace.

        Raises:
            FileAccessError: If the file cannot be written.
        """
        reason = Masker(self.secrets).mask_text(self.truncation_reason)
        trace_file.save_trace_file(self.masked(), path, reason)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        """Read a saved trace, a recording, or a log that the MCP Inspector exported.

        Args:
            path: The file to read.

        Returns:
            The trace. If the file is truncated, `truncation_reason` states the cause.

        Raises:
            NotFoundError: If the file does not exist.
            FileAccessError: If the file cannot be read.
            LimitExceededError: If the file exceeds the size limit.
            FileFormatError: If the file is not a valid trace.
            UnsupportedVersionError: If the file has another format version.
        """
        contents = trace_file.load_trace_file(path)
        trace = cls(contents.events)
        trace.truncation_reason = contents.truncation_reason
        return trace

    def __getitem__(self, event_slice: slice) -> "Trace":
        """Return a masked slice of the trace, such as `trace[-2:]`."""
        if not isinstance(event_slice, slice):
            raise TypeError(
                f"A trace index must be a slice, such as trace[2:4], not {event_slice!r}. "
                "For one message, index trace.messages."
            )
        # Mask before slicing, because an event outside the slice may identify a secret inside it.
        return Trace(self.masked()[event_slice])

    def __repr__(self) -> str:
        return Diagram(self.masked(), MAX_TEXT_ARROWS).format_text()

    def _repr_html_(self) -> str:
        return self.show().html

    def _mask_events(self) -> tuple[Masker, list[Event]]:
        """Return a masker and the masked events. `repr`, the HTML and `lint` share one result."""
        events = list(self.events)
        cache_key = (events, list(self.secrets), count_registered_secrets())
        cache = self._masking_cache
        if cache is None or cache[0] != cache_key:
            masker = Masker(self.secrets)
            cache = self._masking_cache = (cache_key, masker, masker.mask_events(events))
        return cache[1:]

    def _mask_findings(self, findings: list["Finding"]) -> list["Finding"]:
        """Mask each description, including a quoted value that was truncated inside a secret."""
        from mcp_kit.lint import lint_events

        masker, masked_events = self._mask_events()
        descriptions: dict[tuple[str, int], deque[str]] = defaultdict(deque)
        if masked_events != list(self.events):
            for finding in lint_events(masked_events):
                descriptions[finding.rule, finding.step].append(finding.what)
        masked_findings = []
        for finding in findings:
            queue = descriptions[finding.rule, finding.step]
            description = queue.popleft() if queue else masker.mask_text(finding.what)
            masked_findings.append(replace(finding, what=escape_surrogates(description)))
        return masked_findings

    def _build_truncation_marks(self) -> Marks:
        if not self.truncation_reason:
            return {}
        reason = Masker(self.secrets).mask_text(self.truncation_reason)
        mark = {"severity": "warning", "text": reason}
        return {len(self.events) - 1: [mark]}

    def _find_latest_message(self, method: str, is_response: bool) -> tuple[int, Message]:
        """Search the messages of the connection, and then those of an App's page."""
        methods: dict[str, None] = {}
        for build_conversation in (Conversation, build_app_conversation):
            conversation = build_conversation(list(self.events))
            messages = list(conversation.iter_messages())
            for index, message in reversed(messages):
                if message.is_reply == is_response and conversation.get_method(index) == method:
                    return index, message
            methods |= dict.fromkeys(message.method for _, message in messages if message.method)
        method_list = ", ".join(methods) or "none"
        expected = f"reply to {method}" if is_response else method
        raise NotFoundError(f"This trace has no {expected}. Its methods are: {method_list}.")


def compare(
    a: Trace,
    b: Trace,
    titles: tuple[str, str] | None = None,
    at: int | str = 1,
    *,
    reply_to: str | None = None,
) -> View:
    """Render two traces side by side.

    Args:
        a: The left trace.
        b: The right trace.
        titles: The two titles. The default is each trace's protocol version.
        at: The initial event of both steppers, as in `Trace.show`.
        reply_to: A method whose latest response is selected first. It overrides `at`.

    Returns:
        The HTML view.

    Raises:
        NotFoundError: If a trace has no message that matches `at` or `reply_to`.
    """
    left_title, right_title = titles or (_get_latest_version(a), _get_latest_version(b))
    left_view = a.show(at, reply_to=reply_to)
    right_view = b.show(at, reply_to=reply_to)
    return render_comparison([(left_title, left_view), (right_title, right_view)])


def _get_latest_version(trace: Trace) -> str:
    versions = Conversation(trace.events).versions
    return versions[-1] if versions else "Empty"
