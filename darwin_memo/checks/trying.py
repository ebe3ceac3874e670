"""What patterns and obligations would have done in the latest changes, before they are saved."""

from collections.abc import Sequence

from darwin_memo.base.errors import MemoError
from darwin_memo.checks.backtest import as_lesson
from darwin_memo.checks.past import Hits, hits, replay_latest
from darwin_memo.lessons.draft import draft
from darwin_memo.store.folder import Store


def try_cues(store: Store, *, paths: Sequence[str] = (), **cues: Sequence[str] | None) -> Hits:
    """They are checked as `add` checks them. Nothing is written."""
    tried = as_lesson(draft("A trial.", paths=paths, **cues), "trial")  # type: ignore[arg-type]
    if not (tried.on_code or tried.forbid or tried.needs):
        raise MemoError("Give `on_code`, `forbid` or `needs` to try. Commands and errors leave no trace in git.")
    return hits([tried], replay_latest(store, [tried]))[tried.id]
