"""Finds a project's rule files, and the files that they lead to by `@path`, by a symbolic link or by a link."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.lessons.lineage import RULE_FILE
from darwin_memo.rules.formats import read_rule_text
from darwin_memo.rules.rule_files import MARKDOWN, own_text, scope

_CODE = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,}).*?^[ \t]*\1|<!--.*?-->")
_MENTION = re.compile(
    r"\]\(<?(?:mdc:)?(?P<link>[^()\s#>]+)[^()]*\)|^\[[^\]]+\]: *(?P<defined>[^\s#]+)|`@?(?P<quoted>[^`\s]+)`"
    r"|(?<![^\s(*])@(?P<include>[\w.~/-]*\w)|(?<![\w./\[-])(?P<bare>[\w./-]+\.mdc?)\b"
)
_READ_THIS = re.compile(r"(?i)\b(?:read|follow|conform|obey|adhere|consult|check|see|refer)\b")
_GUIDANCE = re.compile(r"(?i)agents?[_-]|[_./-](?:ai|claude|cursor)[_/-]|rules|guidelines|conventions|standards|style")
_NOT_RULES = re.compile(r"(?i)(?:^|/)(?:readme|changelog|changes|license|skill)\b[^/]*$|/skills/")
IGNORED = "git ignores it, and lessons are committed. To share it all the same, import it by name"


class RuleFile(NamedTuple):
    """`name` is the real file's path from the project's folder, and `paths` are what it speaks for.

    `loaded_as` names the rule files with which a client loads it: itself, links to it, and those that say `@name`.
    It is empty for a file that agents are only told to read.
    """

    name: str
    text: str
    paths: tuple[str, ...] | None
    loaded_as: tuple[str, ...]


class Unread(Struct, frozen=True):
    """A file that a rule file points to, and that was not imported."""

    file: str
    named_in: str
    reason: str


class Found(NamedTuple):
    files: list[RuleFile]
    unread: list[Unread]
    broken: dict[str, MemoError]


def listed(folder: Path) -> list[Path]:
    """The files in a folder that git does not ignore, with those behind a link to a folder of rules."""
    answer = Git(folder).ask("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    names = answer.split("\0") if answer is not None else (str(each.relative_to(folder)) for each in folder.rglob("*"))
    files = []
    for name in sorted(set(filter(None, names))):
        if name.endswith(("rules", ".claude", ".cursor", "instructions")) and (folder / name).is_dir():
            is_link = (folder / name).is_symlink()
            files += sorted((folder / name).rglob("*")) if is_link else listed(folder / name)
        else:
            files.append(folder / name)
    return files


def is_ignored(project: Path, name: str) -> bool:
    """Whether git ignores a real path: in the project, or in the submodule that holds it."""
    if Git(project).ask("check-ignore", "--", f"./{name}"):
        return True
    file = project / name
    in_submodule = any((project / folder / ".git").exists() for folder in Path(name).parents[:-1])
    return in_submodule and file.parent.is_dir() and bool(Git(file.parent).ask("check-ignore", "--", f"./{file.name}"))


def rule_files_in(project: Path, folder: Path | None = None) -> list[str]:
    """By their paths from the project's folder, which is a real path."""
    names = (os.path.relpath(file, project) for file in listed(folder or project))
    return [name for name in names if RULE_FILE.fullmatch(name) and os.path.lexists(project / name)]


def discover(project: Path, names: Iterable[str]) -> Found:
    """Read these files of the project and what they lead to, each once. They never lead to a file that git ignores."""
    files: dict[str, RuleFile] = {}
    unread: dict[str, Unread] = {}
    broken: dict[str, MemoError] = {}
    named = dict.fromkeys(names)
    queue: list[tuple[str, RuleFile | None, bool]] = [(name, None, True) for name in named]
    for name, parent, loaded in queue:
        real = None if name.startswith("~/") else _inside(project, project / name)
        if real is None or not (project / real).is_file():
            why = "it is not there" if real else "it leads out of the project"
            unread.setdefault(name, Unread(name, parent.name if parent else name, why))
            continue
        known = files.get(real)
        if not known and real not in named and is_ignored(project, real):
            unread.setdefault(real, Unread(real, parent.name if parent else name, IGNORED))
            continue
        try:
            text = known.text if known else read_rule_text(project / real)
        except MemoError as error:
            broken[real] = error
            continue
        if parent and RULE_FILE.fullmatch(real):  # It says itself what it speaks for.
            paths = known.paths if known else None
        else:
            paths = _paths(parent) if parent else None if real == name else tuple(scope(text, name))
        loaded_as = (parent.loaded_as if parent else (name,) if RULE_FILE.fullmatch(name) else ()) if loaded else ()
        file = RuleFile(real, text, paths, loaded_as)
        if known:
            wider = _wider(_paths(known), _paths(file))
            paths = known.paths if wider == _paths(known) else wider
            file = known._replace(paths=paths, loaded_as=tuple(dict.fromkeys(known.loaded_as + loaded_as)))
        if file != known:
            files[real] = file
            for target, how in _mentions(project, file):
                if how in ("include", "follow"):
                    queue.append((target, file, how == "include"))
                else:
                    unread.setdefault(target, Unread(target, real, "it does not look like a file of rules"))
    return Found(list(files.values()), [each for name, each in unread.items() if name not in files], broken)


def _paths(file: RuleFile) -> tuple[str, ...]:
    return tuple(scope(file.text, file.name, file.paths))


def _wider(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one + other)) if one and other else ()


def _inside(project: Path, path: Path) -> str | None:
    real = Path(os.path.realpath(path))
    inside = real.is_relative_to(project) and ".git" not in real.relative_to(project).parts
    return str(real.relative_to(project)) if inside else None


def _mentions(project: Path, file: RuleFile) -> Iterator[tuple[str, Literal["include", "follow", "list"]]]:
    """A link is followed if agents are told to read it and its path speaks of rules, or from an index beside it."""
    folder = os.path.dirname(file.name)
    is_index = bool(folder) and file.paths is not None and not RULE_FILE.fullmatch(file.name)
    for paragraph in re.split(r"\n\s*\n", _CODE.sub("", own_text(file.text))):
        for mention in _MENTION.finditer(paragraph):
            written, included = unquote(mention[mention.lastgroup or 0]), mention.lastgroup == "include"
            if "://" in written or "\0" in written or len(written) > 250:
                continue
            is_text = written.lower().endswith(MARKDOWN) or (included and written.lower().endswith((".txt", "rules")))
            places = [os.path.normpath(os.path.join(start, written.lstrip("/"))) for start in (folder, "")]
            target = next((place for place in places if os.path.isfile(project / place)), None)
            told = bool(_READ_THIS.search(paragraph))
            if target is None or (not is_text and not included):
                if included and is_text:
                    yield places[1] if written.startswith("~") else places[0], "include"
            elif not is_text or _NOT_RULES.search(target):
                if included or told:
                    yield target, "list"
            elif included:
                yield target, "include"
            elif (told and _GUIDANCE.search(f"/{target}")) or (is_index and _is_beside(target, folder, mention)):
                yield target, "follow"
            elif (told or mention["link"]) and not RULE_FILE.fullmatch(target):
                yield target, "list"


def _is_beside(target: str, folder: str, mention: re.Match[str]) -> bool:
    return bool(mention["link"] and _GUIDANCE.search(f"/{folder}/")) and target.startswith(f"{folder}/")
