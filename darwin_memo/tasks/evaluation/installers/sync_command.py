"""Reads a project's own `uv sync`, `uv run`, `poetry install` or `pdm install`."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from darwin_memo.tasks.evaluation.installers.manifest import Manifest
from darwin_memo.tasks.evaluation.installers.needs import ALL, Needs
from darwin_memo.tasks.evaluation.installers.options import UNKNOWN, Argument, read_arguments
from darwin_memo.tasks.evaluation.installers.pip_command import add_pip

_SYNC = re.compile(r"uv sync|poetry (install|sync)|pdm (install|sync)")
# Our command settles these: all of the project, editable and with its development groups, goes into one environment.
# Nothing is removed from it, and a side whose lock file is behind is still installed.
_DECIDED = re.compile(
    r"-[pPCdqv]|-vv+|--(python|active|isolated|venv|project|directory|package|all-packages|script|dry-run|check)"
    r"|--(locked|frozen|frozen-lockfile|no-lock|no-sync|exact|inexact|sync|clean|only-keep|remove-untracked)"
    r"|--(dev|no-dev|only-dev|prod|production|no-default|no-default-groups|quiet|verbose)"
    r"|--(no-editable|no-root|only-root|no-self|no-directory|no-install-(project|workspace|local))"
)
_PROGRAMS = re.compile(r"--|-m|python[\d.]*|py\.?test|coverage|tox|nox|make|just|poe|invoke|task|\S+\.(py|sh)")


def add_sync(needs: Needs, words: Sequence[str], manifest: Manifest) -> None:
    """Add the extras and groups that the command selects, and its other options as they stand."""
    if not _SYNC.fullmatch(" ".join(words[:2])):
        return
    options = []
    for argument in read_arguments(words[2:]):
        is_known = UNKNOWN not in " ".join(argument.words)
        if is_known and argument.option and not _select(needs, argument, manifest):
            options += argument.words
    needs.sync_options[words[0]] = options


def add_uv_run(needs: Needs, words: Sequence[str], manifest: Manifest, source: str, cwd: Path | None = None) -> None:
    """Add what `uv run` installs before it starts its program."""
    own: list[str] = []
    for word in words[2:]:
        if _PROGRAMS.fullmatch(word) and own[-1:] not in (["--with"], ["--group"], ["--extra"], ["--python"]):
            break
        own.append(word)
    packages, left = [], []
    for argument in read_arguments(own):
        if "$" in argument.value and not _DECIDED.fullmatch(argument.option):
            left += argument.words
        elif argument.option == "--with":
            packages += re.split(r",\s*(?=[A-Za-z])(?![^\[]*\])", argument.value)
        elif argument.option == "--with-requirements":
            packages += ["--requirement", argument.value]
        elif argument.option == "--with-editable":
            packages += ["--editable", argument.value]
        elif argument.option and not _select(needs, argument, manifest):
            left += argument.words
    add_pip(needs, packages, manifest, source, cwd)
    if left:
        needs.unread.append(f"{source}: `{shlex.join(left)}`, given to `uv run`")


def _select(needs: Needs, argument: Argument, manifest: Manifest) -> bool:
    """Take an option that says what to install. False if it is about something else."""
    option = argument.option
    names = re.findall(r"[\w.*-]+", argument.value.replace(":all", ALL))
    if option == "--all-extras":
        needs.extras.append(ALL)
    elif option == "--all-groups":
        needs.groups.append(ALL)
    elif option in ("--extra", "--extras", "-E"):
        needs.extras += names
    elif option in ("--group", "--only-group", "--with", "--only", "-G", "-dG"):
        needs.groups += names
        # PDM selects extras with the same flag.
        only_extras = manifest.extras.keys() - manifest.groups
        needs.extras += [name for name in names if option == "-G" or name in only_extras]
    elif option == "--no-extra":
        needs.without_extras += names
    elif option == "--no-group":
        needs.without_groups += names
    elif option == "--without":
        needs.without_groups += names
        needs.without_extras += [name for name in names if name not in manifest.groups]
    else:
        return bool(_DECIDED.fullmatch(option))
    return True
