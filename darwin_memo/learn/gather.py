"""Gathers the evidence that `learn` works from."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.checks.accepted import AcceptedChange, accepted_changes
from darwin_memo.checks.branch_line import default_tip
from darwin_memo.learn.ci_steps import ci_steps
from darwin_memo.learn.corrections import corrections
from darwin_memo.learn.edits import read_stories
from darwin_memo.learn.evidence import Evidence, Piece
from darwin_memo.learn.guides import guides
from darwin_memo.learn.review_comments import review_comments
from darwin_memo.learn.tracked import Tracked
from darwin_memo.store.folder import Store

CHANGES = 500


class _Noting(Store):
    """The same store, which keeps what it could not read as notes."""

    def __init__(self, store: Store) -> None:
        super().__init__(store.root, store.notify, store.progress)
        self.notes: list[str] = []

    def tell(self, notice: str) -> None:
        if notice not in self.notes:
            self.notes.append(notice)


def gather(store: Store, *, since: int | None = None, until: int | None = None, after: str | None = None) -> Evidence:
    """Read the default branch between two times, in seconds. `after` is the tip of an earlier run.

    What that run could read is left out, but for CI's steps, which explain new corrections. Docs and CI are read as
    they stood at `until`. The store's folder need not exist.
    """
    store = _Noting(store)
    notes = store.notes
    tip = _tip(store, until)
    store.progress("Reading accepted changes and their pull requests")
    recent = accepted_changes(store, tip, since=since, last=CHANGES)
    after = store.git.commit(after) if after else None  # A history that was rewritten may have lost it.
    changes = _unread(store, recent, tip, after) if after else recent
    if len(changes) == CHANGES:
        first = time.strftime("%Y-%m-%d", time.gmtime(changes[0].at))
        notes.append(f"The last {CHANGES} changes were read, back to {first}. For earlier ones, add --until {first}.")

    store.progress("Reading contributor docs and CI")
    tracked = Tracked.whole(store.git, tip)
    steps = ci_steps(tracked, notes)
    known = {piece.text for piece in guides(Tracked.whole(store.git, after))} if after else set()
    pieces = [piece for piece in guides(tracked) if piece.text not in known]
    pieces += [step.piece() for step in steps]

    new = {change.span.head[:12] for change in changes}
    pieces += [piece for piece in corrections(store, read_stories(store, recent), steps) if piece.id in new]
    pieces += review_comments(store, changes, notes)
    return Evidence(tip=tip, pieces=_joined(pieces), changes=changes, recent=recent, notes=notes)


def _tip(store: Store, until: int | None) -> str:
    tip = default_tip(store)
    if until is None:
        return tip
    if earlier := store.git.run("rev-list", "--first-parent", "--max-count=1", f"--min-age={until}", tip):
        return earlier
    advice = "It is shallow: run `git fetch --unshallow`." if store.git.is_shallow() else "Choose a later one."
    raise MemoError(f"This clone has no commit on its default branch before that date. {advice}")


def _unread(store: Store, recent: list[AcceptedChange], tip: str, after: str) -> list[AcceptedChange]:
    unread = set(store.git.run("rev-list", tip, f"^{after}").split())
    return [change for change in recent if change.span.head in unread]


def _joined(pieces: Iterable[Piece]) -> list[Piece]:
    """Masked, and one for each id: a line of CI can run several commands."""
    joined: dict[str, Piece] = {}
    for piece in pieces:
        earlier = joined.get(piece.id)
        joined[piece.id] = replace(earlier, text=f"{earlier.text}\n{piece.text}") if earlier else piece
    return [piece.masked() for piece in joined.values()]
