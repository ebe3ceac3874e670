"""init, upgrade, personal, completion and demo."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from darwin_memo import __version__
from darwin_memo.base.errors import MemoError
from darwin_memo.cli.context import PATH, REFUSED, Context, as_json, command, say
from darwin_memo.ledger.reasons import count
from darwin_memo.setup import init as setting_up
from darwin_memo.setup.doctor.checkup import Diagnosis, diagnose
from darwin_memo.store import personal as personal_settings
from darwin_memo.store.writes import replace_file

# JOINED setup:
# init, upgrade, personal, completion and demo.


@command("init")
@click.option("--profile", type=click.Choice(setting_up.PROFILES), default="local", show_default=True)
@click.option("--install-from", metavar="SPEC", help="A git URL, wheel or path from which the workflows install us.")
@click.option("--credit-reproductions", is_flag=True, help="Pay for new tests that fail on base and pass on head.")
@click.option("--test-path", "test_paths", metavar="PATH", multiple=True, help="Where the tests are. Repeatable.")
@click.option("--test-command", metavar="COMMAND", help="Runs the tests and writes JUnit XML, instead of pytest.")
@click.option("--junit", metavar="GLOB", help="The XML files that the test command writes.")
@click.option("--setup", metavar="COMMAND", help="Prepares each side's checkout.")
@click.option("--dry-run", is_flag=True, help="Show what would be written.")
def init(context: Context, profile: str, install_from: str | None, dry_run: bool, **choices: Any) -> None:
    """Create the store in this repository, and for GitHub its workflows. Never overwrites."""

    def describe(result: setting_up.Initialised) -> None:
        created, then = ("Would create", []) if dry_run else ("Created", result.next_steps)
        missed = ("Not carried over (add by hand what the tests need)", result.not_carried_over)
        existing = ("Would create nothing, since init never overwrites and these exist", result.in_the_way)
        for title, lines in (existing, (created, result.files), ("Assumed", result.assumed), missed, ("Next", then)):
            say(f"{title}:" if lines else None, *(f"  {line}" for line in lines))

    place, chosen = context.place or Path.cwd(), setting_up.Choices(**choices)
    result = setting_up.init(
        place, profile, chosen, install_from=install_from, exactly=bool(context.place), dry_run=dry_run
    )
    context.show(result, describe)


@command("upgrade")
@click.option("--install-from", metavar="SPEC", help="A git URL, wheel or path from which the workflows install us.")
@click.option("--dry-run", is_flag=True, help="Show which files would change.")
def upgrade_command(context: Context, install_from: str | None, dry_run: bool) -> None:
    """Bring the workflows, their wheel and the clients' settings level with this release."""
    from darwin_memo.setup.upgrade import upgrade

    result = upgrade(context.store, install_from=install_from, dry_run=dry_run)
    paths = shlex.join(os.path.relpath(context.store.git.top / name) for name in result.files)
    commit = f"Commit them together: git add {paths} && git commit -m 'Upgrade darwin-memo to {__version__}'"
    lines = [
        "Would change:" if dry_run else "Changed:",
        *(f"  {name}" for name in result.files),
        None if dry_run else commit,
    ]
    context.report(result, *(lines if result.files else ["Everything is level already."]), *result.notes)


@command("personal")
@click.argument("name", required=False)
@click.argument("value", required=False)
def personal(context: Context, name: str | None, value: str | None) -> None:
    """Show your own settings for this clone, or set one. '' resets it."""
    if name and value is None:
        raise click.UsageError(f"Give a value for {name}, or no arguments to see all settings.")
    if name and value is not None:
        personal_settings.set_personal(context.store, name, value)
    settings = asdict(personal_settings.personal(context.store))
    context.show(settings, lambda shown: say(*(f"{key}: {each}" for key, each in shown.items())))


@command("completion")
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
def completion(context: Context, shell: str) -> None:
    """Print a script that completes commands in your shell."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    context.show(completer(root, {}, "darwin-memo", "_DARWIN_MEMO_COMPLETE").source(), say, under="script")


@command("demo")
@click.option("--out", type=PATH, metavar="FILE", help="Write the finished store's export here.")
@click.option("--keep", type=PATH, metavar="DIR", help="Keep the repository here, to try the dashboard's actions.")
def demo(context: Context, out: Path | None, keep: Path | None) -> None:
    """Play a scripted story through the real learn, hooks, evaluator and tick, in a temporary repository."""
    from darwin_memo.cli.demo import play

    if out and not out.resolve().parent.is_dir():
        raise MemoError(f"Cannot write {out}: there is no folder {out.parent}.")
    if keep and keep.exists():
        raise MemoError(f"{keep} exists already. Name a new folder.")
    export = play(context.notice if context.as_json else say, keep)
    if out:
        replace_file(out, as_json(export))
    summary = {"scripted": True, "out": out and str(out), "stats": export.stats, "lessons": export.lessons}
    kept = keep or out
    context.report(summary, f"\nSee it in the dashboard: darwin-memo ui {shlex.quote(str(kept))}" if kept else None)


# JOINED doctor:
# doctor.


@command("doctor")
@click.option("--evaluate", is_flag=True, help="Also install the project and run its tests, in a fresh clone of HEAD.")
def doctor(context: Context, evaluate: bool) -> None:
    """Check the store and its set-up, and say why it is not learning."""
    diagnosis = diagnose(context.store, evaluate=evaluate)
    context.show(diagnosis, _describe)
    if not diagnosis.ok:
        sys.exit(REFUSED)


def _describe(diagnosis: Diagnosis) -> None:
    for each in diagnosis.findings:
        level = each.level.upper() if each.level == "problem" else each.level
        say(f"{level:<8} {each.check:<12} {' '.join(each.message.split())}", each.remedy and f"{'':<21} {each.remedy}")
    problems = sum(each.level == "problem" for each in diagnosis.findings)
    say("", f"Found {count(problems, 'problem')}." if problems else "Found no problem.")
