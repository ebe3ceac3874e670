"""What a tick can replay: settled tasks, and this machine's notes, corrections and recurring failures.

Hooks import this file to note a repair, so it must stay quick to import.
"""

import math
import re
from collections import Counter

from msgspec import Struct

from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import EPISODE_ID_DIGITS, Origin, Settlement, Tick
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir
from darwin_memo.store.transaction import Transaction

_MAX_REPAIRS = 20


class Episode(Struct, kw_only=True):
    """A task has a `score`, the files that it `changed` and the cases that it `broke`. A note has `text`.

    A batch is spread evenly over the kinds, which at a tick are regression, fix, clean, note, correction and failure.
    """

    id: str
    kind: str
    replays: int = 0
    score: float | None = None
    changed: tuple[str, ...] = ()
    broke: tuple[str, ...] = ()
    text: str = ""
    origin: Origin = "user"


class RepairedFailure(Struct):
    """A failure that was repaired on this machine. Only its cue is kept, never its output.

    `repairs` maps each conversation to the files that it edited before the error went away.
    """

    cue: str
    repairs: dict[str, tuple[str, ...]] = {}

    def paths(self) -> tuple[str, ...]:
        """The files that most of the repairs touched."""
        edits = Counter[str]()
        for paths in self.repairs.values():
            edits.update(paths)
        return tuple(path for path, times in edits.items() if 2 * times > len(self.repairs))

    def text(self) -> str:
        """A draft's wording, with the cue turned from a pattern back into plain text."""
        error = re.sub(r"\\b$|^\^\(FAILED\|ERROR\) |\\(?=\W)", "", self.cue).replace(".*", "…")
        text = f"The failure `{error}` came up in {len(self.repairs)} conversations."
        if paths := self.paths():
            text += f" It went away after changes to {', '.join(paths)}."
        return text


def gather_episodes(store: Store, tx: Transaction) -> list[Episode]:
    from darwin_memo.optional.history.archive import all_notes, corrections

    episodes = [_task_episode(settlement) for settlement in tx.every(Settlement)]
    for note in all_notes(store):
        episodes.append(Episode(id=note.id, kind="note", text=note.text, origin=note.origin))
    for identifier, text in corrections(store):
        episodes.append(Episode(id=identifier, kind="correction", text=text))
    for identifier in recurring_failures(store):
        episodes.append(Episode(id=identifier, kind="failure"))
    if episodes:
        # A tick records its batch as one string, of the first MARK characters of each id.
        marks = "".join(tick.replay.replayed for tick in tx.every(Tick) if tick.replay)
        replays = Counter(marks[start : start + EPISODE_ID_DIGITS] for start in range(0, len(marks), EPISODE_ID_DIGITS))
        for episode in episodes:
            episode.replays = replays[episode.id[:EPISODE_ID_DIGITS]]
    return episodes


def note_repair(store: Store, conversation: str, cue: str, paths: tuple[str, ...]) -> None:
    failures = _failures(store)
    name = digest(("failure", cue))[:16]
    failure = failures.get(name) or RepairedFailure(cue)
    repairs = [*failure.repairs.items(), (conversation, paths)]
    failure.repairs = dict(repairs[-_MAX_REPAIRS:])
    failures.put(name, failure)


def recurring_failures(store: Store) -> dict[str, RepairedFailure]:
    """The failures that were repaired in several conversations, by id."""
    return {name: failure for name, failure in _failures(store).items() if len(failure.repairs) > 1}


def _failures(store: Store) -> JsonDir[RepairedFailure]:
    return JsonDir(store.shared_folder, "failures", RepairedFailure, store.tell)


def _task_episode(task: Settlement) -> Episode:
    fixed = task.fixed.count if task.accepted else 0
    kind = "fix" if fixed else "clean"
    if task.broke.count:
        kind = "regression"
    score = math.tanh(fixed) - math.tanh(task.broke.count)
    return Episode(id=task.id, kind=kind, score=score, changed=task.changed, broke=task.broke.ids)
