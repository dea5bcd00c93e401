"""`StateCondition` resumes threads and coroutines without polling."""

import pytest

from mcp_kit.debugging.condition import StateCondition
from mcp_kit.wire.event_loop import EventLoopThread


@pytest.fixture
def loop():
    loop = EventLoopThread("condition test")
    yield loop
    loop.stop_loop()


def test_block_until_notified_from_event_loop_returns(loop):
    condition = StateCondition()
    values = []
    loop.call_soon(values.append, 1)
    loop.call_soon(condition.notify_waiters)
    condition.block_until(lambda: values)
    assert values == [1]


def test_wait_until_notified_from_other_thread_returns_only_when_true(loop):
    condition = StateCondition()
    values = []
    future = loop.submit_coroutine(condition.wait_until(lambda: values))
    condition.notify_waiters()
    with pytest.raises(TimeoutError):
        future.result(0.05)
    values.append(1)
    condition.notify_waiters()
    assert future.result(20) is None


def test_block_with_timeout_false_predicate_returns_and_removes_waiter(loop):
    condition = StateCondition()
    evaluations = []
    condition.block_with_timeout(lambda: evaluations.append(1), 0.01, loop)
    loop.stop_loop()
    loop.join_thread(20)
    condition.notify_waiters()
    assert evaluations == [1]
