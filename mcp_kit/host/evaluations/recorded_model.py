"""`kit.RecordedModel`: records a real model's replies in a file, and replays them."""

import copy
import json
import os
from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import TypeAdapter, ValidationError

from mcp_kit.errors import FileAccessError, FileFormatError, InvalidArgumentError, ModelError
from mcp_kit.files import write_file_atomically
from mcp_kit.host.evaluations.input_files import (
    describe_validation_error,
    read_text_file,
    validate_version,
)
from mcp_kit.host.evaluations.request_digest import compute_request_digest
from mcp_kit.host.evaluations.token_cost import PROBE_QUESTION
from mcp_kit.host.models.model import Model
from mcp_kit.host.models.replies import ModelReply, TokenUsage, TurnStatus
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, parse_json
from mcp_kit.text import abbreviate_prose
from mcp_kit.wire.endpoints import StrPath

FORMAT_NAME = "mcp-kit-recording"
FORMAT_VERSION = 1
MAX_FILE_MEGABYTES = 256


@dataclass(frozen=True)
class _Header:
    format: Literal["mcp-kit-recording"]
    version: int
    model: str
    options: JsonObject
    date: str


@dataclass(frozen=True)
class _Entry:
    request_digest: str
    repeat_index: int
    question: str
    message: JsonObject
    status: TurnStatus
    explanation: str
    usage: TokenUsage | None


class RecordedModel:
    """Replays the replies that a real model generated for the same requests.

    A request is the conversation and the tool definitions. Each repeat of an evaluation has its
    own reply. The file contains the questions, the replies and `request_options` unmasked.

    Args:
        path: The recording, a JSON Lines file.
        record_from: A real model. It receives each request that is not in the file, and its reply
            is appended. Without it, such a request raises `ModelError`.

    Raises:
        NotFoundError: `path` does not exist, and there is no `record_from`.
        FileFormatError: `path` is not a recording.
        InvalidArgumentError: The file is a recording of another model, or of other options.
    """

    def __init__(self, path: StrPath, record_from: Model | None = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self.record_from = record_from
        self.secrets = list(record_from.secrets) if record_from else []
        self.repeat_index = 0
        self._entries: dict[tuple[str, int], _Entry] = {}
        # The round trip through JSON makes the options comparable with those in the file.
        options = json.loads(json.dumps(getattr(record_from, "request_options", {})))
        if record_from and not self.path.exists():
            date = datetime.now(UTC).date().isoformat()
            header = _Header("mcp-kit-recording", FORMAT_VERSION, record_from.name, options, date)
            write_file_atomically(self.path, json.dumps(asdict(header)) + "\n")
        header = self._load_file()
        if record_from and (record_from.name, options) != (header.model, header.options):
            raise InvalidArgumentError(
                f"{self.path} is a recording of {header.model} with the options {header.options}, "
                f"not of {record_from.name} with {options}. Record to another file."
            )
        self.name = header.model
        if "temperature" in header.options:
            description = f"{header.model} at temperature {header.options['temperature']}"
        else:
            description = header.model
        if record_from:
            self.label = f"{record_from.label}, or its recorded reply to the same request"
        else:
            self.label = f"a replay of {description}, recorded on {header.date}"

    def select_repeat(self, repeat_index: int) -> Self:
        """Select the replies of one repeat of an evaluation.

        Args:
            repeat_index: The 0-based index of the repeat.

        Returns:
            A model that shares this model's recording.
        """
        model = copy.copy(self)
        model.repeat_index = repeat_index
        return model

    def generate_reply(
        self,
        messages: list[JsonObject],
        tools: list[JsonObject],
        failed_call_ids: Collection[str] = (),
    ) -> ModelReply:
        """Return the recorded reply, after recording it if necessary.

        Args:
            messages: The conversation, in the Chat Completions format.
            tools: The functions that the model may call.
            failed_call_ids: The ids of the calls in `messages` that failed or were refused.

        Returns:
            The reply.

        Raises:
            ModelError: The request is not recorded and there is no `record_from`, or that model
                failed.
            FileAccessError: The reply cannot be appended to the file.
        """
        key = (compute_request_digest(messages, tools), self.repeat_index)
        if key not in self._entries:
            questions = [message["content"] for message in messages if message["role"] == "user"]
            question = str(questions[0]) if questions else ""
            if not self.record_from:
                raise ModelError(self._explain_missing_reply(key[0], question))
            reply = self.record_from.generate_reply(messages, tools, failed_call_ids)
            self._append_entry(
                _Entry(*key, question, reply.message, reply.status, reply.explanation, reply.usage)
            )
        entry = self._entries[key]
        # The tool loop modifies the message.
        message = copy.deepcopy(entry.message)
        return ModelReply(message, entry.status, entry.explanation, usage=entry.usage)

    def __repr__(self) -> str:
        return f"<model: {self.label}>"

    def _load_file(self) -> _Header:
        header_line, *lines = read_text_file(self.path, MAX_FILE_MEGABYTES).split("\n")
        try:
            fields = coerce_to_dict(parse_json(header_line))
        except ValueError:
            fields = {}
        if fields.get("format") != FORMAT_NAME:
            raise FileFormatError(f"{self.path} is not a recording of a model's replies.")
        validate_version(self.path, fields.get("version"), FORMAT_VERSION)
        entry_adapter = TypeAdapter(_Entry)
        line_number = 1
        try:
            header = TypeAdapter(_Header).validate_python(fields)
            for line in lines:
                line_number += 1
                if line.strip():
                    entry = entry_adapter.validate_json(line)
                    self._entries[entry.request_digest, entry.repeat_index] = entry
        except ValidationError as error:
            raise FileFormatError(
                f"Line {line_number} of {self.path} is corrupt. {describe_validation_error(error)}"
            ) from None
        return header

    def _append_entry(self, entry: _Entry) -> None:
        try:
            with self.path.open("a+b") as file:
                file.seek(-1, os.SEEK_END)
                separator = b"" if file.read(1) == b"\n" else b"\n"
                file.write(separator + json.dumps(asdict(entry)).encode() + b"\n")
        except OSError as error:
            raise FileAccessError(f"Could not write {self.path}: {error.strerror}.") from None
        self._entries[entry.request_digest, entry.repeat_index] = entry

    def _explain_missing_reply(self, request_digest: str, question: str) -> str:
        quoted_question = repr(abbreviate_prose(question))
        if any(digest == request_digest for digest, _ in self._entries):
            cause = (
                f"has no reply for repeat {self.repeat_index + 1} of {quoted_question}, "
                "so use fewer repeats"
            )
        elif question == PROBE_QUESTION:  # It is the first request of an evaluation.
            cause = "was made with other tool definitions"
        elif any(entry.question == question for entry in self._entries.values()):
            cause = f"has {quoted_question} only with other tool definitions, messages or results"
        else:
            cause = f"has no reply to {quoted_question}, which was never recorded"
        return (
            f"The recording {cause}. A replay generates no new replies. To send a new request, "
            "use a real model, such as kit.LocalModel()."
        )
