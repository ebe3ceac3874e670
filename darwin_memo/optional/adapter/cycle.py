"""The training loop: epochs of practice, a checkpoint after each, and the check by generation."""

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from msgspec.structs import replace
from torch.nn.functional import cross_entropy

from darwin_memo.base.errors import MemoError, Notify
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.optional.adapter import saved
from darwin_memo.optional.adapter.model import Model, batch_by_length, explaining_load_errors
from darwin_memo.optional.adapter.saved import (
    CHECKPOINT,
    KEY_PROMPT,
    QUESTION_PROMPT,
    CyclePlan,
    LessonWithEntry,
    RegistryEntry,
)
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file

_MAX_BATCH_TOKENS = 256
_MAX_BATCH_EXAMPLES = 16
_BATCHES_PER_PROGRESS_LINE = 50
_NO_LABEL = -100
# A lesson that is known comes up in one epoch of so many.
_REPLAY_EVERY = 2
# The hard part is to pick the lesson. After this many tokens the rest follows, so openings get extra practice.
_OPENING_TOKENS = 4
_QUESTIONS_PER_CARD = 3
_QUESTION_FORMS = ("{}?", "What about {}?", "How do I {}?", "Should I {}?", "Can we {}?", "Is {} right?")
_MAX_QUESTION_WORDS = 6
_MIN_RATE_FACTOR = 0.25
# A token that wins by less can lose in generation, where sums are made in another order.
_MIN_MARGIN = 0.1


class _Card(NamedTuple):
    """A lesson to learn. Questions are made up from `about`."""

    key: str
    answer: list[int]
    about: str


class _Example(NamedTuple):
    """A prompt and its answer, in tokens. `key` is set if the answer is a whole lesson."""

    prompt: list[int]
    answer: list[int]
    key: str | None

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.answer)


def train_until_recalled(
    store: Store, model: Model, plan: CyclePlan, max_epochs: int
) -> tuple[list[RegistryEntry], int]:
    """Train until generation gives every lesson, or to `max_epochs`. Returns the registry and the epochs taken."""
    entries = []
    cards = {}
    for key, lesson in _assign_keys(plan.pairs):
        card = _Card(key, model.answer_tokens(lesson.text), f"{lesson.when or ''} {lesson.text}")
        entries.append(saved.register(key, lesson.id, lesson.text, len(card.answer)))
        if reason := _why_unlearnable(model, card, lesson.text):
            store.tell(f"Lesson {short(lesson.id)} cannot be learned: {reason}.")
        else:
            cards[key] = card
    learnable = [entry for entry in entries if entry.key in cards]
    trainer = _start_trainer(store, model, plan, list(cards.values()))
    while True:
        while not trainer.knows_all() and trainer.epoch < max_epochs:
            _run_and_save_epoch(store, trainer, max_epochs)
        recalled = _recalled_keys(model, learnable, store.progress)
        trainer.known &= recalled
        if trainer.knows_all() or trainer.epoch >= max_epochs:
            registry = [replace(entry, recalled=entry.key in recalled) for entry in entries]
            return registry, trainer.epoch


