"""Where the words of a lesson that is being forgotten have spread."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.history.archive import has_history, opened
from darwin_memo.history.notes import all_notes
from darwin_memo.ledger.records import Decision, Lesson, Tick, short
from darwin_memo.ledger.wording import plain
from darwin_memo.lessons.render import USUAL_FILES, marked_files, withdraw
from darwin_memo.lessons.views import LessonView
from darwin_memo.store.folder import Store
from darwin_memo.store.scan import remains
from darwin_memo.store.transaction import Transaction

# What stands in an event in place of an erased reason or note.
FORGOTTEN = "[forgotten]"
_PHRASE = 60
_SHORTEST = 24
_CLAUSES = 20


class Leftover(Struct, frozen=True):
    """`id` is a record's or a message's id, or a file's path. `advice` says what became of it, or what to do."""

    kind: Literal["lesson", "decision", "tick", "file", "note", "message"]
    id: str
    erased: bool
    advice: str


def in_records(store: Store, tx: Transaction, lessons: Sequence[Lesson], spared: Collection[str]) -> list[Leftover]:
    """Called once the lessons are erased. `spared` are their copies that a person chose to keep."""
    ids, phrases = {lesson.id for lesson in lessons}, phrases_of([lesson.text for lesson in lessons])
    wordings = {plain(lesson.text) for lesson in lessons}
    # A later version of a copy may say something else altogether.
    copies = {each.id for each in tx.every(Lesson) if not each.replaces or plain(each.text) in wordings} & {*spared}
    leftovers = [
        Leftover("lesson", each.id, True, "A version or proposal that was made from it. Erased with it.")
        for each in lessons[1:]
        if ids & {each.replaces, *(each.derived or ())}
    ]
    for other in tx.every(Lesson):
        if other.id in copies:
            why = "A copy that you kept"
        elif ids.intersection(other.derived or ()):
            why = "It took over its paths, cues and evidence"
        elif any(phrase in other.text.lower() for phrase in phrases):
            why = "It has some of the same words"
        else:
            continue
        advice = f"{why}. Erase it with: darwin-memo forget {short(other.id)}"
        leftovers.append(Leftover("lesson", other.id, False, advice))
    leftovers += _in_ticks(tx, ids)
    leftovers += [
        Leftover(
            "file", f"{store.root.name}/{path}", False, "A damaged record holds the same words. Mend or forget it."
        )
        for path in tx.faults()
        if any(map(remains(store.root / path).lower().__contains__, phrases))
    ]
    return leftovers + [
        Leftover(
            "decision",
            each.id,
            False,
            f"The note on its `{each.action}` stays. Erase it with: darwin-memo forget {short(each.id)}",
        )
        for each in tx.every(Decision)
        if each.note not in (None, "", FORGOTTEN) and each.lesson in ids
    ]


def _in_ticks(tx: Transaction, lessons: set[str]) -> Iterator[Leftover]:
    """Erasing these takes other lessons' names along and changes what an anchor covers, so a person decides."""
    for tick in tx.every(Tick):
        held = []
        if any(citation.lesson in lessons and (citation.gone or citation.moved) for citation in tick.cited):
            held.append("names from it that had gone or moved")
        findings = [finding for change in tick.accepted or () for finding in (change.caught | change.overruled).items()]
        if any(lesson in lessons and place != FORGOTTEN for lesson, place in findings):
            held.append("the places of its check's findings")
        if held:
            advice = f"Its record holds {', and '.join(held)}. Erase them with: darwin-memo forget {short(tick.id)}"
            yield Leftover("tick", tick.id, False, advice)


def in_files(store: Store, lessons: Sequence[LessonView]) -> Iterator[Leftover]:
    """A block that we rendered loses the lessons. Anything else in the work tree is the user's to edit."""
    phrases = phrases_of([lesson.text for lesson in lessons])
    for name in dict.fromkeys([*marked_files(store), *USUAL_FILES]):
        try:
            if withdraw(store, store.project / name, lessons):
                yield Leftover("file", name, True, "Taken out of the rendered block.")
        except MemoError as error:
            store.tell(str(error))
    for name in holding(store, phrases) if phrases else ():
        yield Leftover("file", name, False, "It holds the same words. Edit it by hand.")


def in_trials(store: Store, lessons: Sequence[Lesson]) -> Iterator[Leftover]:
    """An agent may repeat what it was served."""
    phrases = phrases_of([lesson.text for lesson in lessons])
    for log in (store.root / "local").glob("trials/*/*.log"):
        if log.resolve() == log and any(map(log.read_text(errors="replace").lower().__contains__, phrases)):
            log.unlink()
            yield Leftover(
                "file", str(log.relative_to(store.project)), True, "A trial's log held its words, and was deleted."
            )


def in_history(store: Store, lessons: Sequence[Lesson]) -> list[Leftover]:
    ids = {lesson.id for lesson in lessons}
    found = {note.id: "note" for note in all_notes(store) if not ids.isdisjoint(note.lessons)}
    if has_history(store) or (store.kept / "notes").exists():
        try:
            with opened(store) as archive:
                for phrase in phrases_of([lesson.text for lesson in lessons]):
                    found |= {each.id: each.role for each in archive.select("instr(lower(text), ?)", phrase)}
        except MemoError as error:
            store.tell(f"The history was not searched. {error}")
    advice = "On this machine only. Erase it with: darwin-memo history forget"
    return [
        Leftover("note" if role == "note" else "message", each, False, f"{advice} {short(each)}")
        for each, role in found.items()
    ]


def phrases_of(texts: Sequence[str]) -> list[str]:
    """Clauses in lower case that read the same in JSON and Markdown, and are long enough to mean something."""
    found: set[str] = set()
    for text in texts:
        clauses = [each.strip(" .") for each in re.split(r"""[\x00-\x1f"\\@<]|[,.;:] """, text.lower())]
        longest = sorted(clauses, key=len, reverse=True)[:_CLAUSES]
        found.update(each[:_PHRASE] for each in longest if len(each) >= min(_SHORTEST, max(12, len(longest[0]))))
    return sorted(found)


def holding(store: Store, phrases: Sequence[str], commit: str | None = None) -> list[str]:
    """Files of the work tree, or as COMMIT:PATH.

    The phrases go in on stdin, where other users of this machine cannot list them.
    """
    where = ("--", ".", f":(exclude){store.root.name}")
    found = store.git.call(
        "grep", "-zliIF", "-f", "-", commit or "--untracked", *where, feed="\n".join(phrases).encode()
    )
    return [name for name in found.stdout.decode(errors="replace").split("\0") if name]
