"""Finds the identifiers that the project's code once had, and has no more."""

import os
from collections.abc import Callable, Collection
from typing import NamedTuple

from darwin_memo.cues.file_types import ending, is_code, is_prose
from darwin_memo.cues.holders import among, holders
from darwin_memo.cues.names import identifiers
from darwin_memo.store.folder import Store

_COMMITS = 5000


class Deletion(NamedTuple):
    commit: str
    time: int


def gone_names(
    store: Store, names: Collection[str], revision: str, since: int, deleted_files: Callable[[], Collection[str]]
) -> dict[str, Deletion]:
    """Each with the commit that took out the last of it. A changelog or a rule file does not keep a name alive."""
    commit = store.git.commit(revision) if names else None
    files = store.git.tree(commit, without=store.root.name) if commit else {}
    if not commit:
        return {}

    def missing(wanted: Collection[str], counts: Callable[[str], bool]) -> set[str]:
        blobs = [entry.object for path, entry in files.items() if counts(path)]
        return set(wanted) - holders(store.git, blobs, wanted, 0).keys()

    absent = missing(set(names) - identifiers(files), is_code)
    if not absent:
        return {}
    code = filter(is_code, (*files, *deleted_files()))
    kinds = sorted({f"*{ending(path) or os.path.basename(path)}" for path in code})
    deleted = _deletions(store, absent, commit, since, kinds) if kinds else {}
    # Last, since data can be far larger than the code.
    return {name: deleted[name] for name in missing(deleted, lambda path: _is_data(path))}


def _is_data(path: str) -> bool:
    """Settings and fixtures, and scripts without an ending."""
    if not is_prose(path):
        return not is_code(path)
    return not (ending(path) or path.rpartition("/")[2].isupper() or path.endswith("rules"))


def _deletions(store: Store, names: set[str], commit: str, since: int, kinds: list[str]) -> dict[str, Deletion]:
    """Git's own search for a pattern takes several times as long as reading every removed line."""
    options = ["--first-parent", "--diff-merges=first-parent", "--patch", "--unified=0", "--no-renames", "--no-color"]
    options += ["--no-ext-diff", "--no-textconv", "--no-show-signature", "--format=%x01%H %ct", f"--max-age={since}"]
    oldest = store.git.commit(f"{commit}~{_COMMITS}")
    log = store.git.ask("log", *options, f"{oldest}..{commit}" if oldest else commit, "--", *kinds) or ""
    found: dict[str, Deletion] = {}
    wanted = {name.encode() for name in names}
    for entry in f"\n{log}".split("\n\x01")[1:]:
        header, *lines = entry.split("\n")
        identifier, time = header.split()
        removed = (line for line in lines if line.startswith("-") and not line.startswith("--- a/"))
        for name in among(wanted, "\n".join(removed).encode(errors="replace")):
            found.setdefault(name, Deletion(identifier, int(time)))
    return found