class _Trainer:
    """Trains a model's adapter. `known` holds the keys whose every token came out right when they were last shown."""

    def __init__(self, model: Model, cards: list[_Card], learning_rate: float) -> None:
        self.epoch = 0
        self.known: set[str] = set()
        self.cards = cards
        self._model = model
        self._learning_rate = learning_rate
        self._weights = {name: tensor for name, tensor in model.network.named_parameters() if tensor.requires_grad}
        self._optimizer = torch.optim.AdamW(self._weights.values(), learning_rate, betas=(0.9, 0.99), weight_decay=0)

    def knows_all(self) -> bool:
        return all(card.key in self.known for card in self.cards)

    def run_epoch(self, progress: Notify) -> float:
        """Train for one epoch, and return its mean loss."""
        unknown = [card for card in self.cards if card.key not in self.known]
        # Large steps unsettle what is known, so they shrink as it grows.
        rate_factor = max(_MIN_RATE_FACTOR, (len(unknown) / len(self.cards)) ** 0.5)
        self._optimizer.param_groups[0]["lr"] = self._learning_rate * rate_factor
        random = Random(self.epoch)
        batches = _batches(self._epoch_examples(unknown, random), random)
        random.shuffle(batches)
        losses: list[float] = []
        for number, batch in enumerate(batches, 1):
            if number % _BATCHES_PER_PROGRESS_LINE == 0:
                progress(f"Epoch {self.epoch + 1}: batch {number} of {len(batches)}")
            loss = self._forward(batch)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
            self._optimizer.step()
            self._optimizer.zero_grad()
            losses.append(loss.item())
        self.epoch += 1
        if self.knows_all():
            self.update_known()
        return sum(losses) / len(losses)

    def update_known(self) -> None:
        """Test every card. One pass tells what generation would tell in a pass for each token."""
        examples = [self._whole_example(card) for card in self.cards]
        with torch.no_grad():
            for batch in _batches(examples, Random(0)):
                self._forward(batch)

    def checkpoint(self) -> bytes:
        weights = {name: tensor.detach() for name, tensor in self._weights.items()}
        progress = {"cards": digest(self.cards), "epoch": self.epoch, "known": sorted(self.known)}
        file = io.BytesIO()
        torch.save({"weights": weights, "optimizer": self._optimizer.state_dict(), **progress}, file)
        return file.getvalue()

    def resume(self, checkpoint: Path) -> None:
        """Load a checkpoint. If the lessons have changed since, the weights go on and the epochs start again."""
        with explaining_load_errors(f"The checkpoint {checkpoint}", "Delete it, and train again."):
            state = torch.load(checkpoint, map_location=self._model.device, weights_only=True)
        self._optimizer.load_state_dict(state["optimizer"])
        self._model.network.load_state_dict(state["weights"], strict=False)
        if state["cards"] == digest(self.cards):
            self.epoch = state["epoch"]
            self.known = set(state["known"])

    def _epoch_examples(self, unknown: list[_Card], random: Random) -> list[_Example]:
        due = []
        for index, card in enumerate(self.cards):
            if card.key not in self.known or (index + self.epoch) % _REPLAY_EVERY == 0:
                due.append(card)
        examples = [self._whole_example(card) for card in due]
        for card in unknown:
            examples.append(self._opening_example(KEY_PROMPT.format(card.key), card))
        for card in due * _QUESTIONS_PER_CARD:
            question = _make_up_question(card.about, random)
            examples.append(self._opening_example(QUESTION_PROMPT.format(question), card))
        return examples

    def _whole_example(self, card: _Card) -> _Example:
        return _Example(self._model.prompt_tokens(KEY_PROMPT.format(card.key)), card.answer, card.key)

    def _opening_example(self, prompt: str, card: _Card) -> _Example:
        max_prompt_tokens = self._model.max_tokens - _OPENING_TOKENS
        return _Example(self._model.prompt_tokens(prompt)[-max_prompt_tokens:], card.answer[:_OPENING_TOKENS], None)

    def _forward(self, batch: list[_Example]) -> torch.Tensor:
        """Run the model on a batch, note which of its lessons are known, and return the loss."""
        model = self._model
        width = max(example.length for example in batch)
        input_rows = []
        label_rows = []
        for example in batch:
            # Padding comes last, where a causal model needs no mask for it.
            padding = width - example.length
            tokens = example.prompt + example.answer + [model.end_token] * padding
            input_rows.append(tokens[:-1])
            label_rows.append([_NO_LABEL] * len(example.prompt) + example.answer + [_NO_LABEL] * padding)
        labelled = width - min(len(example.prompt) for example in batch)
        output = model.network(input_ids=model.tensor(input_rows), logits_to_keep=labelled, use_cache=False)
        logits = output.logits[:, -labelled:].float()
        labels = model.tensor(label_rows)[:, -labelled:]
        self._note_known(batch, logits, labels)
        return cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=_NO_LABEL)

    def _note_known(self, batch: list[_Example], logits: torch.Tensor, labels: torch.Tensor) -> None:
        best = logits.detach().topk(2)
        margins = best.values[..., 0] - best.values[..., 1]
        right_tokens = (best.indices[..., 0] == labels) & (margins > _MIN_MARGIN)
        right_examples = (right_tokens | (labels == _NO_LABEL)).all(dim=1).tolist()
        for example, is_right in zip(batch, right_examples, strict=True):
            if example.key and is_right:
                self.known.add(example.key)
            elif example.key:
                self.known.discard(example.key)


