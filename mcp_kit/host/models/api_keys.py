"""Obtains API keys from a password prompt, and keeps them in this process's memory only.

A key is never put in `os.environ`, which child processes inherit, or in a widget, whose state
JupyterLab can save in the notebook.
"""

import asyncio
import getpass
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

from mcp_kit.errors import ModelError
from mcp_kit.protocol.masking import Masker, register_secret

NO_KEY = "none"
"""The `openai` client rejects an empty key, so this is sent to endpoints that need none."""


@dataclass(repr=False)
class KeyStore:
    """The keys that the user has entered, and those that endpoints have rejected, by base URL."""

    _entered_keys: dict[str, str] = field(default_factory=dict)
    _rejected_keys: dict[str, set[str]] = field(default_factory=dict)

    def resolve_key(self, base_url: str, configured_key: str) -> str:
        """Choose the key for an endpoint, prompting for one if necessary.

        The prompt appears when there is no usable key, and the endpoint uses HTTPS or has
        rejected a request. A local endpoint that needs no key therefore never causes one.

        Args:
            base_url: The endpoint that will receive the key.
            configured_key: The endpoint's key from the environment or `.env`, or "".

        Returns:
            The key, or "" if there is none.
        """
        rejected_keys = self._rejected_keys.setdefault(base_url, set())
        for key in (configured_key, self._entered_keys.get(base_url, "")):
            if key and key not in rejected_keys:
                return key
        if rejected_keys or base_url.startswith("https://"):
            entered_key = prompt_for_key(base_url)
            if entered_key:
                self._entered_keys[base_url] = entered_key
                rejected_keys.discard(entered_key)
                return entered_key
        return configured_key

    def reject_key(self, base_url: str, key: str) -> None:
        """Record that `base_url` rejected `key`, so that `resolve_key` prompts again.

        Args:
            base_url: The endpoint that rejected the key.
            key: The rejected key.
        """
        self._rejected_keys.setdefault(base_url, set()).add(key)


KEY_STORE = KeyStore()


@dataclass(frozen=True, repr=False)
class TokenSource:
    """Calls a user's token provider, and registers each token for masking.

    Attributes:
        token_provider: Returns a current bearer token. It is called before each request.
    """

    token_provider: Callable[[], str]

    def get_token(self) -> str:
        """Call the provider.

        Returns:
            The token.

        Raises:
            ModelError: The provider raised an exception, or did not return a token.
        """
        try:
            token: object = self.token_provider()
        except Exception as error:
            detail = Masker().mask_text(" ".join(str(error).split()))
            raise ModelError(
                f"The token provider raised {type(error).__name__} ({detail}). "
                "Sign in to your identity provider again."
            ) from None
        token = token.strip() if isinstance(token, str) else None
        if not (token and token.isascii() and token.isprintable()):
            raise ModelError(
                "api_key is a token provider, so it must return a non-empty str of printable "
                "ASCII, as the result of azure.identity.get_bearer_token_provider does."
            )
        register_secret(token)
        return token

    async def get_token_async(self) -> str:
        """Call the provider on a thread, because it may block.

        Returns:
            The token.

        Raises:
            ModelError: The provider raised an exception, or did not return a token.
        """
        return await asyncio.to_thread(self.get_token)


def prompt_for_key(base_url: str) -> str:
    """Prompt for a key without echoing it, and register it for masking.

    Args:
        base_url: The endpoint that will receive the key.

    Returns:
        The key. It is "" if the user enters none, or if there is no terminal or notebook front
        end that accepts input.
    """
    # While a cell runs, ipykernel replaces `getpass.getpass` with a method of the kernel. The
    # original would read the controlling terminal, even when stdin is a pipe.
    is_notebook_cell = inspect.ismethod(getpass.getpass)
    if not is_notebook_cell and not (sys.stdin and sys.stdin.isatty()):
        return ""
    masked_url = Masker().mask_text(base_url)
    try:
        key = getpass.getpass(f"API key for {masked_url} (press Enter for none): ").strip()
    except (EOFError, NotImplementedError):  # nbval and nbclient do not accept input requests.
        return ""
    if key:
        register_secret(key)
    return key
