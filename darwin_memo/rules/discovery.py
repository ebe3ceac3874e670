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
from darwin_memo.rules.rule_files import MARKDOWN, TEXT_ENDINGS, globs_of_rule_file, without_rendered_block

_CODE_OR_COMMENT = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,}).*?^[ \t]*\1|<!--.*?-->")
_MENTION = re.compile(
    r"\]\(<?(?:mdc:)?(?P<link>[^()\s#>]+)[^()]*\)|^\[[^\]]+\]: *(?P<defined>[^\s#]+)|`@?(?P<quoted>[^`\s]+)`"
    r"|(?<![^\s(*])@(?P<include>[\w.~/-]*\w)|(?<![\w./\[-])(?P<bare>[\w./-]+\.mdc?)\b"
)
_READ_THIS = re.compile(r"(?i)\b(?:read|follow|conform|obey|adhere|consult|check|see|refer)\b")
_RULE_PATH = re.compile(r"(?i)agents?[_-]|[_./-](?:ai|claude|cursor)[_/-]|rules|guidelines|conventions|standards|style")
_NOT_RULES = re.compile(r"(?i)(?:^|/)(?:readme|changelog|changes|license|skill)\b[^/]*$|/skills/")
IGNORED = "git ignores it, and lessons are committed. To share it all the same, import it by name"

# What a mention does with a file: clients load it along, agents are told to read it, or it is only reported as unread.
_Use = Literal["include", "follow", "list"]


class RuleFile(NamedTuple):
    """`name` is the real file's path from the project's folder, and `paths` come from what led to it.

    `loaded_as` names the rule files with which a client loads it: itself, links to it, and those that say `@name`.
    It is empty for a file that agents are only told to read.
    """

    name: str
    text: str
    paths: tuple[str, ...] | None
    loaded_as: tuple[str, ...]

    def globs(self) -> tuple[str, ...]:
        return tuple(globs_of_rule_file(self.text, self.name, self.paths))


class Unread(Struct, frozen=True):
    """A file that a rule file points to, and that was not imported."""

    file: str
    named_in: str
    reason: str


class Discovered(NamedTuple):
    files: list[RuleFile]
    unread: list[Unread]
    broken: dict[str, MemoError]


def is_ignored(project: Path, name: str) -> bool:
    """Whether git ignores a real path: in the project, or in the submodule that holds it."""
    if Git(project).ask("check-ignore", "--", f"./{name}"):
        return True
    file = project / name
    in_submodule = any((project / folder / ".git").exists() for folder in Path(name).parents[:-1])
    return in_submodule and file.parent.is_dir() and bool(Git(file.parent).ask("check-ignore", "--", f"./{file.name}"))


def rule_files_in(project: Path, folder: Path) -> list[str]:
    """The rule files in a folder, by their paths from `project`, which is a real path."""
    names = [os.path.relpath(file, project) for file in unignored_files(folder)]
    return [name for name in names if RULE_FILE.fullmatch(name) and os.path.lexists(project / name)]


