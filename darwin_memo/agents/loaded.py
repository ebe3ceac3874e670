"""The rules that a client has given the model by itself. When unsure, a rule counts as not given."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from darwin_memo.agents.clients.protocol import Client, Rules
from darwin_memo.base.globs import matcher
from darwin_memo.base.text import unix_lines
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.lessons.lineage import GENERATOR_SOURCE, spelled, stands_in
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_FILE_LIMIT = 1 << 20
_FENCED = r"^[ \t]*(?P<fence>`{3,}|~{3,}).*?(?:^[ \t]*(?P=fence)|\Z)"
_FENCED_OR_COMMENT = re.compile(rf"(?P<code>{_FENCED})|^[ \t]*<!--.*?(?:-->\n?|\Z)", re.DOTALL | re.MULTILINE)
_NOT_PROSE = re.compile(rf"{_FENCED}|<!--.*?(?:-->|\Z)|`[^`]*`|^(?: {{4}}|\t)[^\n]*", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<!\S)@([^\s\0]{1,250})")
_RENDERED = re.compile(r"^- \[(\w{8})\] ", re.MULTILINE)
_EVERY_FILE = {"**", "**/*"}


def already_loaded(
    store: Store, client: Client, *, agent_type: str | None = None, read: Sequence[str] = ()
) -> Callable[[Lesson], bool]:
    """Tells whether the model has a lesson's rule, whole, from the file that it came from. See `loaded_texts`."""
    return rules_in(loaded_texts(store, client, agent_type=agent_type, read=read))


def rules_in(texts: dict[str, str]) -> Callable[[Lesson], bool]:
    """As `already_loaded`, for what `loaded_texts` gave."""

    @cache
    def words_of(file: str) -> str:
        return spelled(texts[file])

    def is_loaded(lesson: Lesson) -> bool:
        if GENERATOR_SOURCE.fullmatch(lesson.source or ""):
            return any(stands_in(lesson.text, words_of(file)) for file in texts)
        return lesson.source in texts and stands_in(lesson.text, words_of(lesson.source))

    return is_loaded


def replaced_for(store: Store, client: Client) -> Callable[[Lesson], bool]:
    """Tells whether the client passes over a lesson's file for one beside it, as Codex does for AGENTS.override.md."""
    rules = cache(lambda: client.rules(str(store.project)))

    @cache
    def is_passed_over(file: str) -> bool:
        path = store.project / file
        if not rules().one_a_folder or path.name not in rules().files:
            return False
        return _files_in(rules(), path.parent, rules().files) not in ([], [path])

    return lambda lesson: bool(lesson.rule and lesson.source and is_passed_over(lesson.source))


def rendered_in(tx: Transaction, texts: dict[str, str]) -> dict[str, LessonView]:
    """The active lessons that stand in a rendered block of these texts, whole and as they would be served now.

    It goes by the entries, since a client may drop the block's markers or cut off its end.
    """
    whole = "\n".join(texts.values())
    named = set(_RENDERED.findall(whole))
    if not named:
        return {}
    from darwin_memo.lessons.prompt import block_entry

    viewer, rendered = Viewer(tx), {}
    for account in tx.state.accounts.values():
        if short(account.id) in named and account.status == "active":
            lesson = viewer.lesson(account.id)
            if block_entry(lesson) in whole:
                rendered[lesson.id] = lesson
    return rendered


def would_load(store: Store, client: Client, path: Path) -> bool:
    """Whether the client reads this file at the start, or will once it is written."""
    rules, real = client.rules(str(store.project)), os.path.realpath(path)
    reached = [store.project / name for name in rules.files]
    for name, text in loaded_texts(store, client).items():
        reached.append(store.project / name)
        if name.endswith(rules.importing):
            reached += [(store.project / name).parent / target for target in _imports(text)]
    return real in map(os.path.realpath, reached)


