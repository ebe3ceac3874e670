"""What the running workflow was started for, and how a step answers it."""

import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.check import Checked, active_checks, judged
from darwin_memo.checks.current_change import at_hand
from darwin_memo.cues.lines import EXCUSE, Finding
from darwin_memo.evaluation.comparison import failing_on_head
from darwin_memo.github.api import PullRequest
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Commit, short
from darwin_memo.store import commits
from darwin_memo.store.commits import Snapshot
from darwin_memo.store.folder import Store
from darwin_memo.tasks.settle import Judgement

# JOINED event:
# What the running workflow was started for, and how a step answers it.


class _Payload(msgspec.Struct):
    pull_request: PullRequest | None = None
    before: Commit | None = None
    inputs: dict[str, object] | None = None


class Trigger(NamedTuple):
    """`target` is the tip that the change is meant for; None where there is nothing to compare with.

    `asked_for` is the number of the pull request that a dispatch was given.
    """

    event: str
    head: str
    target: str | None
    pull_request: PullRequest | None = None
    asked_for: int | None = None


def read_trigger(git: Git, default_branch: str) -> Trigger:
    event, path = os.environ.get("GITHUB_EVENT_NAME"), os.environ.get("GITHUB_EVENT_PATH")
    if not event or not path:
        raise MemoError("This command runs inside GitHub Actions. By hand, use `darwin-memo task evaluate`.")
    try:
        payload = msgspec.json.decode(text.read_text(Path(path), 32 << 20), type=_Payload)
    except msgspec.DecodeError as error:
        raise MemoError(f"The event in {path} was not understood: {error}.") from None
    if pull := payload.pull_request:
        # The checkout is GitHub's trial merge, whose first parent is the target as it was when the run began.
        # In a stack it is the stack's base instead, which would make the layers below part of this change.
        trial_merge = git.commit("HEAD^2") == pull.head.sha and pull.destination.ref == pull.base.ref
        return Trigger(event, pull.head.sha, git.commit("HEAD^1") if trial_merge else pull.base.sha, pull)
    head = git.resolve()
    if event == "push":
        # What a force-push replaced is no target, and the job that runs the tests has no token to fetch it.
        before = payload.before
        return Trigger(event, head, git.merge_base(before, head) if before and git.obtain(before) else None)
    given = str((payload.inputs or {}).get("pull_request") or "").strip()
    if given and not re.fullmatch(r"#?[1-9][0-9]{0,9}", given):
        raise MemoError(f"The input pull_request must be a pull request's number, not {given[:40]!r}.")
    if os.environ.get("GITHUB_REF") == f"refs/heads/{default_branch}":
        return Trigger(event, head, git.commit("HEAD^1"), asked_for=int(given.lstrip("#")) if given else None)
    if given:
        raise MemoError(f"The input pull_request is for one that is merged. Run the workflow on {default_branch}.")
    return Trigger(event, head, git.commit(f"refs/remotes/origin/{default_branch}"))


