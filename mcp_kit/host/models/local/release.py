"""The pinned release of the default model."""

from dataclasses import dataclass

MODEL_NAME = "granite-4.0-350m"
PUBLISHER = "IBM"
LICENSE = "Apache-2.0"
REPOSITORY = "ibm-granite/granite-4.0-350m"
REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
MODEL_FILE_NAME = f"{MODEL_NAME}-Q8_0.gguf"
MODEL_BYTES = 378_200_000
"""An upper bound on the size of the converted file."""
STOP_SEQUENCES = ("</tool_call>",)
"""Limits each reply to one tool call, because the runtime ignores `parallel_tool_calls=false`.

The model otherwise guesses the arguments of a second call before it has the first result.
"""


@dataclass(frozen=True)
class SourceFile:
    """A file of the publisher's repository at `REVISION`."""

    name: str
    byte_count: int
    sha256: str


SOURCE_FILES = (
    SourceFile(
        "config.json", 1764, "089690e22b9eafadcdd385afa5b6f3ea2446674ff5398c71df23be059d7c795d"
    ),
    SourceFile(
        "chat_template.jinja",
        6418,
        "9524df67b77a7b25a2dfee898f75b316a157eb9d855b51e32aeac79d7c8a83ce",
    ),
    SourceFile(
        "tokenizer.json",
        7_153_421,
        "e2bad66439538cb4d5a7580680932432ed9ece9d3b8577e675512bdf11599253",
    ),
    SourceFile(
        "model.safetensors",
        704_786_224,
        "21bc1ccaf0eb6a8a503addd93cb7422df71129de0a641a5525e4a665813b6dfc",
    ),
)
