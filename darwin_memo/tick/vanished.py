"""Finds the identifiers that the project's code once had, and has no more."""

import json
import os
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from darwin_memo.base import text
from darwin_memo.cues.index import ending, identifiers, is_code, is_prose
from darwin_memo.cues.matching import among, holders
from darwin_memo.evaluation.installers.manifest import table
from darwin_memo.store.folder import Store

# JOINED gone_names:
# Finds the identifiers that the project's code once had, and has no more.

_COMMITS = 5000


class Deletion(NamedTuple):
    commit: str
    time: int


def gone_names(
    store: Store, names: Collection[str], revision: str, since: int, deleted_files: Callable[[], Collection[str]]
) -> dict[str, Deletion]:
    """Each with the commit that took out the last of it. A changelog or a rule file does not keep a name alive."""
    commit = store.git.commit(revision) if names else None
    files = store.git.tree(commit, without=store.root.name) if commit else {}
    if not commit:
        return {}

    def missing(wanted: Collection[str], counts: Callable[[str], bool]) -> set[str]:
        blobs = [entry.object for path, entry in files.items() if counts(path)]
        return set(wanted) - holders(store.git, blobs, wanted, 0).keys()

    absent = missing(set(names) - identifiers(files), is_code)
    if not absent:
        return {}
    code = filter(is_code, (*files, *deleted_files()))
    kinds = sorted({f"*{ending(path) or os.path.basename(path)}" for path in code})
    deleted = _deletions(store, absent, commit, since, kinds) if kinds else {}
    # Last, since data can be far larger than the code.
    return {name: deleted[name] for name in missing(deleted, lambda path: _is_data(path))}


def _is_data(path: str) -> bool:
    """Settings and fixtures, and scripts without an ending."""
    if not is_prose(path):
        return not is_code(path)
    return not (ending(path) or path.rpartition("/")[2].isupper() or path.endswith("rules"))


def _deletions(store: Store, names: set[str], commit: str, since: int, kinds: list[str]) -> dict[str, Deletion]:
    """Git's own search for a pattern takes several times as long as reading every removed line."""
    options = ["--first-parent", "--diff-merges=first-parent", "--patch", "--unified=0", "--no-renames", "--no-color"]
    options += ["--no-ext-diff", "--no-textconv", "--no-show-signature", "--format=%x01%H %ct", f"--max-age={since}"]
    oldest = store.git.commit(f"{commit}~{_COMMITS}")
    log = store.git.ask("log", *options, f"{oldest}..{commit}" if oldest else commit, "--", *kinds) or ""
    found: dict[str, Deletion] = {}
    wanted = {name.encode() for name in names}
    for entry in f"\n{log}".split("\n\x01")[1:]:
        header, *lines = entry.split("\n")
        identifier, time = header.split()
        removed = (line for line in lines if line.startswith("-") and not line.startswith("--- a/"))
        for name in among(wanted, "\n".join(removed).encode(errors="replace")):
            found.setdefault(name, Deletion(identifier, int(time)))
    return found


# JOINED runners:
# The targets, scripts and extras that a text tells people to use, and whether a project's file defines them.

_CODE = re.compile(r"(?ms)^[ \t]*(```|~~~)[^\n]*\n(?P<block>.*?)(?:^[ \t]*\1|\Z)|`(?P<span>[^`\n]+)`")
_COMMENT = re.compile(r"(?m)(^|[ \t])#.*")
_NAME = r"\w[\w:./-]*"
_NAMES = rf"{_NAME}(?:,{_NAME})*"
_START = r"(?:^|&& |; |\$ | run |uvx )"
_OPTIONS = r"(?: +-[Cf] \S+| +-j ?\d+| +-\S+| +\w+=\S+)*"


class Runner(NamedTuple):
    """`use` finds names in a command, and `shown` words one. A file of its `files` `defines` a name for certain.

    If it only `may_define` one, that is no reason to call the name gone.
    """

    shown: str
    use: str
    files: tuple[str, ...]
    defines: Callable[[str, str], bool]
    may_define: Callable[[str, str], bool]


class Use(NamedTuple):
    runner: Runner
    name: str

    def __str__(self) -> str:
        return self.runner.shown.format(self.name)


def uses(text: str, *, bare: bool = False) -> Iterator[Use]:
    """Only code counts, since `make` and `just` are also words. With `bare`, any program may be a project's script."""
    runners = (*_RUNNERS, _BARE_SCRIPT) if bare else _RUNNERS
    for code in _CODE.finditer(text):
        for line in _COMMENT.sub("", code["block"] or code["span"] or "").splitlines():
            for runner in runners:
                for names in re.findall(runner.use, line.strip()):
                    yield from (Use(runner, name) for name in re.split(r"[, ]+", names.strip()) if name)


def _mentions(content: str, name: str) -> bool:
    word = re.sub(r"\\?[-_]", "[-_]", re.escape(name))
    return bool(re.search(rf"(?i)(?<![\w-]){word}(?![\w-])", _COMMENT.sub("", content)))


