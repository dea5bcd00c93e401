"""Authentication of a live class's learners and instructor."""

import secrets
import unicodedata
from collections.abc import Sequence
from http import HTTPStatus
from typing import Protocol

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from mcp_kit.classroom.live.database import ClassDatabase
from mcp_kit.classroom.live.rate_limiter import RateLimiter
from mcp_kit.learner.live_class.messages import MAX_NAME_CHARACTERS, PLACEHOLDER_NAME, JoinRequest

MAX_FAILED_JOIN_BURST_COUNT = 30
MAX_FAILED_JOINS_PER_SECOND = 1
# These characters would reorder the text that follows a name.
_BIDIRECTIONAL_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


class Authenticator(Protocol):
    """The interface that authenticates learners and instructors.

    Attributes:
        path_prefix: The path under which the server is mounted, with no trailing slash.
        routes: The routes that its login needs.
    """

    path_prefix: str
    routes: Sequence[Route]

    def format_join_call(self) -> str:
        """Format the instruction for joining.

        Returns:
            The call of `kit.join_class` that a learner runs.
        """

    async def identify_learner(
        self, request: Request, join_request: JoinRequest
    ) -> tuple[str, str | None]:
        """Authenticate a learner who is joining.

        Args:
            request: The HTTP request.
            join_request: Its parsed body.

        Returns:
            The display name, and the account or None.

        Raises:
            HTTPException: If the credential or the name is invalid.
        """

    async def is_instructor(self, request: Request) -> bool:
        """Authenticate an instructor.

        Args:
            request: The HTTP request.

        Returns:
            Whether it has an instructor's credential.
        """

    def start_login(self, request: Request) -> Response:
        """Start an instructor's login.

        Args:
            request: A page request for which `is_instructor` returned False.

        Returns:
            A redirect.

        Raises:
            HTTPException: If `request` cannot start a login.
        """


class TokenAuthenticator:
    """Authenticates learners by the join code, and the instructor by a token.

    Args:
        database: The source of the code and the token.
        public_url: The base URL that learners connect to.
    """

    def __init__(self, database: ClassDatabase, public_url: str) -> None:
        self.path_prefix = ""
        self.routes: Sequence[Route] = []
        self._public_url = public_url
        self._join_code = database.join_code
        self._token = database.instructor_token
        # A cookie is shared by all ports of a host, so each class has its own name.
        self._cookie_name = f"mcp-kit-class-{self._join_code}"
        self._failed_join_limiter = RateLimiter(
            MAX_FAILED_JOIN_BURST_COUNT, MAX_FAILED_JOINS_PER_SECOND
        )

    def format_join_call(self) -> str:
        code = f"{self._join_code[:4]}-{self._join_code[4:]}"
        return f'kit.join_class("{self._public_url}", "{PLACEHOLDER_NAME}", code="{code}")'

    async def identify_learner(
        self, request: Request, join_request: JoinRequest
    ) -> tuple[str, str | None]:
        address = request.client.host if request.client else ""
        if not self._failed_join_limiter.is_allowed(address):
            raise HTTPException(
                HTTPStatus.TOO_MANY_REQUESTS,
                "Your IP address sent too many incorrect join codes. Try again in a minute.",
            )
        if not is_same_secret(join_request.credential, self._join_code):
            self._failed_join_limiter.record_operation(address)
            problem = "is incorrect" if join_request.credential else "is missing"
            raise HTTPException(
                HTTPStatus.FORBIDDEN,
                f'The join code {problem}. Pass the code of the class as code="...".',
            )
        return _sanitize_name(join_request.name), None

    async def is_instructor(self, request: Request) -> bool:
        if "token" in request.query_params:  # `start_login` removes it from the address bar.
            return False
        candidates = (get_bearer_token(request), request.cookies.get(self._cookie_name, ""))
        return any(is_same_secret(candidate, self._token) for candidate in candidates)

    def start_login(self, request: Request) -> Response:
        if not is_same_secret(request.query_params.get("token", ""), self._token):
            raise HTTPException(
                HTTPStatus.FORBIDDEN,
                "This page needs the instructor's token. Open the dashboard link that "
                "`mcp-kit class serve` printed.",
            )
        response = RedirectResponse(
            f"./{request.url.path.rpartition('/')[2]}", HTTPStatus.SEE_OTHER
        )
        is_secure = request.url.scheme == "https"
        response.set_cookie(self._cookie_name, self._token, httponly=True, secure=is_secure)
        return response


def get_bearer_token(request: Request) -> str:
    """Read a request's bearer token.

    Args:
        request: The request.

    Returns:
        The token in its `Authorization` header, or "" if there is none.
    """
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else ""


def is_same_secret(actual: str, expected: str) -> bool:
    """Compare two secrets in constant time.

    Args:
        actual: The value that the client sent.
        expected: The stored value.

    Returns:
        Whether they are equal and not empty.
    """
    return bool(expected) and secrets.compare_digest(actual.encode(), expected.encode())


def _sanitize_name(name: str) -> str:
    characters = [
        character
        for character in " ".join(unicodedata.normalize("NFC", name).split())
        if unicodedata.category(character) != "Cc" and character not in _BIDIRECTIONAL_CONTROLS
    ]
    sanitized_name = "".join(characters).strip()
    is_visible = any(unicodedata.category(character)[0] in "LNPS" for character in sanitized_name)
    if not is_visible or sanitized_name.upper() == PLACEHOLDER_NAME:
        raise HTTPException(HTTPStatus.BAD_REQUEST, "name must be your own name.")
    if len(sanitized_name) > MAX_NAME_CHARACTERS:
        raise HTTPException(
            HTTPStatus.BAD_REQUEST,
            f"name has {len(sanitized_name)} characters, and the limit is {MAX_NAME_CHARACTERS}.",
        )
    return sanitized_name
