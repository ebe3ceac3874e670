"""Finds what a project once had and has no more: identifiers in its code, and targets, scripts and extras to run.

The second half of the file tells what each runner's files define, and ends with the table of runners.
"""

import json
import os
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from darwin_memo.base.git import commit_seconds
from darwin_memo.base.text import decode
from darwin_memo.cues.index import file_ending, identifiers, is_code, is_prose
from darwin_memo.cues.matching import count_blobs_holding, names_in_content
from darwin_memo.evaluation.installers.manifest import table
from darwin_memo.store.folder import Store

_MAX_COMMITS_FOR_NAMES = 5000
_MAX_COMMITS_FOR_COMMANDS = 1000
_CODE = re.compile(r"(?ms)^[ \t]*(```|~~~)[^\n]*\n(?P<block>.*?)(?:^[ \t]*\1|\Z)|`(?P<span>[^`\n]+)`")
_COMMENT = re.compile(r"(?m)(^|[ \t])#.*")
_NAME = r"\w[\w:./-]*"
_NAMES = rf"{_NAME}(?:,{_NAME})*"
_COMMAND_START = r"(?:^|&& |; |\$ | run |uvx )"
_MAKE_OPTIONS = r"(?: +-[Cf] \S+| +-j ?\d+| +-\S+| +\w+=\S+)*"
_PYPROJECT = "pyproject.toml"

# Takes the content of a file, and a name.
DefinitionTest = Callable[[str, str], bool]


class Deletion(NamedTuple):
    commit: str
    time: int


class TaskRunner(NamedTuple):
    """A tool, such as make or tox, that runs names which the project's `files` define.

    `pattern` finds the names in a command, and `template` words one for a person. `defines` is certain. If a file only
    `may_define` a name, that is no reason to call the name gone.
    """

    template: str
    pattern: str
    files: tuple[str, ...]
    defines: DefinitionTest
    may_define: DefinitionTest


class Use(NamedTuple):
    """A target, script or extra that a text tells people to use."""

    runner: TaskRunner
    name: str

    def __str__(self) -> str:
        return self.runner.template.format(self.name)


def gone_names(
    store: Store, names: Collection[str], revision: str, since: int, deleted_files: Callable[[], Collection[str]]
) -> dict[str, Deletion]:
    """The names that the code has lost, each with the commit that took out the last of it.

    A changelog or a rule file does not keep a name alive.
    """
    commit = store.git.commit(revision) if names else None
    if not commit:
        return {}
    tree = store.git.tree(commit, without=store.root.name)

    def missing_from(is_searched: Callable[[str], bool], wanted: Collection[str]) -> set[str]:
        blobs = [entry.object for path, entry in tree.items() if is_searched(path)]
        return set(wanted) - count_blobs_holding(store.git, blobs, wanted, 0).keys()

    absent = missing_from(is_code, set(names) - identifiers(tree))
    if not absent:
        return {}
    code_globs = set()
    for path in (*tree, *deleted_files()):
        if is_code(path):
            code_globs.add(f"*{file_ending(path) or os.path.basename(path)}")
    if not code_globs:
        return {}
    deletions = _last_deletions(store, absent, commit, since, sorted(code_globs))
    # Last, since data can be far larger than the code.
    return {name: deletions[name] for name in missing_from(_is_data, deletions)}


def gone_commands(
    store: Store, wanted: Collection[Use], revision: str, deleted_files: Callable[[], Collection[str]]
) -> dict[Use, Deletion]:
    """The commands that the project defines no more, each with the commit that took it out.

    What the project never defined may be another project's, and is left alone.
    """
    commit = store.git.commit(revision) if wanted else None
    if not commit:
        return {}
    tree = store.git.tree(commit, without=store.root.name)

    @cache
    def present_files(runner: TaskRunner) -> dict[str, str]:
        paths = _files_of(runner, tree)
        blobs = [tree[path].object for path in paths]
        return dict(zip(paths, _contents(store, blobs), strict=True))

    @cache
    def past_versions(runner: TaskRunner) -> list[tuple[Deletion, str, str]]:
        paths = _files_of(runner, {*tree, *deleted_files()})
        return list(_replaced_versions(store, paths, commit)) if paths else []

    gone = {}
    for use in wanted:
        files = present_files(use.runner)
        if any(_defines(content, use) for content in files.values()):
            continue
        for deletion, folder, old_content in past_versions(use.runner):
            if use.name in old_content and _defines(old_content, use):
                nearby = [path for path in files if posixpath.dirname(path) in (folder, "")]
                if not any(_may_define(files[path], use) for path in nearby):
                    gone[use] = deletion
                break
    return gone


