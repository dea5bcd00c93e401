"""Installs the runtime and the default model. The command and the button share this module."""

import contextlib
import errno
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import filelock

from mcp_kit.errors import (
    FileAccessError,
    FileFormatError,
    InvalidStateError,
    KitError,
    NotFoundError,
)
from mcp_kit.host.models.local import download, model_files, release, runtime
from mcp_kit.host.models.local.resources import format_megabytes
from mcp_kit.protocol.masking import Masker

WORK_DIRECTORY_NAME = ".download"


class Stage(StrEnum):
    """A stage of the installation. The value is its label."""

    RUNTIME = "Installing the runtime"
    DOWNLOAD = "Downloading"
    CONVERSION = "Converting"


ProgressReporter = Callable[[Stage, float], None]
"""Takes a stage and its completed fraction. It may raise an exception to stop the installation."""


def is_model_installed(path: model_files.ModelPath = None) -> bool:
    """Check, without computing a checksum, whether `kit.LocalModel(path)` can start.

    Args:
        path: A file or a directory, as for `kit.LocalModel`.

    Returns:
        Whether both the runtime and a model file are present.
    """
    try:
        model_files.find_model_file(path)
    except KitError:
        return False
    return not runtime.find_missing_requirements()


@dataclass(frozen=True)
class InstallationPlan:
    """The work that remains before `kit.LocalModel` can start.

    Attributes:
        model_path: The GGUF file, which exists unless `needs_model`.
        needs_model: Whether the file is missing or corrupt.
        requirements: The packages to install.
        source_directory: The user's own copy of the publisher's files, or None to download them.
    """

    model_path: Path
    needs_model: bool
    requirements: list[str]
    source_directory: Path | None

    @property
    def is_complete(self) -> bool:
        """Whether the model and the runtime are both installed."""
        return not self.needs_model and not self.requirements

    @property
    def work_directory(self) -> Path:
        """The directory of the partial files, which is deleted after the conversion."""
        return self.model_path.parent / WORK_DIRECTORY_NAME

    @property
    def download_byte_count(self) -> int:
        """The bytes of the publisher's files that remain to be downloaded."""
        if self.source_directory or not self.needs_model:
            return 0
        return sum(
            source.byte_count - download.get_downloaded_byte_count(source, self.work_directory)
            for source in release.SOURCE_FILES
        )

    @property
    def required_disk_bytes(self) -> int:
        """The free space that the download and the conversion need together."""
        return self.download_byte_count + release.MODEL_BYTES

    def describe_steps(self) -> list[str]:
        """Return one sentence for each remaining step, with its size."""
        steps = []
        if self.requirements:
            steps.append(
                f"Install the llama.cpp runtime ({' and '.join(runtime.REQUIREMENTS)}) with pip: "
                f"up to {format_megabytes(runtime.DOWNLOAD_BYTES)} to download, and "
                f"{format_megabytes(runtime.INSTALLED_BYTES)} on disk."
            )
        if self.download_byte_count:
            steps.append(
                f"Download {format_megabytes(self.download_byte_count)} of {release.PUBLISHER}'s "
                f"{release.MODEL_NAME} ({release.LICENSE}) from "
                f"{Masker().mask_text(download.get_repository_url())}."
            )
        if self.needs_model:
            steps.append(
                f"Convert the model to one file of {format_megabytes(release.MODEL_BYTES)} in "
                f"{self.model_path.parent}. Until then, "
                f"{format_megabytes(self.required_disk_bytes)} of disk space must be free."
            )
        return steps


def plan_installation(
    directory: model_files.ModelPath = None, source_directory: Path | None = None
) -> InstallationPlan:
    """Find the missing or corrupt components, without writing a file or using the network.

    Args:
        directory: The destination. The default is the location that `kit.LocalModel()` reads.
        source_directory: A copy of the publisher's repository, to use instead of a download.

    Returns:
        The plan.

    Raises:
        NotFoundError: The location names a GGUF file that does not exist.
        FileFormatError: The location is a corrupt file that is not the default model.
        FileAccessError: The location cannot be read.
    """
    location = model_files.get_model_location(directory)
    is_file_location = location.suffix.lower() == ".gguf" or location.is_file()
    model_path = location if is_file_location else location / release.MODEL_FILE_NAME
    needs_model = False
    try:
        # Without `directory`, any model that `kit.LocalModel()` would load is sufficient.
        model_path = model_files.find_model_file(model_path if directory else None)
        model_files.verify_model_file(model_path)
    except (NotFoundError, FileFormatError):
        if model_path.name != release.MODEL_FILE_NAME:  # A user's own file is never replaced.
            raise
        needs_model = True
    requirements = runtime.find_missing_requirements()
    return InstallationPlan(model_path, needs_model, requirements, source_directory)


