"""Where a cycle starts: at the base model, the last adapter or a checkpoint."""

from pathlib import Path

from msgspec import Struct

from darwin_memo.adapter.folders import CHECKPOINT, CURRENT, TRAINING
from darwin_memo.adapter.lag import Paired, pair
from darwin_memo.adapter.manifest import Base, Manifest, Settings, read_manifest, write_manifest
from darwin_memo.ledger import hashing
from darwin_memo.store.adapters import discard
from darwin_memo.store.transaction import Transaction, now


class Plan(Struct, frozen=True, kw_only=True):
    """`parent` is the last adapter, if the cycle goes on from it. `manifest` has no registry yet.

    A checkpoint that was found is either `resumed` or `dropped`.
    """

    pairs: list[Paired]
    last: Manifest | None
    parent: Manifest | None
    manifest: Manifest
    resumed: bool
    dropped: bool


def begin(tx: Transaction, root: Path, base: Base, settings: Settings, *, fresh: bool) -> Plan:
    """Under the locks, so that the training folder names its lessons before any of them can be forgotten."""
    folder, last = root / TRAINING, read_manifest(root / CURRENT)
    pairs = pair(tx, last.lessons if last else ())
    parent = last if last and not fresh and (last.base, last.settings.rank) == (base, settings.rank) else None
    cycle = parent.cycle + 1 if parent else 1
    seen = {*(parent.seen if parent else ()), *(each.lesson.id for each in pairs)}
    paused = read_manifest(folder) if (folder / CHECKPOINT).exists() else None
    resumed = (
        paused is not None
        and (paused.base, paused.settings, paused.cycle) == (base, settings, cycle)
        and (not fresh or seen.issuperset(paused.seen))
    )
    if paused and resumed:
        seen.update(paused.seen)
    else:
        discard(folder)
        folder.mkdir()
    manifest = Manifest(
        base=base, settings=settings, cycle=cycle, at=now(), store_hash=hashing.root(tx.leaves()), seen=sorted(seen)
    )
    write_manifest(folder, manifest)
    dropped = bool(paused) and not resumed
    return Plan(pairs=pairs, last=last, parent=parent, manifest=manifest, resumed=resumed, dropped=dropped)
