"""Process launching, the warm process pool, the fork server and the reaper."""

__all__ = [
    "command",
    "fork_server",
    "import_log",
    "launching",
    "pipe_threads",
    "processes",
    "project_layout",
    "python_environments",
    "python_targets",
    "reaper_client",
    "source_analysis",
    "source_files",
    "warm_pool",
]
