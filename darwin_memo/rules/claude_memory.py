"""Reads Claude Code's own memory folder: an index, and a file for each memory. Its notes become local drafts."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import LABEL_LIMIT, TEXT_LIMIT, mask
from darwin_memo.base.text import read_json
from darwin_memo.ledger.wording import plain, text_key
from darwin_memo.lessons.draft import Draft, ImportedDraft, make_draft
from darwin_memo.lessons.review import FROM_MEMORY
from darwin_memo.rules.discovery import is_ignored
from darwin_memo.rules.formats import blamed_on, read_rule_text
from darwin_memo.rules.rule_files import description_in, read_rules, split_front_matter, without_rendered_block
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import LocalDraft
from darwin_memo.store.personal import MAX_CLAUDE_PROJECT_NAME_LENGTH, claude_folder, claude_project_name
from darwin_memo.store.transaction import Transaction, new_id, now
from darwin_memo.store.worktrees import work_trees

_MAX_SETTINGS_BYTES = 1 << 20
_INDEX = "MEMORY.md"
_KINDS = {"user": "preference", "feedback": "correction", "project": "fact", "reference": "fact"}
# At any depth, and in front matter that is broken: a note about the user must not pass for another.
_TYPE = re.compile(rf"""(?im)(?:^\s*|[{{,] *)["']?type["']?\s*[:=]\s*["']?({"|".join(_KINDS)})\b""")
_MAX_LINES_FOR_TYPE = 30
_LINK_TO_MEMORY = re.compile(r"\]\((?!\w+://)[^()]+\.md(?:#[^()]*)?\)")
_ABOUT_USER = re.compile(r"(?i)(?:^|› )(?:user(?: preferences| profile)?|personal\b.*|about (?:me|the user))(?: ›|$)")
_ANY_HOME = re.compile(r"(?<![\w./-])(?:/home/|/Users/|[A-Z]:[\\/]+Users[\\/]+)[\w.-]*\w")


class _ClaudeSettings(Struct, rename="camel"):
    auto_memory_directory: str | None = None


class Notes(Struct):
    """The notes of a memory folder. `personal` are the files that speak of the user.

    `hashes` say, by a draft's source and text, which note it is, so that it is known again if reworded or renamed.
    """

    arrivals: list[ImportedDraft] = []
    hashes: dict[tuple[str | None, str], tuple[int, ...]] = {}
    files: list[str] = []
    personal: list[str] = []

    def includes(self, draft: Draft) -> bool:
        return (draft.source, draft.text) in self.hashes


def new_drafts(store: Store, tx: Transaction, notes: Notes, drafts: Iterable[Draft], batch: str) -> list[LocalDraft]:
    """A local draft for each of these notes, unless it waits already, was approved, or was turned down."""
    refused: set[int] = set()
    offered = set()
    for local in store.drafts:
        account = tx.state.follow(local.id)
        if not local.text or (account and account.removed_by in ("reject", "remove")):
            refused.update(local.hashes)
        elif not local.decided or (account and account.removed_by != "undo"):
            offered.add(plain(local.drawn))
    new = []
    for draft in drafts:
        hashes = notes.hashes[draft.source, draft.text]
        if refused.isdisjoint(hashes) and plain(draft.text) not in offered:
            new.append(
                LocalDraft(
                    id=new_id(),
                    at=now(),
                    text=draft.text,
                    drawn=draft.text,
                    evidence=(),
                    kind=draft.kind,
                    origin=draft.origin,
                    when=draft.when,
                    source=draft.source or "",
                    batch=batch,
                    hashes=hashes,
                )
            )
    return new


def memory_folders(store: Store) -> list[Path]:
    """The folders in which Claude Code has notes about this project. It is an error if there is none."""
    candidates = _possible_memory_folders(_project_folders(store))
    folders = [folder for folder in candidates if any(folder.glob("*.md"))]
    if folders:
        return folders
    searched = candidates[0] if candidates else claude_folder()
    raise MemoError(f"Claude Code has no memory of this project in {searched}. If it is elsewhere, name that folder.")


def memory_files(folder: Path) -> list[Path]:
    """A folder's Markdown files, without links, which may lead anywhere."""
    return sorted(file for file in folder.rglob("*.md") if file.is_file() and not file.is_symlink())


def is_memory(store: Store, folder: Path) -> bool:
    """Whether it is a memory folder or lies in one. A copy is known by its index, unless the project shares it."""
    real = folder.resolve()
    for candidate in (real, *real.parents):
        if candidate.match("projects/*/memory") and not _is_shared(store, candidate):
            return True
    return (real / _INDEX).is_file() and not (real / ".git").exists() and not _is_shared(store, real)


def read_memory(store: Store, files: Sequence[Path], with_personal: bool) -> Notes:
    """Makes a held draft of each note in these files. Those about the user are left out, unless `with_personal`."""
    notes = Notes()
    if not files:
        return notes
    folders = _project_folders(store)
    for file in files:
        source = without_rendered_block(read_rule_text(file))
        if file.name == _INDEX:
            source = _without_pointers(source, file.parent)
        name = _without_local_paths(file.name, folders)
        with blamed_on(file):
            drafts = _drafts(_without_local_paths(source, folders), name)
        shared = [note for note in drafts if with_personal or note.kind != "preference"]
        notes.files.append(name)
        if shared != drafts:
            notes.personal.append(name)
        for note in shared:
            notes.arrivals.append(ImportedDraft(note, held=FROM_MEMORY))
            hashes = [text_key(plain(note.text))]
            # Claude Code rewrites a memory in its file, so the file says which it is.
            if name != _INDEX and len(drafts) == 1:
                hashes.append(text_key(name))
            notes.hashes[note.source, note.text] = tuple(hashes)
    return notes


def _possible_memory_folders(folders: Sequence[Path]) -> list[Path]:
    """Where Claude Code would keep its memory of a project that lies in these folders.

    Only a person's own settings can move it: committed ones could point anywhere on a teammate's machine.
    """
    settings_files = [folder / ".claude/settings.local.json" for folder in folders]
    for file in [*settings_files, claude_folder() / "settings.json"]:
        if not file.is_file():
            continue
        try:
            settings = msgspec.json.decode(read_json(file, _MAX_SETTINGS_BYTES), type=_ClaudeSettings)
        except msgspec.DecodeError as error:
            raise MemoError(f"Cannot read {file}: {error}. Mend it, or name the memory's folder.") from None
        if settings.auto_memory_directory:
            return [folders[0] / os.path.expanduser(settings.auto_memory_directory)]
    projects = claude_folder() / "projects"
    places: list[Path] = []
    for name in dict.fromkeys(claude_project_name(folder) for folder in folders):
        if len(name) < MAX_CLAUDE_PROJECT_NAME_LENGTH:
            places.append(projects / name / "memory")
        else:
            places.extend(projects.glob(f"{name}*/memory"))
    return places


def _project_folders(store: Store) -> list[Path]:
    """The project's folder and the repository's, in each work tree, the main one first."""
    depth = len(store.project.relative_to(store.git.top).parts)
    projects = work_trees(store.git)
    repositories = [folder.parents[depth - 1] for folder in projects if depth]
    return [*projects, *repositories]


def _is_shared(store: Store, folder: Path) -> bool:
    """Whether a folder holds the project, or lies in it with an index that git does not ignore."""
    if store.project.is_relative_to(folder):
        return True
    is_inside = folder.is_relative_to(store.project)
    return is_inside and not is_ignored(store.project, str(folder.relative_to(store.project) / _INDEX))


def _without_pointers(index: str, folder: Path) -> str:
    """The index without the lines that only sum up a memory's file."""
    names = [file.name for file in memory_files(folder)]
    lines = []
    for line in index.splitlines():
        if not _LINK_TO_MEMORY.search(line) and not any(name in line for name in names):
            lines.append(line)
    return "\n".join(lines)


def _without_local_paths(text: str, project_folders: Sequence[Path]) -> str:
    """The text with paths into the project made relative, and without the name of any home folder."""
    for folder in sorted(project_folders, key=lambda folder: -len(str(folder))):
        path_start = rf"{re.escape(str(folder))}(?:/(?=[\w.])|(?![\w-]))"
        text = re.sub(path_start, lambda match: "" if match[0].endswith("/") else ".", text)
        text = text.replace(claude_project_name(folder), "PROJECT")
    for folder, name in ((claude_folder(), "~/.claude"), (Path.home(), "~")):
        if folder.name and folder.is_absolute():
            text = re.sub(rf"(?<![\w.-]){re.escape(str(folder))}(?![\w-])", name, text)
            text = text.replace(f"{claude_project_name(folder)}-", "HOME-")
    return _ANY_HOME.sub("~", text)


def _drafts(file_text: str, name: str) -> list[Draft]:
    """A memory with front matter is one note. The index, and any other file, is cut up as a rule file is."""
    front_matter, body = split_front_matter(file_text)
    kind = _kind_of(file_text, name)
    source = f"Claude Code's memory ({name})"
    description = mask(description_in(front_matter))[:LABEL_LIMIT]
    text = body.strip()
    if name != _INDEX and front_matter and len(text) <= TEXT_LIMIT:
        if text:
            return [make_draft(text, when=description, kind=kind, origin="agent", source=source)]
        if description:
            return [make_draft(description, kind=kind, origin="agent", source=source)]
        return []
    drafts = []
    for rule in read_rules(body, _INDEX):
        rule_kind = "preference" if _ABOUT_USER.search(rule.when or "") else kind
        drafts.append(
            make_draft(rule.text, when=rule.when or description, kind=rule_kind, origin="agent", source=source)
        )
    return drafts


def _kind_of(file_text: str, name: str) -> str:
    """The kind of lesson for a memory's `type`, or else for the start of its file's name."""
    if name == _INDEX:
        return "fact"
    if declared := _TYPE.search("\n".join(file_text.splitlines()[:_MAX_LINES_FOR_TYPE])):
        return _KINDS.get(declared[1].lower(), "fact")
    return _KINDS.get(re.split(r"[_.]", name)[0], "fact")
