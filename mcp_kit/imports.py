"""Reduces the time that the kit's short-lived processes spend on imports."""

import atexit
import gc
import os
import sys

GARBAGE_COLLECTION_THRESHOLD = 100_000
FORMAT_CHECKER_MODULES = ("fqdn", "isoduration", "uri_template", "webcolors")


def skip_iri_grammar() -> None:
    """Make `import rfc3987_syntax` fail in this process.

    jsonschema imports that package if it is installed, which takes almost a second. It serves
    only the `iri` formats, and the kit does not validate them.
    """
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]


def skip_format_checkers() -> None:
    """Make the import of each of `FORMAT_CHECKER_MODULES` fail in this process.

    jsonschema imports them if they are installed, and the kit validates no `format`. A process
    that runs a course's or a learner's code must not call this, because that code may use them.
    """
    for module_name in FORMAT_CHECKER_MODULES:
        sys.modules.setdefault(module_name, None)  # type: ignore[arg-type]


def skip_pydantic_plugins() -> None:
    """Prevent pydantic's search for plugins, which reads the metadata of every installed package.

    A server that `launch_process` starts does not inherit the setting. Any other child process
    does, so a command that runs a user's code in one must not call this.
    """
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def reduce_garbage_collection() -> None:
    """Collect cycles less often, and not at all at exit.

    An import allocates many objects and frees almost none. With the default threshold, the
    collector scans them repeatedly, and once more while the interpreter shuts down.
    """
    gc.set_threshold(GARBAGE_COLLECTION_THRESHOLD)
    atexit.register(gc.freeze)