def run_installation(plan: InstallationPlan, report_progress: ProgressReporter) -> None:
    """Execute a plan. After an interruption, the next installation resumes the download.

    Args:
        plan: The result of `plan_installation`.
        report_progress: Called at the start of each stage, and after each chunk.

    Raises:
        ModelError: pip fails, or the hub is unreachable.
        FileFormatError: A file differs from its pinned checksum.
        FileAccessError: The disk is full, or the directory cannot be written.
        InvalidStateError: Another process is installing into the same directory.
    """
    if plan.requirements:
        report_progress(Stage.RUNTIME, 0)
        runtime.install_requirements(plan.requirements)
        report_progress(Stage.RUNTIME, 1)
    if not plan.needs_model:
        return
    directory = plan.model_path.parent
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(directory / f"{WORK_DIRECTORY_NAME}.lock", timeout=0):
            # Another process may have finished since the plan was made.
            if plan_installation(plan.model_path).needs_model:
                _install_model(plan, report_progress)
    except filelock.Timeout:
        raise InvalidStateError(
            f"Another download into {directory} is in progress. Wait for it to finish."
        ) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _create_disk_space_error(plan) from None
        raise FileAccessError(
            f"Could not install the model in {directory}: {error.strerror}. "
            f"To use another directory, set {model_files.PATH_VARIABLE}."
        ) from None


def _install_model(plan: InstallationPlan, report_progress: ProgressReporter) -> None:
    from mcp_kit.host.models.local.conversion import convert_model  # It needs the runtime.

    temporary_path = plan.work_directory / "converted.partial"
    temporary_path.unlink(missing_ok=True)
    if shutil.disk_usage(plan.model_path.parent).free < plan.required_disk_bytes:
        raise _create_disk_space_error(plan)
    plan.work_directory.mkdir(exist_ok=True)
    if plan.source_directory:
        _verify_sources(plan.source_directory)
    else:
        _download_sources(plan.work_directory, report_progress)
    try:
        report_progress(Stage.CONVERSION, 0)
        convert_model(
            plan.source_directory or plan.work_directory,
            temporary_path,
            lambda fraction: report_progress(Stage.CONVERSION, fraction),
        )
        model_files.publish_model_file(temporary_path, plan.model_path)
    finally:
        temporary_path.unlink(missing_ok=True)
    for source in release.SOURCE_FILES:
        (plan.work_directory / source.name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # A file that the kit did not write is kept.
        plan.work_directory.rmdir()


def _download_sources(directory: Path, report_progress: ProgressReporter) -> None:
    total_byte_count = sum(source.byte_count for source in release.SOURCE_FILES)
    completed_byte_count = 0

    def report_byte_count(byte_count: int) -> None:
        report_progress(Stage.DOWNLOAD, (completed_byte_count + byte_count) / total_byte_count)

    for source in release.SOURCE_FILES:
        report_byte_count(download.get_downloaded_byte_count(source, directory))
        download.download_file(source, directory, report_byte_count)
        completed_byte_count += source.byte_count


def _verify_sources(directory: Path) -> None:
    for source in release.SOURCE_FILES:
        if not download.has_valid_checksum(source, directory):
            raise FileFormatError(
                f"{directory / source.name} is missing, or is not the file of {release.REPOSITORY} "
                f"at revision {release.REVISION}."
            )


def _create_disk_space_error(plan: InstallationPlan) -> FileAccessError:
    directory = plan.model_path.parent
    return FileAccessError(
        f"There is not enough disk space in {directory}: the model needs "
        f"{format_megabytes(plan.required_disk_bytes)} more, and "
        f"{format_megabytes(shutil.disk_usage(directory).free)} is free, or less under a quota. "
        f"Free some space and try again, or set {model_files.PATH_VARIABLE} to a directory on "
        "another disk."
    )
