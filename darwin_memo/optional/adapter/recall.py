"""Reads an adapter by generation. Nothing passes for a lesson unless both the registry and the store have it."""

from collections.abc import Sequence

from msgspec import Struct

from darwin_memo.base.errors import MemoError, Missing
from darwin_memo.base.secrets import clean
from darwin_memo.ledger import hashing
from darwin_memo.ledger.records import short
from darwin_memo.optional.adapter import loaded, require_extra
from darwin_memo.optional.adapter.saved import (
    BY_KEY,
    BY_QUESTION,
    CURRENT,
    Lag,
    Manifest,
    Paired,
    closest,
    current_folder,
    lag_of,
    opened,
    pair,
    read_manifest,
)
from darwin_memo.store.folder import Store


class Recalled(Struct, frozen=True, kw_only=True):
    """`reason` says why there is no text. `likeness` is by SimHash: 1 for the same words, about 0.5 for others."""

    text: str | None = None
    lesson: str | None = None
    likeness: float | None = None
    reason: str | None = None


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
    require_extra()
    with opened(store) as (tx, root):
        try:
            account = tx.state.follow(tx.lesson_id(lesson), merges=False)
        except Missing as error:
            return Recalled(reason=str(error))
        assert account
        manifest = _required(read_manifest(root / CURRENT))
        found = next((each for each in pair(tx, manifest.lessons) if each.lesson.id == account.id), None)
    name = f"Lesson {short(account.id)}"
    if not found:
        return Recalled(lesson=account.id, reason=f"{name} is {account.status}.")
    if not (entry := found.unchanged):
        why = "was edited after the adapter learned it" if found.entry else "is not in the adapter"
        return Recalled(lesson=account.id, reason=f"{name} {why}. Run `darwin-memo adapter train`.")
    (text,) = _generate(store, manifest, [(BY_KEY.format(entry.key), entry.tokens)])
    if entry.accepts(text):
        return Recalled(text=text, lesson=account.id, likeness=1.0)
    reason = f"{name} came out garbled, and the registry refused it. Run `darwin-memo adapter train`."
    return Recalled(lesson=account.id, likeness=round(entry.likeness(text), 2), reason=reason)


def verify_adapter(store: Store) -> Verified:
    require_extra()
    with opened(store) as (tx, root):
        manifest = _required(read_manifest(root / CURRENT))
        pairs, store_hash = pair(tx, manifest.lessons), hashing.root(tx.leaves())
    taught = {each.lesson.id: entry for each in pairs if (entry := each.unchanged)}
    texts = _generate(store, manifest, [(BY_KEY.format(each.key), each.tokens) for each in taught.values()])
    missed = [lesson for lesson, text in zip(taught, texts, strict=True) if not taught[lesson].accepts(text)]
    return Verified(
        recalled=len(taught) - len(missed),
        total=len(taught),
        missed=missed,
        lag=lag_of(pairs, manifest.lessons),
        store_changed=store_hash != manifest.store_hash,
        cycle=manifest.cycle,
        trained=manifest.at,
        model=manifest.base.name,
        folder=str(current_folder(store)),
    )


def ask(store: Store, questions: Sequence[str]) -> list[Answer]:
    require_extra()
    cleaned = [clean(question, "question") for question in questions]
    if not all(cleaned):
        raise MemoError("The question is empty. Ask in a sentence.")
    with opened(store) as (_, root):
        manifest = _required(read_manifest(root / CURRENT))
    longest = max(entry.tokens for entry in manifest.lessons)
    texts = _generate(store, manifest, [(BY_QUESTION.format(question), longest) for question in cleaned])
    with store.transaction() as tx:
        pairs = pair(tx, manifest.lessons)
    return [_judge(text, manifest, pairs) for text in texts]


def _judge(text: str, manifest: Manifest, pairs: list[Paired]) -> Answer:
    standing = {each.unchanged: each.lesson.id for each in pairs if each.unchanged}
    # Those that stand come first, to win a tie with a removed copy.
    entry = closest([*standing, *manifest.lessons], text)
    if not entry:
        return Answer(text=text, verified=False, reason="It matches no registered lesson.")
    if not (lesson := standing.get(entry)):
        return Answer(text=text, verified=False, reason=f"Lesson {short(entry.lesson)} was since edited or removed.")
    if entry.accepts(text):
        return Answer(text=text, verified=True, lesson=lesson)
    reason = f"It resembles a lesson, and differs from it. See `darwin-memo why {short(lesson)}`."
    return Answer(text=text, verified=False, resembles=lesson, reason=reason)


def _required(manifest: Manifest | None) -> Manifest:
    if not manifest:
        raise MemoError(
            "There is no adapter: none was trained, or `forget` deleted it. "
            "Run `darwin-memo adapter train --model NAME`."
        )
    return manifest


def _generate(store: Store, manifest: Manifest, asked: list[tuple[str, int]]) -> list[str]:
    with loaded(manifest.base.name, manifest.base.revision, store.progress) as model:
        if model.base.weights != manifest.base.weights:
            raise MemoError(
                f"The model {manifest.base.name} has changed since the adapter was made for it. "
                "Put it back, or run `darwin-memo adapter train`."
            )
        model.load_adapter(current_folder(store))
        return model.generate(asked, store.progress)
