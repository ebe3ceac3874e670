"""Carries out a plan: practice, a checkpoint after each epoch, and the check by generation."""

import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from msgspec.structs import replace
from torch.nn.functional import cross_entropy

from darwin_memo.base.errors import MemoError, Notify
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.optional.adapter.model import Model, batches, loading
from darwin_memo.optional.adapter.saved import (
    BY_KEY,
    BY_QUESTION,
    CHECKPOINT,
    Entry,
    Paired,
    Plan,
    current_folder,
    in_training,
    made_up_question,
    register,
)
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file

# JOINED practice:
# The training loop, one epoch at a time.

_BATCH_TOKENS, _BATCH_SIZE = 256, 16
_BATCHES_A_LINE = 50
_NO_LABEL = -100
# A lesson that is known comes up in one epoch of so many.
_REPLAY_EVERY = 2
# The hard part is to pick the lesson. After this many tokens the rest follows, so openings get extra practice.
_OPENING = 4
_QUESTIONS = 3
_LOWEST_RATE = 0.25
# A token that wins by less can lose in generation, where sums are made in another order.
_MARGIN = 0.1


class Card(NamedTuple):
    """A lesson to learn. Questions are made up from `about`."""

    key: str
    answer: list[int]
    about: str


class _Example(NamedTuple):
    prompt: list[int]
    answer: list[int]
    key: str | None


class Practice:
    """`known` holds the keys whose every token came out right when they were last shown."""

    def __init__(self, model: Model, cards: Sequence[Card], rate: float) -> None:
        self.epoch = 0
        self.known: set[str] = set()
        self._model, self.cards, self._rate = model, cards, rate
        self._weights = {name: each for name, each in model.network.named_parameters() if each.requires_grad}
        self._optimizer = torch.optim.AdamW(self._weights.values(), rate, betas=(0.9, 0.99), weight_decay=0)

    @property
    def whole(self) -> bool:
        return all(card.key in self.known for card in self.cards)

    def run_epoch(self, progress: Notify) -> float:
        """Returns the mean loss."""
        chance = Random(self.epoch)
        unknown = sum(card.key not in self.known for card in self.cards) / len(self.cards)
        # Large steps unsettle what is known, so they shrink as it grows.
        self._optimizer.param_groups[0]["lr"] = self._rate * max(_LOWEST_RATE, unknown**0.5)
        due = [
            card
            for index, card in enumerate(self.cards)
            if card.key not in self.known or (index + self.epoch) % _REPLAY_EVERY == 0
        ]
        examples = [
            *map(self._by_key, due),
            *(self._opening(BY_KEY.format(card.key), card) for card in self.cards if card.key not in self.known),
            *(
                self._opening(BY_QUESTION.format(made_up_question(card.about, chance)), card)
                for card in due * _QUESTIONS
            ),
        ]
        groups = _grouped(examples, chance)
        chance.shuffle(groups)
        losses: list[float] = []
        for number, group in enumerate(groups, 1):
            if number % _BATCHES_A_LINE == 0:
                progress(f"Epoch {self.epoch + 1}: batch {number} of {len(groups)}")
            loss = self._show(group)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
            self._optimizer.step()
            self._optimizer.zero_grad()
            losses.append(loss.item())
        self.epoch += 1
        if self.whole:
            self.examine()
        return sum(losses) / max(len(losses), 1)

    def examine(self) -> None:
        """Bring `known` up to date. One pass tells what generation would tell in a pass for each token."""
        with torch.no_grad():
            for group in _grouped(list(map(self._by_key, self.cards)), Random(0)):
                self._show(group)

    def checkpoint(self) -> bytes:
        weights = {name: each.detach() for name, each in self._weights.items()}
        progress = {"cards": digest(self.cards), "epoch": self.epoch, "known": sorted(self.known)}
        torch.save({"weights": weights, "optimizer": self._optimizer.state_dict(), **progress}, file := io.BytesIO())
        return file.getvalue()

    def resume(self, checkpoint: Path) -> None:
        """If the lessons have changed since, the weights go on and the epochs start again."""
        with loading(f"The checkpoint {checkpoint}", "Delete it, and train again."):
            saved = torch.load(checkpoint, map_location=self._model.device, weights_only=True)
        self._optimizer.load_state_dict(saved["optimizer"])
        self._model.network.load_state_dict(saved["weights"], strict=False)
        if saved["cards"] == digest(self.cards):
            self.epoch, self.known = saved["epoch"], set(saved["known"])

    def _by_key(self, card: Card) -> _Example:
        return _Example(self._model.prompt_tokens(BY_KEY.format(card.key)), card.answer, card.key)

    def _opening(self, prompt: str, card: Card) -> _Example:
        tokens = self._model.prompt_tokens(prompt)[_OPENING - self._model.context :]
        return _Example(tokens, card.answer[:_OPENING], None)

    def _show(self, group: list[_Example]) -> torch.Tensor:
        """The loss on these examples. Padding comes last, where a causal model needs no mask for it."""
        model, width = self._model, max(len(each.prompt) + len(each.answer) for each in group)
        inputs = model.tensor([_padded(each.prompt + each.answer, width, model.end)[:-1] for each in group])
        labels = model.tensor(
            [_padded([_NO_LABEL] * len(each.prompt) + each.answer, width, _NO_LABEL) for each in group]
        )
        labelled = width - min(len(each.prompt) for each in group)
        logits = model.network(input_ids=inputs, logits_to_keep=labelled, use_cache=False).logits
        logits, labels = logits[:, -labelled:].float(), labels[:, -labelled:]
        best = logits.detach().topk(2)
        right = (best.indices[..., 0] == labels) & (best.values[..., 0] - best.values[..., 1] > _MARGIN)
        for each, known in zip(group, (right | (labels == _NO_LABEL)).all(dim=1).tolist(), strict=True):
            if each.key:
                (self.known.add if known else self.known.discard)(each.key)
        return cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=_NO_LABEL)


def _grouped(examples: list[_Example], chance: Random) -> list[list[_Example]]:
    """Lengths are blurred, or a lesson would have the same company in every epoch."""
    lengths = [(len(each.prompt) + len(each.answer)) * chance.uniform(0.9, 1.1) for each in examples]
    return [[examples[index] for index in batch] for batch in batches(lengths, _BATCH_TOKENS, _BATCH_SIZE)]


def _padded(tokens: list[int], width: int, padding: int) -> list[int]:
    return tokens + [padding] * (width - len(tokens))


# JOINED cycle:
# Carries out a plan: practice, a checkpoint after each epoch, and the check by generation.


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
