"""Bring conversations and notes into this machine's history, summarise them, and erase them again."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from darwin_memo.base.dates import calendar_day
from darwin_memo.base.errors import MemoError
from darwin_memo.base.user_text import TEXT_LIMIT, clean
from darwin_memo.history import digests
from darwin_memo.history.archive import history_vectors, opened
from darwin_memo.history.browse import messages_named
from darwin_memo.history.notes import Note, notes, write_note
from darwin_memo.history.places import transcripts_of
from darwin_memo.history.reading import read_transcript
from darwin_memo.llm import Writer
from darwin_memo.search.embed import meaning_at_hand
from darwin_memo.store.folder import Store
from darwin_memo.store.kept import work_trees
from darwin_memo.store.personal import personal
from darwin_memo.store.vectors import vector_cache

_DIGEST_LIMIT = 2400


class Ingested(Struct, kw_only=True):
    """`added` and `known` count messages, and `skipped` the lines that hold none, such as tool output."""

    files: int = 0
    added: int = 0
    known: int = 0
    skipped: int = 0


class Digested(Struct, frozen=True, kw_only=True):
    """`pending` summaries are left for the next run, by the budget or by a failure."""

    made: list[digests.Digest]
    pending: int


class Erased(Struct, frozen=True, kw_only=True):
    messages: int
    notice: str = "The clients' own transcripts are untouched, and these messages will not be read from them again."


def ingest(store: Store, paths: Sequence[Path] = ()) -> Ingested:
    """A folder stands for the JSON Lines files below it, and no path at all for this project's transcripts."""
    files = [file for path in paths for file in (sorted(path.rglob("*.jsonl")) if path.is_dir() else [path])]
    result = Ingested()
    for file in files if paths else transcripts_of(work_trees(store.git)):
        store.progress(f"Reading {file.name}")
        read = read_transcript(store, file)
        if read.skipped and not read.added + read.known and file in paths:
            store.tell(
                f"No message in the new lines of {file}. We read Claude Code, Codex, Gemini and {{role, text, at}}."
            )
        result.files += 1
        result.added += read.added
        result.known += read.known
        result.skipped += read.skipped
    if result.added:
        _embed(store)
    return result


def _embed(store: Store) -> None:
    """In turns of a few seconds, between which a search can take the lock."""
    meaning = meaning_at_hand(store, history_vectors(store))
    if meaning is None:
        return
    from darwin_memo.search.meaning import Space

    left = None
    while True:
        with opened(store) as archive:
            space = Space(archive.words, meaning.model, meaning.vectors)
            if len(space.missing) in (0, left):
                return
            left = len(space.missing)
            store.progress(f"Embedding, with {left:,} messages to go")
            space.fill((), archive.text, 5)


def note(store: Store, text: str) -> Note:
    cleaned = clean(text, "note", TEXT_LIMIT)
    if cleaned is None:
        raise MemoError("The note is empty. Say what you noticed.")
    return write_note(store, cleaned, origin="user")


def digest(store: Store) -> Digested:
    """The lock is not held while the program writes."""
    if not personal(store).llm_command:
        raise MemoError("Summaries need a language model. Name one with: darwin-memo personal llm_command 'PROGRAM'")
    writer = Writer(store)
    made: list[digests.Digest] = []
    tried = set()
    while True:
        with opened(store) as archive:
            jobs = digests.due(archive)
        job = next((each for each in jobs if each.parts and each.period not in tried), None)
        if job is None or not writer.available:
            return Digested(made=made, pending=len(jobs))
        tried.add(job.period)
        request = f"Summarise this {job.level} of work on a code repository: what was done, decided and learned."
        if summary := writer.ask(request, job.parts, _DIGEST_LIMIT):
            with opened(store) as archive:
                if job in digests.due(archive):  # Unless some of it was forgotten meanwhile.
                    digests.save(archive, job, summary)
                    made.append(digests.Digest(job.period, job.level, summary))


def forget(store: Store, identifier: str | None = None, *, day: str | None = None, everything: bool = False) -> Erased:
    """Erase messages with their index entries, vectors, and the summaries and drafts that were made from them."""
    if [identifier is not None, day is not None, everything].count(True) != 1:
        raise MemoError("Say what to forget, in one way: an id, --day DATE or --all.")
    with opened(store) as archive:
        if identifier is not None:
            messages = messages_named(archive, identifier)
        else:
            messages = archive.select("at LIKE ?", f"{calendar_day(day) or ''}%")
        erased = {message.id for message in messages}
        for message in messages:
            if message.role == "note":
                notes(store).delete(message.id)
        for draft in store.drafts:
            if not erased.isdisjoint(draft.evidence):
                store.drafts.put(draft.id, draft.blanked())
        digests.drop(archive, messages)
        archive.erase(sorted(erased))
        with vector_cache(history_vectors(store)) as cache:
            cache.keep_only({key for _, key in archive.words.keyed()})
    return Erased(messages=len(erased))
