"""Recognises a commit that only makes up for a command that was not run, such as "Ran cog" or "Fix mypy errors"."""

import re
from collections.abc import Iterable, Sequence

from darwin_memo.learn.ci_steps import Step, program

_FILLERS = frozenset(
    """a again against all and another applied apply applying appease auto autofix autofixes automatic build change
    changes check checks chore ci code com complaint complaints doc docs error errors failing failure failures few file
    files fix fixed fixes fixing fixup for forgot from happy hook hooks in issue issues it last latest make minor more
    of on oops output pass per please problem problems py ran re readme refs regenerate regenerated remaining rerun
    resolve run running satisfy skip small some test tests the to up using via violation violations warning warnings
    with bun cargo just nox npm npx pnpm poetry tox uv yarn""".split()
)
_PROSE_FORMATTERS = frozenset("prettier oxfmt dprint mdformat".split())
_FORMATTERS = _PROSE_FORMATTERS.union("black ruff-format fmt gofmt gofumpt rustfmt biome yapf clang-format".split())
_LINTERS = frozenset("ruff flake8 pylint eslint oxlint biome clippy golangci-lint rubocop".split())
_TYPE_CHECKERS = frozenset("mypy pyright tsc tsgo ty".split())
CODE_CHECKERS = (_FORMATTERS | _LINTERS | _TYPE_CHECKERS | {"isort"}) - _PROSE_FORMATTERS
CHECKERS = CODE_CHECKERS | _PROSE_FORMATTERS | {"pre-commit", "codespell"}
# These words stand for whichever of the tools a project has.
_KINDS = {
    **dict.fromkeys("format formatted formatter formatting fmt reformat style".split(), _FORMATTERS),
    **dict.fromkeys("lint lints linter linters linting".split(), _LINTERS),
    **dict.fromkeys("mypy pyright typecheck".split(), _TYPE_CHECKERS),
}


def tools_of(commands: Iterable[str]) -> set[str]:
    """The names by which people speak of the programs in these commands."""
    names = set()
    for command in commands:
        name = "ruff-format" if "ruff format" in command else program(command).removesuffix("-check")
        names.add(name)
    return names - _FILLERS


def forgotten_tools(subject: str, steps: Sequence[Step]) -> set[str]:
    """The tools that a subject names, if it says nothing but that they were run or satisfied."""
    known = {tool for step in steps for tool in tools_of(step.inner)}
    plain = re.sub(r"pre.?commit", "pre-commit", subject[:200].lower())
    plain = re.sub(r"ruff[ -]format\w*", "ruff-format", re.sub(r"^(style|\w+\([^)]*\))!?:", "", plain))
    tools = set()
    for word in re.findall(r"[^\W\d_][\w-]*", plain):
        if word in known:
            tools.add(word)
        elif known.intersection(_KINDS.get(word, ())):
            tools |= known & _KINDS[word]
        elif word not in _FILLERS:
            return set()
    return tools
