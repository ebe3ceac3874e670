"""Reads an adapter by generation. Nothing passes for a lesson unless both the registry and the store have it."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.secrets import clean
from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import short
from darwin_memo.optional.adapter import loaded_model, require_extra, saved
from darwin_memo.optional.adapter.saved import LessonWithEntry, Manifest, RegistryEntry
from darwin_memo.store.folder import Store


class Recalled(Struct, frozen=True, kw_only=True):
    """`reason` says why there is no text. `likeness` is by SimHash: 1 for the same words, about 0.5 for others."""

    text: str | None = None
    lesson: str | None = None
    likeness: float | None = None
    reason: str | None = None


class Lag(Struct, frozen=True, kw_only=True):
    """How the store has moved on. `added` and `edited` are active lessons; `removed` were taught and no longer are."""

    added: list[str]
    edited: list[str]
    removed: list[str]


class Verified(Struct, frozen=True, kw_only=True):
    """`total` counts the lessons that were taught and are still in the store as they were."""

    recalled: int
    total: int
    missed: list[str]
    lag: Lag
    store_changed: bool
    cycle: int
    trained: str
    model: str
    folder: str


class Answer(Struct, frozen=True, kw_only=True):
    """`lesson` is the one that `text` is, word for word. An unverified text may still resemble one."""

    text: str
    verified: bool
    lesson: str | None = None
    resembles: str | None = None
    reason: str | None = None


def recall(store: Store, lesson: str) -> Recalled:
    """Generate one lesson from its key."""
    require_extra()
    with saved.open_adapters(store) as (tx, root):
        try:
            account = tx.state.follow(tx.lesson_id(lesson), merges=False)
        except Missing as error:
            return Recalled(reason=str(error))
        assert account
        manifest = _current_manifest(root)
        pairs = {pair.lesson.id: pair for pair in saved.pair_with_lessons(tx, manifest.lessons)}
    name = f"Lesson {short(account.id)}"
    pair = pairs.get(account.id)
    if not pair:
        return Recalled(lesson=account.id, reason=f"{name} is {account.status}.")
    entry = pair.current_entry
    if not entry:
        why = "was edited after the adapter learned it" if pair.entry else "is not in the adapter"
        return Recalled(lesson=account.id, reason=f"{name} {why}. Run `darwin-memo adapter train`.")
    (text,) = _generate(store, manifest, [entry.request()])
    if entry.accepts(text):
        return Recalled(text=text, lesson=account.id, likeness=1.0)
    reason = f"{name} came out garbled, and the registry refused it. Run `darwin-memo adapter train`."
    return Recalled(lesson=account.id, likeness=round(entry.likeness(text), 2), reason=reason)


def verify_adapter(store: Store) -> Verified:
    """Generate every lesson that was taught and has not changed since."""
    require_extra()
    with saved.open_adapters(store) as (tx, root):
        manifest = _current_manifest(root)
        pairs = saved.pair_with_lessons(tx, manifest.lessons)
        store_hash = hashing.root(tx.leaves())
    taught = _lessons_by_current_entry(pairs)
    requests = [entry.request() for entry in taught]
    texts = _generate(store, manifest, requests)
    missed = [taught[entry] for entry, text in zip(taught, texts, strict=True) if not entry.accepts(text)]
    return Verified(
        recalled=len(taught) - len(missed),
        total=len(taught),
        missed=missed,
        lag=_lag(pairs, manifest),
        store_changed=store_hash != manifest.store_hash,
        cycle=manifest.cycle,
        trained=manifest.at,
        model=manifest.base.name,
        folder=str(saved.current_folder(store)),
    )


def ask(store: Store, questions: Sequence[str]) -> list[Answer]:
    """Generate an answer to each question, and say whether it is a lesson."""
    require_extra()
    cleaned = [clean(question, "question") for question in questions]
    if not all(cleaned):
        raise MemoError("The question is empty. Ask in a sentence.")
    with saved.open_adapters(store) as (_, root):
        manifest = _current_manifest(root)
    max_tokens = max(entry.tokens for entry in manifest.lessons)
    requests = [(saved.QUESTION_PROMPT.format(question), max_tokens) for question in cleaned]
    texts = _generate(store, manifest, requests)
    with store.transaction() as tx:
        pairs = saved.pair_with_lessons(tx, manifest.lessons)
    taught = _lessons_by_current_entry(pairs)
    return [_judge_answer(text, manifest, taught) for text in texts]


def _current_manifest(root: Path) -> Manifest:
    manifest = saved.read_manifest(root / saved.CURRENT)
    if not manifest:
        raise MemoError(
            "There is no adapter: none was trained, or `forget` deleted it. "
            "Run `darwin-memo adapter train --model NAME`."
        )
    return manifest


def _generate(store: Store, manifest: Manifest, requests: list[tuple[str, int]]) -> list[str]:
    with loaded_model(manifest.base.name, manifest.base.revision, store.progress) as model:
        if model.base.weights != manifest.base.weights:
            raise MemoError(
                f"The model {manifest.base.name} has changed since the adapter was made for it. "
                "Put it back, or run `darwin-memo adapter train`."
            )
        model.load_adapter(saved.current_folder(store))
        return model.generate(requests, store.progress)


def _lessons_by_current_entry(pairs: list[LessonWithEntry]) -> dict[RegistryEntry, str]:
    return {pair.current_entry: pair.lesson.id for pair in pairs if pair.current_entry}


def _lag(pairs: list[LessonWithEntry], manifest: Manifest) -> Lag:
    added = []
    edited = []
    active_keys = set()
    for pair in pairs:
        if not pair.entry:
            added.append(pair.lesson.id)
            continue
        active_keys.add(pair.entry.key)
        if not pair.current_entry:
            edited.append(pair.lesson.id)
    removed = [entry.lesson for entry in manifest.lessons if entry.key not in active_keys]
    return Lag(added=added, edited=edited, removed=removed)


def _judge_answer(text: str, manifest: Manifest, taught: dict[RegistryEntry, str]) -> Answer:
    # The entries of active lessons come first, to win a tie with a removed copy.
    entry = saved.closest_entry([*taught, *manifest.lessons], text)
    if not entry:
        return Answer(text=text, verified=False, reason="It matches no registered lesson.")
    lesson = taught.get(entry)
    if not lesson:
        return Answer(text=text, verified=False, reason=f"Lesson {short(entry.lesson)} was since edited or removed.")
    if entry.accepts(text):
        return Answer(text=text, verified=True, lesson=lesson)
    reason = f"It resembles a lesson, and differs from it. See `darwin-memo why {short(lesson)}`."
    return Answer(text=text, verified=False, resembles=lesson, reason=reason)
