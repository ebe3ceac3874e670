"""Works out which rule files a client loads by itself, so that their rules are not served a second time.

When unsure, a rule counts as not loaded.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from darwin_memo.agents.clients.protocol import Client, RuleLoading
from darwin_memo.base.globs import matcher
from darwin_memo.base.text import unix_lines
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.lessons.lineage import GENERATOR_SOURCE, appears_in, spaced_words
from darwin_memo.lessons.views import LessonView, Viewer
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction

_MAX_FILE_BYTES = 1 << 20
_FENCED = r"^[ \t]*(?P<fence>`{3,}|~{3,}).*?(?:^[ \t]*(?P=fence)|\Z)"
_FENCED_OR_COMMENT = re.compile(rf"(?P<code>{_FENCED})|^[ \t]*<!--.*?(?:-->\n?|\Z)", re.DOTALL | re.MULTILINE)
_NOT_PROSE = re.compile(rf"{_FENCED}|<!--.*?(?:-->|\Z)|`[^`]*`|^(?: {{4}}|\t)[^\n]*", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<!\S)@([^\s\0]{1,250})")
_RENDERED_ID = re.compile(r"^- \[(\w{8})\] ", re.MULTILINE)
_EVERY_FILE = {"**", "**/*"}


def loaded_texts(
    store: Store, client: Client, *, agent_type: str | None = None, read: Sequence[str] = ()
) -> dict[str, str]:
    """What the model gets of each rule file, by its path from the project's folder. A link is there under both names.

    `read` are the project's files that the model has opened with the client's own read tool, and not in a shell.
    """
    if agent_type and not client.gives_rules_to(agent_type):
        return {}
    project = store.project.resolve()
    rules = client.rules(str(project))
    folders = _folders_down_to(project)
    texts: dict[str, str] = {}
    room = rules.room
    queue = deque((path, 0) for path in _rule_files(rules, folders, read))
    while queue:
        path, import_depth = queue.popleft()
        is_imported = import_depth > 0
        real_path = Path(os.path.realpath(path))
        name = os.path.relpath(path, project)
        # A client asks before it follows an import out of the project.
        boundary = project if is_imported else folders[0]
        if name in texts or not _is_readable(real_path, boundary) or _is_excluded(rules, path):
            continue
        with real_path.open("rb") as file:
            contents = file.read(_MAX_FILE_BYTES)[:room]
        if room is not None:
            room -= len(contents)
        text = _text_for_model(rules, name, contents, read)
        if not text:
            continue
        texts[name] = text
        texts.setdefault(os.path.relpath(real_path, project), text)
        may_import = is_imported or name.endswith(rules.importing_files)
        if may_import and import_depth < rules.max_import_depth:
            for target in _imports(text):
                queue.append((real_path.parent / target, import_depth + 1))
    return texts


def loaded_rule_test(texts: dict[str, str]) -> Callable[[Lesson], bool]:
    """A test of whether these `loaded_texts` have a lesson's rule, whole, in the file that it came from."""

    @cache
    def words_of(file: str) -> str:
        return spaced_words(texts[file])

    def is_loaded(lesson: Lesson) -> bool:
        if GENERATOR_SOURCE.fullmatch(lesson.source or ""):
            return any(appears_in(lesson.text, words_of(file)) for file in texts)
        return lesson.source in texts and appears_in(lesson.text, words_of(lesson.source))

    return is_loaded


def replaced_rule_test(store: Store, client: Client) -> Callable[[Lesson], bool]:
    """A test of whether the client skips a lesson's file for one beside it, as Codex does for AGENTS.override.md."""

    @cache
    def client_rules() -> RuleLoading:
        return client.rules(str(store.project))

    @cache
    def is_skipped(file: str) -> bool:
        rules = client_rules()
        path = store.project / file
        if not rules.one_per_folder or path.name not in rules.files:
            return False
        loaded_files = _files_in(rules, path.parent, rules.files)
        return bool(loaded_files) and path not in loaded_files

    def is_replaced(lesson: Lesson) -> bool:
        return bool(lesson.rule and lesson.source and is_skipped(lesson.source))

    return is_replaced


