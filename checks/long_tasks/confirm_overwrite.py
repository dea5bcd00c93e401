"""Checks for `confirm_overwrite`: a task that requests input from the user."""

import asyncio
import itertools
from random import Random
from types import ModuleType
from unittest import mock

from mcp import Client, MCPError
from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY, ElicitRequest, ElicitResult

from mcp_kit import tasks
from mcp_kit.grading import (
    CheckFailedError,
    assert_equal,
    code_check,
    create_random,
    format_call,
    format_value,
    truncate_text,
)

from ..edge_values import generate_long_text, generate_text, list_similar_names
from .task_clients import (
    MAX_CONCURRENT_CALL_COUNT,
    UNUSUAL_NAMES,
    advance_loop_time,
    assert_task_result,
    contains_name,
    create_client,
    create_clients_without_tasks,
    describe_result,
    generate_names,
    poll_while_working,
    start_task,
    wait_until,
)

MAX_NAME_CHARACTERS = 80
ATOMIC_WRITE_CAUSE = (
    "Another task can run at each `await`. Put none between the test `name in site` and the "
    "assignment of a new page."
)
ANSWERS = {
    "overwrite": ElicitResult(action="accept", content={"overwrite": True}),
    "keep": ElicitResult(action="accept", content={"overwrite": False}),
    "decline": ElicitResult(action="decline"),
    "cancel": ElicitResult(action="cancel"),
}


class SteppedPublication:
    """One call of `publish_pages`, and the state that the exercise specifies for it.

    Several can run and share `expected_site`, because a check steps one at a time.
    """

    task_id: str
    question_key: str
    ttl_ms: int | None

    def __init__(
        self,
        module: ModuleType,
        client: Client,
        expected_site: dict[str, str],
        pages: dict[str, str],
        description: str,
        cause: str,
    ) -> None:
        self.module = module
        self.client = client
        self.expected_site = expected_site
        self.pages = pages
        self.description = description
        self.cause = cause
        self.remaining_names = list(pages)
        self.published_names: list[str] = []

    async def start_task(self) -> None:
        """Call the tool, and assert its state at the first question or at the end."""
        task = await start_task(self.client, "publish_pages", pages=self.pages)
        self.task_id = task.task_id
        self.ttl_ms = task.ttl_ms
        await self._assert_next_state()

    async def answer_question(self, case: str) -> None:
        """Send `ANSWERS[case]`, and assert the state at the next question or at the end."""
        await tasks.update_task(self.client, self.task_id, {self.question_key: ANSWERS[case]})
        if case == "overwrite":
            self._publish_next_page()
        elif case == "cancel":
            self.remaining_names.clear()
        else:
            del self.remaining_names[0]
        await self._assert_next_state()

    def change_page(self, name: str, text: str | None) -> None:
        """Store a page as another task would, or delete it if `text` is None."""
        for site in (self.module.site, self.expected_site):
            if text is None:
                site.pop(name, None)
            else:
                site[name] = text

    def _publish_next_page(self) -> None:
        name = self.remaining_names.pop(0)
        self.expected_site[name] = self.pages[name]
        self.published_names.append(name)

    async def _assert_next_state(self) -> None:
        while self.remaining_names and self.remaining_names[0] not in self.expected_site:
            self._publish_next_page()
        task = await poll_while_working(self.client, self.task_id)
        if self.remaining_names:
            name = self.remaining_names[0]
            self.question_key = get_question_key(self.description, task, name, self.cause)
            name = truncate_text(name, MAX_NAME_CHARACTERS)
            cause = f"This is `site` during a question about {name}. {self.cause}"
        else:
            assert_task_result(self.description, task, self.published_names, self.cause)
            cause = f"This is `site` afterwards. {self.cause}"
        assert_equal(self.description, self.module.site, self.expected_site, cause)


def replace_site(module: ModuleType, pages: dict[str, str]) -> dict[str, str]:
    """Replace the items of the submission's `site` with `pages`, and return a copy of them."""
    module.site.clear()
    module.site.update(pages)
    return dict(pages)