def commands_in(text: str, *, bare: bool = False) -> Iterator[Use]:
    """The commands that a text names. With `bare`, any program may be a project's script.

    Only what is marked as code counts, since `make` and `just` are also words.
    """
    runners = (*_RUNNERS, _BARE_SCRIPT) if bare else _RUNNERS
    for code in _CODE.finditer(text):
        for line in _COMMENT.sub("", code["block"] or code["span"] or "").splitlines():
            for runner in runners:
                for names in re.findall(runner.pattern, line.strip()):
                    yield from (Use(runner, name) for name in re.split(r"[, ]+", names.strip()) if name)


def could_run(use: Use, files: Collection[str], read: Callable[[str], str]) -> bool:
    """Whether one of these files defines the command, or may."""
    for path in _files_of(use.runner, files):
        content = read(path)
        if _defines(content, use) or _may_define(content, use):
            return True
    return False


def _is_data(path: str) -> bool:
    """Whether it holds settings or fixtures, or is a script without an ending."""
    if not is_prose(path):
        return not is_code(path)
    is_document = file_ending(path) or posixpath.basename(path).isupper() or path.endswith("rules")
    return not is_document


def _last_deletions(store: Store, names: set[str], commit: str, since: int, globs: list[str]) -> dict[str, Deletion]:
    """Finds the last commit that removed a line with each name.

    It reads every removed line, since git's own search for a pattern takes several times as long.
    """
    options = ["--first-parent", "--diff-merges=first-parent", "--patch", "--unified=0", "--no-renames", "--no-color"]
    options += ["--no-ext-diff", "--no-textconv", "--no-show-signature", "--format=%x01%H %ct", f"--max-age={since}"]
    oldest = store.git.commit(f"{commit}~{_MAX_COMMITS_FOR_NAMES}")
    revisions = f"{oldest}..{commit}" if oldest else commit
    log = store.git.ask("log", *options, revisions, "--", *globs) or ""
    deletions: dict[str, Deletion] = {}
    wanted = {name.encode() for name in names}
    for entry in f"\n{log}".split("\n\x01")[1:]:
        header, *lines = entry.split("\n")
        identifier, _, time = header.partition(" ")
        removed = (line for line in lines if line.startswith("-") and not line.startswith("--- a/"))
        for name in names_in_content(wanted, "\n".join(removed).encode(errors="replace")):
            deletions.setdefault(name, Deletion(identifier, commit_seconds(time)))
    return deletions


def _files_of(runner: TaskRunner, paths: Collection[str]) -> list[str]:
    def is_its_file(path: str) -> bool:
        return any(fnmatchcase(posixpath.basename(path), glob) for glob in runner.files)

    return [path for path in paths if is_its_file(path)]


def _replaced_versions(store: Store, paths: list[str], commit: str) -> Iterator[tuple[Deletion, str, str]]:
    """The old versions of these files, the latest first: the commit that replaced each, its folder and its content."""
    options = ["--first-parent", "--diff-merges=first-parent", "--diff-filter=MD", "--no-renames", "--relative"]
    options += ["--raw", "--no-abbrev", "--no-show-signature", "--format=%H %ct"]
    options.append(f"--max-count={_MAX_COMMITS_FOR_COMMANDS}")
    pathspecs = [f":(literal){path}" for path in paths]
    log = store.git.ask("log", *options, commit, "--", *pathspecs) or ""
    versions = []
    blobs = []
    for line in log.split("\n"):
        if not line:
            continue
        if not line.startswith(":"):
            identifier, _, time = line.partition(" ")
            deletion = Deletion(identifier, commit_seconds(time))
        else:
            details, path = line.split("\t", 1)
            versions.append((deletion, posixpath.dirname(path)))
            blobs.append(details.split()[2])
    for (deletion, folder), content in zip(versions, _contents(store, blobs), strict=True):
        yield deletion, folder, content


