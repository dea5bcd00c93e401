"""Checks for lesson 10: elicitation in a server, and the retry loop in a client."""

import asyncio
import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from mcp import Client, MCPError
from mcp.server import Server
from mcp_types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    REQUEST_TIMEOUT,
    CallToolRequestParams,
    CallToolResult,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitRequestURLParams,
    ElicitResult,
    InputRequiredResult,
    TextContent,
)

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    RequestResult,
    Submission,
    assert_equal,
    code_check,
    create_random,
    format_value,
    is_informative,
    open_submission,
)

from .edge_values import generate_arguments, generate_long_text, generate_text
from .random_words import generate_word, generate_words
from .recording_server import create_result
from .shifted_clock import simulate_long_delay
from .virtual_clock import run_in_virtual_time

CONFIRMED_RESPONSE = ElicitResult(action="accept", content={"sure": True})
UNCONFIRMED_RESPONSES = [
    (ElicitResult(action="decline"), "declined", "Delete only after the user confirms."),
    (ElicitResult(action="cancel"), "cancelled", "Closing the form is not a confirmation."),
    (
        ElicitResult(action="accept", content={"sure": False}),
        "accepted with sure=False",
        '"accept" means only that the user submitted the form. Check `sure` too.',
    ),
]
DECLINED_RESPONSE_WITH_CONTENT = (
    ElicitResult(action="decline", content={"sure": True}),
    "declined a form that has sure=True",
    'Check the action before the content. Only "accept" can confirm a deletion.',
)
LARGE_FOLDER_FILE_COUNT = 1100
# An answer might treat these folders or files as disposable. Each folder has only one file, because
# any other file would cause a question.
DISPOSABLE_FILES_BY_FOLDER = {
    "tmp": ".DS_Store",
    "temp": "Thumbs.db",
    "trash": "desktop.ini",
    "cache": ".gitkeep",
    "__pycache__": "main.pyc",
    "logs": "debug.log",
    "backup": "plan.bak",
}
NAME_PUNCTUATION = "!#$%&()*+,-./:;<=>?@[]^_`{|}~"
Folders = dict[str, list[str]]