async def assert_publication(
    module: ModuleType,
    client: Client,
    cases: list[str],
    cause: str,
    text: str = "Revised text.",
    old_text: str | None = "",
    names: list[str] | None = None,
) -> None:
    """Publish one page with `text` for each case, which is "new" or a key of `ANSWERS`.

    Each existing page has `old_text`, or the same text as its replacement if that is None.
    """
    names = names or generate_names("Docs/Page", len(cases))
    case_by_name = dict(zip(names, cases, strict=True))
    pages = {name: text and f" {text} It is about {name}.\n" for name in names}
    old_pages = {
        name: pages[name] if old_text is None else old_text
        for name, case in case_by_name.items()
        if case != "new"
    }
    expected_site = replace_site(module, old_pages | {"about": "About us."})
    description = f"publish_pages, with these pages and answers: {format_value(case_by_name)}"
    publication = SteppedPublication(module, client, expected_site, pages, description, cause)
    await publication.start_task()
    while publication.remaining_names:
        await publication.answer_question(case_by_name[publication.remaining_names[0]])


def get_question_key(description: str, task: tasks.GetTaskResult, name: str, cause: str) -> str:
    """Assert that `task` has one `OverwriteForm` request about `name`, and return its key."""
    expected = f"one question that contains {truncate_text(name, MAX_NAME_CHARACTERS)}"
    if not task.input_requests:
        actual = describe_result(task.result) if task.result else f"the status {task.status}"
        raise CheckFailedError(description, expected, actual, cause)
    (key, request), *other_requests = task.input_requests.items()
    message = request.params.message if isinstance(request, ElicitRequest) else ""
    if other_requests or not contains_name(message, name):
        cause = "Ask only about a page that is in `site`, and put its name in the question."
        raise CheckFailedError(description, expected, format_value(message), cause)
    schema = getattr(request.params, "requested_schema", {})
    fields = schema.get("properties", {})
    types_by_field = {field_name: field.get("type") for field_name, field in fields.items()}
    cause = "These are the form's fields. Use `OverwriteForm` unchanged."
    assert_equal(description, types_by_field, {"overwrite": "boolean"}, cause)
    if fields["overwrite"].get("default"):
        cause = "With this default, an empty form overwrites a page. Use `OverwriteForm` unchanged."
        raise CheckFailedError(description, "no default", "overwrite = True", cause)
    return key


@code_check("confirm_overwrite", "publishes new pages without a question")
async def check_new_pages_are_published(module: ModuleType) -> None:
    async with create_client(module, has_elicitation=True) as client:
        cause = "Store each new page in `site` without a question, and return the names in order."
        await assert_publication(module, client, ["new", "new", "new"], cause)
        await assert_publication(module, client, [], "With no pages, return an empty list.")
        names = [*list_similar_names("about"), "About", " about ", "about/", "About us.", "home"]
        names += ["", *UNUSUAL_NAMES]
        cause = "A page is new unless exactly its name is in `site`. Store it unchanged."
        await assert_publication(module, client, ["new"] * len(names), cause, names=names)
        text = generate_long_text(create_random("page text"))
        await assert_publication(module, client, ["new"], cause, text)
    description = "publish_pages, for a client that does not declare elicitation"
    cause = "A new page needs no question, so any client with the extension may publish it."
    async with create_client(module) as client:
        expected_site = replace_site(module, {})
        pages = {"news": "Today."}
        await SteppedPublication(
            module, client, expected_site, pages, description, cause
        ).start_task()