def _make_targets(content: str) -> list[str]:
    lines = re.findall(r"(?m)^([^\s#:=][^#:=\n]*):(?![:]?=)", content.replace("\\\n", " "))
    return " ".join(lines).split()


def _make_may_define(content: str, name: str) -> bool:
    """By a pattern, a variable or an included file, which may lie in a submodule or be fetched."""
    if re.search(r"(?m)^-?include (?!\S*\.env)|\$\(eval ", content):
        return True
    patterns = (re.sub(r"%|\$[({].*[)}]?", "*", target) for target in _make_targets(content))
    return any(_matches_target(pattern, name, content) for pattern in patterns)


def _matches_target(pattern: str, name: str, content: str) -> bool:
    if pattern == "*":
        return bool(re.search(r"(?m)^%:|\$\((wildcard|shell) ", content)) or bool(
            re.search(rf"(?m)^\w+ *[:?+]?=.*\b{re.escape(name)}\b", content.replace("\\\n", " "))
        )
    return pattern == ".DEFAULT" or fnmatchcase(name, pattern)


def _just_defines(content: str, name: str) -> bool:
    word = re.escape(name)
    return bool(re.search(rf"(?m)^(@?{word}(?: [^:\n]*)?:(?!=)|(alias|mod\??) {word}\b)", content))


def _npm_may_define(content: str, name: str) -> bool:
    """Yarn and pnpm also run the programs of dependencies."""
    package = json.loads(content)
    return any(name in needed for part in ("dependencies", "devDependencies") for needed in table(package, part))


def _tox_defines(content: str, name: str) -> bool:
    return bool(re.search(rf"(?m)^\[(testenv:|(tool\.tox\.)?env\.\"?){re.escape(name)}\"?\]", content))


def _tox_may_define(content: str, name: str) -> bool:
    """An environment can be put together from factors, and those for Python's versions need no mention."""
    if re.search(r"(?m)^\[(project|build-system|tool\.\w+)[.\]]", content):
        content = repr(table(tomllib.loads(content), "tool", "tox"))
    words = _COMMENT.sub("", content).replace("-", " ")
    return all(re.fullmatch(r"(py|pypy)?[\d.]*t?", factor) or _mentions(words, factor) for factor in name.split("-"))


def _nox_defines(content: str, name: str) -> bool:
    word = re.escape(name)
    return bool(re.search(rf"(?m)^def {word}\(\s*(session|s)\b|session\([^)]*name=[\"']{word}[\"']", content))


def _nox_may_define(content: str, name: str) -> bool:
    return bool(re.search(rf"name=(f[\"']|[^\"'\s])|def {re.escape(name.replace('-', '_'))}\(", content))


def _has_key(*places: tuple[str, ...]) -> Callable[[str, str], bool]:
    def defines(content: str, name: str) -> bool:
        manifest = tomllib.loads(content)
        return any(_plain(key) == _plain(name) for place in places for key in table(manifest, *place))

    return defines


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _defines_extra(content: str, name: str) -> bool:
    if listed := re.search(r"(?ms)^\[options\.extras_require\](.*?)(?:^\[|\Z)", content):
        return bool(re.search(rf"(?m)^{re.escape(name)} *=", listed[1]))
    if "setup(" in content:
        return "extras_require" in content and bool(re.search(rf"[\"']{re.escape(name)}[\"'] *[:\]]", content))
    return _has_key(("project", "optional-dependencies"), ("tool", "poetry", "extras"))(content, name)


def _may_define_extra(content: str, name: str) -> bool:
    is_computed = re.search(r"dynamic *= *\[[^\]]*optional-dependencies|extras_require *= *[^\s{]", content)
    return bool(is_computed) or ("extras_require" in content and _mentions(content, name))