def loaded_texts(
    store: Store, client: Client, *, agent_type: str | None = None, read: Sequence[str] = ()
) -> dict[str, str]:
    """What the model gets of each rule file, by its path from the project's folder. A link is there under both names.

    `read` are the project's files that the model has opened with the client's own read tool, and not in a shell.
    """
    if agent_type and not client.gives_rules_to(agent_type):
        return {}
    project = store.project.resolve()
    rules, folders = client.rules(str(project)), _down_to(project)
    texts: dict[str, str] = {}
    room = rules.room
    waiting = [(path, 0) for path in _rule_files(rules, folders, read)]
    for path, hops in waiting:
        real = Path(os.path.realpath(path))
        name = os.path.relpath(path, project)
        # A client asks before it follows an import out of the project.
        if name in texts or not _is_readable(real, project if hops else folders[0]) or _is_excluded(rules, path):
            continue
        with real.open("rb") as file:
            contents = file.read(_FILE_LIMIT)[:room]
        if room is not None:
            room -= len(contents)
        text = _as_given(rules, name, unix_lines(contents.decode("utf-8-sig", "replace")), read)
        if not text:
            continue
        texts[name] = text
        texts.setdefault(os.path.relpath(real, project), text)
        if hops < rules.hops and (hops or name.endswith(rules.importing)):
            waiting += [(real.parent / target, hops + 1) for target in _imports(text)]
    return texts


def _down_to(project: Path) -> list[Path]:
    """The folders from the top of the repository to the project. A hook has no time to ask git."""
    folders: list[Path] = []
    for folder in (project, *project.parents):
        folders.insert(0, folder)
        if os.path.lexists(folder / ".git"):
            return folders
    return [project]


def _rule_files(rules: Rules, folders: list[Path], read: Sequence[str]) -> Iterator[Path]:
    *above, project = folders
    for folder in above:
        yield from _files_in(rules, folder, rules.above)
    yield from _files_in(rules, project, rules.files)
    reached = {folder for file in read for folder in Path(file).parents[:-1]}
    for folder in sorted(reached):
        yield from _files_in(rules, project / folder, rules.below)


def _files_in(rules: Rules, folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    files: list[Path] = []
    for pattern in patterns:
        inner, is_glob, name = pattern.partition("/**/")
        if is_glob:
            files += sorted((folder / inner).rglob(name))
        elif os.path.isfile(folder / pattern):
            files.append(folder / pattern)
    return files[:1] if rules.one_a_folder else files


def _is_readable(path: Path, within: Path) -> bool:
    return path.is_relative_to(within) and os.path.isfile(path) and os.access(path, os.R_OK)


def _is_excluded(rules: Rules, path: Path) -> bool:
    return any(fnmatchcase(os.path.normpath(path), pattern) for pattern in rules.excluded)


def _as_given(rules: Rules, name: str, text: str, read: Sequence[str]) -> str:
    """The text that reaches the model. It is empty if the file's front matter keeps it for other work."""
    front: dict[str, list[str]] = {}
    if text.startswith("---"):
        from darwin_memo.rules.rule_files import patterns, split_front_matter

        fields, text = split_front_matter(text)
        front = {key: patterns(values) for key, values in fields.items()}
    if not _applies(rules, name, front, read):
        return ""
    if rules.hides_comments:
        return _FENCED_OR_COMMENT.sub(lambda found: found["code"] or "", text)
    return text


def _applies(rules: Rules, name: str, front: dict[str, list[str]], read: Sequence[str]) -> bool:
    if name.endswith(".mdc"):
        return front.get("alwaysapply") == ["true"]
    if name.endswith(".instructions.md") and ".github/instructions/" in name:
        return not _EVERY_FILE.isdisjoint(front.get("applyto", ())) and "excludeagent" not in front
    if "paths" in front and ".claude/rules/" in name:
        return rules.follows_paths and any(map(matcher(front["paths"]), read))
    return True


def _imports(text: str) -> list[str]:
    """What follows each `@` that begins a word, outside code and comments."""
    return _IMPORT.findall(_NOT_PROSE.sub("`", text)) if "@" in text else []
