"""One cycle: learn the active lessons, check them by generation, and replace the last adapter if that is a gain."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.optional.adapter import loaded, require_extra
from darwin_memo.optional.adapter.saved import (
    CURRENT,
    TRAINING,
    Entry,
    Manifest,
    Plan,
    Settings,
    begin,
    current_folder,
    in_training,
    only_trainer,
    opened,
    pair,
    promote,
    read_manifest,
)
from darwin_memo.store.erasure import discard
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

if TYPE_CHECKING:
    from darwin_memo.optional.adapter.model import Model

EPOCHS = 100
Result = Literal["trained", "unchanged", "rolled back"]


class Options(Struct, frozen=True, kw_only=True):
    """What is None is as it was for the last adapter."""

    model: str | None = None
    rank: int | None = None
    learning_rate: float | None = None
    epochs: int = EPOCHS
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
    with only_trainer(store):
        with opened(store) as (tx, root):
            _require_lessons(tx)
            last = read_manifest(root / CURRENT) or read_manifest(root) or read_manifest(root / TRAINING)
            name, revision = _choose_model(options.model, last)
        with loaded(name, revision, store.progress) as model:
            with opened(store) as (tx, root):
                _require_lessons(tx)
                plan = begin(tx, root, model.base, _settings(options, last), fresh=options.fresh)
            if plan.last and not plan.parent and not options.fresh:
                store.tell("The last adapter is for another model or rank, so this one starts from the base model.")
            if plan.dropped:
                store.tell("The checkpoint of an unfinished run with other options was deleted.")
            return _carry_out(store, model, plan, options)


def _carry_out(store: Store, model: "Model", plan: Plan, options: Options) -> Trained:
    from darwin_memo.optional.adapter.cycle import learn

    entries, epochs = learn(store, model, plan, options.epochs)
    if not epochs and plan.parent and plan.parent.lessons == entries:
        result: Result = "unchanged"
    else:
        result = "trained" if options.force or _is_a_gain(plan, entries) else "rolled back"
    with in_training(store) as folder:
        if result == "trained":
            model.save_adapter(folder)
            promote(folder, replace(plan.manifest, lessons=entries))
        elif result == "unchanged":
            discard(folder)
    missed = [entry.lesson for entry in entries if not entry.recalled]
    return Trained(
        result=result,
        recalled=len(entries) - len(missed),
        total=len(entries),
        missed=missed,
        lost=[each.lesson.id for each in plan.pairs if each.was_recalled and each.lesson.id in missed],
        epochs=epochs,
        resumed=plan.resumed,
        cycle=plan.manifest.cycle - (result == "unchanged"),
        model=model.base.name,
        device=model.device.type,
        folder=str(current_folder(store)) if current_folder(store).exists() else None,
    )


def _is_a_gain(plan: Plan, entries: list[Entry]) -> bool:
    """It must recall something, no fewer old lessons than the last, and no fewer in all of those still active."""
    recalled = {entry.lesson for entry in entries if entry.recalled}
    kept = sum(each.lesson.id in recalled for each in plan.pairs if each.unchanged)
    before = sum(each.entry.recalled for each in plan.pairs if each.entry)
    return len(recalled) >= max(before, 1) and kept >= sum(each.was_recalled for each in plan.pairs)


def _require_lessons(tx: Transaction) -> None:
    if not pair(tx, ()):
        raise MemoError("The store has no active lesson to learn. Add some with `darwin-memo add` or `import`.")


def _choose_model(given: str | None, earlier: Manifest | None) -> tuple[str, str | None]:
    """A model of the hub stays at the revision that the last adapter was made for, unless it is named again."""
    if not given:
        if earlier:
            return earlier.base.name, earlier.base.revision
        raise MemoError(
            "Name the model to train on, by its name on the hub or its folder. "
            "One that a CPU can train: darwin-memo adapter train --model HuggingFaceTB/SmolLM2-135M-Instruct"
        )
    folder = Path(given).expanduser()
    if not folder.exists() and not given.startswith(("/", ".", "~")):
        return given, None
    if not (folder / "config.json").is_file():
        raise MemoError(f"There is no model in {folder}: it needs config.json, the weights and a tokenizer.")
    return str(folder.resolve()), None


def _settings(options: Options, last: Manifest | None) -> Settings:
    usual = last.settings if last else Settings()
    rank, rate = options.rank or usual.rank, options.learning_rate or usual.learning_rate
    return Settings(rank=rank, learning_rate=rate, replay=options.replay)
