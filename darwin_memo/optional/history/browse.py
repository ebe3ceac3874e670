"""Looks through this machine's history: by words and meaning, by day, or by id."""

import re

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import calendar_day, one_line
from darwin_memo.optional.history.archive import Archive, Digest, group_by, history_vectors_path, open_archive
from darwin_memo.optional.history.transcripts import Message
from darwin_memo.search.embed import available_meaning
from darwin_memo.search.ranking import check_query, rank
from darwin_memo.search.terms import terms
from darwin_memo.store.folder import Store

_PERIOD = re.compile(r"(19|20)\d\d(-W\d\d|-\d\d(-\d\d)?)?")
_EXCERPT_LENGTH = 300
_MIN_RELEVANCE_WITHOUT_SHARED_WORD = 0.8


class Hit(Message, frozen=True):
    """`excerpt` is the part of the text that matches best."""

    relevance: float
    excerpt: str


class Sitting(Struct, frozen=True, kw_only=True):
    id: str
    conversation: str
    start: str
    end: str
    messages: int
    opening: str


class Day(Struct, frozen=True, kw_only=True):
    day: str
    digest: Digest | None
    sittings: list[Sitting]
    notes: list[Message]


class ShownMessages(Struct, frozen=True, kw_only=True):
    digest: Digest | None
    messages: list[Message]


def search(
    store: Store, text: str, *, since: str | None = None, until: str | None = None, limit: int = 10
) -> list[Hit]:
    check_query(text, limit=limit)
    # `~` sorts after every time of day.
    span = (calendar_day(since) or "", f"{calendar_day(until) or '9999'}~")
    meaning = available_meaning(store, history_vectors_path(store))
    with open_archive(store) as archive:
        in_span = {row for (row,) in archive.db.execute("SELECT n FROM messages WHERE at BETWEEN ? AND ?", span)}
        ranking = rank(
            archive.words, text, allowed=in_span.__contains__, text_of=archive.text, meaning=meaning, limit=limit
        )
        relevant = []
        for row, match in ranking.found.items():
            if match.matched or match.relevance >= _MIN_RELEVANCE_WITHOUT_SHARED_WORD:
                relevant.append((match.relevance, row))
        relevant.sort(reverse=True)
        best = [(archive.message(row), relevance) for relevance, row in relevant[:limit]]
    hits = []
    for message, relevance in best:
        hits.append(Hit(**asdict(message), relevance=relevance, excerpt=_excerpt(message.text, text)))
    return hits


def _excerpt(text: str, query: str) -> str:
    """A part of the text, starting at the sentence that is followed by the most words of the query."""
    wanted = set(terms(query))

    def shared_words(start: int) -> int:
        return len(wanted.intersection(terms(text[start : start + _EXCERPT_LENGTH // 2])))

    starts = [0]
    if len(text) > _EXCERPT_LENGTH:
        starts += [match.end() for match in re.finditer(r"[.!?]\s+|\n+", text)]
    if best_start := max(starts, key=shared_words):
        text = "…" + text[best_start:]
    return one_line(text, _EXCERPT_LENGTH)


def show_day(store: Store, date: str) -> Day:
    chosen = calendar_day(date) or ""
    with open_archive(store) as archive:
        messages = archive.select("at BETWEEN ? AND ?", chosen, f"{chosen}~")
        digest = archive.digest(chosen)
    notes = [message for message in messages if message.role == "note"]
    spoken = [message for message in messages if message.role != "note"]
    by_sitting = group_by(spoken, lambda message: message.sitting)
    sittings = [_sitting(members) for members in by_sitting.values()]
    sittings.sort(key=lambda sitting: (sitting.start, sitting.id))
    return Day(day=chosen, digest=digest, sittings=sittings, notes=notes)


def _sitting(messages: list[Message]) -> Sitting:
    first = messages[0]
    from_user = [message for message in messages if message.role == "user"]
    opening = from_user[0] if from_user else first
    return Sitting(
        id=first.sitting,
        conversation=first.conversation,
        start=first.at,
        end=messages[-1].at,
        messages=len(messages),
        opening=one_line(opening.text, 120),
    )


def show(store: Store, identifier: str) -> ShownMessages:
    """A conversation, a sitting, a message within its sitting, or the summary of a period."""
    with open_archive(store) as archive:
        if _PERIOD.fullmatch(identifier):
            if digest := archive.digest(identifier):
                return ShownMessages(digest=digest, messages=[])
            if "-" in identifier:
                raise MemoError(f"There is no summary of {identifier}. `darwin-memo history digest` makes them.")
        messages = messages_named(archive, identifier)
        if len(messages) == 1:
            messages = archive.select("sitting = ?", messages[0].sitting)
        return ShownMessages(digest=archive.digest(messages[0].conversation), messages=messages)


def messages_named(archive: Archive, prefix: str) -> list[Message]:
    """The messages of the one conversation, sitting or message whose id begins with the prefix."""
    start = prefix.strip().lower()
    column_by_id: dict[str, str] = {}
    if start.isascii() and start.isalnum():
        for column in ("conversation", "sitting", "id"):
            query = f"SELECT DISTINCT {column} FROM messages WHERE {column} BETWEEN ? AND ? LIMIT 2"
            for (identifier,) in archive.db.execute(query, (start, f"{start}~")):
                column_by_id[identifier] = column
    if not column_by_id:
        raise MemoError(f"Nothing in the history has the id {prefix[:40]!r}. Find one with `history search` or `day`.")
    if len(column_by_id) > 1:
        raise MemoError(f"The id {prefix!r} is ambiguous in the history. Give more of it.")
    identifier, column = column_by_id.popitem()
    return archive.select(f"{column} = ?", identifier)
