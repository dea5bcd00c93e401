"""Applying the kit's masker to whole files: text in any common encoding, and binary data."""

import codecs
import contextlib
import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Mapping

from dotenv import dotenv_values

from mcp_kit.learner.workspace import Workspace
from mcp_kit.protocol import masking

MAX_DECOMPRESSED_BYTES = 50_000_000
_DECOMPRESSION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
)
_UTF16_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def create_masker(workspace: Workspace) -> "masking.Masker":
    """Create a masker for the credentials in the environment and in `.env` files.

    Args:
        workspace: The workspace whose `.env` files are read.

    Returns:
        The masker.
    """
    variables: list[tuple[str, str | None]] = list(os.environ.items())
    # A kernel reads the nearest `.env` at or above its working directory.
    for directory in (workspace.root / "notebooks", workspace.root, *workspace.root.parents):
        path = directory / ".env"
        if os.access(path, os.R_OK) and path.is_file():
            content = path.read_bytes()
            text = content.decode(_UTF16_ENCODINGS.get(content[:2], "utf-8"), "replace")
            variables += dotenv_values(stream=io.StringIO(text.lstrip("\ufeff"))).items()
    # A placeholder such as API_KEY=password would otherwise be masked in every lesson.
    credentials = []
    for name, value in variables:
        if value and value not in masking.Masker().mask_document(f'{name}="{value}"'):
            credentials.append(value)
    return masking.Masker(credentials)


def mask_files(files: Mapping[str, bytes], masker: "masking.Masker") -> dict[str, bytes | None]:
    """Mask the credentials in several files.

    Args:
        files: The content of each file, by name.
        masker: The masker, which stores the credentials that it finds.

    Returns:
        The result of `mask_file` for each file, by name.
    """
    decoded_files = {name: _decode_content(content) for name, content in files.items()}
    masked_texts = masker.mask_documents([text for text, _ in decoded_files.values()])
    masked_files: dict[str, bytes | None] = {}
    for name, masked_text in zip(files, masked_texts, strict=True):
        text, encoding = decoded_files[name]
        if masked_text == text:
            masked_files[name] = files[name]
        elif encoding is None:
            masked_files[name] = None
        else:
            masked_files[name] = masked_text.encode(encoding, "surrogateescape")
    return masked_files


def mask_file(content: bytes, masker: "masking.Masker") -> bytes | None:
    """Mask the credentials in one file.

    Args:
        content: The file's bytes.
        masker: The masker, which stores the credentials that it finds.

    Returns:
        `content` itself if it contains no credential, and otherwise a masked copy. None for
        binary data that contains a credential, since a mask would corrupt it.
    """
    return mask_files({"": content}, masker)[""]


def _decode_content(content: bytes) -> tuple[str, str | None]:
    """Return the text to search for credentials, and its encoding, which is None if binary."""
    encoding = _UTF16_ENCODINGS.get(content[:2], "utf-8")
    with contextlib.suppress(UnicodeDecodeError):
        text = content.decode(encoding, "surrogateescape")
        if "\0" not in text:
            return text, encoding
    return (content + _decompress_content(content)).decode("latin-1"), None


def _decompress_content(content: bytes) -> bytes:
    """Return up to `MAX_DECOMPRESSED_BYTES` from a zip or gzip file, and nothing from others."""
    output = bytearray()
    with contextlib.suppress(*_DECOMPRESSION_ERRORS):
        if content.startswith(b"\x1f\x8b"):
            with gzip.open(io.BytesIO(content)) as stream:
                return stream.read(MAX_DECOMPRESSED_BYTES)
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as member:
                    output += member.read(max(0, MAX_DECOMPRESSED_BYTES - len(output))) + b"\n"
    return bytes(output)
