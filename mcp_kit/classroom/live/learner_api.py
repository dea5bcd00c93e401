"""The routes that a learner's kit calls. None of them returns any learner's results."""

from http import HTTPStatus
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from mcp_kit.classroom.live.authentication import Authenticator, get_bearer_token
from mcp_kit.classroom.live.rate_limiter import RateLimiter
from mcp_kit.classroom.live.state import LiveClass, LiveLearner
from mcp_kit.learner.live_class import messages

MAX_REQUEST_BURST_COUNT = 30
MAX_REQUESTS_PER_SECOND = 5

Body = TypeVar("Body", bound=BaseModel)


class LearnerApi:
    """The learners' request handlers. A request modifies only the learner who owns its token.

    Args:
        live_class: The class.
        authenticator: Authenticates join requests.

    Attributes:
        routes: The routes.
    """

    def __init__(self, live_class: LiveClass, authenticator: Authenticator) -> None:
        self._live_class = live_class
        self._authenticator = authenticator
        self._rate_limiter = RateLimiter(MAX_REQUEST_BURST_COUNT, MAX_REQUESTS_PER_SECOND)
        handlers = {
            "events": self._receive_events,
            "join": self._join_class,
            "files": self._receive_file,
            "leave": self._leave_class,
        }
        self.routes = [
            Route(f"/{messages.API_PATH}/{name}", handler, methods=["POST"])
            for name, handler in handlers.items()
        ]

    async def _join_class(self, request: Request) -> Response:
        join_request = await _parse_body(request, messages.JoinRequest)
        name, account = await self._authenticator.identify_learner(request, join_request)
        course = self._live_class.course
        if join_request.course_id != course.id:
            raise HTTPException(
                HTTPStatus.CONFLICT,
                f"This class takes the course {course.id!r}, and your workspace has "
                f"{join_request.course_id!r}. Join from a workspace of the class's course.",
            )
        token_owner = self._live_class.find_learner(join_request.token)
        if token_owner and token_owner.account != account:
            raise HTTPException(
                HTTPStatus.CONFLICT,
                "This workspace was copied from another member. Delete its .mcp-kit/class "
                "directory, and join again.",
            )
        if token_owner:
            self._enforce_rate_limit(token_owner)
        learner = self._live_class.add_learner(name, join_request.token, account)
        response = messages.JoinResponse(name=learner.name, is_new=token_owner is None)
        return JSONResponse(response.model_dump())

    async def _receive_events(self, request: Request) -> Response:
        learner, batch = await self._authenticate_request(request, messages.EventBatch)
        await self._live_class.record_batch(learner, batch)
        return JSONResponse({})

    async def _receive_file(self, request: Request) -> Response:
        learner, file = await self._authenticate_request(request, messages.SharedFile)
        self._live_class.save_file(learner, file)
        return JSONResponse({})

    async def _leave_class(self, request: Request) -> Response:
        learner, leave_request = await self._authenticate_request(request, messages.LeaveRequest)
        if leave_request.erase:
            self._live_class.delete_learner(learner)
        else:
            self._live_class.revoke_token(learner)
        return JSONResponse({})

    async def _authenticate_request(
        self, request: Request, body_type: type[Body]
    ) -> tuple[LiveLearner, Body]:
        self._enforce_rate_limit(self._get_learner(request))
        body = await _parse_body(request, body_type)
        # The learner may have been deleted while the body was read.
        return self._get_learner(request), body

    def _get_learner(self, request: Request) -> LiveLearner:
        learner = self._live_class.find_learner(get_bearer_token(request))
        if learner is None:
            raise HTTPException(
                HTTPStatus.UNAUTHORIZED,
                "You are not a member of the class that runs at this URL.",
                {"WWW-Authenticate": "Bearer"},
            )
        return learner

    def _enforce_rate_limit(self, learner: LiveLearner) -> None:
        if not self._rate_limiter.is_allowed(learner.id):
            raise HTTPException(
                HTTPStatus.TOO_MANY_REQUESTS,
                f"The limit is {MAX_REQUESTS_PER_SECOND} requests per second. Try again.",
                {"Retry-After": "1"},
            )
        self._rate_limiter.record_operation(learner.id)


async def _parse_body(request: Request, body_type: type[Body]) -> Body:
    try:
        return body_type.model_validate_json(await request.body())
    except ValidationError as error:
        details = error.errors(include_input=False)[0]
        location = ".".join(map(str, details["loc"])) or "body"
        raise HTTPException(
            HTTPStatus.BAD_REQUEST, f"The request is invalid at {location}: {details['msg']}."
        ) from None
