"""Access to the machine that runs the tests: paths, ports, processes and installed programs."""

import os
import socket
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]


def require_dependency(dependency, reason, name=""):
    """Skip the test if an external dependency is missing. In CI, fail the test instead.

    Args:
        dependency: The result of the dependency's lookup. A false value means it is missing.
        reason: The message of the skip or failure.
        name: If MCP_KIT_OPTIONAL lists this name, the test is skipped in CI too.

    Returns:
        `dependency`.
    """
    if dependency:
        return dependency
    is_optional = name and name in os.environ.get("MCP_KIT_OPTIONAL", "").split(",")
    if os.environ.get("CI") and not is_optional:
        pytest.fail(reason)
    pytest.skip(reason)


def find_free_port():
    """Find a TCP port on loopback that is not in use.

    Returns:
        The port number.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def has_process_exited(pid):
    """Test whether a process has exited.

    Args:
        pid: The process id.

    Returns:
        True if the process does not exist or is a zombie.
    """
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
