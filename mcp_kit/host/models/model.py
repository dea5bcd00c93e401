"""The `Model` protocol, which is all that a host requires of a model.

To add a provider, write one module in this package and export its class from `mcp_kit`. For an
OpenAI-compatible API, subclass `ChatModel`, as `OpenAIModel` does. For any other API, implement
`Model`, and convert to and from the Chat Completions format in `generate_reply`.
"""

from collections.abc import Collection
from typing import Protocol, runtime_checkable

from mcp_kit.host.models.replies import ModelReply
from mcp_kit.host.models.reply_stream import ReplyStream
from mcp_kit.protocol.events import JsonObject


class Model(Protocol):
    """Generates the next assistant message of a conversation.

    Attributes:
        name: The `model` field of a request.
        label: A description of the model, for the user.
        secrets: Values that the host must mask, such as the API key.
    """

    name: str
    label: str
    secrets: list[str]

    def generate_reply(
        self,
        messages: list[JsonObject],
        tools: list[JsonObject],
        failed_call_ids: Collection[str] = (),
    ) -> ModelReply:
        """Generate the next assistant message. The host calls this on a thread, so it may block.

        Args:
            messages: The conversation, in the Chat Completions format.
            tools: The functions that the model may call.
            failed_call_ids: The ids of the calls in `messages` that failed or were refused.

        Returns:
            The message, in the Chat Completions format, and its status.

        Raises:
            ModelError: The model is unreachable, or its response is unusable.
        """


@runtime_checkable
class StreamingModel(Protocol):
    """The optional method of a `Model` that streams. The host prefers it to `generate_reply`."""

    def stream_reply(
        self,
        messages: list[JsonObject],
        tools: list[JsonObject],
        failed_call_ids: Collection[str],
        stream: ReplyStream | None,
    ) -> ModelReply:
        """Generate the next assistant message, and deliver its text as it arrives.

        Args:
            messages: The conversation, in the Chat Completions format.
            tools: The functions that the model may call.
            failed_call_ids: The ids of the calls in `messages` that failed or were refused.
            stream: The receiver of the text. The host cancels it when the turn is stopped.

        Returns:
            The whole message and its status.

        Raises:
            ModelError: The model is unreachable, or its response is unusable.
        """
