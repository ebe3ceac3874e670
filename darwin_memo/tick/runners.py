"""The targets, scripts and extras that a text tells people to use, and whether a project's file defines them."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from darwin_memo.tasks.evaluation.installers.manifest import table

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
