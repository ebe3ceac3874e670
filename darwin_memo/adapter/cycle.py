"""Carries out a plan: practice, a checkpoint after each epoch, and the check by generation."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from darwin_memo.adapter.folders import CHECKPOINT, current_folder, in_training
from darwin_memo.adapter.lag import Paired
from darwin_memo.adapter.model import Model
from darwin_memo.adapter.plan import Plan
from darwin_memo.adapter.practice import Card, Practice
from darwin_memo.adapter.prompts import BY_KEY
from darwin_memo.adapter.registry import Entry, register
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file


def learn(store: Store, model: Model, plan: Plan, epochs: int) -> tuple[list[Entry], int]:
    """Until generation gives every lesson, or for so many epochs. Returns the registry and the epochs that it took."""
    entries, cards = [], {}
    for key, lesson in _keyed(plan.pairs):
        card = Card(key, model.answer_tokens(lesson.text), f"{lesson.when or ''} {lesson.text}")
        entries.append(register(key, lesson.id, lesson.text, len(card.answer)))
        if obstacle := _obstacle(model, card, lesson.text):
            store.tell(f"Lesson {short(lesson.id)} cannot be learned: {obstacle}.")
        else:
            cards[key] = card
    practice = _start(store, model, plan, list(cards.values()))
    while True:
        while not practice.whole and practice.epoch < epochs:
            _run_epoch(store, practice, epochs)
        recalled = model.recalls([entry for entry in entries if entry.key in cards], store.progress)
        practice.known &= recalled
        if practice.whole or practice.epoch >= epochs:
            return [replace(entry, recalled=entry.key in recalled) for entry in entries], practice.epoch


def _keyed(pairs: list[Paired]) -> Iterator[tuple[str, Lesson]]:
    """An edited lesson keeps its key, so that the new text takes the place of the old."""
    taken = {each.entry.key for each in pairs if each.entry}
    for each in pairs:
        own = each.lesson.id
        key = each.entry.key if each.entry else own if short(own) in taken else short(own)
        taken.add(key)
        yield key, each.lesson


def _obstacle(model: Model, card: Card, text: str) -> str | None:
    if len(model.prompt_tokens(BY_KEY.format(card.key))) + len(card.answer) > model.context:
        return f"it is longer than the model's {model.context:,} tokens"
    return None if model.text_of(card.answer) == text else "the model's tokenizer cannot spell it"


def _start(store: Store, model: Model, plan: Plan, cards: list[Card]) -> Practice:
    settings = plan.manifest.settings
    if plan.parent:
        model.load_adapter(current_folder(store), trainable=True)
    else:
        model.add_adapter(settings.rank)
    old = {each.unchanged.key for each in plan.pairs if each.unchanged and plan.parent}
    practice = Practice(
        model, [card for card in cards if settings.replay or card.key not in old], settings.learning_rate
    )
    if plan.resumed:
        with in_training(store) as folder:
            practice.resume(folder / CHECKPOINT)
    if plan.parent and not practice.epoch:
        store.progress("Checking what the last adapter knows")
        practice.examine()
    return practice


def _run_epoch(store: Store, practice: Practice, epochs: int) -> None:
    loss = practice.run_epoch(store.progress)
    if not math.isfinite(loss):
        raise MemoError("Training diverged. Lower --learning-rate. The last adapter is as it was.")
    with in_training(store) as folder:
        replace_file(folder / CHECKPOINT, practice.checkpoint())
    known = f"{len(practice.known)} of {len(practice.cards)} lessons known"
    store.progress(f"Epoch {practice.epoch} of at most {epochs}: {known}, loss {loss:.3f}")