def unignored_files(folder: Path) -> list[Path]:
    """The files in a folder that git does not ignore, with those behind a link to a folder of rules."""
    listing = Git(folder).ask("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if listing is None:
        names = {str(path.relative_to(folder)) for path in folder.rglob("*")}
    else:
        names = set(listing.split("\0")) - {""}
    files = []
    for name in sorted(names):
        path = folder / name
        is_rule_folder = name.endswith(("rules", ".claude", ".cursor", "instructions")) and path.is_dir()
        if not is_rule_folder:
            files.append(path)
        elif path.is_symlink():
            files += sorted(path.rglob("*"))
        else:
            files += unignored_files(path)
    return files


def discover(project: Path, names: Iterable[str]) -> Discovered:
    """Reads these files of the project and what they lead to, each once. They never lead to a file that git ignores."""
    files: dict[str, RuleFile] = {}
    unread: dict[str, Unread] = {}
    broken: dict[str, MemoError] = {}
    named = dict.fromkeys(names)
    queue: list[tuple[str, RuleFile | None, _Use]] = [(name, None, "include") for name in named]
    for name, parent, use in queue:  # The queue grows meanwhile.
        named_in = parent.name if parent else name
        real_name = _real_name(project, name)
        if real_name is None or not (project / real_name).is_file():
            reason = "it is not there" if real_name else "it leads out of the project"
            unread.setdefault(name, Unread(name, named_in, reason))
            continue
        earlier = files.get(real_name)
        if not earlier and real_name not in named and is_ignored(project, real_name):
            unread.setdefault(real_name, Unread(real_name, named_in, IGNORED))
            continue
        try:
            text = earlier.text if earlier else read_rule_text(project / real_name)
        except MemoError as error:
            broken[real_name] = error
            continue

        paths = None
        if parent is None:
            if real_name != name:  # The link's own place says what the file speaks for.
                paths = tuple(globs_of_rule_file(text, name))
        elif not RULE_FILE.fullmatch(real_name):
            paths = parent.globs()
        elif earlier:  # A rule file says itself what it speaks for, whichever file leads to it.
            paths = earlier.paths
        file = RuleFile(real_name, text, paths, _loaded_as(name, parent, use))
        if earlier:
            file = _combined(earlier, file)
        if file == earlier:
            continue
        files[real_name] = file
        for target, target_use in _mentions(project, file):
            if target_use == "list":
                unread.setdefault(target, Unread(target, real_name, "it does not look like a file of rules"))
            else:
                queue.append((target, file, target_use))
    never_read = [entry for entry in unread.values() if entry.file not in files]
    return Discovered(list(files.values()), never_read, broken)


def _real_name(project: Path, name: str) -> str | None:
    """The name with its links resolved. None if it leads out of the project, or into git's own folder."""
    if name.startswith("~/"):
        return None
    real = Path(os.path.realpath(project / name))
    if not real.is_relative_to(project) or ".git" in real.relative_to(project).parts:
        return None
    return str(real.relative_to(project))


def _loaded_as(name: str, parent: RuleFile | None, use: _Use) -> tuple[str, ...]:
    if parent is None and RULE_FILE.fullmatch(name):
        return (name,)
    if parent and use == "include":
        return parent.loaded_as
    return ()


def _combined(earlier: RuleFile, later: RuleFile) -> RuleFile:
    """A file that was reached in two ways speaks for the paths of both, and is loaded in both."""
    earlier_globs = earlier.globs()
    later_globs = later.globs()
    both: tuple[str, ...] = ()  # The whole project.
    if earlier_globs and later_globs:
        both = tuple(dict.fromkeys(earlier_globs + later_globs))
    paths = earlier.paths if both == earlier_globs else both
    return earlier._replace(paths=paths, loaded_as=tuple(dict.fromkeys(earlier.loaded_as + later.loaded_as)))


def _mentions(project: Path, file: RuleFile) -> Iterator[tuple[str, _Use]]:
    """The files that a rule file names outside its code blocks, each with what is to be done with it."""
    folder = os.path.dirname(file.name)
    for paragraph in re.split(r"\n\s*\n", _CODE_OR_COMMENT.sub("", without_rendered_block(file.text))):
        for mention in _MENTION.finditer(paragraph):
            written = unquote(mention[mention.lastgroup or 0])
            if "://" in written or "\0" in written or len(written) > 250:
                continue
            from_folder = os.path.normpath(os.path.join(folder, written.lstrip("/")))
            from_top = os.path.normpath(written.lstrip("/"))
            existing = [name for name in (from_folder, from_top) if os.path.isfile(project / name)]
            if mention["include"]:
                is_text = written.lower().endswith(TEXT_ENDINGS)
                if existing:
                    holds_rules = is_text and not _NOT_RULES.search(existing[0])
                    yield existing[0], "include" if holds_rules else "list"
                elif is_text:  # It will be reported as missing, or as outside the project.
                    missing = from_top if written.startswith("~") else from_folder
                    yield missing, "include"
            elif existing and written.lower().endswith(MARKDOWN):
                use = _use_of_reference(file, existing[0], paragraph, is_link=bool(mention["link"]))
                if use:
                    yield existing[0], use


def _use_of_reference(file: RuleFile, target: str, paragraph: str, is_link: bool) -> _Use | None:
    """A page is followed if agents are told to read it and its path speaks of rules, or from an index beside it."""
    must_read = _READ_THIS.search(paragraph)
    if _NOT_RULES.search(target):
        return "list" if must_read else None
    if must_read and _RULE_PATH.search(f"/{target}"):
        return "follow"
    folder = os.path.dirname(file.name)
    is_index = file.paths is not None and not RULE_FILE.fullmatch(file.name) and _RULE_PATH.search(f"/{folder}/")
    if is_link and is_index and target.startswith(f"{folder}/"):
        return "follow"
    if (must_read or is_link) and not RULE_FILE.fullmatch(target):
        return "list"
    return None