@code_check("confirm_overwrite", "asks before it overwrites a page")
async def check_overwrite_is_confirmed(module: ModuleType) -> None:
    async with create_client(module, has_elicitation=True) as client:
        cause = "Await `task.elicit` for each name that is in `site`. `ctx.elicit` fails in a task."
        await assert_publication(module, client, ["new", "overwrite", "overwrite", "new"], cause)
        cause = "Treat every page alike, even if its text is empty or equals the text in `site`."
        long_text = generate_long_text(create_random("page text"))
        for text, old_text in [
            ("", ""),
            ("New.", None),
            ("", "Old."),
            ("New.", "Old." * 99),
            (long_text, "Café"),
        ]:
            await assert_publication(module, client, ["overwrite", "new"], cause, text, old_text)
        names = ["home", "Home", "index", "", *UNUSUAL_NAMES]
        cause = "Ask about every existing page, whatever its name and however many there are."
        await assert_publication(module, client, ["overwrite"] * len(names), cause, names=names)
    await assert_page_is_kept_without_answer(module)


async def assert_page_is_kept_without_answer(module: ModuleType) -> None:
    """Assert that a page is unchanged if the client has no forms, and until a delayed answer."""
    expected_site = replace_site(module, {"home": "Old."})
    pages = {"news": "New.", "home": "New."}
    async with create_client(module) as client:
        task_id = (await start_task(client, "publish_pages", pages=pages)).task_id
        task = await poll_while_working(client, task_id)
    description = "publish_pages for an existing page, from a client without elicitation"
    cause = (
        "This is `site` afterwards. An exception from `task.elicit` is not an acceptance, and a "
        "new page before it is still published."
    )
    expected_site["news"] = pages.pop("news")
    assert_equal(description, module.site, expected_site, cause)
    if task.result and not task.result.is_error:
        cause = "Return only the names of published pages."
        assert_task_result(description, task, ["news"], cause)
    description = "publish_pages, when the user answers shortly before the task expires"
    cause = "Wait for the answer for as long as the task exists. Add no timeout."
    async with create_client(module, has_elicitation=True) as client:
        publication = SteppedPublication(module, client, expected_site, pages, description, cause)
        await publication.start_task()
        await advance_loop_time(0.98 * (publication.ttl_ms or 0) / 1000)
        task = await poll_while_working(client, publication.task_id)
        key = get_question_key(description, task, "home", cause)
        assert_equal(description, key, publication.question_key, cause)
        await publication.answer_question("overwrite")


@code_check("confirm_overwrite", "skips a page that the user does not want to overwrite")
async def check_refused_page_is_skipped(module: ModuleType) -> None:
    async with create_client(module, has_elicitation=True) as client:
        cause = "If `answer.data.overwrite` is false, skip only that page."
        await assert_publication(module, client, ["keep", "overwrite", "new"], cause)
        cause = 'If `answer.action` is "decline", the answer has no `data`. Skip only that page.'
        await assert_publication(module, client, ["overwrite", "decline", "new"], cause)
        cause = "Each answer applies to one page. Ask again for the next page that is in `site`."
        await assert_publication(module, client, ["decline", "keep", "new"], cause, old_text=None)
        await assert_publication(module, client, ["keep", "decline"], cause, "", "Old.")
        # These cases have the task's maximum of 200 pages, of which 20 exist.
        cases = ["decline"] * 11 + ["keep"] * 6 + ["new"] * 180 + ["overwrite", "keep", "overwrite"]
        await assert_publication(module, client, cases, cause, old_text="Old.")


@code_check("confirm_overwrite", "stops if the user cancels the form")
async def check_cancelled_form_stops_publication(module: ModuleType) -> None:
    cause = 'If `answer.action` is "cancel", exit the loop and return the published names.'
    async with create_client(module, has_elicitation=True) as client:
        for cases in (
            ["new", "overwrite", "cancel", "new", "overwrite"],
            ["cancel", "new"],
            ["keep", "decline", "new", "cancel", "new", "keep"],
            ["cancel"],
        ):
            await assert_publication(module, client, cases, cause, old_text="Old.")
        expected_site = replace_site(module, {"about": "Old.", "home": "Old."})
        description = "publish_pages, when tasks/cancel arrives during a question"
        pages = dict.fromkeys(("news", "about", "home", "blog"), "New.")
        cause = "Keep each published page. Do not suppress an exception from `task.elicit`."
        publication = SteppedPublication(module, client, expected_site, pages, description, cause)
        await publication.start_task()
        await publication.answer_question("overwrite")
        await tasks.cancel_task(client, publication.task_id)
        await advance_loop_time(1)
    assert_equal(description, module.site, expected_site, f"This is `site` afterwards. {cause}")


