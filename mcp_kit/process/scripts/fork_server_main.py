"""The fork server's main loop. `process/fork_server.py` is its client.

The launcher runs this file after it has imported the SDK. Each request creates two processes: a
supervisor, and its child, which returns to the launcher and runs a server.
"""

import contextlib
import os
import signal
import socket
import threading
from typing import NoReturn

DESCRIPTOR_COUNT = 4
"""Each request passes stdin, stdout, stderr and the control socket."""


def serve_fork_requests() -> None:
    """Fork for each request. Returns only in a forked process, with the request's streams."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    descriptors = fork_on_request()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # A signal to the fork server's process group must not reach this process.
    *stream_descriptors, control_descriptor = descriptors
    pid = os.fork()
    if pid:
        for descriptor in (0, *stream_descriptors):
            os.close(descriptor)
        supervise_process(pid, socket.socket(fileno=control_descriptor))
    os.setpgid(0, 0)
    for standard_descriptor, descriptor in enumerate(stream_descriptors):
        os.dup2(descriptor, standard_descriptor)
    for descriptor in descriptors:
        os.close(descriptor)


def fork_on_request() -> list[int]:
    """Read requests from the socket on stdin, and exit when the client closes it.

    Returns:
        The file descriptors of one request. Only the child of each fork returns.
    """
    with socket.socket(fileno=os.dup(0)) as request_socket:
        while True:
            _, descriptors, _, _ = socket.recv_fds(request_socket, 1, DESCRIPTOR_COUNT)
            if not descriptors:
                os._exit(0)
            pid = os.fork()
            if pid == 0:
                return descriptors
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)  # The group may be killed before the child makes this call.
            for descriptor in descriptors:
                os.close(descriptor)


def supervise_process(pid: int, control_socket: socket.socket) -> NoReturn:
    """Forward the client's signals to a child process, report its exit status, and exit.

    Args:
        pid: The child process.
        control_socket: The connection to the client. The child is killed when it closes.
    """

    def forward_signals() -> None:
        with contextlib.suppress(OSError):
            for signal_byte in iter(lambda: control_socket.recv(1), b""):
                os.killpg(pid, signal_byte[0])
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)

    with contextlib.suppress(OSError):
        os.setpgid(pid, pid)  # The child makes the same call, because either may run first.
    # `recv` and `waitpid` both block, and this script cannot import the kit's thread helpers.
    threading.Thread(target=forward_signals).start()
    _, wait_status = os.waitpid(pid, 0)
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)  # Kill the child's remaining descendants.
    with contextlib.suppress(OSError):
        control_socket.send(b"%d" % os.waitstatus_to_exitcode(wait_status))
    os._exit(0)


if __name__ == "fork_server":
    serve_fork_requests()