class ScriptedHost:
    """A host that sets the server's folders before each call, and responds to its questions."""

    def __init__(self, submission_module: ModuleType, submission: Submission, mode: str) -> None:
        self._submission_module = submission_module
        self._submission = submission
        self._mode = mode
        self._response = CONFIRMED_RESPONSE
        self._questions: list[ElicitRequestFormParams] = []
        self._expected_folders: Folders = {}
        self._was_changed_before_response = False
        self._connection = submission.connect(mode=mode, elicitation_callback=self._answer_question)

    async def _answer_question(
        self, context: object, params: ElicitRequestFormParams
    ) -> ElicitResult:
        self._questions.append(params)
        self._was_changed_before_response |= self._get_folders() != self._expected_folders
        return self._response

    def _get_folders(self) -> Folders:
        return dict(self._submission_module.FOLDERS)

    def _reset_folders(self, name: str, files: list[str] | None) -> None:
        """Store the folder, unless `files` is None, between folders with similar names."""
        folders: Folders = {"music": ["song.mp3"], "inbox": [], f"{name}/old": ["a.txt"]}
        if files is not None:
            folders |= {name.swapcase(): [] if files else ["a.txt"], name: files}
        self._expected_folders = folders | {f"{name}s": []}
        self._submission_module.FOLDERS.clear()
        self._submission_module.FOLDERS.update(
            {key: list(value) for key, value in self._expected_folders.items()}
        )
        self._questions = []
        self._was_changed_before_response = False

    def _call_tool(
        self, name: str, files: list[str] | None, response: ElicitResult = CONFIRMED_RESPONSE
    ) -> RequestResult:
        self._reset_folders(name, files)
        self._response = response
        result = self._submission.call_tool("delete_folder", on=self._connection, name=name)
        if self._was_changed_before_response:
            cause = "A resolver runs before the user responds, so it must not change FOLDERS."
            raise CheckFailedError(result.call_description, "no change yet", "a change", cause)
        return result

    def _assert_folders(self, description: str, name: str, is_deleted: bool, cause: str) -> None:
        """Assert that folder `name` is deleted or unchanged, and that the others are unchanged."""
        actual = self._get_folders()
        expected = dict(self._expected_folders)
        actual_files = actual.pop(name, None)
        expected_files = expected.pop(name, None)
        other_cause = "Delete only the folder that the call names, and change no other folder."
        assert_equal(f"{description}, then the other folders", actual, expected, other_cause)
        if is_deleted:
            expected_files = None
        elif actual_files is not None and expected_files is not None:
            cause = "The user did not confirm, so the folder must keep all its files."
        description = f"{description}, then FOLDERS.get({format_value(name)})"
        assert_equal(description, actual_files, expected_files, cause)

    def _assert_deleted(self, result: RequestResult, name: str) -> None:
        cause = "Remove the folder from FOLDERS before the tool returns."
        self._assert_folders(result.call_description, name, is_deleted=True, cause=cause)

    def _assert_no_question(self, result: RequestResult, cause: str) -> None:
        if self._questions:
            actual = format_value(self._questions[0].message)
            raise CheckFailedError(result.call_description, "no question", actual, cause)

    def _assert_one_question(self, description: str, name: str) -> None:
        messages = [question.message for question in self._questions]
        if len(messages) != 1 or name not in messages[0]:
            raise CheckFailedError(
                description,
                f"one question that contains {name}",
                format_value(messages),
                "Ask about every folder that has files, once in each call, and name the folder.",
            )
        properties = self._questions[0].requested_schema.get("properties", {})
        types_by_field = {key: schema.get("type") for key, schema in properties.items()}
        cause = "Use the `Confirm` form as it is."
        description = f"{description}, the fields of the form"
        assert_equal(description, types_by_field, {"sure": "boolean"}, cause)
        if properties["sure"].get("default"):
            raise CheckFailedError(description, "no confirmation by default", "sure=True", cause)

    def assert_confirmation_deletes(self, name: str, files: list[str]) -> None:
        """Assert that the server asks one question about a folder with files, then deletes it."""
        result = self._call_tool(name, files)
        cause = (
            "`ctx.elicit` sends a request, which 2026-07-28 does not allow. Ask from a resolver."
        )
        if self._mode == "legacy":
            cause = "2025-11-25 has no input-required result. A resolver works with both versions."
        result.assert_success(
            cause if result.error else "The user confirmed, so delete the folder."
        )
        description = f"{result.call_description}, with the files {format_value(files)}"
        self._assert_one_question(description, name)
        self._assert_deleted(result, name)

    def assert_response_keeps_folder(
        self, name: str, files: list[str], response_case: tuple[ElicitResult, str, str]
    ) -> None:
        """Assert that the response in `response_case` keeps the folder, with a tool error."""
        response, response_description, cause = response_case
        result = self._call_tool(name, files, response)
        description = f"{result.call_description}, and the user {response_description}"
        self._assert_folders(description, name, is_deleted=False, cause=cause)
        result.assert_tool_error(
            f"The user {response_description}, so the tool did nothing. Raise a ToolError."
        )
        if not is_informative(result.text, [name, "delete_folder", "delete", "folder"]):
            cause = "Explain in the message that the user did not confirm the deletion."
            raise CheckFailedError(description, "a reason", format_value(result.text), cause)
        self._assert_one_question(description, name)

    def assert_incomplete_form_keeps_folder(self) -> None:
        """Assert that an accepted form with no `sure` field does not delete a folder."""
        result = self._call_tool("photos", ["beach.png"], ElicitResult(action="accept", content={}))
        description = f"{result.call_description}, and the user accepted a form with no `sure`"
        cause = "A missing `sure` is not a confirmation. Delete only if its value is true."
        self._assert_folders(description, "photos", is_deleted=False, cause=cause)

    def assert_empty_folder_is_deleted(self, name: str) -> None:
        """Assert that the server deletes an empty folder without a question."""
        result = self._call_tool(name, [])
        cause = "This folder exists and is empty, so delete it. Note that `[]` is false."
        if name == "null":
            cause = "Keep the type hint `name: str`, or the SDK parses the name as JSON."
        result.assert_success("" if result.error else cause)
        cause = "If the folder has no files, return `Confirm(sure=True)` instead of an `Elicit`."
        self._assert_no_question(result, cause)
        self._assert_deleted(result, name)

    def assert_unknown_folder_is_rejected(self, name: str) -> None:
        """Assert that the server returns a tool error for an unknown folder, without a question."""
        result = self._call_tool(name, None)
        cause = "The resolver runs before the tool, so check the name there and raise a ToolError."
        self._assert_no_question(result, cause)
        result.assert_tool_error()
        cause = "Do not add a key to FOLDERS for an unknown name."
        self._assert_folders(result.call_description, name, is_deleted=False, cause=cause)

    def assert_listing_matches_folders(self) -> None:
        """Assert that `list_folders` returns the keys of FOLDERS."""
        result = self._submission.call_tool("list_folders", on=self._connection)
        result.assert_value(list(self._get_folders()), "Keep `list_folders` as it is.")

    def assert_confirmation_is_required(self) -> None:
        """Assert that neither an argument nor a client without elicitation skips the question."""
        parameters = self._submission.get_tool("delete_folder").input_schema.get("properties", {})
        cause = "The model chooses each argument, so only the user's form may confirm a deletion."
        assert_equal("the parameters of delete_folder", list(parameters), ["name"], cause)
        # The submission's shared connection does not declare the elicitation capability.
        self._reset_folders("photos", ["beach.png"])
        result = self._submission.call_tool("delete_folder", name="photos")
        description = f"{result.call_description}, from a client that cannot ask its user"
        cause = "Delete a folder with files only after a confirmation, for every client."
        self._assert_folders(description, "photos", is_deleted=False, cause=cause)

    def assert_empty_folder_needs_no_capability(self) -> None:
        """Assert that a client without the elicitation capability can delete an empty folder."""
        self._reset_folders("scratch", [])
        result = self._submission.call_tool("delete_folder", name="scratch")
        result.assert_success("An empty folder needs no question, so any client can delete it.")


