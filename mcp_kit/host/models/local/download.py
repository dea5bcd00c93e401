"""A resumable, verified download of one file of the pinned release."""

import os
from collections.abc import Callable
from pathlib import Path

import httpx2

from mcp_kit.errors import FileFormatError, ModelError
from mcp_kit.host.models.local import release
from mcp_kit.host.models.local.model_files import compute_sha256
from mcp_kit.protocol.masking import Masker

DEFAULT_ENDPOINT = "https://huggingface.co"
CONNECT_TIMEOUT_SECONDS = 15
READ_TIMEOUT_SECONDS = 60
OFFLINE_HINT = "Without a network, copy the model from another machine: see docs/local-model.md."


def get_repository_url() -> str:
    """Return the URL of the publisher's repository. HF_ENDPOINT names a mirror of the hub."""
    endpoint = os.environ.get("HF_ENDPOINT", "").strip() or DEFAULT_ENDPOINT
    return f"{endpoint.rstrip('/')}/{release.REPOSITORY}"


def get_downloaded_byte_count(source: release.SourceFile, directory: Path) -> int:
    """Return the number of bytes of `source` that an earlier download left in `directory`."""
    try:
        return min((directory / source.name).stat().st_size, source.byte_count)
    except OSError:
        return 0


def has_valid_checksum(source: release.SourceFile, directory: Path) -> bool:
    """Return whether `directory` contains `source` with its pinned checksum."""
    path = directory / source.name
    return path.is_file() and compute_sha256(path) == source.sha256


def download_file(
    source: release.SourceFile, directory: Path, report_byte_count: Callable[[int], None]
) -> None:
    """Download the bytes of a file that `directory` does not have yet, and verify the file.

    Args:
        source: The file.
        directory: An existing directory.
        report_byte_count: Called after each chunk with the size of the partial file.

    Raises:
        ModelError: The hub is unreachable or returns an error, or the transfer is incomplete.
        FileFormatError: The complete file differs from its checksum. It is deleted.
        OSError: The file cannot be written.
    """
    url = f"{get_repository_url()}/resolve/{release.REVISION}/{source.name}"
    masked_url = Masker().mask_text(url)
    path = directory / source.name
    try:
        if get_downloaded_byte_count(source, directory) < source.byte_count:
            _append_remaining_bytes(url, source, directory, report_byte_count)
    except httpx2.HTTPStatusError as error:
        raise ModelError(
            f"{masked_url} responded with HTTP {error.response.status_code}. Try again later, or "
            f"check whether a proxy blocks that address. {OFFLINE_HINT}"
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        cause = Masker().mask_text(str(error)) or type(error).__name__
        raise ModelError(
            f"Cannot download {masked_url} ({cause}). Check the network connection and try again: "
            f"the download resumes where it stopped. {OFFLINE_HINT}"
        ) from None
    if path.stat().st_size < source.byte_count:
        raise ModelError(f"The download of {source.name} ended early. Try again to resume it.")
    if not has_valid_checksum(source, directory):
        path.unlink()
        raise FileFormatError(
            f"The download of {source.name} is corrupt: its SHA-256 is not the pinned one, so it "
            "was deleted. Try again. If this repeats, a proxy or a mirror is altering the file."
        )


def _append_remaining_bytes(
    url: str, source: release.SourceFile, directory: Path, report_byte_count: Callable[[int], None]
) -> None:
    offset = get_downloaded_byte_count(source, directory)
    headers = {"Accept-Encoding": "identity", "Range": f"bytes={offset}-"}
    timeout = httpx2.Timeout(READ_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS)
    with httpx2.stream(
        "GET", url, headers=headers, timeout=timeout, follow_redirects=True
    ) as response:
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise ModelError(
                f"The response for {source.name} is a web page. Sign in to this network in a "
                f"browser, and try again. {OFFLINE_HINT}"
            )
        is_resumed = response.status_code == httpx2.codes.PARTIAL_CONTENT
        with (directory / source.name).open("ab" if is_resumed else "wb") as file:
            for chunk in response.iter_bytes():
                file.write(chunk)
                if file.tell() > source.byte_count:
                    return
                report_byte_count(file.tell())
