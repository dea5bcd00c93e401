"""Simulates a temporary directory on another file system, for `leaky_bundle`.

The checks do not simulate the paths or the file locks of Windows. Correct code may test the
platform and then use its API, so such a simulation fails it, whichever platform it reports.
"""

import contextlib
import errno
import os
from collections.abc import Callable
from typing import Any
from unittest import mock


def simulate_file_system(directory: str) -> contextlib.AbstractContextManager[object]:
    """Give `directory` its own device number, and make a rename out of it fail."""
    original_stat = os.stat

    def is_in_directory(path: Any) -> bool:
        if isinstance(path, int):  # `os.stat` also accepts a file descriptor.
            return False
        return f"{os.fsdecode(path)}{os.sep}".startswith(f"{directory}{os.sep}")

    def stat_path(path: Any, **options: Any) -> os.stat_result:
        result = original_stat(path, **options)
        # `os.fwalk` compares a `follow_symlinks=False` result with that of a file descriptor.
        if not is_in_directory(path) or not options.get("follow_symlinks", True):
            return result
        constructor_arguments: Any = result.__reduce__()[1]
        (mode, inode, device, *other_values), named_fields = constructor_arguments
        return os.stat_result((mode, inode, device ^ 1, *other_values), named_fields)

    def wrap_rename(rename: Callable[..., None]) -> Callable[..., None]:
        def rename_file(src: Any, dst: Any, **options: Any) -> None:
            if is_in_directory(src) and not is_in_directory(dst):
                reason = "The temporary directory is on another file system. Use shutil.move"
                raise OSError(errno.EXDEV, reason)
            rename(src, dst, **options)

        return rename_file

    return mock.patch.multiple(
        os, stat=stat_path, rename=wrap_rename(os.rename), replace=wrap_rename(os.replace)
    )
