"""What a tick can replay: settled tasks, and this machine's notes, corrections and recurring failures."""

import math
from collections import Counter

from msgspec import Struct

from darwin_memo.history.archive import corrections
from darwin_memo.history.notes import all_notes
from darwin_memo.ledger.records import MARK, Origin, Settlement, Tick
from darwin_memo.replay.recurring import recurring
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction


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


def gather(store: Store, tx: Transaction) -> list[Episode]:
    episodes = [_of_task(settlement) for settlement in tx.every(Settlement)]
    episodes += [Episode(id=note.id, kind="note", text=note.text, origin=note.origin) for note in all_notes(store)]
    episodes += [Episode(id=identifier, kind="correction", text=text) for identifier, text in corrections(store)]
    episodes += [Episode(id=identifier, kind="failure") for identifier in recurring(store)]
    if episodes:
        marks = "".join(tick.replay.replayed for tick in tx.every(Tick) if tick.replay)
        replays = Counter(marks[start : start + MARK] for start in range(0, len(marks), MARK))
        for episode in episodes:
            episode.replays = replays[episode.id[:MARK]]
    return episodes


def _of_task(task: Settlement) -> Episode:
    fixed = task.fixed.count if task.accepted else 0
    return Episode(
        id=task.id,
        kind="regression" if task.broke.count else "fix" if fixed else "clean",
        score=math.tanh(fixed) - math.tanh(task.broke.count),
        changed=task.changed,
        broke=task.broke.ids,
    )
