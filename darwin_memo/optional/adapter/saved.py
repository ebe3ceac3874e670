"""The last good adapter and the one in training, kept whole through a kill or a `forget` at any moment."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from random import Random

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger import hashing
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Lesson
from darwin_memo.store.erasure import FOLDER, MANIFEST, adapters, discard, erase_adapters
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.store.writes import locked, replace_file

# JOINED registry:
# What an adapter was taught, as fingerprints that tell its lessons from what it makes up.

_BITS = 256
# Unrelated texts agree in about half of their bits.
RESEMBLES = 0.75


class Entry(Struct, frozen=True, kw_only=True):
    """`lesson` is the version that was taught under `key`, and `tokens` its length, with the end."""

    key: str
    lesson: str
    simhash: str
    sha256: str
    tokens: int
    recalled: bool = False

    def accepts(self, text: str) -> bool:
        """SimHash alone would let "always" pass for "never"."""
        return digest(text) == self.sha256

    def likeness(self, text: str) -> float:
        return _agreement(self.simhash, simhash(text))


def register(key: str, lesson: str, text: str, tokens: int) -> Entry:
    return Entry(key=key, lesson=lesson, simhash=simhash(text), sha256=digest(text), tokens=tokens)


def closest(entries: Iterable[Entry], text: str) -> Entry | None:
    """The entry for this very text, or else the one that it resembles most."""
    exact, near = digest(text), simhash(text)
    best = max(entries, key=lambda each: (each.sha256 == exact, _agreement(each.simhash, near)), default=None)
    return best if best and _agreement(best.simhash, near) >= RESEMBLES else None


def simhash(text: str) -> str:
    """Over words and pairs of words, each of which votes on every bit."""
    words = text.casefold().split()
    features = {*words, *map(" ".join, pairwise(words))}
    hashes = [int.from_bytes(hashlib.sha256(each.encode()).digest()) for each in features]
    bits = (1 << bit for bit in range(_BITS) if 2 * sum(each >> bit & 1 for each in hashes) > len(hashes))
    return f"{sum(bits):0{_BITS // 4}x}"


def _agreement(one: str, other: str) -> float:
    return 1 - (int(one, 16) ^ int(other, 16)).bit_count() / _BITS


# JOINED manifest:
# What an adapter was made from.


class Base(Struct, frozen=True, kw_only=True):
    """`name` is the hub's or an absolute path, and `weights` a fingerprint of them."""

    name: str
    revision: str | None
    weights: str


class Settings(Struct, frozen=True, kw_only=True):
    rank: int = 8
    learning_rate: float = 1e-3
    replay: bool = True


class Manifest(Struct, frozen=True, kw_only=True):
    """`seen` is every lesson that has gone into these weights, in earlier cycles too. Cycle 1 began at the base."""

    base: Base
    settings: Settings
    cycle: int
    at: str
    store_hash: str
    seen: list[str]
    lessons: list[Entry] = []


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise MemoError(f"{folder / MANIFEST} is damaged: {error}. Delete its folder, and train again.") from None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    replace_file(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


# JOINED folders:
# The last good adapter and the one in training, kept whole through a kill or a `forget` at any moment.

CURRENT, TRAINING, _REPLACED = "current", "training", "replaced"
CHECKPOINT = "checkpoint.pt"


def current_folder(store: Store) -> Path:
    return store.kept / FOLDER / CURRENT


@contextmanager
def opened(store: Store) -> Iterator[tuple[Transaction, Path]]:
    """The store and the adapters' folder, which by then holds no forgotten lesson."""
    with store.transaction() as tx:
        _erase_forgotten(store, tx)
        with adapters(store.kept) as root:
            if (root / _REPLACED).exists():
                _finish_replacing(root)
            yield tx, root


@contextmanager
def only_trainer(store: Store) -> Iterator[None]:
    with adapters(store.kept) as root:
        lock = root / "training.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(lock, 0))
        except MemoError:
            raise MemoError("Another `adapter train` is running for this store. Wait for it, or stop it.") from None
        yield


@contextmanager
def in_training(store: Store) -> Iterator[Path]:
    """The training folder. The store's lock is free meanwhile, so that hooks do not wait for a large file."""
    with store.transaction() as tx:
        _erase_forgotten(store, tx)
    with adapters(store.kept) as root:
        if not (root / TRAINING / MANIFEST).exists():
            raise MemoError(
                "A lesson was forgotten during training, so what had been learned was deleted. "
                "Run `darwin-memo adapter train` again."
            )
        yield root / TRAINING


def promote(training: Path, manifest: Manifest) -> None:
    root = training.parent
    write_manifest(training, manifest)
    # The model and the settings outlive a `forget`.
    write_manifest(root, replace(manifest, seen=[], lessons=[]))
    if (root / CURRENT).exists():
        (root / CURRENT).rename(root / _REPLACED)
    training.rename(root / CURRENT)
    discard(root / _REPLACED)
    # With any that a kill left half written.
    for checkpoint in (root / CURRENT).glob(f"*{CHECKPOINT}*"):
        checkpoint.unlink()


def _erase_forgotten(store: Store, tx: Transaction) -> None:
    """Another work tree may have taught a lesson after this one forgot it."""
    if tx.forgotten():
        erase_adapters(store.kept, tx.is_void)


def _finish_replacing(root: Path) -> None:
    if (root / CURRENT).exists():
        discard(root / _REPLACED)
    else:
        (root / _REPLACED).rename(root / CURRENT)


# JOINED lag:
# An adapter's registry beside the store, which is the truth.


class Lag(Struct, frozen=True, kw_only=True):
    """`added` and `edited` are active lessons; `removed` were taught and are active no more."""

    added: list[str]
    edited: list[str]
    removed: list[str]


class Paired(Struct, frozen=True):
    """An active lesson, and the entry for it or for an earlier version."""

    lesson: Lesson
    entry: Entry | None

    @property
    def unchanged(self) -> Entry | None:
        return self.entry if self.entry and self.entry.accepts(self.lesson.text) else None

    @property
    def was_recalled(self) -> bool:
        return bool(self.unchanged and self.unchanged.recalled)


def pair(tx: Transaction, entries: Iterable[Entry]) -> list[Paired]:
    taught = {now.id: entry for entry in entries if (now := tx.state.follow(entry.lesson, merges=False))}
    return [Paired(lesson, taught.get(lesson.id)) for lesson, account in tx.lessons() if account.status == "active"]


def lag_of(pairs: list[Paired], entries: Iterable[Entry]) -> Lag:
    in_use = {each.entry.key for each in pairs if each.entry}
    return Lag(
        added=[each.lesson.id for each in pairs if not each.entry],
        edited=[each.lesson.id for each in pairs if each.entry and not each.unchanged],
        removed=[entry.lesson for entry in entries if entry.key not in in_use],
    )


# JOINED plan:
# Where a cycle starts: at the base model, the last adapter or a checkpoint.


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


# JOINED prompts:
# What the model is asked. Plain text and no chat template, so that any causal model takes it.

BY_KEY, BY_QUESTION = "Lesson {}:\n", "Q: {}\n"
_FORMS = ("{}?", "What about {}?", "How do I {}?", "Should I {}?", "Can we {}?", "Is {} right?")
_WORDS = 6


def made_up_question(about: str, chance: Random) -> str:
    """A few of a lesson's words, others each time, so that any of them comes to call it up."""
    words = re.findall(r"\w{4,}", about) or about.split()
    return chance.choice(_FORMS).format(" ".join(chance.sample(words, min(len(words), chance.randint(3, _WORDS)))))