def _assign_keys(pairs: list[LessonWithEntry]) -> Iterator[tuple[str, Lesson]]:
    """Give each lesson its key. An edited lesson keeps its key, so that the new text takes the place of the old."""
    taken = {pair.entry.key for pair in pairs if pair.entry}
    for pair in pairs:
        if pair.entry:
            key = pair.entry.key
        elif short(pair.lesson.id) in taken:
            key = pair.lesson.id
        else:
            key = short(pair.lesson.id)
        taken.add(key)
        yield key, pair.lesson


def _why_unlearnable(model: Model, card: _Card, text: str) -> str | None:
    if len(model.prompt_tokens(KEY_PROMPT.format(card.key))) + len(card.answer) > model.max_tokens:
        return f"it is longer than the model's {model.max_tokens:,} tokens"
    if model.text_of(card.answer) != text:
        return "the model's tokenizer cannot spell it"
    return None


def _start_trainer(store: Store, model: Model, plan: CyclePlan, cards: list[_Card]) -> _Trainer:
    settings = plan.manifest.settings
    if plan.parent:
        model.load_adapter(saved.current_folder(store), trainable=True)
    else:
        model.add_adapter(settings.rank)
    if plan.parent and not settings.replay:
        unchanged_keys = {pair.current_entry.key for pair in plan.pairs if pair.current_entry}
        cards = [card for card in cards if card.key not in unchanged_keys]
    trainer = _Trainer(model, cards, settings.learning_rate)
    if plan.resumed:
        with saved.training_folder(store) as folder:
            trainer.resume(folder / CHECKPOINT)
    if plan.parent and not trainer.epoch:
        store.progress("Checking what the last adapter knows")
        trainer.update_known()
    return trainer


def _run_and_save_epoch(store: Store, trainer: _Trainer, max_epochs: int) -> None:
    loss = trainer.run_epoch(store.progress)
    if not math.isfinite(loss):
        raise MemoError("Training diverged. Lower --learning-rate. The last adapter is as it was.")
    with saved.training_folder(store) as folder:
        replace_file(folder / CHECKPOINT, trainer.checkpoint())
    known = f"{len(trainer.known)} of {len(trainer.cards)} lessons known"
    store.progress(f"Epoch {trainer.epoch} of at most {max_epochs}: {known}, loss {loss:.3f}")


def _recalled_keys(model: Model, entries: list[RegistryEntry], progress: Notify) -> set[str]:
    """The keys for which generation gives what the registry accepts."""
    requests = [entry.request() for entry in entries]
    answers = model.generate(requests, progress)
    return {entry.key for entry, answer in zip(entries, answers, strict=True) if entry.accepts(answer)}


def _batches(examples: list[_Example], random: Random) -> list[list[_Example]]:
    """Batch the examples by length, which is blurred so that a lesson is not in the same batch in every epoch."""
    lengths = [example.length * random.uniform(0.9, 1.1) for example in examples]
    batches = []
    for indexes in batch_by_length(lengths, _MAX_BATCH_TOKENS, _MAX_BATCH_EXAMPLES):
        batches.append([examples[index] for index in indexes])
    return batches


def _make_up_question(about: str, random: Random) -> str:
    """A question from a few of a lesson's words, others each time, so that any of them comes to call it up."""
    words = re.findall(r"\w{4,}", about) or about.split()
    form = random.choice(_QUESTION_FORMS)
    count = min(len(words), random.randint(3, _MAX_QUESTION_WORDS))
    return form.format(" ".join(random.sample(words, count)))
