"""Get the embedding model and the lessons' vectors ready. A query never waits for either."""

from pathlib import Path

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.search import model_files as hub
from darwin_memo.search.model_files import NOT_INSTALLED, OFF, model_files, remember
from darwin_memo.search.ranking import Meaning
from darwin_memo.search.words import LessonIndex
from darwin_memo.store import personal as background
from darwin_memo.store.database import LESSON_VECTORS, vector_cache
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal

_BATCH = 256
_RETRY_SECONDS = 600


class Indexed(Struct, frozen=True, kw_only=True):
    model: str | None
    lessons: int
    embedded: int


def lesson_vectors(store: Store) -> Path:
    return store.root / LESSON_VECTORS


def meaning_at_hand(store: Store, vectors: Path, seconds: float = 2.0) -> Meaning | None:
    """The model, if it can be used right now. Otherwise says why, once."""
    name = personal(store).model
    if name == OFF:
        return None
    try:
        if not hub.is_installed():
            raise MemoError(NOT_INSTALLED)
        if files := model_files(store, name):
            from darwin_memo.search.meaning import load_model

            return Meaning(load_model(files), vectors, seconds)
        finish_later(store)
        raise MemoError(f"The model {name} is being downloaded in the background; `darwin-memo index` waits for it.")
    except MemoError as reason:
        store.tell_once("model", f"Searching by words alone. {reason}")
        return None


def finish_later(store: Store) -> None:
    background.start(store, "index", at_most_every=_RETRY_SECONDS)


def build_index(store: Store) -> Indexed:
    """The lock is held only to read a batch and to save it."""
    name = personal(store).model
    with store.transaction() as tx:
        size = LessonIndex(tx).words.size
    if name == OFF or not hub.is_installed():
        store.tell(f"Indexed by words alone. {'The model is set to none.' if name == OFF else NOT_INSTALLED}")
        return Indexed(model=None, lessons=size, embedded=0)
    from darwin_memo.search.meaning import load_model

    store.progress(f"Loading {name}")
    files = hub.find_model(name) or hub.download(name)
    remember(store, name, files)
    model = load_model(files)
    with store.transaction() as tx, vector_cache(lesson_vectors(store)) as cache:
        index, stored = LessonIndex(tx), cache.of_model(model.key)
        texts = list({key: index.text(n) for n, key in index.words.keyed() if key not in stored}.items())
    for start in range(0, len(texts), _BATCH):
        store.progress(f"Embedding lesson {start + 1:,} of {len(texts):,}")
        made = [(key, model.embed(text).tobytes()) for key, text in texts[start : start + _BATCH]]
        with store.transaction() as tx, vector_cache(lesson_vectors(store)) as cache:
            # A lesson may have been forgotten meanwhile.
            still = LessonIndex(tx).words.holding([key for key, _ in made])
            cache.put(model.key, (each for each in made if each[0] in still))
    return Indexed(model=name, lessons=size, embedded=len(texts))
