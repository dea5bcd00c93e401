"""The input of an error hint rule, and the rule itself."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from string import Template

MAX_SEARCHED_CHARACTERS = 2000


class HintContext(Enum):
    """Where the user applies a fix, which decides the syntax that the error hint uses.

    A caller that launches a server selects one with `tap(target, hint_context=...)`, or by
    assigning `Tap.hint_context` before it connects. That value applies to hints about the launch
    settings. A hint about the server's own code is always written for a script.
    """

    NOTEBOOK = "notebook"
    SCRIPT = "script"
    CONFIG_FILE = "config_file"
    COMMAND_LINE = "command_line"


@dataclass(frozen=True)
class ErrorDetails:
    """An exception, whether it was caught here or parsed from a server's log.

    Attributes:
        type_name: The unqualified class name, or "" when only a message is available.
        message: The exception's message.
        source_line: The innermost line of the user's own code.
        frames: `path:function` for each frame, outermost first, with forward slashes.
        is_import_time: Whether `source_line` is at the top level of a file, and not in a cell.
    """

    type_name: str
    message: str
    source_line: str = ""
    frames: tuple[str, ...] = ()
    is_import_time: bool = False


HintFunction = Callable[[re.Match[str], ErrorDetails, HintContext], str]


@dataclass(frozen=True)
class HintRule:
    """One recognizable mistake. Every nonempty pattern must match.

    Attributes:
        type_name: A pattern for the whole class name of the exception.
        message: A pattern to search for in the message.
        hint: A `string.Template` over the named groups of `message`, or a function that returns
            the error hint, or "" if the rule does not apply.
        notebook_hint: Replaces `hint` for a mistake in a cell.
        frame: A pattern that one of the traceback's frames must contain.
        source_line: A pattern that the user's line must contain.
    """

    type_name: str
    message: str
    hint: str | HintFunction
    notebook_hint: str = ""
    frame: str = ""
    source_line: str = ""

    def get_hint(self, details: ErrorDetails, context: HintContext) -> str:
        """Apply the rule.

        Args:
            details: The error. Without a `type_name`, only rules with a `message` can match.
            context: Where the fix will be written.

        Returns:
            The error hint, or "" when the rule does not match.
        """
        if details.type_name:
            if not re.fullmatch(self.type_name, details.type_name):
                return ""
        elif not self.message:
            return ""
        if self.frame and not any(re.search(self.frame, frame) for frame in details.frames):
            return ""
        if not re.search(self.source_line, details.source_line):
            return ""
        match = re.search(self.message, details.message[:MAX_SEARCHED_CHARACTERS], re.DOTALL)
        if match is None:
            return ""
        if context is HintContext.NOTEBOOK and self.notebook_hint:
            return Template(self.notebook_hint).substitute(match.groupdict())
        if isinstance(self.hint, str):
            return Template(self.hint).substitute(match.groupdict())
        return self.hint(match, details, context)
