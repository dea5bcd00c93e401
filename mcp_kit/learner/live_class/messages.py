"""The JSON bodies that a learner's kit sends to a class server. No other data is transmitted."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

API_PATH = "api/v1"
"""The prefix of every route that a learner's kit calls. It contains the protocol's version."""

PROTOCOL_HEADER = "MCP-Kit-Class"
"""The response header that identifies a class server."""

HUB_URL_VARIABLE = "MCP_KIT_CLASS_URL"
"""The environment variable in which JupyterHub passes the URL of its class service."""

PLACEHOLDER_NAME = "YOUR NAME"
MAX_BODY_BYTES = 1_000_000
MAX_BATCH_EVENTS = 100
MAX_NAME_CHARACTERS = 60
MAX_TEXT_CHARACTERS = 500
MAX_FILE_BYTES = 100_000

Identifier = Annotated[str, Field(min_length=1, max_length=200)]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARACTERS)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
Timestamp = Annotated[float, Field(allow_inf_nan=False)]


class ExerciseResult(BaseModel):
    """The state of an exercise. `item` is its slug, and `failing` is the title of a check."""

    kind: Literal["exercise"] = "exercise"
    item: Identifier
    checks: Count = 0
    passed: bool = False
    failing: Text = ""
    hints: Count = 0
    saw_solution: bool = False


class StepResult(BaseModel):
    """The state of a step. `item` is its id."""

    kind: Literal["step"] = "step"
    item: Identifier
    checks: Count
    passed: bool


class Choice(BaseModel):
    """The answer to a question. `item` is its id, and `choice` is the text of an option."""

    kind: Literal["quiz", "prediction"]
    item: Identifier
    first_right: bool
    right: bool
    choice: Text = ""


class HelpRequest(BaseModel):
    """Adds the learner to the help queue, or removes them if `is_open` is false."""

    kind: Literal["help"] = "help"
    message: Text = ""
    is_open: bool = True


Change = ExerciseResult | StepResult | Choice | HelpRequest
AnyChange = Annotated[Change, Field(discriminator="kind")]


class Event(BaseModel):
    """One change.

    Attributes:
        id: A random identifier, by which the server discards a retransmission.
        created_at: The Unix time of the change, on the learner's clock.
        change: The new state of one item.
    """

    id: Identifier
    created_at: Timestamp
    change: AnyChange


class EventBatch(BaseModel):
    """Events in order. `sent_at` is on the learner's clock, so the server can correct the skew."""

    sent_at: Timestamp
    events: Annotated[list[Event], Field(max_length=MAX_BATCH_EVENTS)]


class JoinRequest(BaseModel):
    """A request for membership.

    Attributes:
        course_id: The id of the workspace's course.
        token: A random secret, which authenticates each later request.
        name: The display name. JupyterHub's user name replaces it.
        credential: The join code, or a JupyterHub API token.
    """

    course_id: Identifier
    token: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{32,128}$")]
    name: Text = ""
    credential: Text = ""


class JoinResponse(BaseModel):
    """The name that the dashboard displays, and whether the server had no record of the token."""

    name: Text
    is_new: bool


class SharedFile(BaseModel):
    """A text file that the learner has chosen to show to the instructor."""

    name: Identifier
    text: Annotated[str, Field(max_length=MAX_FILE_BYTES)]


class LeaveRequest(BaseModel):
    """Revokes the learner's token. With `erase`, the server also deletes their results."""

    erase: bool = False
