"""The memory and CPUs that this process may use. A container, as on Binder, limits both."""

import math
from pathlib import Path

import psutil

CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
MAX_DEFAULT_THREAD_COUNT = 4


def get_available_memory() -> int:
    """Measure the memory that a new process can use.

    Returns:
        The machine's available bytes, or the remainder of the cgroup v2 limit if that is smaller.
    """
    available_bytes = int(psutil.virtual_memory().available)
    limit_fields = _read_cgroup_fields("memory.max")
    if not limit_fields or limit_fields[0] == "max":
        return available_bytes
    # `memory.current` includes the page cache, which the operating system can reclaim.
    statistics = _read_cgroup_fields("memory.stat")
    anonymous_bytes = int(statistics[statistics.index("anon") + 1]) if statistics else 0
    return min(available_bytes, int(limit_fields[0]) - anonymous_bytes)


def get_default_thread_count() -> int:
    """Choose the number of inference threads. llama.cpp is slower above the CPU quota.

    Returns:
        The number of physical cores, limited by the cgroup v2 quota and `MAX_DEFAULT_THREAD_COUNT`.
    """
    thread_count = min(psutil.cpu_count(logical=False) or 1, MAX_DEFAULT_THREAD_COUNT)
    quota_fields = _read_cgroup_fields("cpu.max")
    if not quota_fields or quota_fields[0] == "max":
        return thread_count
    quota, period = map(int, quota_fields)
    return min(thread_count, math.ceil(quota / period))


def format_megabytes(byte_count: int) -> str:
    """Format a size in decimal megabytes, as download pages do.

    Args:
        byte_count: The size.

    Returns:
        Text such as "712 MB".
    """
    return f"{byte_count / 1e6:,.0f} MB"


def _read_cgroup_fields(file_name: str) -> list[str]:
    try:
        return (CGROUP_DIRECTORY / file_name).read_text("ascii").split()
    except OSError:
        return []