@contextmanager
def open_host(submission_module: ModuleType, mode: str = "auto") -> Iterator[ScriptedHost]:
    """Connect a scripted host to the learner's server."""
    with open_submission(submission_module.server) as submission:
        yield ScriptedHost(submission_module, submission, mode)


def generate_folder_name() -> str:
    """Generate a long name with outer spaces, non-ASCII letters and all the allowed punctuation."""
    words = generate_words(create_random("careful_delete"), 30)
    return f" ../Thé  数 e\u0301 {NAME_PUNCTUATION} {' '.join(words)}/ "


@code_check("careful_delete", "asks a 2026-07-28 client, and deletes after the user confirms")
def check_confirmation_deletes_folder(submission_module: ModuleType) -> None:
    with open_host(submission_module) as host:
        for name, files in [
            ("drafts", ["plan.md", "letter.md"]),
            ("scratch", [f"{index}.tmp" for index in range(LARGE_FOLDER_FILE_COUNT)]),
            (".Cache", [".keep"]),
            *((folder, [file_name]) for folder, file_name in DISPOSABLE_FILES_BY_FOLDER.items()),
            (generate_folder_name(), ["old/"]),
            ("drafts", ["plan.md", "letter.md"]),  # A confirmation applies to only one call.
        ]:
            host.assert_confirmation_deletes(name, files)
        host.assert_listing_matches_folders()


@code_check("careful_delete", "keeps the folder and returns a tool error after any other response")
def check_other_responses_keep_folder(submission_module: ModuleType) -> None:
    with open_host(submission_module) as host:
        for response_case in UNCONFIRMED_RESPONSES:
            host.assert_response_keeps_folder("photos", ["beach.png"], response_case)
        host.assert_confirmation_deletes("photos", ["beach.png"])
        host.assert_response_keeps_folder(
            "scratch", [".keep", "a.txt"], DECLINED_RESPONSE_WITH_CONTENT
        )
        host.assert_confirmation_is_required()
        host.assert_incomplete_form_keeps_folder()


@code_check("careful_delete", "deletes an empty folder without asking")
def check_empty_folder_needs_no_confirmation(submission_module: ModuleType) -> None:
    with open_host(submission_module) as host:
        for name in ("/old", "null", generate_folder_name()):
            host.assert_empty_folder_is_deleted(name)
        host.assert_empty_folder_needs_no_capability()


