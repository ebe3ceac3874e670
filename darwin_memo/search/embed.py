"""Get the embedding model and the lessons' vectors ready. A query never waits for either."""

from pathlib import Path

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.search import model_files
from darwin_memo.search.ranking import Meaning
from darwin_memo.search.words import LessonIndex
from darwin_memo.store.database import LESSON_VECTORS, vector_cache
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal

_BATCH_SIZE = 256
_RETRY_SECONDS = 600


class Indexed(Struct, frozen=True, kw_only=True):
    model: str | None
    lessons: int
    embedded: int


def lesson_vectors(store: Store) -> Path:
    return store.root / LESSON_VECTORS


def available_meaning(store: Store, vectors: Path, seconds: float = 2.0) -> Meaning | None:
    """The model, if it can be used right now. Otherwise says why, once."""
    name = personal(store).model
    if name == model_files.OFF:
        return None
    try:
        if not model_files.is_installed():
            raise MemoError(model_files.NOT_INSTALLED)
        if files := model_files.locate(store, name):
            from darwin_memo.search.meaning import load_model

            return Meaning(load_model(files), vectors, seconds)
        index_in_background(store)
        raise MemoError(f"The model {name} is being downloaded in the background; `darwin-memo index` waits for it.")
    except MemoError as reason:
        store.tell_once("model", f"Searching by words alone. {reason}")
        return None


def index_in_background(store: Store) -> None:
    """Run `darwin-memo index` in the background."""
    store.start_in_background("index", at_most_every=_RETRY_SECONDS)


def build_index(store: Store) -> Indexed:
    """Download the model if need be, and embed the lessons that lack a vector. The lock is not held meanwhile."""
    name = personal(store).model
    with store.transaction() as tx:
        size = LessonIndex(tx).words.size
    if name == model_files.OFF or not model_files.is_installed():
        reason = "The model is set to none." if name == model_files.OFF else model_files.NOT_INSTALLED
        store.tell(f"Indexed by words alone. {reason}")
        return Indexed(model=None, lessons=size, embedded=0)
    from darwin_memo.search.meaning import load_model

    store.progress(f"Loading {name}")
    files = model_files.find_model(name) or model_files.download(name)
    model_files.remember(store, name, files)
    model = load_model(files)
    texts = _unembedded_texts(store, model.key)
    for start in range(0, len(texts), _BATCH_SIZE):
        store.progress(f"Embedding lesson {start + 1:,} of {len(texts):,}")
        vectors = {key: model.embed(text).tobytes() for key, text in texts[start : start + _BATCH_SIZE]}
        _save_vectors(store, model.key, vectors)
    return Indexed(model=name, lessons=size, embedded=len(texts))


def _unembedded_texts(store: Store, model_key: int) -> list[tuple[int, str]]:
    """The key and the text of each lesson that has no vector. Lessons with the same text come once."""
    with store.transaction() as tx, vector_cache(lesson_vectors(store)) as cache:
        index = LessonIndex(tx)
        stored = cache.of_model(model_key)
        texts = {key: index.text(number) for number, key in index.words.text_keys() if key not in stored}
    return list(texts.items())


def _save_vectors(store: Store, model_key: int, vectors: dict[int, bytes]) -> None:
    with store.transaction() as tx, vector_cache(lesson_vectors(store)) as cache:
        # A lesson may have been forgotten meanwhile.
        still_indexed = LessonIndex(tx).words.known_keys(vectors)
        rows = [(key, vector) for key, vector in vectors.items() if key in still_indexed]
        cache.put(model_key, rows)
