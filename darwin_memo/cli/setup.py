"""The commands that set darwin-memo up: init, upgrade, personal, completion, demo and doctor."""

import os
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from darwin_memo import __version__
from darwin_memo.base.errors import MemoError
from darwin_memo.cli.context import PATH, REFUSED, Context, as_json, command, say, say_indented
from darwin_memo.ledger.wording import count
from darwin_memo.setup.doctor.checkup import Diagnosis, diagnose
from darwin_memo.setup.init import PROFILES, Choices, Initialised, init
from darwin_memo.store.personal import personal, set_personal
from darwin_memo.store.writes import replace_file


@command("init")
@click.option("--profile", type=click.Choice(PROFILES), default="local", show_default=True)
@click.option("--install-from", metavar="SPEC", help="A git URL, wheel or path from which the workflows install us.")
@click.option("--credit-reproductions", is_flag=True, help="Pay for new tests that fail on base and pass on head.")
@click.option("--test-path", "test_paths", metavar="PATH", multiple=True, help="Where the tests are. Repeatable.")
@click.option("--test-command", metavar="COMMAND", help="Runs the tests and writes JUnit XML, instead of pytest.")
@click.option("--junit", metavar="GLOB", help="The XML files that the test command writes.")
@click.option("--setup", metavar="COMMAND", help="Prepares each side's checkout.")
@click.option("--dry-run", is_flag=True, help="Show what would be written.")
def init_command(context: Context, profile: str, install_from: str | None, dry_run: bool, **choices: Any) -> None:
    """Create the store in this repository, and for GitHub its workflows. Never overwrites."""
    place = context.place or Path.cwd()
    exactly = context.place is not None
    result = init(place, profile, Choices(**choices), install_from=install_from, exactly=exactly, dry_run=dry_run)
    context.show(result, partial(_describe_initialised, dry_run=dry_run))


def _describe_initialised(result: Initialised, dry_run: bool) -> None:
    created = "Would create" if dry_run else "Created"
    _say_section("Would create nothing, since init never overwrites and these exist", result.in_the_way)
    _say_section(created, result.files)
    _say_section("Assumed", result.assumed)
    _say_section("Not carried over (add by hand what the tests need)", result.not_carried_over)
    if not dry_run:
        _say_section("Next", result.next_steps)


def _say_section(title: str, lines: list[str]) -> None:
    if lines:
        say(f"{title}:")
        say_indented(lines)


@command("upgrade")
@click.option("--install-from", metavar="SPEC", help="A git URL, wheel or path from which the workflows install us.")
@click.option("--dry-run", is_flag=True, help="Show which files would change.")
def upgrade_command(context: Context, install_from: str | None, dry_run: bool) -> None:
    """Bring the workflows, their wheel and the clients' settings level with this release."""
    from darwin_memo.setup.upgrade import upgrade

    result = upgrade(context.store, install_from=install_from, dry_run=dry_run)
    files = [f"  {name}" for name in result.files]
    if not files:
        lines = ["Everything is level already."]
    elif dry_run:
        lines = ["Would change:", *files]
    else:
        paths = shlex.join(os.path.relpath(context.store.git.top / name) for name in result.files)
        commit = f"Commit them together: git add {paths} && git commit -m 'Upgrade darwin-memo to {__version__}'"
        lines = ["Changed:", *files, commit]
    context.report(result, *lines, *result.notes)


@command("personal")
@click.argument("name", required=False)
@click.argument("value", required=False)
def personal_command(context: Context, name: str | None, value: str | None) -> None:
    """Show your own settings for this clone, or set one. '' resets it."""
    if name:
        if value is None:
            raise click.UsageError(f"Give a value for {name}, or no arguments to see all settings.")
        set_personal(context.store, name, value)
    settings = asdict(personal(context.store))
    lines = [f"{key}: {setting}" for key, setting in settings.items()]
    context.report(settings, *lines)


@command("completion")
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
def completion(context: Context, shell: str) -> None:
    """Print a script that completes commands in your shell."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    script = completer(root, {}, "darwin-memo", "_DARWIN_MEMO_COMPLETE").source()
    context.report({"script": script}, script)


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
    narrate = context.notice if context.as_json else say
    export = play(narrate, keep)
    summary: dict[str, object] = {"scripted": True, "out": None, "stats": export.stats, "lessons": export.lessons}
    if out:
        replace_file(out, as_json(export))
        summary["out"] = str(out)
    hint = None
    if keep or out:
        hint = f"\nSee it in the dashboard: darwin-memo ui {shlex.quote(str(keep or out))}"
    context.report(summary, hint)


@command("doctor")
@click.option("--evaluate", is_flag=True, help="Also install the project and run its tests, in a fresh clone of HEAD.")
def doctor(context: Context, evaluate: bool) -> None:
    """Check the store and its set-up, and say why it is not learning."""
    diagnosis = diagnose(context.store, evaluate=evaluate)
    context.show(diagnosis, _describe_diagnosis)
    if not diagnosis.ok:
        sys.exit(REFUSED)


def _describe_diagnosis(diagnosis: Diagnosis) -> None:
    problems = 0
    for finding in diagnosis.findings:
        level: str = finding.level
        if level == "problem":
            level = level.upper()
            problems += 1
        say(f"{level:<8} {finding.check:<12} {' '.join(finding.message.split())}")
        if finding.remedy:
            say_indented([finding.remedy], 22)
    if problems:
        say("", f"Found {count(problems, 'problem')}.")
    else:
        say("", "Found no problem.")