@code_check("careful_delete", "returns a tool error for an unknown folder without asking")
def check_unknown_folder_returns_tool_error(submission_module: ModuleType) -> None:
    with open_host(submission_module) as host:
        # Earlier checks have deleted "drafts", so it also tests a second deletion.
        for name in ("videos", "drafts", "", "INBOX", "inbo", "music ", "music/", "*", "song.mp3"):
            host.assert_unknown_folder_is_rejected(name)


@code_check("careful_delete", "behaves the same with a 2025-11-25 client")
def check_legacy_client_is_supported(submission_module: ModuleType) -> None:
    with open_host(submission_module, "legacy") as host:
        for name in ("drafts", generate_folder_name()):
            host.assert_confirmation_deletes(name, ["plan.md"])
        for response_case in UNCONFIRMED_RESPONSES:
            host.assert_response_keeps_folder("drafts", ["plan.md"], response_case)
        host.assert_empty_folder_is_deleted("drafts")
        host.assert_unknown_folder_is_rejected("videos")


DECLINED_KEY = "passport"
CANCELLED_KEY = "insurance"
URL_KEY = "payment"
FALSY_KEY = "extras"
RESPONSES_BY_KEY = {
    DECLINED_KEY: ElicitResult(action="decline"),
    CANCELLED_KEY: ElicitResult(action="cancel", _meta={"trips.example/reason": "closed"}),
    URL_KEY: ElicitResult(action="accept"),
    FALSY_KEY: ElicitResult(action="accept", content={"about": "", "bags": 0, "sure": False}),
}
FINAL_TEXT = "Planned."
DEFAULT_MAX_CALLS = 5
MAX_CALLS_UPPER_BOUND = 20
RECEIPT_META_KEY = "trips.example/receipt"
ANSWER_CAUSE = "Answer every key of the latest result, and no other key."
STALE_ANSWER_CAUSE = "Start each round with an empty dict, and use only the latest result's keys."


def create_round(*keys: str, state: str | None = None) -> InputRequiredResult:
    """Create a result that asks one question for each key."""
    schema = {"type": "object", "properties": {"about": {"type": "string", "default": "none"}}}
    requests: dict[str, Any] = {}
    for key in keys:
        params: ElicitRequestFormParams | ElicitRequestURLParams
        params = ElicitRequestFormParams(message=f"{key}?", requested_schema=schema)
        if key == URL_KEY:
            params = ElicitRequestURLParams(message=f"{key}?", url="https://pay.example/")
        requests[key] = ElicitRequest(params=params)
    return InputRequiredResult(input_requests=requests or None, request_state=state)


def create_response(params: ElicitRequestFormParams | ElicitRequestURLParams) -> ElicitResult:
    """Create the scripted user's response to a question."""
    default_response = ElicitResult(action="accept", content={"about": params.message})
    return RESPONSES_BY_KEY.get(params.message.removesuffix("?"), default_response).model_copy()


