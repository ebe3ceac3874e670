"""The evaluate workflow's check: findings, shown on the pull request's own lines and in the job's summary."""

import os
import tempfile
from pathlib import Path

from msgspec.structs import asdict

from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.at_hand import at_hand
from darwin_memo.checks.check import Checked, active_checks, judged
from darwin_memo.ci.github.event import append_to, read_trigger
from darwin_memo.ci.summary import SHOWN, cell, code
from darwin_memo.cues.lines import EXCUSE, Finding
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short
from darwin_memo.store import commits
from darwin_memo.store.folder import Store
from darwin_memo.store.snapshot import Snapshot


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
