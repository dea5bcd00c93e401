"""Sends the questions of local_model_questions.toml to a model, and scores each turn.

`python -m benchmarks.local_model_questions tuning [GGUF_FILE]` prints transcripts and a score.
"""

import os
import re
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from mcp_kit.host.host import Host
from mcp_kit.host.models.local.local_model import LocalModel
from mcp_kit.host.models.model import Model
from mcp_kit.host.turn import Turn
from mcp_kit.servers import calculator, invoices, notes
from mcp_kit.servers.note_store import NoteStore

QUESTION_FILE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
SERVERS = {"calculator": calculator.server, "notes": notes.server, "invoices": invoices.server}
MAX_TURNS = 4
PATTERN_FLAGS = re.IGNORECASE | re.DOTALL


@dataclass(frozen=True)
class Question:
    """A question and the patterns of its correct turn. The TOML file describes the fields."""

    text: str
    results: list[str]
    answer: str
    saved: list[str] | None = None


@dataclass(frozen=True)
class ScoredTurn:
    """A question, the turn that answered it, and the verdict."""

    question: Question
    turn: Turn
    is_correct: bool


def load_questions(split: str) -> list[Question]:
    """Load one split of the questions.

    Args:
        split: "test" or "tuning".

    Returns:
        The questions, in file order.
    """
    return [Question(**fields) for fields in QUESTION_FILE[split]]


def run_questions(model: Model, questions: list[Question]) -> Iterator[ScoredTurn]:
    """Send each question in a new conversation, with a new directory of notes.

    Args:
        model: The model.
        questions: The questions.

    Yields:
        The scored turn of each question.
    """
    with Host(SERVERS, model, lambda call: True, max_turns=MAX_TURNS) as host:
        for question in questions:
            with (
                tempfile.TemporaryDirectory() as notes_directory,
                mock.patch.dict(os.environ, MCP_NOTES_DIR=notes_directory),
            ):
                store = NoteStore(Path(notes_directory))
                for title, body in QUESTION_FILE["notes"].items():
                    store.write_note(title, body, False)
                host.history.clear()
                turn = host.ask(question.text)
                results = [entry["content"] for entry in host.history if entry["role"] == "tool"]
                yield ScoredTurn(
                    question, turn, is_turn_correct(question, results, turn.answer, store)
                )


def is_turn_correct(question: Question, results: list[str], answer: str, store: NoteStore) -> bool:
    """Score one turn.

    Args:
        question: The question.
        results: The text of each tool result, in order.
        answer: The model's final text.
        store: The notes after the turn.

    Returns:
        Whether the results, the answer and the saved note all match.
    """
    remaining_results = (result for result in results if not result.startswith("Error: "))
    for pattern in question.results:
        if not any(re.search(pattern, result, PATTERN_FLAGS) for result in remaining_results):
            return False
    if question.saved:
        title, pattern = question.saved
        if not re.search(pattern, store.read_note(title) or "", PATTERN_FLAGS):
            return False
    return bool(re.search(question.answer, answer, PATTERN_FLAGS))


def print_scored_turns(model: Model, questions: list[Question]) -> None:
    """Print the verdict and the transcript of each question, and then the score.

    Args:
        model: The model.
        questions: The questions.
    """
    correct_count = 0
    for scored_turn in run_questions(model, questions):
        correct_count += scored_turn.is_correct
        print(f"{'PASS' if scored_turn.is_correct else 'FAIL'} {scored_turn.turn!r}\n", flush=True)
    print(f"{correct_count} of {len(questions)} correct")


if __name__ == "__main__":
    with LocalModel(*sys.argv[2:3]) as local_model:
        print_scored_turns(local_model, load_questions(sys.argv[1]))
