"""What is saved of an adapter: its folder, its manifest, and in that the registry of the lessons that it was taught.

The last good adapter and the one in training stay whole through a kill or a `forget` at any moment.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import Lesson
from darwin_memo.store.erasure import ADAPTERS_FOLDER, MANIFEST, delete_adapter, erase_adapters, locked_adapters_folder
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction, now
from darwin_memo.store.writes import locked, replace_file

CURRENT = "current"
TRAINING = "training"
_REPLACED = "replaced"
CHECKPOINT = "checkpoint.pt"
# Plain text and no chat template, so that any causal model takes them.
KEY_PROMPT = "Lesson {}:\n"
QUESTION_PROMPT = "Q: {}\n"
_SIMHASH_BITS = 256
# Unrelated texts agree in about half of their bits.
_MIN_RESEMBLANCE = 0.75


class RegistryEntry(Struct, frozen=True, kw_only=True):
    """A lesson in the registry, with fingerprints that tell its text from what the model makes up.

    `lesson` is the version that was taught under `key`, and `tokens` its length, with the end token.
    """

    key: str
    lesson: str
    simhash: str
    sha256: str
    tokens: int
    recalled: bool = False

    def accepts(self, text: str) -> bool:
        """Whether this is exactly the lesson's text. SimHash alone would let "always" pass for "never"."""
        return hashing.digest(text) == self.sha256

    def likeness(self, text: str) -> float:
        return _share_of_equal_bits(self.simhash, _simhash(text))

    def request(self) -> tuple[str, int]:
        """The prompt that asks for this lesson, and the most tokens that the answer may take."""
        return KEY_PROMPT.format(self.key), self.tokens


class BaseModel(Struct, frozen=True, kw_only=True):
    """`name` is the hub's or an absolute path, and `weights` a fingerprint of the weights."""

    name: str
    revision: str | None
    weights: str


class Settings(Struct, frozen=True, kw_only=True):
    rank: int = 8
    learning_rate: float = 1e-3
    replay: bool = True


class Manifest(Struct, frozen=True, kw_only=True):
    """What an adapter was made from. `lessons` is the registry. Cycle 1 began at the base model.

    `seen` is every lesson that has gone into these weights, in earlier cycles too.
    """

    base: BaseModel
    settings: Settings
    cycle: int
    at: str
    store_hash: str
    seen: list[str]
    lessons: list[RegistryEntry] = []


class LessonWithEntry(Struct, frozen=True):
    """An active lesson, and the registry's entry for it or for an earlier version."""

    lesson: Lesson
    entry: RegistryEntry | None

    @property
    def current_entry(self) -> RegistryEntry | None:
        """The entry, unless the lesson's text has changed since it was taught."""
        if self.entry and self.entry.accepts(self.lesson.text):
            return self.entry
        return None


class CyclePlan(Struct, frozen=True, kw_only=True):
    """Where a cycle starts: at the base model, the last adapter or a checkpoint.

    `parent` is the last adapter, if the cycle goes on from it. `manifest` has no registry yet.
    A checkpoint that was found is either `resumed` or `dropped`.
    """

    pairs: list[LessonWithEntry]
    last: Manifest | None
    parent: Manifest | None
    manifest: Manifest
    resumed: bool
    dropped: bool


def register(key: str, lesson: str, text: str, tokens: int) -> RegistryEntry:
    return RegistryEntry(key=key, lesson=lesson, simhash=_simhash(text), sha256=hashing.digest(text), tokens=tokens)


def closest_entry(entries: Iterable[RegistryEntry], text: str) -> RegistryEntry | None:
    """The entry for this very text, or else the one that it resembles most, if it resembles any."""
    sha256 = hashing.digest(text)
    simhash = _simhash(text)

    def closeness(entry: RegistryEntry) -> tuple[bool, float]:
        return entry.sha256 == sha256, _share_of_equal_bits(entry.simhash, simhash)

    best = max(entries, key=closeness, default=None)
    if best and _share_of_equal_bits(best.simhash, simhash) >= _MIN_RESEMBLANCE:
        return best
    return None


def pair_with_lessons(tx: Transaction, entries: Iterable[RegistryEntry]) -> list[LessonWithEntry]:
    taught = {}
    for entry in entries:
        if latest := tx.state.follow(entry.lesson, merges=False):
            taught[latest.id] = entry
    return [
        LessonWithEntry(lesson, taught.get(lesson.id)) for lesson, account in tx.lessons() if account.status == "active"
    ]


def current_folder(store: Store) -> Path:
    return store.shared_folder / ADAPTERS_FOLDER / CURRENT


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise MemoError(f"{folder / MANIFEST} is damaged: {error}. Delete its folder, and train again.") from None


