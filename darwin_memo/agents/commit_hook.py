"""The optional commit hook: put the open ticket into the commit that is being made."""

import os
from collections.abc import Iterable
from pathlib import Path

from darwin_memo.agents.git_hook import install, uninstall
from darwin_memo.base.git import Git
from darwin_memo.ledger.records import Record
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.tasks.publish import work_at_hand
from darwin_memo.tasks.tickets import Caller, events_of

__all__ = ["install", "stage", "stage_tickets", "uninstall"]


def stage_tickets(store: Store) -> list[str]:
    """Returns the paths that were added to the index."""
    with store.transaction() as tx:
        if work := work_at_hand(store, tx):
            work.publish(Caller(), heard=False)
        wanted = events_of(tx, tx.pending())
    return stage(store, wanted)


def stage(store: Store, records: Iterable[Record]) -> list[str]:
    """Those that git does not track yet."""
    name = store.root.name
    wanted = {f"{name}/{codec.path_of(record)}" for record in records}
    indexes: list[dict[str, str]] = [{}]
    if named := os.environ.get("GIT_INDEX_FILE"):
        index = Path(named).resolve()
        indexes = [{"GIT_INDEX_FILE": str(index)}]
        # `git commit PATH` commits from a throwaway index, while the next real one waits under its lock.
        if index.name.startswith("next-index") and index.with_name("index.lock").exists():
            indexes.append({"GIT_INDEX_FILE": str(index.with_name("index.lock"))})
    gits = [Git(store.project, variables) for variables in indexes]
    paths = sorted(
        wanted.intersection(gits[0].names("ls-files", "--others", "--", f"{name}/events", f"{name}/lessons"))
    )
    for git in gits if paths else ():
        git.run("update-index", "--add", "--", *paths)
    return paths
