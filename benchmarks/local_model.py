"""The local model's accuracy, memory, and time relative to `llama-server`. Linux only.

It needs `mcp-kit model download`, and `llama-server` on the PATH. Both servers use one thread.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import httpx2
import psutil

from benchmarks.local_model_questions import ScoredTurn, load_questions, run_questions
from benchmarks.timing import Row
from mcp_kit.host.models.local import release, server_main
from mcp_kit.host.models.local.local_model import LocalModel
from mcp_kit.host.models.local.resources import format_megabytes
from mcp_kit.learner.workspace import Workspace
from tests.support.model_servers import run_llama_server

COLUMNS = ["Local model", "Result"]
TIMED_QUESTION_INDEXES = (0, 2, 6, 9, 12, 13)
"""Indexes into the tuning questions. The first fills each prompt cache, and is timed separately."""


@dataclass
class _Duration:
    """A sum of elapsed time, and of the CPU time of this process and one server."""

    server_process: psutil.Process
    elapsed_seconds: float = 0
    cpu_seconds: float = 0

    @contextmanager
    def measure_block(self) -> Iterator[None]:
        self.elapsed_seconds -= time.perf_counter()
        self.cpu_seconds -= self._read_cpu_seconds()
        yield
        self.elapsed_seconds += time.perf_counter()
        self.cpu_seconds += self._read_cpu_seconds()

    def _read_cpu_seconds(self) -> float:
        return time.process_time() + sum(self.server_process.cpu_times()[:2])


def iter_rows(workspace: Workspace) -> Iterator[Row]:
    """Run the benchmarks of this group.

    Args:
        workspace: A new workspace, which is also the working directory.

    Yields:
        Each row of the table, in the order of docs/local-model.md.
    """
    with LocalModel(thread_count=1) as model:
        children = psutil.Process().children()
        [server_process] = [child for child in children if server_main.__file__ in child.cmdline()]
        yield from _iter_time_rows(model, server_process)
        yield from _iter_accuracy_rows(list(run_questions(model, load_questions("test"))))
        status = Path(f"/proc/{server_process.pid}/status").read_text()
        peak_kibibytes = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
        yield ["Peak resident memory of the server", format_megabytes(peak_kibibytes * 1024)]


def _iter_accuracy_rows(scored_turns: list[ScoredTurn]) -> Iterator[Row]:
    for label, step_counts in [("all", (1, 2)), ("one step", (1,)), ("two steps", (2,))]:
        verdicts = [
            scored_turn.is_correct
            for scored_turn in scored_turns
            if len(scored_turn.question.results) in step_counts
        ]
        yield [f"Correct answers, {label}", f"{sum(verdicts)} of {len(verdicts)}"]
    for scored_turn in scored_turns:
        if not scored_turn.is_correct:
            calls = ", ".join(map(str, scored_turn.turn.calls)) or "no call"
            yield [
                f"Incorrect: {scored_turn.question.text}",
                f"{calls}; {scored_turn.turn.answer!r}",
            ]


def _iter_time_rows(model: LocalModel, server_process: psutil.Process) -> Iterator[Row]:
    """Alternate between a question through the host, and the same requests to `llama-server`."""
    tuning_questions = load_questions("tuning")
    scored_turns = run_questions(
        model, [tuning_questions[index] for index in TIMED_QUESTION_INDEXES]
    )
    with (
        run_llama_server(model.path) as baseline_server,
        mock.patch.object(model, "stream_reply", wraps=model.stream_reply) as stream_reply,
    ):
        later_count = len(TIMED_QUESTION_INDEXES) - 1
        for label, question_count in [("First question", 1), ("Later question", later_count)]:
            kit_duration = _Duration(server_process)
            baseline_duration = _Duration(psutil.Process(baseline_server.pid))
            for _ in range(question_count):
                stream_reply.reset_mock()
                with kit_duration.measure_block():
                    next(scored_turns)
                with baseline_duration.measure_block():
                    for call in stream_reply.call_args_list:
                        _send_request(baseline_server, *call.args[:2])
            for kind, kit_seconds, baseline_seconds in [
                ("elapsed", kit_duration.elapsed_seconds, baseline_duration.elapsed_seconds),
                ("CPU", kit_duration.cpu_seconds, baseline_duration.cpu_seconds),
            ]:
                yield [
                    f"{label}, {kind} time",
                    f"{kit_seconds / question_count:.1f} s, against "
                    f"{baseline_seconds / question_count:.1f} s: "
                    f"{kit_seconds / baseline_seconds:.2f}×",
                ]
    next(scored_turns, None)  # This closes the host.


def _send_request(server: Any, messages: object, tools: object) -> None:
    httpx2.post(
        f"{server.base_url}/chat/completions",
        json={"messages": messages, "tools": tools, "stop": release.STOP_SEQUENCES},
        headers={"Authorization": f"Bearer {server.api_key}"},
        timeout=600,
        trust_env=False,
    ).raise_for_status()
