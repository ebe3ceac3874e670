"""Whether a name is rare in this repository: only then does meeting it say what the work is about."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from functools import cached_property

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Tree
from darwin_memo.cues.changes import outside
from darwin_memo.cues.file_types import ending, is_code
from darwin_memo.cues.holders import holders
from darwin_memo.store.folder import Store
from darwin_memo.store.shelf import Shelf

_FEW_FILES, _SHARE = 5, 0.02
# Beyond these, a change is a sweeping one.
_NAMES = 200
# For more names than these, reading the files is quicker than git's search.
_SEARCHED = 3
_WEEK = 7 * 86_400


class Rarity:
    """A name must be rare in the committed files of the same type, and in those of the project's main language.

    `known` may carry answers from call to call.
    """

    def __init__(self, store: Store, revision: str = "HEAD", known: MutableMapping[str, bool] | None = None) -> None:
        self._store, self._revision = store, revision
        self._known = {} if known is None else known

    def rare(self, names: Collection[str], path: str = "", most: int | None = _NAMES) -> set[str]:
        own = ending(path)
        if new := [name for name in sorted(names)[:most] if f"{own} {name}" not in self._known]:
            self._known.update({f"{own} {name}": rare for name, rare in self._judge(new, own).items()})
        return {name for name in names if self._known.get(f"{own} {name}")}

    @cached_property
    def _files(self) -> Tree:
        committed = self._store.git.commit(self._revision)
        return self._store.git.tree(committed, without=self._store.root.name) if committed else {}

    def _judge(self, names: list[str], own: str) -> dict[str, bool]:
        kinds = Counter(ending(path) for path in self._files if is_code(path))
        main = next(iter(dict(kinds.most_common(1))), "")
        if main and own != main:
            rare = self.rare(names, f"any{main}", None)
        else:
            places = {part.lower().replace("-", "_") for path in self._files for part in path.split("/")[:-1]}
            rare = {name for name in names if name.lower() not in places}
        rare = self._rare_in(rare, own) if rare and own else rare
        return {name: name in rare for name in names}

    def _rare_in(self, names: set[str], suffix: str) -> set[str]:
        blobs = [entry.object for path, entry in self._files.items() if path.endswith(suffix)]
        few = max(_FEW_FILES, _SHARE * len(blobs))
        counts = holders(self._store.git, blobs, names, few) if len(names) > _SEARCHED else self._search(names, suffix)
        return {name for name in names if counts[name] <= few}

    def _search(self, names: set[str], suffix: str) -> Counter[str]:
        wanted = [word for name in sorted(names) for word in ("-e", name)]
        options = ("-z", "-I", "--only-matching", "--word-regexp", "--fixed-strings", "--no-color", "--no-line-number")
        which = ("--", f"*{suffix}", outside(self._store)[-1])
        found = self._store.git.ask("grep", *options, "--no-column", *wanted, self._revision, *which) or ""
        return Counter(line.rpartition("\0")[2] for line in set(found.split("\n")))


@contextmanager
def remembered(store: Store) -> Iterator[Rarity]:
    """Counting a name means searching the repository, so the hooks keep the answers for a week."""
    shelf, week = Shelf(store.scratch, "names", dict[str, bool], store.tell), str(int(time.time()) // _WEEK)
    known = shelf.get(week) or {}
    before = len(known)
    yield Rarity(store, known=known)
    if len(known) > before:
        with suppress(MemoError, OSError):
            for old, _ in () if before else shelf.items():
                shelf.delete(old)
            shelf.put(week, known)
