"""The optional commit hook: put the open ticket into the commit that is being made."""

import os
from pathlib import Path

from darwin_memo.agents.git_hook import install, uninstall
from darwin_memo.base.git import Git
from darwin_memo.store import codec
from darwin_memo.store.folder import Store
from darwin_memo.tasks.tickets import Caller, events_of, ticket_deliveries

__all__ = ["install", "stage_tickets", "uninstall"]


def stage_tickets(store: Store) -> list[str]:
    """Returns the paths that were added to the index."""
    name = store.root.name
    with store.transaction() as tx:
        ticket_deliveries(store, tx, Caller())
        wanted = {f"{name}/{codec.path_of(event)}" for event in events_of(tx, tx.pending())}
    indexes: list[dict[str, str]] = [{}]
    if named := os.environ.get("GIT_INDEX_FILE"):
        index = Path(named).resolve()
        indexes = [{"GIT_INDEX_FILE": str(index)}]
        # `git commit PATH` commits from a throwaway index, while the next real one waits under its lock.
        if index.name.startswith("next-index") and index.with_name("index.lock").exists():
            indexes.append({"GIT_INDEX_FILE": str(index.with_name("index.lock"))})
    gits = [Git(store.project, variables) for variables in indexes]
    paths = sorted(wanted.intersection(gits[0].names("ls-files", "--others", "--", f"{name}/events")))
    for git in gits if paths else ():
        git.run("update-index", "--add", "--", *paths)
    return paths