@code_check("confirm_overwrite", "asks about a page that was added while it waited")
async def check_site_is_read_for_each_page(module: ModuleType) -> None:
    first_name, second_name = generate_names("page", 2)
    expected_site = replace_site(module, {first_name: "Old."})
    pages = {first_name: "New.", second_name: "New."}
    description = f"publish_pages, when {second_name} is added during the first question"
    cause = "Another task can change `site`. Test `name in site` when you process each page."
    async with create_client(module, has_elicitation=True) as client:
        publication = SteppedPublication(module, client, expected_site, pages, description, cause)
        await publication.start_task()
        publication.change_page(second_name, "Added.")
        for _ in pages:
            await publication.answer_question("keep")
        cause = "Apply the user's answer, even if its page has changed since the question."
        for case, text in [*itertools.product(ANSWERS, (None, "Edited.")), ("overwrite", "New.")]:
            expected_site = replace_site(module, {first_name: "Old."})
            change = "deleted" if text is None else "edited"
            description = f"publish_pages, when a page is {change} before the answer {case!r}"
            publication = SteppedPublication(
                module, client, expected_site, pages, description, cause
            )
            await publication.start_task()
            publication.change_page(first_name, text)
            await publication.answer_question(case)
        await assert_other_pages_may_change(module, client)
        await assert_concurrent_publications(module, client, create_random("publications"))
        await assert_test_and_write_are_atomic(module, client)
        await assert_page_added_after_test_is_kept(module, client)
    await assert_clients_are_independent(module)


async def assert_other_pages_may_change(module: ModuleType, client: Client) -> None:
    """Edit and delete published pages, and delete a later page, during a question."""
    expected_site = replace_site(module, {"home": "Old.", "about": "Old."})
    pages = dict.fromkeys(("news", "blog", "home", "about"), "New.")
    description = (
        f"{format_call('publish_pages', pages=pages)}, when news is edited, and blog and about "
        "are deleted, during the question about home"
    )
    cause = "Keep each call's state in local variables, and read `site` again for each page."
    publication = SteppedPublication(module, client, expected_site, pages, description, cause)
    await publication.start_task()
    for name, text in [("news", "Edited."), ("blog", None), ("about", None)]:
        publication.change_page(name, text)
    await publication.answer_question("overwrite")


async def assert_test_and_write_are_atomic(module: ModuleType, client: Client) -> None:
    """Add the second of two new pages at the tool's first `await` after it publishes the first."""
    replace_site(module, {})

    async def add_page() -> str:
        while "news" not in module.site:
            await asyncio.sleep(0)
        return str(module.site.setdefault("blog", "Added."))

    writer = asyncio.create_task(add_page())
    try:
        task = await start_task(client, "publish_pages", pages={"news": "New.", "blog": "New."})
        await poll_while_working(client, task.task_id)
        await wait_until(writer.done)
        await tasks.cancel_task(client, task.task_id)  # The task may be waiting for an answer.
        assert_equal(
            "the page blog, when another task adds it while publish_pages is suspended",
            module.site.get("blog"),
            writer.result() if writer.done() else "New.",
            ATOMIC_WRITE_CAUSE,
        )
    finally:
        writer.cancel()


