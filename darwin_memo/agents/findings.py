"""Findings in a conversation's own changes: told after the edit, and raised once more if they remain at the stop."""

import zlib
from collections.abc import Sequence

from darwin_memo.agents.obligations import Obligations
from darwin_memo.agents.turn import Turn
from darwin_memo.checks.findings import findings
from darwin_memo.checks.places import note_places
from darwin_memo.cues import changes
from darwin_memo.cues.candidate import Candidate
from darwin_memo.cues.changes import Changed
from darwin_memo.cues.lines import EXCUSE, Finding
from darwin_memo.ledger.reasons import some

_KEPT = 2000


def note_foreign_findings(turn: Turn) -> None:
    """What the work tree holds when a conversation begins is someone else's, also in a file that it goes on to edit."""
    if turn.head:
        files = changes.in_work_tree(turn.store, turn.head)
        turn.conversation.foreign = [_key(finding) for finding in _findings_in(turn, files)[:_KEPT]]
        if turn.has_obligations:
            Obligations(turn).note_foreign_causes(files)


def tell_new_findings(turn: Turn, files: Sequence[Changed]) -> None:
    conversation = turn.conversation
    known = {*conversation.findings, *conversation.foreign}
    new = [finding for finding in _findings_in(turn, files) if _key(finding) not in known][:_KEPT]
    conversation.findings = [*conversation.findings, *map(_key, new)][-_KEPT:]
    if new:
        _note_where(turn, new)
    for own in _by_lesson(new):
        places = some(list(dict.fromkeys(finding.path for finding in own)))
        turn.candidates.append(_candidate(own[0], places, reminder=_key(own[0])))


def _note_where(turn: Turn, new: Sequence[Finding]) -> None:
    """An edit numbers its lines from its own first, so they are looked up in the work tree."""
    keys, paths = set(map(_key, new)), sorted({finding.path for finding in new})
    placed = _findings_in(turn, changes.in_work_tree(turn.store, turn.head, *paths)) if turn.head else []
    note_places(turn.store, {finding.lesson: finding.where() for finding in reversed(placed) if _key(finding) in keys})


def raise_open_findings(turn: Turn) -> None:
    if turn.event.continued or turn.event.planning:
        return
    _raise_forbidden_lines(turn)
    if turn.has_obligations:
        Obligations(turn).at_stop()


def _raise_forbidden_lines(turn: Turn) -> None:
    """Once for each lesson and file, so that no agent is kept going in a circle."""
    conversation = turn.conversation
    if not (conversation.findings and conversation.head):
        return
    paths = {key.split(" ", 2)[2] for key in conversation.findings}
    remaining = []
    for finding in _findings_in(turn, changes.in_work_tree(turn.store, conversation.head, *sorted(paths))):
        if _key(finding) in conversation.findings and f"{finding.lesson} {finding.path}" not in conversation.raised:
            remaining.append(finding)
    for own in _by_lesson(remaining):
        places = some([finding.where() for finding in own])
        turn.candidates.append(_candidate(own[0], places, reminder=f"at the stop {_key(own[0])}"))
        conversation.raised += dict.fromkeys(f"{finding.lesson} {finding.path}" for finding in own)


def _findings_in(turn: Turn, files: Sequence[Changed]) -> list[Finding]:
    """Only forbidden lines. After a single edit it is too early to miss a file."""
    if not files:
        return []
    accounts = turn.tx.state.accounts
    lessons = [
        turn.index.scoped(lesson) for lesson in turn.index.having("forbid") if accounts[lesson.id].makes_findings
    ]
    return [finding for finding in findings(lessons, files) if finding.check == "forbid" and not finding.excuse]


def _key(finding: Finding) -> str:
    """Stays the same when the line moves."""
    return f"{finding.lesson} {zlib.crc32(finding.code.encode()):x} {finding.path}"


def _by_lesson(found: Sequence[Finding]) -> list[list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in found:
        groups.setdefault(finding.lesson, []).append(finding)
    return list(groups.values())


def _candidate(finding: Finding, places: str, reminder: str) -> Candidate:
    why = f"it forbids this line of {places}: {finding.code}\nChange it, or add the comment `{EXCUSE} REASON`."
    return Candidate(finding.lesson, "finding", why, reminder)
