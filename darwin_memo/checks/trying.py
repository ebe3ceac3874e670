"""What patterns would have done in past commits, before they are saved."""

from collections.abc import Sequence

from msgspec.structs import asdict

from darwin_memo.base.errors import MemoError
from darwin_memo.checks.past import COMMITS, Hits, hits
from darwin_memo.cues.changes import last_commits
from darwin_memo.ledger.records import FORMAT, Lesson
from darwin_memo.lessons.draft import draft
from darwin_memo.store.folder import Store


def try_cues(store: Store, *, paths: Sequence[str] = (), **cues: Sequence[str] | None) -> Hits:
    """They are checked as `add` checks them. Nothing is written."""
    tried = Lesson(format=FORMAT, id="", seq=0, at="", **asdict(draft("A trial.", paths=paths, **cues)))  # type: ignore[arg-type]
    if not (tried.on_code or tried.forbid):
        raise MemoError("Give an `on_code` or `forbid` pattern to try. Commands and errors leave no trace in git.")
    return hits([tried], last_commits(store, COMMITS) if store.git.commit("HEAD") else ())[tried.id]
