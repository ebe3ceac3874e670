"""The evaluate workflow's check: findings, shown on the pull request's own lines."""

import os

from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.check import Checked, forbids_at, sorted_out
from darwin_memo.checks.findings import findings
from darwin_memo.ci.github.event import append_to, read_trigger
from darwin_memo.ci.summary import SHOWN, cell
from darwin_memo.cues import changes
from darwin_memo.cues.lines import EXCUSE
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short
from darwin_memo.store.folder import Store


class Annotated(Checked, frozen=True, kw_only=True):
    """`gate`: the target branch makes a finding fail the job. `commands` are what Actions turns into annotations."""

    gate: bool = False
    commands: tuple[str, ...] = ()


def annotate(store: Store) -> Annotated:
    """Lessons and settings are the target's, so a change cannot switch its own check off."""
    git = store.git
    head, target = (trigger := read_trigger(git, store.default_branch())).head, trigger.target
    fork = target and all(map(git.obtain, (head, target))) and git.merge_base(target, head)
    if not (target and fork):
        return Annotated(base=head, lessons=0, findings=[], excused=[], unapproved=[])
    with store.transaction() as tx:
        lessons = forbids_at(store, tx, target)
    files = changes.between(store, fork, head) if lessons else []
    checked = sorted_out(fork, findings(lessons, files), {lesson.id for lesson in lessons})
    gate = store.config_at(target).gate
    if checked.findings or checked.excused:
        append_to("GITHUB_STEP_SUMMARY", _summary(checked, gate))
    folder = os.path.relpath(store.project, git.top)
    commands = [
        command(
            "error" if gate else "warning",
            f"{printable(one_line(each.text, 1000))}\nChange this line, or add the comment `{EXCUSE} REASON`.",
            file=os.path.normpath(f"{folder}/{each.path}"),
            line=str(each.line),
            title=f"darwin-memo lesson {short(each.lesson)}",
        )
        for each in checked.findings
    ]
    return Annotated(
        base=fork,
        lessons=checked.lessons,
        findings=checked.findings,
        excused=checked.excused,
        unapproved=[],
        gate=gate,
        commands=tuple(commands),
    )


def _summary(result: Checked, gate: bool) -> str:
    found = [*result.findings, *result.excused]
    effect = "This repository makes findings a gate." if gate else "Findings are advice, and leave this job green."
    lines = [
        f"## darwin-memo: {count(len(result.findings), 'finding')}",
        "",
        "| Where | Line | Lesson | Excused because |",
        "|---|---|---|---|",
        *(
            f"| {cell(each.where())} | {cell(each.code)} | `{short(each.lesson)}` {cell(each.text)} "
            f"| {cell(each.excuse) if each.excuse else ''} |"
            for each in found[:SHOWN]
        ),
        *(["", f"`darwin-memo check` lists the other {len(found) - SHOWN:,}."] if found[SHOWN:] else []),
        "",
        f"{effect} A line that is merged, excused or not, overrules its lesson.",
    ]
    return "\n".join([*lines, ""])


def command(level: str, message: str, **properties: str) -> str:
    """Escaped as the runner reads it, so that a lesson or a file's name cannot start a command of its own."""
    given = ",".join(f"{name}={_escaped(value, ':,')}" for name, value in properties.items())
    return f"::{level} {given}::{_escaped(message)}"


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(each): f"%{ord(each):02X}" for each in "%\r\n" + also})
