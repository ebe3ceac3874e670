"""Whether a name is rare in this repository: only then does meeting it say what the work is about."""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterator, MutableMapping
from contextlib import contextmanager, suppress
from functools import cached_property

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Tree
from darwin_memo.cues.file_types import ending, is_code
from darwin_memo.cues.holders import holders
from darwin_memo.store.folder import Store
from darwin_memo.store.shelf import Shelf

_FEW_FILES, _SHARE = 5, 0.02
# Beyond these, a change is a sweeping one.
_NAMES = 200
# A sample tells a share well enough, and a hook has no time to read a large repository.
_FILES_READ, _PATHS_COUNTED = 1000, 5000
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

    @cached_property
    def _main_type(self) -> str:
        sample = _sample(list(self._files), _PATHS_COUNTED)
        types = Counter(ending(path) for path in sample if is_code(path))
        return max(types, key=types.__getitem__, default="")

    @cached_property
    def _folder_names(self) -> set[str]:
        folders = {path.rpartition("/")[0] for path in self._files}
        return set("/".join(folders).lower().replace("-", "_").split("/"))

    def _judge(self, names: list[str], own: str) -> dict[str, bool]:
        if self._main_type and own != self._main_type:
            rare = self.rare(names, f"any{self._main_type}", None)
        else:
            rare = {name for name in names if name.lower() not in self._folder_names}
        rare = self._rare_in(rare, own) if rare and own else rare
        return {name: name in rare for name in names}

    def _rare_in(self, names: set[str], suffix: str) -> set[str]:
        blobs = _sample([entry.object for path, entry in self._files.items() if path.endswith(suffix)], _FILES_READ)
        few = max(_FEW_FILES, _SHARE * len(blobs))
        counts = holders(self._store.git, blobs, names, few)
        return {name for name in names if counts[name] <= few}


def _sample(items: list[str], most: int) -> list[str]:
    """Takes items at even steps, and all of them if they are no more than `most`."""
    return items[:: math.ceil(len(items) / most) or 1]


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