def _contents(store: Store, blobs: list[str]) -> list[str]:
    return [decode(data or b"", "replace") for data in store.git.read(*blobs)]


def _defines(content: str, use: Use) -> bool:
    try:
        return use.runner.defines(content, use.name)
    except (ValueError, RecursionError):
        return False


def _may_define(content: str, use: Use) -> bool:
    try:
        return use.runner.may_define(content, use.name)
    except (ValueError, RecursionError):  # A file that cannot be parsed may define anything.
        return True


def _mentions(content: str, name: str) -> bool:
    word = re.sub(r"\\?[-_]", "[-_]", re.escape(name))
    return bool(re.search(rf"(?i)(?<![\w-]){word}(?![\w-])", _COMMENT.sub("", content)))


def _make_targets(content: str) -> list[str]:
    lines = re.findall(r"(?m)^([^\s#:=][^#:=\n]*):(?![:]?=)", content.replace("\\\n", " "))
    return " ".join(lines).split()


def _make_may_define(content: str, name: str) -> bool:
    """A target may come from a pattern, a variable, or an included file that lies in a submodule or is fetched."""
    if re.search(r"(?m)^-?include (?!\S*\.env)|\$\(eval ", content):
        return True
    for target in _make_targets(content):
        glob = re.sub(r"%|\$[({].*[)}]?", "*", target)
        if glob == "*":
            is_open_ended = re.search(r"(?m)^%:|\$\((wildcard|shell) ", content)
            in_a_variable = rf"(?m)^\w+ *[:?+]?=.*\b{re.escape(name)}\b"
            if is_open_ended or re.search(in_a_variable, content.replace("\\\n", " ")):
                return True
        elif glob == ".DEFAULT" or fnmatchcase(name, glob):
            return True
    return False


def _just_defines(content: str, name: str) -> bool:
    word = re.escape(name)
    return bool(re.search(rf"(?m)^(@?{word}(?: [^:\n]*)?:(?!=)|(alias|mod\??) {word}\b)", content))


def _npm_may_define(content: str, name: str) -> bool:
    """Yarn and pnpm also run the programs of dependencies."""
    package = json.loads(content)
    dependencies = [*table(package, "dependencies"), *table(package, "devDependencies")]
    return any(name in dependency for dependency in dependencies)


def _tox_defines(content: str, name: str) -> bool:
    return bool(re.search(rf"(?m)^\[(testenv:|(tool\.tox\.)?env\.\"?){re.escape(name)}\"?\]", content))


def _tox_may_define(content: str, name: str) -> bool:
    """An environment can be put together from factors, and those for Python's versions need no mention."""
    if re.search(r"(?m)^\[(project|build-system|tool\.\w+)[.\]]", content):
        content = repr(table(tomllib.loads(content), "tool", "tox"))
    words = _COMMENT.sub("", content).replace("-", " ")
    factors = [factor for factor in name.split("-") if not re.fullmatch(r"(py|pypy)?[\d.]*t?", factor)]
    return all(_mentions(words, factor) for factor in factors)


def _nox_defines(content: str, name: str) -> bool:
    word = re.escape(name)
    return bool(re.search(rf"(?m)^def {word}\(\s*(session|s)\b|session\([^)]*name=[\"']{word}[\"']", content))


def _nox_may_define(content: str, name: str) -> bool:
    return bool(re.search(rf"name=(f[\"']|[^\"'\s])|def {re.escape(name.replace('-', '_'))}\(", content))


