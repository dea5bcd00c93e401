"""Loads a learner's file again, or patches the names that it has imported."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from unittest import mock


def load_new_instance(submission_module: ModuleType) -> ModuleType:
    """Run the file of `submission_module` in a new module, and return that module."""
    path = Path(str(submission_module.__file__))
    module = ModuleType(submission_module.__name__)
    module.__file__ = str(path)
    # Pydantic resolves a string annotation in the module that `sys.modules` has under this name.
    sys.modules[module.__name__] = module
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.modules[module.__name__] = submission_module
    return module


@contextmanager
def patch_with_aliases(
    submission_module: ModuleType, owner: ModuleType, name: str, replacement: object
) -> Iterator[None]:
    """Replace the attribute `name` of `owner`, and each alias of it in `submission_module`."""
    with ExitStack() as stack:
        for alias, value in list(vars(submission_module).items()):
            if value is getattr(owner, name):
                stack.enter_context(mock.patch.object(submission_module, alias, replacement))
        stack.enter_context(mock.patch.object(owner, name, replacement))
        yield