async def assert_page_added_after_test_is_kept(module: ModuleType, client: Client) -> None:
    """Add a new page at the tool's first `await` after it evaluates `name in site`."""
    added_pages: dict[str, str] = {}

    class ObservedSite(dict[str, str]):
        def __contains__(self, name: object) -> bool:
            asyncio.get_running_loop().call_soon(self._add_page, str(name))
            return super().__contains__(name)

        def _add_page(self, name: str) -> None:
            if self.get(name) is None:
                self[name] = added_pages[name] = "Added."

    site = ObservedSite()
    with mock.patch.object(module, "site", site):
        task = await start_task(client, "publish_pages", pages={"news": "New."})
        await poll_while_working(client, task.task_id)
        await tasks.cancel_task(client, task.task_id)  # The task may be waiting for an answer.
    for name, text in added_pages.items():
        subject = f"the page {name}, when another task adds it after the test `name in site`"
        assert_equal(subject, site.get(name), text, ATOMIC_WRITE_CAUSE)


async def assert_clients_are_independent(module: ModuleType) -> None:
    """Run concurrent tasks for two clients, whose first requests have the same id."""
    expected_site = replace_site(module, {"home": "Old."})
    cause = (
        "Keep each call's state in local variables, and do not wait for another task. "
        "Two clients can use the same request id."
    )
    async with (
        create_client(module, has_elicitation=True) as first_client,
        create_client(module, has_elicitation=True) as second_client,
    ):
        publications = []
        names = ["news", "blog", *generate_names("page", MAX_CONCURRENT_CALL_COUNT - 2)]
        for client, name in zip(itertools.cycle([first_client, second_client]), names):
            pages = {name: "New.", "home": f"See the {name}."}
            description = f"{format_call('publish_pages', pages=pages)}, during other tasks"
            publications.append(
                SteppedPublication(module, client, expected_site, pages, description, cause)
            )
            await publications[-1].start_task()
        for publication in publications:
            await publication.answer_question("overwrite")


async def assert_concurrent_publications(
    module: ModuleType, client: Client, generator: Random
) -> None:
    """Interleave the answers to several tasks with other changes to `site`."""
    names = ["home", "Home", "", *generator.sample(UNUSUAL_NAMES, 3), *generate_names("page", 2)]
    texts = ["", " \n", "Text.", "text.", "Text.\r\n", "<script>", generate_text(generator)]
    cause = "Keep each call's state in local variables, and read `site` again for each page."
    expected_site = replace_site(module, {})
    publications: list[SteppedPublication] = []
    for _ in range(10):
        if len(publications) < 2:
            page_names = generator.sample(names, generator.randint(1, len(names)))
            pages = {name: generator.choice(texts) for name in page_names}
            description = f"{format_call('publish_pages', pages=pages)}, while `site` changes"
            publication = SteppedPublication(
                module, client, expected_site, pages, description, cause
            )
            publications.append(publication)
            await publication.start_task()
        else:
            publication = generator.choice(publications)
            # The changed page is often the subject of the question, or one that was published.
            name = generator.choice([publication.remaining_names[0], generator.choice(names)])
            text = generator.choice(
                [None, None, generator.choice(texts), publication.pages.get(name)]
            )
            publication.change_page(name, text)
            cases = ["overwrite"] * 4 + ["keep", "decline"] * 2 + ["cancel"]
            await publication.answer_question(generator.choice(cases))
        if not publication.remaining_names:
            publications.remove(publication)
    for publication in publications:
        await publication.answer_question("cancel")


@code_check("confirm_overwrite", "rejects a client without the extension")
async def check_extension_is_required(module: ModuleType) -> None:
    for client_description, client in create_clients_without_tasks(module).items():
        async with client:
            for pages in ({"news": "Today."}, {}, {"home": "New."}, {"news": "", "home": "New."}):
                expected_site = replace_site(module, {"home": "Old."})
                description = f"{format_call('publish_pages', pages=pages)}, {client_description}"
                error_code = None
                try:
                    await client.call_tool("publish_pages", {"pages": pages})
                except MCPError as error:
                    error_code = error.code
                cause = "This is the error code. Pass `required=True` to `start_task`."
                assert_equal(description, error_code, MISSING_REQUIRED_CLIENT_CAPABILITY, cause)
                cause = "Call `start_task` before you change `site`."
                assert_equal(description, module.site, expected_site, cause)
