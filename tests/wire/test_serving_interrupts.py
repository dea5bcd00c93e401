"""An interrupt while `kit.serve` is starting a server."""

import threading

import psutil
import pytest
from starlette.applications import Starlette

from mcp_kit.wire import serving
from tests.support.waiting import wait_until


def list_listening_ports():
    connections = psutil.Process().net_connections()
    return [entry.laddr.port for entry in connections if entry.status == psutil.CONN_LISTEN]


@pytest.mark.parametrize(
    ("owner", "method_name"),
    [(serving.EventLoopThread, "submit_coroutine"), (serving._UvicornServer, "wait_for_startup")],
)
def test_start_when_interrupted_releases_thread_and_port(owner, method_name, monkeypatch):
    method = getattr(owner, method_name)

    def call_and_interrupt(*arguments):
        method(*arguments)
        raise KeyboardInterrupt

    earlier_threads = set(threading.enumerate())
    served = serving.Served()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, method_name, call_and_interrupt)
        served.start(Starlette())
    wait_until(lambda: set(threading.enumerate()) <= earlier_threads)
    assert int(served.origin.rpartition(":")[2]) not in list_listening_ports()


def test_event_loop_thread_when_start_is_interrupted_exits(monkeypatch):
    start_thread = threading.Thread.start
    started_threads = []

    def start_and_interrupt(thread):
        start_thread(thread)
        started_threads.append(thread)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", start_and_interrupt)
        serving.EventLoopThread("test")
    wait_until(lambda: not started_threads[0].is_alive())
