"""One cycle: learn the active lessons, check them by generation, and replace the last adapter if that is a gain."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.optional.adapter import loaded_model, require_extra, saved
from darwin_memo.optional.adapter.saved import (
    CURRENT,
    TRAINING,
    CyclePlan,
    Manifest,
    RegistryEntry,
    Settings,
    read_manifest,
)
from darwin_memo.store.erasure import delete_adapter
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

if TYPE_CHECKING:
    from darwin_memo.optional.adapter.model import Model

DEFAULT_MAX_EPOCHS = 100
Result = Literal["trained", "unchanged", "rolled back"]


class Options(Struct, frozen=True, kw_only=True):
    """An option that is None stays as it was for the last adapter."""

    model: str | None = None
    rank: int | None = None
    learning_rate: float | None = None
    epochs: int = DEFAULT_MAX_EPOCHS
    replay: bool = True
    fresh: bool = False
    force: bool = False


class Trained(Struct, frozen=True, kw_only=True):
    """The figures are the new adapter's, even if it was rolled back. `lost` are missed ones that the last recalled."""

    result: Result
    recalled: int
    total: int
    missed: list[str]
    lost: list[str]
    epochs: int
    resumed: bool
    cycle: int
    model: str
    device: str
    folder: str | None


def train(store: Store, options: Options) -> Trained:
    require_extra()
    if math.isnan(options.learning_rate or 0):
        raise MemoError("--learning-rate must be a number, such as 0.001.")
    with saved.only_trainer(store):
        with saved.open_adapters(store) as (tx, root):
            _require_lessons(tx)
            last = read_manifest(root / CURRENT) or read_manifest(root) or read_manifest(root / TRAINING)
            name, revision = _choose_model(options.model, last)
        with loaded_model(name, revision, store.progress) as model:
            with saved.open_adapters(store) as (tx, root):
                _require_lessons(tx)
                plan = saved.begin_cycle(tx, root, model.base, _settings(options, last), fresh=options.fresh)
            if plan.last and not plan.parent and not options.fresh:
                store.tell("The last adapter is for another model or rank, so this one starts from the base model.")
            if plan.dropped:
                store.tell("The checkpoint of an unfinished run with other options was deleted.")
            return _run_cycle(store, model, plan, options)


def _require_lessons(tx: Transaction) -> None:
    if not saved.pair_with_lessons(tx, ()):
        raise MemoError("The store has no active lesson to learn. Add some with `darwin-memo add` or `import`.")


def _choose_model(name: str | None, last: Manifest | None) -> tuple[str, str | None]:
    """The model's name and revision. One of the hub stays at the last adapter's revision, unless it is named again."""
    if not name:
        if last:
            return last.base.name, last.base.revision
        raise MemoError(
            "Name the model to train on, by its name on the hub or its folder. "
            "One that a CPU can train: darwin-memo adapter train --model HuggingFaceTB/SmolLM2-135M-Instruct"
        )
    folder = Path(name).expanduser()
    if not folder.exists() and not name.startswith(("/", ".", "~")):
        return name, None
    if not (folder / "config.json").is_file():
        raise MemoError(f"There is no model in {folder}: it needs config.json, the weights and a tokenizer.")
    return str(folder.resolve()), None


def _settings(options: Options, last: Manifest | None) -> Settings:
    defaults = last.settings if last else Settings()
    learning_rate = options.learning_rate or defaults.learning_rate
    return Settings(rank=options.rank or defaults.rank, learning_rate=learning_rate, replay=options.replay)


def _run_cycle(store: Store, model: "Model", plan: CyclePlan, options: Options) -> Trained:
    from darwin_memo.optional.adapter.cycle import train_until_recalled

    entries, epochs = train_until_recalled(store, model, plan, options.epochs)
    cycle = plan.manifest.cycle
    result: Result
    with saved.training_folder(store) as folder:
        if not epochs and plan.parent and plan.parent.lessons == entries:
            result = "unchanged"
            cycle -= 1
            delete_adapter(folder)
        elif options.force or _is_a_gain(plan, entries):
            result = "trained"
            model.save_adapter(folder)
            saved.promote(folder, replace(plan.manifest, lessons=entries))
        else:
            result = "rolled back"
    missed = [entry.lesson for entry in entries if not entry.recalled]
    lost = [lesson for lesson in _recalled_before(plan) if lesson in missed]
    current = saved.current_folder(store)
    return Trained(
        result=result,
        recalled=len(entries) - len(missed),
        total=len(entries),
        missed=missed,
        lost=lost,
        epochs=epochs,
        resumed=plan.resumed,
        cycle=cycle,
        model=model.base.name,
        device=model.device.type,
        folder=str(current) if current.exists() else None,
    )


def _is_a_gain(plan: CyclePlan, entries: list[RegistryEntry]) -> bool:
    """Whether the new adapter recalls something, and no fewer lessons than the last one did.

    That must hold both for all active lessons, and for those that were taught before and have not changed.
    """
    recalled = {entry.lesson for entry in entries if entry.recalled}
    active_before = 0
    unchanged_now = 0
    for pair in plan.pairs:
        if pair.entry and pair.entry.recalled:
            active_before += 1
        if pair.current_entry and pair.lesson.id in recalled:
            unchanged_now += 1
    return len(recalled) >= max(active_before, 1) and unchanged_now >= len(_recalled_before(plan))


def _recalled_before(plan: CyclePlan) -> list[str]:
    """The lessons that the last adapter recalled, and that have not changed since."""
    return [pair.lesson.id for pair in plan.pairs if pair.current_entry and pair.current_entry.recalled]