def run_url() -> str | None:
    server, name, run = (os.environ.get(f"GITHUB_{each}") for each in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    return f"{server}/{name}/actions/runs/{run}" if server and name and run else None


def append_to(variable: str, content: str) -> None:
    """Write to the file that Actions names in GITHUB_OUTPUT or GITHUB_STEP_SUMMARY, if it names one."""
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(content)


# JOINED summary:
# A job summary in Markdown. Test names and lesson text stay text in it.

# GitHub drops a summary of over 1 MiB. The report in the artifact lists everything.
SHOWN = 50


def code(text: str, width: int = 300) -> str:
    """As a code span, in which GitHub reads no markup and makes no link, mention or emoji."""
    line = printable(one_line(text, width))
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def cell(text: str) -> str:
    """A table's cells are split at pipes before code spans are read, and backslashes can undo an escape."""
    return code(text).replace("|", "¦")


def skipped(reason: str) -> str:
    return f"## darwin-memo: nothing to evaluate\n\n{reason}\n\nNo test was run: this job is not a test gate.\n"


def planned(notes: list[str]) -> str:
    return "".join(f"{note}\n\n" for note in notes)


def new_lessons(number: int, store: str) -> str:
    said = f"This change adds {count(number, 'lesson')} in {code(f'{store}/lessons')}, which agents will be shown."
    return f"\n{said} Review that like code.\n\n" if number else ""


def disputes(lessons: list[str]) -> str:
    names = ", ".join(f"`{short(each)}`" for each in lessons[:SHOWN])
    effect = "Hooks hold back what only an agent stands behind, until you decide with `darwin-memo review`."
    return f"\nThis change disputes {count(len(lessons), 'lesson')}: {names}. {effect}\n\n" if lessons else ""


def swept(outcome: str, plan: list[str], learning: str | None) -> str:
    lines = ["## darwin-memo: the sweep", "", outcome, "", *(f"- {code(step)}" for step in plan[:SHOWN])]
    if plan[SHOWN:]:
        lines.append(f"- and {len(plan) - SHOWN:,} more, in the job's log")
    if learning:
        lines += ["", learning]
    return "\n".join([*lines, ""])


def attempt(judgement: Judgement, shard: int, shards: int, pull_request: bool) -> str:
    abstained = judgement.result == "abstained"
    title = "abstained" if abstained else f"{len(judgement.fixed)} fixed, {len(judgement.broke)} broke"
    excused = {*judgement.waivable, *judgement.waived}
    if judgement.broke and excused.issuperset(judgement.broke):
        title += ", all of them tests that this change updates"
    if judgement.reproduced:
        own = count(len(judgement.reproduced), "new or edited test")
        title = f"{own} would fail without this change. Existing tests: {title}"
    if failing := failing_on_head(judgement.left_out):
        title += ", but head is not green"
    unless_merged = bool(judgement.waivable and not judgement.waived)
    change = "Change if not merged" if unless_merged else "Provisional change"
    lines = [
        f"## darwin-memo: {title}{f' (shard {shard} of {shards})' if shards > 1 else ''}",
        "",
        code(judgement.reason, 1000) if abstained else judgement.reason,
        "",
        f"Base `{short(judgement.base)}`, head `{short(judgement.head)}`, evaluation `{short(judgement.fingerprint)}`.",
        "",
        "### Lessons consulted",
        "",
        f"| Lesson | Text | Share | {change} | Energy after | Standing |",
        "|---|---|--:|--:|--:|---|",
        *(
            f"| `{short(each.id)}` | {cell(each.text)} | {each.share:g} | {each.change:+.2f} | {each.energy:.2f} "
            f"| {each.standing or ''}{f' at {cell(each.where)}' if each.where else ''} |"
            for each in judgement.lessons[:SHOWN]
        ),
    ]
    for shown, now in list(judgement.successors.items())[:SHOWN]:
        lines += ["", f"The agent was shown `{short(shown)}`, which `{short(now)}` has replaced since."]
    if unless_merged:
        lines += ["", "Once this is merged, the tests that it updates on purpose cost nothing."]
    if resting := [f"`{short(each.id)}`" for each in judgement.lessons[:SHOWN] if each.rest]:
        lines += [
            "",
            f"Only a fixed test adds energy. But once this is merged, these stop losing it: {', '.join(resting)}.",
        ]
    if records := [each for each in judgement.lessons[:SHOWN] if each.findings]:
        lines += ["", "Their checks so far:", "", *(f"- `{short(each.id)}`: {code(each.findings)}" for each in records)]
    left_out = [f"{case}: {why}" for case, why in judgement.left_out.items() if case not in failing]
    once = "if this is merged" if pull_request else "once this is on the default branch"
    waived = "Waived" if judgement.waived else f"Waived {once}"
    for heading, cases in (
        ("Fixed", judgement.fixed),
        ("Broke", [case for case in judgement.broke if case not in excused]),
        (f"{waived}, since head's own tests pass or drop them", judgement.waivable or judgement.waived),
        ("Failing on head, and not counted", [f"{case}: {why}" for case, why in failing.items()]),
        ("Flaky", judgement.flaky),
        ("Reproduced: new or edited tests that fail on base and pass on head", judgement.reproduced),
        ("Left out", left_out),
    ):
        if cases:
            lines += ["", f"### {heading} ({len(cases):,})", "", *(f"- {code(case)}" for case in cases[:SHOWN])]
            lines += [f"- and {len(cases) - SHOWN:,} more, in the artifact's report"] if cases[SHOWN:] else []
    closing = "No energy moves, and the ticket stays pending."
    if not abstained:
        scope = "this shard" if shards > 1 else "this attempt"
        closing = (
            "A lesson's energy is how long it will be kept, and its share is its part in this task's credit or blame. "
            f"These changes come from {scope} alone, and count only once the pull request is merged or closed."
        )
    return "\n".join([*lines, "", f"{closing} This job is not a test gate.", ""])


# JOINED annotations:
# The evaluate workflow's check: findings, shown on the pull request's own lines and in the job's summary.


class Annotated(Checked, frozen=True, kw_only=True):
    """`gate`: the target branch makes a finding fail the job. `commands` are what Actions turns into annotations."""

    gate: bool = False
    commands: tuple[str, ...] = ()


def annotate(store: Store) -> Annotated:
    """Lessons and settings are the target's, so a change cannot switch its own check off."""
    git = store.git
    head, target = (trigger := read_trigger(git, store.default_branch())).head, trigger.target
    fork = target and all(map(git.obtain, (head, target))) and git.merge_base(target, head)
    if not (target and fork) or commits.contents(store, target, ["config.yaml"]) == [None]:
        return Annotated(base=fork or head)
    with tempfile.TemporaryDirectory() as scratch, Snapshot(store, target, Path(scratch)).store.transaction() as tx:
        accounts = {lesson.id: tx.state.accounts[lesson.id] for lesson in active_checks(tx)}
        lessons = [lesson for lesson in active_checks(tx) if accounts[lesson.id].vouched]
    checked = judged(at_hand(store, target, "commits", head), lessons, accounts)
    gate = store.config_at(target).gate
    if checked.findings or checked.excused or checked.reminders or checked.unread:
        append_to("GITHUB_STEP_SUMMARY", _summary(checked, gate))
    folder = os.path.relpath(store.project, git.top)
    commands = [_annotation("error" if gate else "warning", finding, folder) for finding in checked.findings]
    commands += [_annotation("notice", finding, folder) for finding in checked.reminders]
    return Annotated(**asdict(checked), gate=gate, commands=tuple(commands))


def _annotation(level: str, finding: Finding, folder: str) -> str:
    place = {"file": os.path.normpath(f"{folder}/{finding.path}")}
    if finding.line is None:
        remedy = f"This {finding.code}. To go without, put `{_excuse(finding)}` in a comment or a commit message."
    else:
        place["line"] = str(finding.line)
        remedy = f"Change {finding.cell or 'this line'}, or add the comment `{EXCUSE} REASON`."
    message = f"{printable(one_line(finding.text, 1000))}\n{remedy}"
    return command(level, message, **place, title=f"darwin-memo lesson {short(finding.lesson)}")


def _excuse(finding: Finding) -> str:
    return f"{EXCUSE} {short(finding.lesson)} REASON"


def _summary(result: Checked, gate: bool) -> str:
    lines = [f"## darwin-memo: {count(len(result.findings), 'finding')}", ""]
    found = [*result.findings, *result.excused, *result.reminders]
    if found:
        lines += ["| Where | Finding | Lesson | Its record | Counts |", "|---|---|---|---|---|"]
        lines += [*(_row(finding, result) for finding in found[:SHOWN]), ""]
    if found[SHOWN:]:
        lines += [f"`darwin-memo check` lists the other {len(found) - SHOWN:,}.", ""]
    if obligations := [finding for finding in result.findings if finding.line is None]:
        lines += [f"To go without a file, put `{_excuse(obligations[0])}` in a comment or a commit message.", ""]
    if result.unread:
        files = ", ".join(f"{code(file.path)} ({file.reason})" for file in result.unread[:SHOWN])
        lines += [f"{count(len(result.unread), 'file')} not read: {files}.", ""]
    if result.unjudged:
        lessons = ", ".join(f"`{short(finding.lesson)}`" for finding in result.unjudged[:SHOWN])
        lines += [f"Not judged, since only an agent's hooks see what was run: {lessons}.", ""]
    effect = "This repository makes findings a gate." if gate else "Findings are advice, and leave this job green."
    return "\n".join([*lines, f"{effect} A finding that is merged, excused or not, overrules its check.", ""])


def _row(finding: Finding, result: Checked) -> str:
    counts = "Yes"
    if finding.excuse:
        counts = f"Excused: {cell(finding.excuse)}"
    elif finding in result.reminders:
        counts = "No, its check only reminds"
    record = cell(result.records[finding.lesson]) if finding.lesson in result.records else ""
    lesson = f"`{short(finding.lesson)}` {cell(finding.text)}"
    return f"| {cell(finding.where())} | {cell(finding.code)} | {lesson} | {record} | {counts} |"


def command(level: str, message: str, **properties: str) -> str:
    """Escaped as the runner reads it, so that a lesson or a file's name cannot start a command of its own."""
    given = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in properties.items())
    return f"::{level} {given}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(each): f"%{ord(each):02X}" for each in "%\r\n" + also})
