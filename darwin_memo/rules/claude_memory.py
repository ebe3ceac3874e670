"""Reads Claude Code's own memory folder: an index, and a file for each memory. All of it is held for review."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import LABEL_LIMIT, TEXT_LIMIT, mask
from darwin_memo.ledger.records import Lesson
from darwin_memo.ledger.wording import text_key
from darwin_memo.lessons.draft import Arrival, Draft, draft
from darwin_memo.optional.history.transcripts import claude_folder, claude_memory_places, claude_name
from darwin_memo.rules.discovery import is_ignored
from darwin_memo.rules.formats import blamed_on, read_rule_text
from darwin_memo.rules.rule_files import own_text, read_rules
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.worktrees import work_trees

# JOINED claude_memory:
# Reads Claude Code's own memory folder: an index, and a file for each memory. All of it is held for review.

_INDEX = "MEMORY.md"
_HELD = "it came from Claude Code's personal memory"
_KINDS = {"user": "preference", "feedback": "correction", "project": "fact", "reference": "fact"}
# At any depth, and in front matter that is broken: a note about the user must not pass for another.
_TYPE = re.compile(rf"""(?im)(?:^\s*|[{{,] *)["']?type["']?\s*[:=]\s*["']?({"|".join(_KINDS)})\b""")
_HEAD_LINES = 30
_LINK = re.compile(r"\]\((?!\w+://)[^()]+\.md(?:#[^()]*)?\)")
_ABOUT_USER = re.compile(r"(?i)(?:^|› )(?:user(?: preferences| profile)?|personal\b.*|about (?:me|the user))(?: ›|$)")
_ANY_HOME = re.compile(r"(?<![\w./-])(?:/home/|/Users/|[A-Z]:[\\/]+Users[\\/]+)[\w.-]*\w")


class Notes(Struct):
    """`keys` tell, by source and text, which note a draft is. `personal` are the files that speak of the user."""

    arrivals: list[Arrival] = []
    keys: dict[tuple[str | None, str], str] = {}
    files: list[str] = []
    personal: list[str] = []


def memory_folders(store: Store) -> list[Path]:
    """This project's, of which there is at least one."""
    places = claude_memory_places(_project_folders(store))
    if found := [place for place in places if any(place.glob("*.md"))]:
        return found
    looked = places[0] if places else claude_folder()
    raise MemoError(f"Claude Code has no memory of this project in {looked}. If it is elsewhere, name that folder.")


def memory_files(folder: Path) -> list[Path]:
    """Without links, which may lead anywhere."""
    return sorted(file for file in folder.rglob("*.md") if file.is_file() and not file.is_symlink())


def is_memory(store: Store, folder: Path) -> bool:
    """Whether it is a memory folder or lies in one. A copy is known by its index, unless the project shares it."""
    real = folder.resolve()
    if any(place.match("projects/*/memory") for place in (real, *real.parents) if not _is_shared(store, place)):
        return True
    return (real / _INDEX).is_file() and not (real / ".git").exists() and not _is_shared(store, real)


def read_memory(store: Store, files: Sequence[Path], with_personal: bool) -> Notes:
    notes = Notes()
    folders = _project_folders(store) if files else []
    for file in files:
        source = own_text(read_rule_text(file))
        if file.name == _INDEX:
            source = _without_pointers(source, file.parent)
        name = _without_machine(file.name, folders)
        with blamed_on(file):
            drafts = _drafts(_without_machine(source, folders), name)
        shared = [note for note in drafts if with_personal or note.kind != "preference"]
        notes.files.append(name)
        if shared != drafts:
            notes.personal.append(name)
        for note in shared:
            notes.arrivals.append(Arrival(note, held=_HELD))
            # Claude Code rewrites a memory in its file, so the file says which it is.
            is_whole_file = name != _INDEX and len(drafts) == 1
            notes.keys[note.source, note.text] = name if is_whole_file else note.text
    return notes


def _without_pointers(index: str, folder: Path) -> str:
    """Without the lines that only sum up a memory's file."""
    names = [file.name for file in memory_files(folder)]
    lines = (line for line in index.splitlines() if not _LINK.search(line))
    return "\n".join(line for line in lines if not any(name in line for name in names))


def _drafts(source: str, name: str) -> list[Draft]:
    from darwin_memo.rules.rule_files import split_front_matter

    front, body = split_front_matter(source)
    named = _TYPE.search("\n".join(source.splitlines()[:_HEAD_LINES]))
    sort = named[1].lower() if named else re.split(r"[_.]", name)[0]
    kind, origin = _KINDS.get(sort, "fact"), f"Claude Code's memory ({name})"
    description = mask(" ".join(" ".join(front.get("description", ())).split()))[:LABEL_LIMIT]
    if name == _INDEX:
        kind = "fact"
    elif front and len(text := body.strip()) <= TEXT_LIMIT:
        if not text and not description:
            return []
        return [draft(text or description, when=text and description, kind=kind, origin="agent", source=origin)]
    drafts = []
    for rule in read_rules(body, _INDEX):
        own_kind = "preference" if _ABOUT_USER.search(rule.when or "") else kind
        drafts.append(draft(rule.text, when=rule.when or description, kind=own_kind, origin="agent", source=origin))
    return drafts


def _project_folders(store: Store) -> list[Path]:
    """The project's folder and the repository's, in each work tree, the main one first."""
    depth = len(store.project.relative_to(store.git.top).parts)
    folders = work_trees(store.git)
    return [*folders, *(folder.parents[depth - 1] for folder in folders if depth)]


def _is_shared(store: Store, folder: Path) -> bool:
    if store.project.is_relative_to(folder):
        return True
    inside = folder.is_relative_to(store.project)
    return inside and not is_ignored(store.project, str(folder.relative_to(store.project) / _INDEX))


def _without_machine(text: str, folders: Sequence[Path]) -> str:
    """With paths into the project made relative, and no home folder's name."""
    for folder in sorted(folders, key=lambda folder: -len(str(folder))):
        text = re.sub(rf"{re.escape(str(folder))}(?:/(?=[\w.])|(?![\w-]))", _relative, text)
        text = text.replace(claude_name(folder), "PROJECT")
    for folder, name in ((claude_folder(), "~/.claude"), (Path.home(), "~")):
        if folder.name and folder.is_absolute():
            text = re.sub(rf"(?<![\w.-]){re.escape(str(folder))}(?![\w-])", name, text)
            text = text.replace(f"{claude_name(folder)}-", "HOME-")
    return _ANY_HOME.sub("~", text)


def _relative(folder: re.Match[str]) -> str:
    return "" if folder[0].endswith("/") else "."


# JOINED offers:
# Which lesson each private note became, so that one that was rejected or erased is not offered again.
#
# This stays on the machine, since a note's key would give away what `forget` has erased.


class Offers:
    def __init__(self, store: Store, tx: Transaction, keys: Mapping[tuple[str | None, str], str]) -> None:
        """`keys` name the notes of this import, by their drafts' source and text."""
        self._keys = {note: text_key(key) for note, key in keys.items()}
        self._offered = JsonDir(store.kept, "offered", int, store.tell)
        self._refused: set[int] = set()
        if keys:
            forgotten = tx.forgotten()
            for lesson, key in self._offered.items():
                account = tx.state.follow(lesson)
                if lesson in forgotten or (account and account.removed_by in ("reject", "remove")):
                    self._refused.add(key)

    def has(self, draft: Draft) -> bool:
        return (draft.source, draft.text) in self._keys

    def was_refused(self, draft: Draft) -> bool:
        return self._keys.get((draft.source, draft.text)) in self._refused

    def note(self, lessons: Iterable[Lesson]) -> None:
        for lesson in lessons:
            if key := self._keys.get((lesson.source, lesson.text)):
                self._offered.put(lesson.id, key)
