"""Commands that create, open, update and transfer a workspace, and check the installation."""

import os
import sys
from pathlib import Path

import click

JUPYTER_CONFIG_DIRECTORY = Path(__file__).with_name("jupyter_config")
KERNEL_STARTUP_SCRIPT = JUPYTER_CONFIG_DIRECTORY / "kernel_startup.py"
DIRECTORY_TYPE = click.Path(file_okay=False, path_type=Path)
COURSE_OPTION = click.option(
    "--course",
    "course_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The directory that contains a course.toml. By default, the built-in course.",
)


@click.command("lab", context_settings={"ignore_unknown_options": True})
@click.option(
    "--dir",
    "directory",
    type=DIRECTORY_TYPE,
    help="The workspace directory. By default, ./my-course.",
)
@click.argument("jupyter_options", nargs=-1, type=click.UNPROCESSED)
def open_lab(directory: Path | None, jupyter_options: tuple[str, ...]) -> None:
    """Open the course in JupyterLab, after creating or updating the workspace."""
    from jupyterlab.labapp import LabApp

    from mcp_kit.learner import workspace, workspace_sync

    current_workspace = (
        workspace.Workspace(directory.absolute()) if directory else workspace.resolve_workspace()
    )
    if current_workspace is None:
        current_workspace = workspace.Workspace(Path.cwd() / workspace.DEFAULT_WORKSPACE_NAME)
    click.echo(f"Your course is in {current_workspace.root}")
    if not current_workspace.is_course_source:  # Git updates a course's source.
        click.echo(workspace_sync.sync_workspace(current_workspace, update=True))
    # JupyterLab starts the kernel as `python`, and its terminals should find `mcp-kit`.
    os.environ["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    )
    # These defaults disable the news prompt. The learner's own settings take precedence.
    config_paths = [os.environ.get("JUPYTER_CONFIG_PATH"), str(JUPYTER_CONFIG_DIRECTORY)]
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, config_paths))
    _install_kernel_startup_script()
    os.chdir(current_workspace.root)
    # A course's own directory does not contain the notebooks that it inherits.
    names = [f"notebooks/{path.name}" for path in current_workspace.course.notebook_paths]
    first_name = next((name for name in names if Path(name).exists()), "")
    url_option = f"--LabApp.default_url=/lab/tree/{first_name}"
    root_options = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    LabApp.launch_instance([url_option, *root_options, *jupyter_options])  # type: ignore[no-untyped-call]


def _install_kernel_startup_script() -> None:
    """Make each kernel run `KERNEL_STARTUP_SCRIPT`, which then runs the user's own script."""
    user_script = os.environ.get("PYTHONSTARTUP")
    # In a JupyterLab terminal, the variable already names a copy of the kit's script.
    if user_script and Path(user_script).parts[-4:] != KERNEL_STARTUP_SCRIPT.parts[-4:]:
        os.environ["MCP_KIT_USER_PYTHONSTARTUP"] = str(Path(user_script).absolute())
    os.environ["PYTHONSTARTUP"] = str(KERNEL_STARTUP_SCRIPT)


@click.command("init")
@click.argument("directory", metavar="DIR", type=DIRECTORY_TYPE)
@click.option(
    "--course",
    "course_source",
    metavar="SOURCE",
    help="A directory, an installed package or a git URL. By default, the built-in course.",
)
def create_workspace(directory: Path, course_source: str | None) -> None:
    """Create a workspace in DIR. Existing files are not overwritten."""
    from mcp_kit.course.sources import parse_course_source
    from mcp_kit.learner import course_updates, workspace, workspace_sync

    root = directory.absolute()
    if course_source is not None:
        result = course_updates.create_workspace(root, parse_course_source(course_source))
    else:
        result = workspace_sync.sync_workspace(workspace.Workspace(root), update=False)
    click.echo(result if result.added else "Every file already exists.")
    click.echo(f'Open it with: mcp-kit lab --dir "{directory}"')


@click.command("update")
def update_workspace() -> None:
    """Update your workspace from its course's source, keeping every edit."""
    from mcp_kit.learner import course_updates, workspace

    click.echo(course_updates.update_workspace(workspace.find_workspace()))


@click.command("export")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
@click.option("--name", default="", help="Your name, for an instructor's report.")
def export_workspace(file: Path | None, name: str) -> None:
    """Write your work and progress to one zip file, by default in exports/."""
    from mcp_kit.learner import exporting

    click.echo(exporting.export(name, file))


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
def import_archive(file: Path) -> None:
    """Merge an export, zipped or unzipped, into this course. None of your work is lost."""
    from mcp_kit.learner import importing

    click.echo(importing.restore(file))


@click.command("doctor")
def check_environment() -> None:
    """Check that this machine can run the course, and print the fix for each failure."""
    from mcp_kit.learner.doctor import format_summary, run_environment_checks

    results = run_environment_checks()
    click.echo(format_summary(results))
    sys.exit(not all(result.passed for result in results))


COMMANDS = [
    open_lab,
    create_workspace,
    update_workspace,
    export_workspace,
    import_archive,
    check_environment,
]
