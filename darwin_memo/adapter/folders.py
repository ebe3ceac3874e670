"""The last good adapter and the one in training, kept whole through a kill or a `forget` at any moment."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from darwin_memo.adapter.manifest import Manifest, write_manifest
from darwin_memo.base.errors import MemoError
from darwin_memo.store.adapters import FOLDER, MANIFEST, adapters, discard, erase_adapters
from darwin_memo.store.folder import Store
from darwin_memo.store.lock import locked
from darwin_memo.store.transaction import Transaction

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
