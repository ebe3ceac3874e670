"""Whether a name is rare in this repository: only then does meeting it say what the work is about."""

import os
from collections import Counter
from collections.abc import Collection, MutableMapping

from darwin_memo.cues.changes import outside
from darwin_memo.store.folder import Store

_FEW_FILES, _SHARE = 5, 0.02
# Beyond these, a change is a sweeping one.
_NAMES = 200


class Rarity:
    """Names are counted in the committed files of the same type. `known` may carry answers from call to call."""

    def __init__(self, store: Store, revision: str = "HEAD", known: MutableMapping[str, bool] | None = None) -> None:
        self._store, self._revision = store, revision
        self._known = {} if known is None else known
        self._files: list[str] | None = None

    def rare(self, names: Collection[str], path: str) -> set[str]:
        ending = os.path.splitext(path)[1] or os.path.basename(path)
        if new := [name for name in sorted(names)[:_NAMES] if f"{ending} {name}" not in self._known]:
            self._known.update({f"{ending} {name}": rare for name, rare in self._judge(new, ending).items()})
        return {name for name in names if self._known.get(f"{ending} {name}")}

    def _judge(self, names: list[str], ending: str) -> dict[str, bool]:
        store = self._store
        if self._files is None:
            committed = store.git.commit(self._revision)
            self._files = list(store.git.tree(committed, without=store.root.name)) if committed else []
        places = {part.lower().replace("-", "_") for path in self._files for part in path.split("/")[:-1]}
        few = max(_FEW_FILES, _SHARE * sum(path.endswith(ending) for path in self._files))
        wanted = [word for name in names for word in ("-e", name)]
        options = ("-z", "-I", "--only-matching", "--word-regexp", "--fixed-strings", "--no-color", "--no-line-number")
        which = ("--", f"*{ending}", outside(store)[-1])
        found = store.git.ask("grep", *options, "--no-column", *wanted, self._revision, *which) or ""
        holders = Counter(line.rpartition("\0")[2] for line in set(found.split("\n")))
        return {name: holders[name] <= few and name.lower() not in places for name in names}
