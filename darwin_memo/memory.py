"""The Python interface: all that the command line does, with an operator's rights."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from darwin_memo.agents.brief import Brief, Rendered, brief, render
from darwin_memo.agents.connect import Connected, connect, disconnect
from darwin_memo.base.errors import MemoError, Notify, ignore
from darwin_memo.base.text import period_bounds
from darwin_memo.checks.backtest import Backtest, backtest, stored_checks
from darwin_memo.checks.check import Checked, check
from darwin_memo.checks.recent import Hits, Waiting, try_cues, waiting_lessons
from darwin_memo.learn.run import Learned, learn
from darwin_memo.ledger.records import Action
from darwin_memo.lessons import add, edit, forget, inspect, search
from darwin_memo.lessons.add import Added
from darwin_memo.lessons.decide import Decided, Undone, decide, decide_all, resolve, undo
from darwin_memo.lessons.draft import make_draft
from darwin_memo.lessons.lookalikes import Pair, store_pairs
from darwin_memo.lessons.search import Found
from darwin_memo.lessons.views import LessonView, TicketView
from darwin_memo.optional.history import browse, capture
from darwin_memo.optional.history.archive import Note
from darwin_memo.optional.trials import saved
from darwin_memo.optional.trials.report import Report, WhatIf, report, what_if
from darwin_memo.optional.trials.trial import Design, Tried, run_trial
from darwin_memo.rules.importing import Imported, import_files
from darwin_memo.rules.live import LiveStore
from darwin_memo.search import embed
from darwin_memo.serving.brief import explain_lesson
from darwin_memo.setup import init
from darwin_memo.setup.doctor import checkup
from darwin_memo.setup.upgrade import Upgraded, upgrade
from darwin_memo.store.folder import Store
from darwin_memo.tasks import amend, evaluate, query, tickets
from darwin_memo.tasks.by_hand import settle_files
from darwin_memo.tasks.evaluate import settle_ci
from darwin_memo.tasks.settle import Judgement, Terms
from darwin_memo.tasks.tickets import Caller
from darwin_memo.tick.run import Ticked, tick

StrPath = str | os.PathLike[str]


class Memory:
    """A store. Every call sees what other processes have written; refusals raise `MemoError`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @classmethod
    def open(cls, path: StrPath = ".", *, notify: Notify = ignore) -> "Memory":
        """Open the store at or above `path`. `notify` is given notices, such as of a damaged record."""
        return cls(LiveStore.above(Path(path), notify))

    @classmethod
    def init(
        cls, path: StrPath = ".", *, profile: str = "local", install_from: str | None = None, **choices: Any
    ) -> "Memory":
        """Create a store. `choices` are the command's other options, such as `credit_reproductions=True`."""
        created = init.init(Path(path), profile, init.Choices(**choices), install_from=install_from)
        return cls.open(created.store)

    @property
    def path(self) -> Path:
        return self._store.root

    def add(
        self,
        text: str,
        *,
        when: str | None = None,
        kind: str | None = None,
        paths: Sequence[str] = (),
        source: str | None = None,
        origin: str = "user",
        replaces: str | None = None,
        on_code: Sequence[str] | None = None,
        on_command: Sequence[str] | None = None,
        on_error: Sequence[str] | None = None,
        forbid: Sequence[str] | None = None,
        needs: Sequence[str] | None = None,
        needs_run: Sequence[str] | None = None,
        evidence: Sequence[str] | None = None,
    ) -> Added:
        lesson = make_draft(
            text,
            when=when,
            kind=kind,
            paths=paths,
            source=source,
            origin=origin,
            on_code=on_code,
            on_command=on_command,
            on_error=on_error,
            forbid=forbid,
            needs=needs,
            needs_run=needs_run,
            evidence=evidence,
        )
        return add.add(self._store, lesson, replaces)

    def upgrade(self, *, install_from: str | None = None, dry_run: bool = False) -> Upgraded:
        return upgrade(self._store, install_from=install_from, dry_run=dry_run)

    def import_files(
        self, *files: StrPath, dry_run: bool = False, external: bool = False, claude_memory: bool = False
    ) -> Imported:
        paths = [Path(file) for file in files]
        return import_files(self._store, paths, dry_run=dry_run, external=external, claude_memory=claude_memory)

    def connect(self, client: str, *, hooks: bool = True, dry_run: bool = False) -> Connected:
        return connect(self._store, client, hooks=hooks, dry_run=dry_run)

    def disconnect(self, client: str, *, dry_run: bool = False) -> Connected:
        return disconnect(self._store, client, dry_run=dry_run)

    def brief(self, client: str | None = None) -> Brief:
        """What a conversation would start with. Records nothing."""
        return brief(self._store, client)

    def render(self, file: StrPath | None = None, *, max_bytes: int | None = None, dry_run: bool = False) -> Rendered:
        """Write the brief into `file`, or else into the rule files that the clients read."""
        return render(self._store, _optional_path(file), max_bytes=max_bytes, dry_run=dry_run)

    def search(
        self, text: str, limit: int = 10, *, paths: Sequence[str] = (), as_of: str | None = None, **filters: Any
    ) -> list[Found]:
        """Find lessons without serving them. `filters` are `kinds`, `statuses`, `since` and `until`."""
        chosen = search.Filters(**filters)
        return search.search(self._store, text, limit=limit, paths=paths, filters=chosen, as_of=as_of)

    def index(self) -> embed.Indexed:
        return embed.build_index(self._store)

    def query(
        self, text: str, *, paths: Sequence[str] = (), task: str | None = None, limit: int | None = None
    ) -> query.Answer:
        return query.query(self._store, text, Caller(task), paths=paths, limit=limit)

    def bind(
        self,
        *,
        ticket: str | None = None,
        task: str | None = None,
        base: str | None = None,
        paths: Sequence[str] = (),
        tests: str | None = None,
    ) -> TicketView:
        return amend.bind(self._store, Caller(task), ticket=ticket, base=base, paths=paths, tests=tests)

    def applied(
        self,
        *lessons: str,
        ticket: str | None = None,
        task: str | None = None,
        only: bool = False,
        ignored: Sequence[str] = (),
        unrelated: Sequence[str] = (),
    ) -> amend.Acknowledged:
        """Say which lessons a task applied; with no lessons, that it applied none.

        With `only`, this replaces what was said before.
        """
        names_only_others = not lessons and bool(ignored or unrelated)
        applied = None if names_only_others else lessons
        return amend.feedback(
            self._store,
            Caller(task),
            "operator",
            ticket=ticket,
            applied=applied,
            ignored=ignored,
            unrelated=unrelated,
            only=only or not lessons,
        )

    def tickets(self, *, all: bool = False) -> list[TicketView]:
        return tickets.list_tickets(self._store, everything=all)

    def abandon(self, ticket: str | None = None, *, task: str | None = None) -> TicketView:
        return amend.abandon(self._store, Caller(task), ticket)

    def evaluate(
        self,
        *,
        ticket: str | None = None,
        head: str = "HEAD",
        output: StrPath | None = None,
        settle: bool = True,
        rejected: bool = False,
        waive: bool = False,
        python: str | None = None,
        setup: str | None = None,
        timeout: float | None = None,
    ) -> Judgement:
        """Run a task's tests on base and head, and settle it unless `settle` is false.

        An abstention is a result, not an error. `waive` also works on a task that was settled without it.
        """
        return evaluate.evaluate(
            self._store,
            ticket=ticket,
            head=head,
            output=_optional_path(output),
            terms=Terms(accepted=not rejected, waive=waive, write=settle),
            overrides=evaluate.Overrides(python=python, setup=setup, timeout=timeout),
        )

    def settle(self, *reports: StrPath, rejected: bool = False, waive: bool = False) -> Judgement:
        paths = [Path(file) for file in reports]
        return settle_files(self._store, paths, Terms(accepted=not rejected, waive=waive))

    def settle_ci(
        self,
        ticket: str,
        base_xml: StrPath,
        head_xml: StrPath,
        *,
        head: str = "HEAD",
        run: str | None = None,
        rejected: bool = False,
    ) -> Judgement:
        terms = Terms(by="ci", accepted=not rejected)
        return settle_ci(self._store, ticket, [Path(base_xml)], [Path(head_xml)], terms, head=head, run=run)

    def tick(self, count: int | None = None, *, dry_run: bool = False, if_due: bool = False) -> Ticked:
        return tick(self._store, count=count, dry_run=dry_run, if_due=if_due)

    @property
    def history(self) -> "History":
        return History(self._store)

    def why(self, lesson: str) -> inspect.Why:
        return explain_lesson(self._store, lesson)

    def stats(self) -> inspect.Stats:
        return inspect.stats(self._store)

    def trial(self, agent: str | None = None, **design: Any) -> Tried:
        """Run a trial. `design` holds the command's other options, such as `tasks=40` or `dry_run=True`."""
        return run_trial(self._store, Design(agent=agent, **design))

    def report(self, trial: str | None = None) -> Report:
        return report(self._store, trial)

    def what_if(self, config: StrPath) -> WhatIf:
        return what_if(self._store, Path(config))

    def doctor(self, *, evaluate: bool = False) -> checkup.Diagnosis:
        return checkup.diagnose(self._store, evaluate=evaluate)

    def review(self) -> list[Waiting]:
        return waiting_lessons(self._store)

    def look_alikes(self) -> list[Pair]:
        """The pairs that `resolve` is for, contradictions first."""
        return store_pairs(self._store)

    def check(self, base: str | None = None, *, staged: bool = False) -> Checked:
        """The lines that the work tree adds and a lesson forbids, and the files that it lacks and a lesson needs."""
        return check(self._store, base, "staged" if staged else "work tree")

    def backtest(
        self, *lessons: str, since: str | None = None, until: str | None = None, fetch: bool = True
    ) -> Backtest:
        """Replay accepted changes through these lessons' checks, or through all. Records nothing."""
        first, last = period_bounds(since, until)
        return backtest(self._store, stored_checks(self._store, lessons), since=first, until=last, fetch=fetch)

    def learn(
        self,
        agent: str | None = None,
        *,
        since: str | None = None,
        until: str | None = None,
        dry_run: bool = False,
        timeout: float | None = None,
    ) -> Learned:
        """Propose lessons from the repository's history, and hold them for review.

        If the agent fails, those that were counted are held before the error is raised.
        """
        learned = learn(self._store, agent, since=since, until=until, dry_run=dry_run, timeout=timeout)
        if learned.error:
            raise MemoError(learned.error)
        return learned

    def export(self) -> saved.Export:
        return saved.export(self._store)

    def edit(
        self,
        lesson: str,
        text: str | None = None,
        *,
        when: str | None = None,
        kind: str | None = None,
        paths: Sequence[str] | None = None,
        on_code: Sequence[str] | None = None,
        on_command: Sequence[str] | None = None,
        on_error: Sequence[str] | None = None,
        forbid: Sequence[str] | None = None,
        needs: Sequence[str] | None = None,
        needs_run: Sequence[str] | None = None,
        evidence: Sequence[str] | None = None,
    ) -> LessonView:
        return edit.edit(
            self._store,
            lesson,
            text,
            when=when,
            kind=kind,
            paths=paths,
            on_code=on_code,
            on_command=on_command,
            on_error=on_error,
            forbid=forbid,
            needs=needs,
            needs_run=needs_run,
            evidence=evidence,
        )

    def pin(self, lesson: str, note: str | None = None) -> LessonView:
        return decide(self._store, "pin", lesson, note)

    def unpin(self, lesson: str, note: str | None = None) -> LessonView:
        return decide(self._store, "unpin", lesson, note)

    def confirm(self, lesson: str, note: str | None = None) -> LessonView:
        return decide(self._store, "confirm", lesson, note)

    def refute(self, lesson: str, note: str | None = None) -> LessonView:
        return decide(self._store, "refute", lesson, note)

    def remove(self, lesson: str, note: str | None = None) -> LessonView:
        return decide(self._store, "remove", lesson, note)

    def restore(self, lesson: str, note: str | None = None) -> LessonView:
        return decide(self._store, "restore", lesson, note)

    def approve(self, lesson: str, note: str | None = None) -> LessonView:
        return decide(self._store, "approve", lesson, note)

    def reject(self, lesson: str, note: str | None = None) -> LessonView:
        return decide(self._store, "reject", lesson, note)

    def decide(self, action: Action, *lessons: str, note: str | None = None) -> Decided:
        """Make one of the eight decisions above, for all of these lessons or for none."""
        return decide_all(self._store, action, lessons, note)

    def resolve(self, one: str, other: str, *, keep: str, note: str | None = None) -> Decided:
        """Decide between two look-alikes. `keep` is one of the two, or "both"."""
        return resolve(self._store, one, other, keep, note)

    def undo(self, *lessons: str) -> Undone:
        """Take back the last decision on each of these lessons or, with none, the decisions of the last call."""
        return undo(self._store, lessons)

    def try_cues(
        self,
        *,
        paths: Sequence[str] = (),
        on_code: Sequence[str] = (),
        forbid: Sequence[str] = (),
        needs: Sequence[str] = (),
    ) -> Hits:
        """What these patterns would have matched in the last 100 commits."""
        return try_cues(self._store, paths=paths, on_code=on_code, forbid=forbid, needs=needs)

    def forget(self, lesson: str, *others: str, only: bool = False) -> forget.Forgotten:
        """Erase these lessons. With `only`, their versions are erased and their copies stay."""
        return forget.forget(self._store, lesson, *others, only=only)

    # Last, because from here on its name hides the built-in in annotations.
    def list(self, *, all: bool = False) -> list[LessonView]:
        return inspect.list_lessons(self._store, everything=all)


class History:
    """Conversations and notes on this machine."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def ingest(self, *files: StrPath) -> capture.Ingested:
        paths = [Path(file) for file in files]
        return capture.ingest(self._store, paths)

    def search(
        self, text: str, limit: int = 10, *, since: str | None = None, until: str | None = None
    ) -> list[browse.Hit]:
        return browse.search(self._store, text, since=since, until=until, limit=limit)

    def day(self, date: str) -> browse.Day:
        return browse.show_day(self._store, date)

    def show(self, id: str) -> browse.ShownMessages:
        return browse.show(self._store, id)

    def note(self, text: str) -> Note:
        return capture.note(self._store, text)

    def digest(self) -> capture.Digested:
        return capture.digest(self._store)

    def forget(self, id: str | None = None, *, day: str | None = None, all: bool = False) -> capture.Erased:
        return capture.forget(self._store, id, day=day, everything=all)


def _optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)
