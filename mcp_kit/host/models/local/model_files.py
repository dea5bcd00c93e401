"""Locates a GGUF file, and verifies it."""

import hashlib
import os
import re
from pathlib import Path

import platformdirs

from mcp_kit.errors import FileAccessError, FileFormatError, InvalidArgumentError, NotFoundError
from mcp_kit.files import write_file_atomically
from mcp_kit.host.models.local import release

PATH_VARIABLE = "MCP_KIT_MODEL_PATH"
GGUF_MAGIC = b"GGUF"
DOWNLOAD_HINT = "Run `kit.download_model()` in a cell, or `mcp-kit model download` in a terminal."

ModelPath = str | os.PathLike[str] | None


def get_model_location(path: ModelPath = None) -> Path:
    """Choose the file or directory that contains the model. It need not exist.

    Args:
        path: The user's choice, if any.

    Returns:
        The absolute form of `path`, or else of MCP_KIT_MODEL_PATH, or else a cache directory.

    Raises:
        InvalidArgumentError: `path` is not a path.
    """
    if not isinstance(path, str | os.PathLike | None):
        raise InvalidArgumentError(f"path={path!r} is not the path of a file or a directory.")
    location = path or os.environ.get(PATH_VARIABLE, "").strip()
    if not location:
        return platformdirs.user_cache_path("mcp-kit", appauthor=False) / "models"
    return Path(os.path.expanduser(location)).absolute()  # noqa: PTH111  (it never raises)


def find_model_file(path: ModelPath = None) -> Path:
    """Find the GGUF file at a location.

    Args:
        path: A file or a directory, as for `get_model_location`.

    Returns:
        The file itself, or the directory's default model, or its only GGUF file.

    Raises:
        NotFoundError: There is no such file.
        InvalidArgumentError: The directory has several GGUF files, and none is the default model.
        FileAccessError: The location cannot be read.
    """
    location = get_model_location(path)
    try:
        if location.is_file():
            return location
        entries = sorted(location.iterdir()) if location.is_dir() else []
    except OSError as error:
        raise FileAccessError(f"Could not read {location}: {error.strerror}.") from None
    # macOS writes a hidden "._NAME" file beside each file that it copies to a USB drive.
    names = [entry.name for entry in entries if not entry.name.startswith(".")]
    model_names = [name for name in names if name.lower().endswith(".gguf")]
    if release.MODEL_FILE_NAME in model_names:
        return location / release.MODEL_FILE_NAME
    if len(model_names) == 1:
        return location / model_names[0]
    if model_names:
        raise InvalidArgumentError(
            f"{location} has several models: {', '.join(model_names)}. Name one of those files."
        )
    if "model.safetensors" in names:
        raise NotFoundError(
            f"{location} has safetensors weights and no .gguf file. If they are "
            f"{release.REPOSITORY}, convert them with "
            f'`mcp-kit model download --source "{location}"`.'
        )
    if path:
        raise NotFoundError(f"There is no .gguf file at {location}.")
    raise NotFoundError(f"The local model is not in {location} yet. {DOWNLOAD_HINT}")


def verify_model_file(model_path: Path) -> None:
    """Check a file's signature, and its checksum if NAME.sha256 is beside it.

    Args:
        model_path: The GGUF file.

    Raises:
        FileFormatError: The file is not GGUF, or differs from its checksum.
        FileAccessError: The file cannot be read.
    """
    checksum_path = get_checksum_path(model_path)
    try:
        if checksum_path.exists():
            _compare_checksum(model_path, checksum_path)
        with model_path.open("rb") as model_file:
            signature = model_file.read(len(GGUF_MAGIC))
    except OSError as error:
        raise FileAccessError(f"Could not read {error.filename}: {error.strerror}.") from None
    if signature != GGUF_MAGIC:
        raise FileFormatError(f"{model_path} is not a GGUF model: it does not start with 'GGUF'.")


def publish_model_file(temporary_path: Path, model_path: Path) -> None:
    """Write the checksum of a complete file, and then rename the file.

    Args:
        temporary_path: The complete file.
        model_path: Its final path, on the same file system.

    Raises:
        FileAccessError: The checksum cannot be written.
        OSError: The file cannot be read or renamed.
    """
    checksum_line = f"{compute_sha256(temporary_path)}  {model_path.name}\n"
    write_file_atomically(get_checksum_path(model_path), checksum_line)
    temporary_path.replace(model_path)


def get_checksum_path(model_path: Path) -> Path:
    """Return the path of a model's checksum file, which has the format of `sha256sum`."""
    return model_path.with_name(f"{model_path.name}.sha256")


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _compare_checksum(model_path: Path, checksum_path: Path) -> None:
    # PowerShell redirects output as UTF-16, where a null byte accompanies each ASCII character.
    match = re.search(rb"[0-9a-f]{64}", checksum_path.read_bytes().replace(b"\0", b"").lower())
    if not match:
        raise FileFormatError(f"{checksum_path} contains no SHA-256 digest. Copy it again.")
    if compute_sha256(model_path) != match[0].decode():
        raise FileFormatError(
            f"{model_path} is corrupt: its SHA-256 differs from the one in {checksum_path.name}. "
            f"Copy it again, or download it again. {DOWNLOAD_HINT}"
        )