def _toml_tables_have(*tables: tuple[str, ...]) -> DefinitionTest:
    """A test of whether one of these tables has the name as a key."""

    def defines(content: str, name: str) -> bool:
        manifest = tomllib.loads(content)
        keys: list[str] = []
        for table_path in tables:
            keys += table(manifest, *table_path)
        return any(_normalized(key) == _normalized(name) for key in keys)

    return defines


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _defines_extra(content: str, name: str) -> bool:
    if section := re.search(r"(?ms)^\[options\.extras_require\](.*?)(?:^\[|\Z)", content):
        return bool(re.search(rf"(?m)^{re.escape(name)} *=", section[1]))
    if "setup(" in content:
        return "extras_require" in content and bool(re.search(rf"[\"']{re.escape(name)}[\"'] *[:\]]", content))
    return _toml_tables_have(("project", "optional-dependencies"), ("tool", "poetry", "extras"))(content, name)


def _may_define_extra(content: str, name: str) -> bool:
    is_computed = re.search(r"dynamic *= *\[[^\]]*optional-dependencies|extras_require *= *[^\s{]", content)
    return bool(is_computed) or ("extras_require" in content and _mentions(content, name))


_RUNNERS = (
    TaskRunner(
        "make {}",
        rf"{_COMMAND_START}make{_MAKE_OPTIONS}((?: +{_NAME}(?!\S))+)",
        ("Makefile", "makefile", "GNUmakefile", "*.mk"),
        lambda content, name: name in _make_targets(content),
        _make_may_define,
    ),
    TaskRunner(
        "just {}",
        rf"{_COMMAND_START}just +({_NAME})(?!\S)",
        ("justfile", "Justfile", ".justfile", "*.just"),
        _just_defines,
        lambda content, name: bool(re.search(r"(?m)^(import|set fallback)", content)),
    ),
    TaskRunner(
        "npm run {}",
        rf"{_COMMAND_START}(?:(?:npm|pnpm|yarn|bun) run(?:-script)?|npm(?= test)"
        rf"|(?:pnpm|yarn)(?! (?:install|add|audit|publish|pack|version|update|upgrade|link)\b)) +({_NAME})(?!\S)",
        ("package.json",),
        lambda content, name: name in table(json.loads(content), "scripts"),
        _npm_may_define,
    ),
    TaskRunner(
        "tox -e {}",
        rf"\btox\b[^;&|]*? -e ?({_NAMES})(?!\S)",
        ("tox.ini", "tox.toml", "setup.cfg", _PYPROJECT),
        _tox_defines,
        _tox_may_define,
    ),
    TaskRunner(
        "nox -s {}",
        rf"\bnox\b[^;&|]*? (?:-[rR]?s|--sessions?) ({_NAME})",
        ("noxfile.py",),
        _nox_defines,
        _nox_may_define,
    ),
    TaskRunner(
        ".[{}]",
        r"(?:\binstall\b[^;&|]*?[ \"']\.\[|\b(?:uv|poetry) [^;&|]*?--extras?[ =])([\w.-]+(?:, ?[\w.-]+)*)",
        ("setup.cfg", "setup.py", _PYPROJECT),
        _defines_extra,
        _may_define_extra,
    ),
    TaskRunner(
        "--group {}",
        r"\b(?:uv (?:sync|run)|pip install)[^;&|]*?--group[ =]([\w.-]+)",
        (_PYPROJECT,),
        _toml_tables_have(("dependency-groups",)),
        lambda content, name: name == "dev",
    ),
    TaskRunner(
        "run {}",
        r"\b(?:uv|poetry|pdm) run (?:--frozen |--locked )?(\w[\w-]*)(?!\S)",
        (_PYPROJECT,),
        _toml_tables_have(("project", "scripts"), ("tool", "poetry", "scripts")),
        _mentions,
    ),
)
_BARE_SCRIPT = _RUNNERS[-1]._replace(template="{}", pattern=r"(?:^|&& |; |\| |\$ )(\w[\w-]*)(?!\S)")
