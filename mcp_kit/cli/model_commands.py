"""Commands that manage the local model: model download."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from mcp_kit.host.models.local.installation import InstallationPlan

PROGRESS_STEP_COUNT = 100


@click.group("model")
def run_model_command() -> None:
    """Set up a real model that runs on this machine, with no key."""


@run_model_command.command("download")
@click.option(
    "--directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Store the model here, for example to share it. Default: MCP_KIT_MODEL_PATH, or a cache.",
)
@click.option(
    "--source",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Convert this copy of the publisher's repository instead of downloading it.",
)
@click.option("--yes", is_flag=True, help="Skip the confirmation prompt.")
def download_model(directory: Path | None, source: Path | None, yes: bool) -> None:
    """Install the local model and its runtime. Run it again to resume or repair a download."""
    from mcp_kit.host.models.local.installation import plan_installation

    plan = plan_installation(directory, source)
    if not plan.is_complete:
        for step_number, step in enumerate(plan.describe_steps(), 1):
            click.echo(f"{step_number}. {step}")
        if not yes:
            click.confirm("Continue?", default=True, abort=True)
        _run_with_progress_bars(plan)
    argument = repr(str(plan.model_path.parent)) if directory else ""
    click.echo(f"The model is ready in {plan.model_path}. Use it with kit.LocalModel({argument}).")


def _run_with_progress_bars(plan: "InstallationPlan") -> None:
    from mcp_kit.host.models.local.installation import Stage, run_installation

    progress_bars = {}
    with contextlib.ExitStack() as progress_bar_stack:

        def report_progress(stage: Stage, fraction: float) -> None:
            if stage not in progress_bars:
                progress_bar_stack.close()
                progress_bars[stage] = progress_bar_stack.enter_context(
                    click.progressbar(length=PROGRESS_STEP_COUNT, label=stage, file=sys.stderr)
                )
            progress_bar = progress_bars[stage]
            progress_bar.update(int(fraction * PROGRESS_STEP_COUNT) - progress_bar.pos)

        run_installation(plan, report_progress)


COMMANDS = [run_model_command]