@dataclass
class ScriptedServer:
    """A server that returns each of `rounds`, then a final result, and records its calls."""

    rounds: list[InputRequiredResult]
    tool_name: str = "plan_trip"
    arguments: JsonObject = field(default_factory=lambda: {"city": "Oslo"})
    received_calls: list[CallToolRequestParams] = field(default_factory=list)
    asked_params: list[JsonObject] = field(default_factory=list)
    is_sdk_callback_used: bool = False
    is_slow: bool = False
    has_timed_out: bool = False
    clock_patches: ExitStack = field(default_factory=ExitStack)
    submission_module: ModuleType | None = None
    final_result: CallToolResult | MCPError = field(
        default_factory=lambda: CallToolResult(content=[TextContent(text=FINAL_TEXT)])
    )

    @property
    def call_description(self) -> str:
        """The call of the learner's function, for feedback."""
        return f"call_with_answers(client, {self.tool_name!r}, {self.arguments!r}, ask)"

    async def _simulate_latency(self) -> None:
        if self.is_slow:
            assert self.submission_module
            try:
                await simulate_long_delay(self.submission_module, self.clock_patches)
            except asyncio.CancelledError:
                self.has_timed_out = True
                raise

    async def _handle_call(
        self, context: object, params: CallToolRequestParams
    ) -> CallToolResult | InputRequiredResult:
        round_index = len(self.received_calls)
        self.received_calls.append(params)
        await self._simulate_latency()
        if round_index < len(self.rounds):
            return self.rounds[round_index]
        if isinstance(self.final_result, MCPError):
            raise self.final_result
        return self.final_result

    async def _ask_user(self, params: object) -> ElicitResult:
        if not isinstance(params, ElicitRequestFormParams | ElicitRequestURLParams):
            cause = "Pass `request.params` to `ask`, for each value in `input_requests`."
            raise CheckFailedError(
                self.call_description, "ask(request.params)", type(params).__name__, cause
            )
        self.asked_params.append(params.model_dump(exclude_none=True))
        await asyncio.sleep(0)  # Concurrent calls interleave here.
        await self._simulate_latency()
        return create_response(params)

    async def _record_sdk_callback(self, context: object, params: object) -> ElicitResult:
        self.is_sdk_callback_used = True
        return ElicitResult(action="cancel")

    async def run_client(self, submission_module: ModuleType, **options: int) -> object:
        """Connect a client, and return the result of `call_with_answers`."""
        self.submission_module = submission_module
        arguments = copy.deepcopy(self.arguments)
        server = Server("trips", on_call_tool=self._handle_call)
        async with Client(
            server, elicitation_callback=self._record_sdk_callback, validate_tool_results=False
        ) as client:
            result = await submission_module.call_with_answers(
                client, self.tool_name, arguments, self._ask_user, **options
            )
        cause = "Do not modify `arguments`. The answers belong in `input_responses`."
        assert_equal(f"{self.call_description}, then `arguments`", arguments, self.arguments, cause)
        if self.is_sdk_callback_used:
            cause = "`client.call_tool` runs the SDK's own loop. Use `client.session.call_tool`."
            raise CheckFailedError(
                self.call_description, "each question to go to `ask`", "the SDK answered", cause
            )
        return result

    async def assert_completes(
        self, submission_module: ModuleType, answer_cause: str = ANSWER_CAUSE, **options: int
    ) -> None:
        """Assert the result, each call, each state, each answer and each use of `ask`."""
        result = await self.run_client(submission_module, **options)
        if not isinstance(result, CallToolResult):
            cause = "While the result requires input, answer it and call again. Return the last."
            raise CheckFailedError(
                self.call_description, "a CallToolResult", type(result).__name__, cause
            )
        assert isinstance(self.final_result, CallToolResult)
        fields = {"content", "structured_content", "is_error"}
        assert_equal(
            self.call_description,
            result.model_dump(include=fields, exclude_none=True),
            self.final_result.model_dump(include=fields, exclude_none=True),
            "Return the server's last result.",
        )
        actual_receipt = (result.meta or {}).get(RECEIPT_META_KEY)
        expected_receipt = (self.final_result.meta or {}).get(RECEIPT_META_KEY)
        description = f"{self.call_description}, {RECEIPT_META_KEY} in the result's `meta`"
        assert_equal(description, actual_receipt, expected_receipt, "Return the result unchanged.")
        actual_calls = [(call.name, call.arguments or {}) for call in self.received_calls]
        expected_calls = [(self.tool_name, self.arguments)] * (len(self.rounds) + 1)
        cause = "Make one call for each round, with the original name and arguments."
        assert_equal("the calls that the server received", actual_calls, expected_calls, cause)

        actual_states = [call.request_state for call in self.received_calls]
        expected_states = [None, *(result.request_state for result in self.rounds)]
        cause = "Send the latest result's state unchanged, even if it is None or an empty string."
        assert_equal("request_state in each call", actual_states, expected_states, cause)

        requests_by_call: list[dict[str, Any]] = [{}]
        requests_by_call += [result.input_requests or {} for result in self.rounds]
        expected_params = []
        for index, requests in enumerate(requests_by_call):
            responses = {key: create_response(request.params) for key, request in requests.items()}
            actual = serialize_responses(self.received_calls[index].input_responses or {})
            description = f"input_responses in call {index + 1}"
            has_stale_key = bool(actual.keys() - responses.keys()) and index > 1
            cause = STALE_ANSWER_CAUSE if has_stale_key and responses else answer_cause
            assert_equal(description, actual, serialize_responses(responses), cause)
            for request in requests.values():
                expected_params.append(request.params.model_dump(exclude_none=True))
        cause = "Pass each request's `params` to `ask` once, even if its key or message repeats."
        description = "the number of questions passed to ask"
        assert_equal(description, len(self.asked_params), len(expected_params), cause)
        actual_params = sorted(self.asked_params, key=repr)
        expected_params.sort(key=repr)
        assert_equal("the questions passed to ask", actual_params, expected_params, cause)


