"""Findings: the lines of a change that a lesson forbids, once a person has vouched for that lesson."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.checks.findings import findings
from darwin_memo.cues import changes
from darwin_memo.cues.index import CueIndex
from darwin_memo.cues.lines import Finding
from darwin_memo.ledger.records import Decision, Lesson
from darwin_memo.lessons.mirrors.outdated import Outdated
from darwin_memo.store import codec, commits
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_VOUCHING = ("approve", "confirm", "restore")


class Checked(Struct, frozen=True, kw_only=True):
    """`lessons` counts those that were checked. `unapproved` are matches of patterns that no person has approved."""

    base: str
    lessons: int
    findings: list[Finding]
    excused: list[Finding]
    unapproved: list[Finding]


def check(store: Store, base: str | None = None) -> Checked:
    """The work tree against the place where it left `base`, by the lessons that it holds."""
    fork = changes.fork_point(store, base)
    with store.transaction() as tx:
        index, outdated = CueIndex(tx), Outdated(store, tx)
        lessons = [index.scoped(each) for each in index.having("forbid") if not outdated(each.id)]
        vouched = {each.id for each in lessons if tx.state.accounts[each.id].makes_findings}
    return sorted_out(fork, findings(lessons, changes.in_work_tree(store, fork)) if lessons else [], vouched)


def sorted_out(base: str, found: Sequence[Finding], vouched: set[str]) -> Checked:
    return Checked(
        base=base,
        lessons=len(vouched),
        findings=[each for each in found if each.lesson in vouched and not each.excuse],
        excused=[each for each in found if each.lesson in vouched and each.excuse],
        unapproved=[each for each in found if each.lesson not in vouched and not each.excuse],
    )


def forbids_at(store: Store, tx: Transaction, commit: str) -> list[Lesson]:
    """The vouched, active ones as a commit holds them, so that a change cannot switch its own checks off or on."""
    name = store.root.name
    listed = store.git.ask("grep", "-z", "-l", "--no-color", "-F", '"forbid"', commit, "--", f"{name}/lessons") or ""
    paths = [each.removeprefix(f"{commit}:{name}/") for each in listed.split("\0") if each]
    records = map(commits.parsed, paths, commits.contents(store, commit, paths))
    lessons = [each for each in records if isinstance(each, Lesson) and each.forbid and each.id in tx.state.accounts]
    steps = {lesson.id: tx.steps(lesson.id) for lesson in lessons}
    causes = {step.record: record for each in steps.values() for step in each if (record := tx.find(step.record))}
    there = commits.contents(store, commit, map(codec.path_of, causes.values()))
    held = {record for record, content in zip(causes, there, strict=True) if content is not None}
    chosen = []
    for lesson in lessons:
        history = [step for step in steps[lesson.id] if step.record in held]
        decided = (each.action for step in history if isinstance(each := causes[step.record], Decision) and not each.by)
        if (
            history
            and history[-1].status == "active"
            and (lesson.origin == "user" or any(map(_VOUCHING.__contains__, decided)))
        ):
            chosen.append(replace(lesson, paths=tx.state.paths(lesson.id, lesson.paths)))
    return chosen