def rendered_lessons(tx: Transaction, texts: dict[str, str]) -> dict[str, LessonView]:
    """The active lessons that stand in a rendered block of these texts, whole and as they would be served now.

    It goes by the entries, since a client may drop the block's markers or cut off its end.
    """
    all_text = "\n".join(texts.values())
    short_ids = set(_RENDERED_ID.findall(all_text))
    if not short_ids:
        return {}
    from darwin_memo.lessons.prompt import block_entry

    viewer = Viewer(tx)
    rendered = {}
    for account in tx.state.accounts.values():
        if short(account.id) in short_ids and account.status == "active":
            lesson = viewer.lesson(account.id)
            if block_entry(lesson) in all_text:
                rendered[lesson.id] = lesson
    return rendered


def would_load(store: Store, client: Client, path: Path) -> bool:
    """Whether the client reads this file at the start, or will once it is written."""
    rules = client.rules(str(store.project))
    files = [store.project / name for name in rules.files]
    for name, text in loaded_texts(store, client).items():
        loaded_file = store.project / name
        files.append(loaded_file)
        if name.endswith(rules.importing_files):
            for target in _imports(text):
                files.append(loaded_file.parent / target)
    real_path = os.path.realpath(path)
    return any(os.path.realpath(file) == real_path for file in files)


def _folders_down_to(project: Path) -> list[Path]:
    """The folders from the top of the repository to the project. A hook has no time to ask git."""
    folders: list[Path] = []
    for folder in (project, *project.parents):
        folders.insert(0, folder)
        if os.path.lexists(folder / ".git"):
            return folders
    return [project]


def _rule_files(rules: RuleLoading, folders: list[Path], read: Sequence[str]) -> Iterator[Path]:
    """The files that the client loads without an import: above the project, in it, and above the files `read`."""
    *folders_above, project = folders
    for folder in folders_above:
        yield from _files_in(rules, folder, rules.files_above)
    yield from _files_in(rules, project, rules.files)
    folders_below: set[Path] = set()
    for file in read:
        folders_below.update(Path(file).parents[:-1])
    for folder in sorted(folders_below):
        yield from _files_in(rules, project / folder, rules.files_below)


def _files_in(rules: RuleLoading, folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    files: list[Path] = []
    for pattern in patterns:
        subfolder, is_glob, name = pattern.partition("/**/")
        if is_glob:
            files += sorted((folder / subfolder).rglob(name))
        elif os.path.isfile(folder / pattern):
            files.append(folder / pattern)
    return files[:1] if rules.one_per_folder else files


def _is_readable(path: Path, boundary: Path) -> bool:
    return path.is_relative_to(boundary) and os.path.isfile(path) and os.access(path, os.R_OK)


def _is_excluded(rules: RuleLoading, path: Path) -> bool:
    return any(fnmatchcase(os.path.normpath(path), pattern) for pattern in rules.excluded)


def _text_for_model(rules: RuleLoading, name: str, contents: bytes, read: Sequence[str]) -> str:
    """The text of a file that reaches the model. It is empty if the file's front matter keeps it for other work."""
    text = unix_lines(contents.decode("utf-8-sig", "replace"))
    front_matter: dict[str, list[str]] = {}
    if text.startswith("---"):
        from darwin_memo.rules.rule_files import split_front_matter, split_globs

        fields, text = split_front_matter(text)
        front_matter = {key: split_globs(values) for key, values in fields.items()}
    if not _applies(rules, name, front_matter, read):
        return ""
    if rules.hides_comments:
        return _FENCED_OR_COMMENT.sub(r"\g<code>", text)
    return text


def _applies(rules: RuleLoading, name: str, front_matter: dict[str, list[str]], read: Sequence[str]) -> bool:
    """Whether a file's front matter lets the client load it now, in Cursor's, Copilot's or Claude Code's format."""
    if name.endswith(".mdc"):
        return front_matter.get("alwaysapply") == ["true"]
    if name.endswith(".instructions.md") and ".github/instructions/" in name:
        is_for_every_file = not _EVERY_FILE.isdisjoint(front_matter.get("applyto", ()))
        return is_for_every_file and "excludeagent" not in front_matter
    if "paths" in front_matter and ".claude/rules/" in name:
        if not rules.follows_paths:
            return False
        matches = matcher(front_matter["paths"])
        return any(matches(file) for file in read)
    return True


def _imports(text: str) -> list[str]:
    """What follows each `@` that begins a word, outside code and comments."""
    if "@" not in text:
        return []
    return _IMPORT.findall(_NOT_PROSE.sub("`", text))
