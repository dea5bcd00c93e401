"""The environment that a server inherits, as the SDK's stdio client defines it.

A command starts a warm process before it imports the SDK, so that the two imports overlap. It
therefore cannot call the SDK's function. A test compares the two.
"""

import os
import sys

_POSIX_VARIABLE_NAMES = "HOME LOGNAME PATH SHELL TERM USER"
_WINDOWS_VARIABLE_NAMES = """APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT
    PROCESSOR_ARCHITECTURE PROGRAMDATA PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 SYSTEMDRIVE
    SYSTEMROOT TEMP USERNAME USERPROFILE WINDIR"""
INHERITED_VARIABLE_NAMES = (
    _WINDOWS_VARIABLE_NAMES if sys.platform == "win32" else _POSIX_VARIABLE_NAMES
).split()


def get_default_environment() -> dict[str, str]:
    """Return the variables of this process that a server inherits.

    Returns:
        Each of `INHERITED_VARIABLE_NAMES` that is set, unless it contains a shell function.
    """
    variables = {name: os.environ[name] for name in INHERITED_VARIABLE_NAMES if name in os.environ}
    return {name: value for name, value in variables.items() if not value.startswith("()")}
