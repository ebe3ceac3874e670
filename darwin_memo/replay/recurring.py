"""Failures that were repaired in several conversations on this machine. Only their cues are kept, never output."""

import re

from msgspec import Struct

from darwin_memo.ledger.hashing import digest
from darwin_memo.store.folder import Store
from darwin_memo.store.shelf import Shelf

_KEPT = 20


class Recurring(Struct):
    """`repairs` maps each conversation to the files that it edited before the error went away."""

    cue: str
    repairs: dict[str, tuple[str, ...]] = {}

    def paths(self) -> tuple[str, ...]:
        """Those that most of the repairs touched."""
        every = [path for paths in self.repairs.values() for path in paths]
        return tuple(path for path in dict.fromkeys(every) if 2 * every.count(path) > len(self.repairs))

    def text(self) -> str:
        error = re.sub(r"\\b$|^\^\(FAILED\|ERROR\) |\\(?=\W)", "", self.cue).replace(".*", "…")
        cure = f" It went away after changes to {', '.join(self.paths())}." if self.paths() else ""
        return f"The failure `{error}` came up in {len(self.repairs)} conversations.{cure}"


def _shelf(store: Store) -> Shelf[Recurring]:
    return Shelf(store.kept, "failures", Recurring, store.tell)


def note_repair(store: Store, conversation: str, cue: str, paths: tuple[str, ...]) -> None:
    name = digest(("failure", cue))[:16]
    known = _shelf(store).get(name) or Recurring(cue)
    known.repairs = dict([*known.repairs.items(), (conversation, paths)][-_KEPT:])
    _shelf(store).put(name, known)


def recurring(store: Store) -> dict[str, Recurring]:
    return {name: each for name, each in _shelf(store).items() if len(each.repairs) > 1}
