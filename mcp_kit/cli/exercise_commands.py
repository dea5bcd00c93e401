"""The commands for exercises, quizzes and progress."""

import contextlib
import sys

import click


@click.command("check")
@click.argument("slug", required=False)
@click.option("--watch", is_flag=True, help="Keep running, and grade each answer when you save it.")
def check_exercises(slug: str | None, watch: bool) -> None:
    """Grade an exercise, or all that you have attempted. Exits 0 only on a pass."""
    from mcp_kit.process.launching import server_process_pool

    server_process_pool.prestart_process()  # The server imports the SDK while this process does.

    from mcp_kit.learner import commands

    if watch:
        from mcp_kit.learner.watcher import ExerciseWatcher

        watcher = ExerciseWatcher(slug)
        click.echo(f"Watching {slug or 'every exercise'}. Press Ctrl+C to stop.")
        with contextlib.suppress(KeyboardInterrupt):
            for report in watcher.iter_reports():
                click.echo(f"\n{report.format_text(in_terminal=True)}")
        return
    reports = [commands.check(slug)] if slug else commands.check_attempted_exercises()
    click.echo("\n\n".join(report.format_text(in_terminal=True) for report in reports))
    sys.exit(any(report.status != "passed" for report in reports))


@click.command("hint")
@click.argument("slug")
@click.argument("level", type=click.IntRange(min=1), required=False)
def print_hint(slug: str, level: int | None) -> None:
    """Show the next hint for an exercise, or the hints up to LEVEL."""
    from mcp_kit.learner import commands

    click.echo(commands.hint(slug, level, in_terminal=True))


@click.command("solution")
@click.argument("slug")
def print_solution(slug: str) -> None:
    """Print one correct answer to an exercise."""
    from mcp_kit.learner import commands

    click.echo(commands.solution(slug), nl=False)


@click.command("reset")
@click.argument("slug")
def reset_exercise(slug: str) -> None:
    """Restore an exercise's starter, after backing up your answer."""
    from mcp_kit.learner import commands

    click.echo(commands.reset(slug))


@click.command("progress")
def print_progress() -> None:
    """Show your progress in each lesson."""
    from mcp_kit.learner import commands

    click.echo(commands.progress())


@click.command("quiz")
@click.argument("lesson")
def run_quiz(lesson: str) -> None:
    """Take the quiz of a lesson, such as 02. Taking it again can only raise your score."""
    from mcp_kit.learner import commands, progress_store
    from mcp_kit.learner.workspace import find_workspace

    workspace = find_workspace()
    selected_lesson = workspace.course.get_lesson(lesson)
    progress = progress_store.read_progress(workspace)
    for question_number, question in enumerate(selected_lesson.quiz, 1):
        saved_record = progress.quiz.get(question.id)
        saved_option = saved_record.get_option(question) if saved_record else None
        saved_letter = None
        options = question.options_by_letter
        click.echo(f"\n{question_number}. {question.plain_text}")
        for letter, option in options.items():
            click.echo(f"   {letter}) {option.text}")
            if option is saved_option:
                saved_letter = letter
        if saved_letter:
            click.echo(f"Your saved answer is {saved_letter}. Press Enter to keep it.")
        letters = click.Choice(options, case_sensitive=False)
        chosen_option = options[click.prompt("Your answer", default=saved_letter, type=letters)]
        commands.record_quiz_choice(workspace, question, chosen_option, is_retry=True)
        progress.record_choice(question, chosen_option, is_retry=True)
        click.echo(chosen_option.verdict)
        if progress.quiz[question.id].is_correct and not chosen_option.correct:
            click.echo("Your earlier correct answer is still scored.")
    score = progress.get_quiz_score(selected_lesson)
    click.echo(f"\n{score} of {len(selected_lesson.quiz)} right")


COMMANDS = [check_exercises, print_hint, print_solution, reset_exercise, print_progress, run_quiz]