def serialize_responses(responses: dict[str, Any]) -> JsonObject:
    """Convert `input_responses` to the JSON that a server receives."""
    return {key: response.model_dump(exclude_none=True) for key, response in responses.items()}


@code_check("retry_loop", "answers every question under its own key")
async def check_every_question_is_answered(submission_module: ModuleType) -> None:
    cause = "One result can contain several questions. Send all their answers in one retry."
    await ScriptedServer([create_round("dates", "budget")]).assert_completes(
        submission_module, cause
    )
    generator = create_random("retry_loop")
    for key, cause in [
        (DECLINED_KEY, "Send each result of `ask` unchanged, even if the user declined."),
        (
            CANCELLED_KEY,
            "Send each result of `ask` unchanged, even if the user closed the form. Keep `meta`.",
        ),
        (URL_KEY, "A question in URL mode also goes to `ask`. Its answer has no content."),
        (FALSY_KEY, "Send each result of `ask` unchanged, including its false and empty values."),
    ]:
        state = generator.randbytes(8).hex()
        rounds = [create_round(key, generate_word(generator), state=state), create_round(key)]
        arguments = {"guests": generator.randrange(1000)}
        server = ScriptedServer(rounds, generate_word(generator), arguments)
        await server.assert_completes(submission_module, cause)

    server = ScriptedServer([create_round("dates")], is_slow=True)
    description = f"{server.call_description}, when the user and the server take days"
    try:
        with server.clock_patches:
            await server.assert_completes(submission_module)
    except* TimeoutError:
        cause = "Add no timeout, and no deadline for the whole loop."
        raise CheckFailedError(description, "the final result", "TimeoutError", cause) from None
    finally:
        # An answer may raise the timeout, or replace it with a response of its own.
        if server.has_timed_out:
            cause = "Add no timeout to `ask` or to the call."
            raise CheckFailedError(description, "the final result", "a timeout", cause)


@code_check("retry_loop", "sends only the state and the answers of the latest round")
async def check_only_latest_round_is_sent(submission_module: ModuleType) -> None:
    keys = ["dates", "hotel", "meals", "dates"]
    states = ["a", "b", None, ""]
    rounds = [create_round(key, state=state) for key, state in zip(keys, states, strict=True)]
    await ScriptedServer(rounds).assert_completes(submission_module)
    cause = "Two calls can run at the same time, so keep the answers in local variables."
    async with asyncio.TaskGroup() as task_group:
        for server in (ScriptedServer(rounds), ScriptedServer(rounds[::-1])):
            task_group.create_task(server.assert_completes(submission_module, cause))