@contextmanager
def open_adapters(store: Store) -> Iterator[tuple[Transaction, Path]]:
    """Lock the store and the adapters' folder, which by then holds no forgotten lesson."""
    with store.transaction() as tx:
        _erase_forgotten(store, tx)
        with locked_adapters_folder(store.shared_folder) as root:
            if (root / _REPLACED).exists():
                _recover_from_killed_promotion(root)
            yield tx, root


@contextmanager
def only_trainer(store: Store) -> Iterator[None]:
    with locked_adapters_folder(store.shared_folder) as root:
        lock = root / "training.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(lock, 0))
        except MemoError:
            raise MemoError("Another `adapter train` is running for this store. Wait for it, or stop it.") from None
        yield


@contextmanager
def training_folder(store: Store) -> Iterator[Path]:
    """Lock the training folder. The store's lock is free meanwhile, so that hooks do not wait for a large file."""
    with store.transaction() as tx:
        _erase_forgotten(store, tx)
    with locked_adapters_folder(store.shared_folder) as root:
        if not (root / TRAINING / MANIFEST).exists():
            raise MemoError(
                "A lesson was forgotten during training, so what had been learned was deleted. "
                "Run `darwin-memo adapter train` again."
            )
        yield root / TRAINING


def begin_cycle(tx: Transaction, root: Path, base: BaseModel, settings: Settings, *, fresh: bool) -> CyclePlan:
    """Decide where the cycle starts, and prepare the training folder.

    This runs under both locks, so that the folder names its lessons before any of them can be forgotten.
    """
    last = read_manifest(root / CURRENT)
    registry = last.lessons if last else []
    pairs = pair_with_lessons(tx, registry)
    seen = {pair.lesson.id for pair in pairs}
    parent = None
    cycle = 1
    if last and not fresh and last.base == base and last.settings.rank == settings.rank:
        parent = last
        cycle = last.cycle + 1
        seen.update(last.seen)

    folder = root / TRAINING
    paused = read_manifest(folder) if (folder / CHECKPOINT).exists() else None
    resumed = False
    if paused and (paused.base, paused.settings, paused.cycle) == (base, settings, cycle):
        # A fresh start must shed the lessons that are no longer active.
        resumed = not fresh or seen.issuperset(paused.seen)
    if paused and resumed:
        seen.update(paused.seen)
    else:
        delete_adapter(folder)
        folder.mkdir()
    manifest = Manifest(
        base=base, settings=settings, cycle=cycle, at=now(), store_hash=hashing.root(tx.leaves()), seen=sorted(seen)
    )
    _write_manifest(folder, manifest)
    dropped = paused is not None and not resumed
    return CyclePlan(pairs=pairs, last=last, parent=parent, manifest=manifest, resumed=resumed, dropped=dropped)


def promote(training: Path, manifest: Manifest) -> None:
    """Make the adapter in the training folder the current one."""
    root = training.parent
    _write_manifest(training, manifest)
    # A copy without lessons, so that the choice of model and settings outlives a `forget`.
    _write_manifest(root, replace(manifest, seen=[], lessons=[]))
    if (root / CURRENT).exists():
        (root / CURRENT).rename(root / _REPLACED)
    training.rename(root / CURRENT)
    delete_adapter(root / _REPLACED)
    # The pattern also matches checkpoints that a kill left half written.
    for checkpoint in (root / CURRENT).glob(f"*{CHECKPOINT}*"):
        checkpoint.unlink()


def _simhash(text: str) -> str:
    """A hash on whose every bit the text's words and pairs of words vote, so that similar texts share most bits."""
    words = text.casefold().split()
    features = set(words)
    for first, second in pairwise(words):
        features.add(f"{first} {second}")
    hashes = [int.from_bytes(hashlib.sha256(feature.encode()).digest()) for feature in features]
    simhash = 0
    for bit in range(_SIMHASH_BITS):
        votes = sum(feature_hash >> bit & 1 for feature_hash in hashes)
        if 2 * votes > len(hashes):
            simhash |= 1 << bit
    return f"{simhash:0{_SIMHASH_BITS // 4}x}"


def _share_of_equal_bits(one: str, other: str) -> float:
    return 1 - (int(one, 16) ^ int(other, 16)).bit_count() / _SIMHASH_BITS


def _erase_forgotten(store: Store, tx: Transaction) -> None:
    """Delete adapters that hold a forgotten lesson. Another work tree may have taught it after this one forgot it."""
    if tx.forgotten():
        erase_adapters(store.shared_folder, tx.is_void)


def _recover_from_killed_promotion(root: Path) -> None:
    if (root / CURRENT).exists():
        delete_adapter(root / _REPLACED)
    else:
        (root / _REPLACED).rename(root / CURRENT)


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    replace_file(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