_PYPROJECT = ("pyproject.toml",)
_RUNNERS = (
    Runner(
        "make {}",
        rf"{_START}make{_OPTIONS}((?: +{_NAME}(?!\S))+)",
        ("Makefile", "makefile", "GNUmakefile", "*.mk"),
        lambda content, name: name in _make_targets(content),
        _make_may_define,
    ),
    Runner(
        "just {}",
        rf"{_START}just +({_NAME})(?!\S)",
        ("justfile", "Justfile", ".justfile", "*.just"),
        _just_defines,
        lambda content, name: bool(re.search(r"(?m)^(import|set fallback)", content)),
    ),
    Runner(
        "npm run {}",
        rf"{_START}(?:(?:npm|pnpm|yarn|bun) run(?:-script)?|npm(?= test)"
        rf"|(?:pnpm|yarn)(?! (?:install|add|audit|publish|pack|version|update|upgrade|link)\b)) +({_NAME})(?!\S)",
        ("package.json",),
        lambda content, name: name in table(json.loads(content), "scripts"),
        _npm_may_define,
    ),
    Runner(
        "tox -e {}",
        rf"\btox\b[^;&|]*? -e ?({_NAMES})(?!\S)",
        ("tox.ini", "tox.toml", "setup.cfg", *_PYPROJECT),
        _tox_defines,
        _tox_may_define,
    ),
    Runner(
        "nox -s {}",
        rf"\bnox\b[^;&|]*? (?:-[rR]?s|--sessions?) ({_NAME})",
        ("noxfile.py",),
        _nox_defines,
        _nox_may_define,
    ),
    Runner(
        ".[{}]",
        r"(?:\binstall\b[^;&|]*?[ \"']\.\[|\b(?:uv|poetry) [^;&|]*?--extras?[ =])([\w.-]+(?:, ?[\w.-]+)*)",
        ("setup.cfg", "setup.py", *_PYPROJECT),
        _defines_extra,
        _may_define_extra,
    ),
    Runner(
        "--group {}",
        r"\b(?:uv (?:sync|run)|pip install)[^;&|]*?--group[ =]([\w.-]+)",
        _PYPROJECT,
        _has_key(("dependency-groups",)),
        lambda content, name: name == "dev",
    ),
    Runner(
        "run {}",
        r"\b(?:uv|poetry|pdm) run (?:--frozen |--locked )?(\w[\w-]*)(?!\S)",
        _PYPROJECT,
        _has_key(("project", "scripts"), ("tool", "poetry", "scripts")),
        _mentions,
    ),
)
_BARE_SCRIPT = _RUNNERS[-1]._replace(shown="{}", use=r"(?:^|&& |; |\| |\$ )(\w[\w-]*)(?!\S)")


# JOINED gone_commands:
# Finds the targets, scripts and extras that the project once defined, and defines no more.

_COMMITS_GONE_COMMANDS = 1000


def gone_commands(
    store: Store, wanted: Collection[Use], revision: str, deleted_files: Callable[[], Collection[str]]
) -> dict[Use, Deletion]:
    """Each with the commit that took it out. What the project never defined may be another project's, and is left."""
    commit = store.git.commit(revision) if wanted else None
    if not commit:
        return {}
    tree = store.git.tree(commit, without=store.root.name)

    @cache
    def present(runner: Runner) -> dict[str, str]:
        paths = _files_of(runner, tree)
        return dict(zip(paths, _contents(store, [tree[path].object for path in paths]), strict=True))

    @cache
    def past(runner: Runner) -> list[tuple[Deletion, str, str]]:
        paths = _files_of(runner, {*tree, *deleted_files()})
        return list(_replaced_versions(store, paths, commit)) if paths else []

    gone = {}
    for use in wanted:
        runner, name = use
        if any(_says(runner.defines, content, name) for content in present(runner).values()):
            continue
        for deletion, folder, content in past(runner):
            if name in content and _says(runner.defines, content, name):
                beside = [now for path, now in present(runner).items() if posixpath.dirname(path) in (folder, "")]
                if not any(_says(runner.may_define, now, name, unreadable=True) for now in beside):
                    gone[use] = deletion
                break
    return gone


def could_run(use: Use, files: Collection[str], read: Callable[[str], str]) -> bool:
    """Whether one of these files defines it, or may."""
    runner, name = use
    contents = map(read, _files_of(runner, files))
    return any(
        _says(runner.defines, content, name) or _says(runner.may_define, content, name, unreadable=True)
        for content in contents
    )


def _files_of(runner: Runner, paths: Collection[str]) -> list[str]:
    return [path for path in paths if any(fnmatchcase(posixpath.basename(path), name) for name in runner.files)]


def _says(judge: Callable[[str, str], bool], content: str, name: str, *, unreadable: bool = False) -> bool:
    try:
        return judge(content, name)
    except (ValueError, RecursionError):
        return unreadable


def _replaced_versions(store: Store, paths: list[str], commit: str) -> Iterator[tuple[Deletion, str, str]]:
    """The commits that changed one of these files, the latest first, each with its folder and what it said."""
    options = ("--first-parent", "--diff-merges=first-parent", "--diff-filter=MD", "--no-renames", "--relative")
    listing = (
        "--raw",
        "--no-abbrev",
        "--no-show-signature",
        "--format=%H %ct",
        f"--max-count={_COMMITS_GONE_COMMANDS}",
    )
    log = store.git.ask("log", *options, *listing, commit, "--", *(f":(literal){path}" for path in paths))
    versions, blobs = [], []
    for line in filter(None, (log or "").split("\n")):
        if not line.startswith(":"):
            deletion = Deletion(line.split()[0], int(line.split()[1]))
            continue
        details, path = line.split("\t", 1)
        versions.append((deletion, posixpath.dirname(path)))
        blobs.append(details.split()[2])
    for (deletion, folder), content in zip(versions, _contents(store, blobs), strict=True):
        yield deletion, folder, content


def _contents(store: Store, blobs: list[str]) -> list[str]:
    return [text.decode(data or b"", "replace") for data in store.git.read(*blobs)]