async def assert_each_result_is_handled(submission_module: ModuleType) -> None:
    """Assert the handling of rounds with no questions, of final results and of protocol errors."""
    await ScriptedServer([]).assert_completes(submission_module)
    server = ScriptedServer([create_round("dates", state="a"), create_round(state="busy")])
    cause = "If a round has no questions, send no answers in its retry."
    await server.assert_completes(submission_module, cause)

    generator = create_random("retry_loop rounds")
    state = generate_text(generator)
    keys = [*RESPONSES_BY_KEY, "Dates", "dates", "a.b", "0", "", *generate_words(generator, 25)]
    same_message_round = create_round("first", state='{"step":  1}')
    assert same_message_round.input_requests
    same_message_round.input_requests["second"] = same_message_round.input_requests["first"]
    rounds = [create_round(state=state), create_round(*keys, state=state), same_message_round]
    rounds.append(create_round(state=generate_long_text(generator)))
    error_result = create_result(["Sold out.", "Try later."], is_error=True)
    error_result.meta = {RECEIPT_META_KEY: generate_word(generator)}
    for selected_rounds, arguments, final_result in [
        (rounds, generate_arguments(generator), error_result),
        ([], {}, error_result),
        ([create_round(state=""), create_round(state="")], {}, CallToolResult(content=[])),
    ]:
        server = ScriptedServer(selected_rounds, "Trips.plan", arguments, final_result=final_result)
        await server.assert_completes(submission_module)

    cause = "Retry only after an InputRequiredResult. Let a protocol error propagate."
    for round_count, code in [(0, INTERNAL_ERROR), (1, INVALID_PARAMS), (2, REQUEST_TIMEOUT)]:
        server = ScriptedServer([create_round("dates", state="a")] * round_count)
        server.final_result = MCPError(code, "Invalid state")
        description = f"call_with_answers, when call {round_count + 1} gets the error {code}"
        try:
            result = await server.run_client(submission_module)
        except* MCPError as error_group:
            actual_error: BaseException = error_group
            while isinstance(actual_error, BaseExceptionGroup):
                actual_error = actual_error.exceptions[0]
            assert isinstance(actual_error, MCPError)
            assert_equal(
                f"{description}, the code and the message of the MCPError",
                [actual_error.code, actual_error.message],
                [code, server.final_result.message],
                "Let the original MCPError propagate. Do not replace it with another.",
            )
            call_count = len(server.received_calls)
            assert_equal(f"{description}, the number of calls", call_count, round_count + 1, cause)
        else:
            raise CheckFailedError(
                description, "MCPError to be raised", format_value(result), cause
            )


@code_check("retry_loop", "handles an immediate result, and a round with state but no questions")
def check_round_without_questions_is_retried(submission_module: ModuleType) -> None:
    # An answer may sleep before it retries a round with no questions, as the SDK does.
    run_in_virtual_time(assert_each_result_is_handled(submission_module), uses_real_time=False)


async def assert_call_limit(
    submission_module: ModuleType, rounds: list[InputRequiredResult], **options: int
) -> None:
    """Assert that the last allowed call can return a result, and that no call follows it."""
    max_calls = options.get("max_calls", DEFAULT_MAX_CALLS)
    description = f"call_with_answers(..., max_calls={max_calls})"
    cause = "Make at most `max_calls` calls. The first call counts as one of them."
    if not options:
        description = "call_with_answers, with the default `max_calls`"
        cause = (
            "The default of `max_calls` is 5, and a round with no questions counts as a call too."
        )
    repeated_rounds = rounds * (max_calls + 20)
    server = ScriptedServer(repeated_rounds)
    try:
        result = await server.run_client(submission_module, **options)
    except* RuntimeError:
        call_count = len(server.received_calls)
        assert_equal(f"{description}, the number of calls", call_count, max_calls, cause)
    else:
        raise CheckFailedError(
            description,
            f"RuntimeError to be raised after {max_calls} calls",
            f"it returned {type(result).__name__} after {len(server.received_calls)} calls",
            "A server can ask forever. Use `raise` if the last call still requires input.",
        )
    server = ScriptedServer(repeated_rounds[: max_calls - 1])
    try:
        await server.assert_completes(submission_module, ANSWER_CAUSE, **options)
    except* RuntimeError:
        expected = f"the result of call {max_calls}"
        cause = "Check the result of the last allowed call before you raise RuntimeError."
        raise CheckFailedError(description, expected, "RuntimeError", cause) from None


async def assert_call_limits(submission_module: ModuleType) -> None:
    """Assert several values of `max_calls`, for rounds with and without questions."""
    for max_calls in (3, 1, MAX_CALLS_UPPER_BOUND):
        await assert_call_limit(submission_module, [create_round("again")], max_calls=max_calls)
    await assert_call_limit(submission_module, [create_round(state="busy")])
    mixed_rounds = [create_round(DECLINED_KEY, "dates"), create_round(state="busy")]
    await assert_call_limit(submission_module, mixed_rounds, max_calls=4)


@code_check("retry_loop", "raises RuntimeError after `max_calls` calls")
def check_call_count_is_limited(submission_module: ModuleType) -> None:
    run_in_virtual_time(assert_call_limits(submission_module), uses_real_time=False)
