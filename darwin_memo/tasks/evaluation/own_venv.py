"""A virtual environment for one side. What the side does not install itself, it borrows from the project's."""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import Distribution
from pathlib import Path

from darwin_memo.tasks.evaluation.interpreter import Interpreter, import_name, installed

# pip's isolated builds must not see the borrowed packages, or an old setuptools would shadow the one asked for.
_BORROW = "import os, site; 'pip-build-env-' in os.environ.get('PYTHONPATH', '') or site.addsitedir({!a})\n"


class OwnVenv:
    """The borrowed packages are links in `links`, so that some can be taken away and the originals never change."""

    def __init__(self, lender: Interpreter, folder: Path, links: Path) -> None:
        self.folder = folder
        self.python = str(folder / "bin/python")
        self._lender = lender
        self._borrowed = [links / str(number) for number in range(len(lender.sites))]

    def creation(self) -> list[str]:
        """The command that makes it."""
        return [self._lender.path, "-m", "venv", *["--without-pip"] * self._lender.has_pip, str(self.folder)]

    @property
    def site(self) -> Path:
        return next(self.folder.glob("lib/*/site-packages"))

    def borrow(self, roots: Iterable[str]) -> None:
        """`roots` come before all that is borrowed."""
        for site, links in zip(self._lender.sites, self._borrowed, strict=True):
            links.mkdir(parents=True)
            for entry in site.iterdir():
                (links / entry.name).symlink_to(entry)
        lines = [*(f"{root}\n" for root in roots), *(_BORROW.format(str(links)) for links in self._borrowed)]
        (self.site / "zz_darwin_memo.pth").write_bytes(os.fsencode("".join(lines)))
        self._script("pip", "-m", "pip")

    def _script(self, name: str, *arguments: str) -> None:
        script = self.folder / "bin" / name
        if not os.path.lexists(script):
            script.write_text(f'#!/bin/sh\nexec {shlex.join((self.python, *arguments))} "$@"\n')
            script.chmod(0o755)

    def settle(self, dropped: Collection[str], declared: Collection[str]) -> set[str]:
        """After the install, give back what the side has of its own, and those `dropped` that nothing `declared` needs.

        Returns the modules that went with the latter.
        """
        own, borrowed = installed([self.site]), installed(self._borrowed)
        plugins = {name for name, each in borrowed.items() if each.entry_points.select(group="pytest11")}
        # The borrowed copy of the project says what some other commit needed.
        kept = {*own, *plugins, "pytest", "pip", *(name for name in declared if name in borrowed)}
        unwanted = set(dropped).intersection(borrowed) - _with_requirements(kept, borrowed | own)
        gone = {name: _entries(borrowed[name]) for name in unwanted | (own.keys() & borrowed.keys())}
        shared = {entry for name in borrowed.keys() - gone.keys() for entry in _entries(borrowed[name])}
        for links in self._borrowed:
            for entry in set().union(*gone.values()) - shared:
                (links / entry).unlink(missing_ok=True)
        # A borrowed `pytest` command would otherwise start the lender's interpreter.
        for name in borrowed.keys() - gone.keys():
            for script in borrowed[name].entry_points.select(group="console_scripts"):
                original = Path(self._lender.path).with_name(os.path.basename(script.name))
                if original.is_file():
                    self._script(original.name, str(original))
        return {entry.partition(".")[0] for name in unwanted for entry in gone[name] - shared}


def _entries(distribution: Distribution) -> set[str]:
    """What it put directly into site-packages. `files` is not used, since it leaves out or fails on missing ones."""
    lines = (distribution.read_text("RECORD") or "").splitlines()
    return {re.split("[/,]", line)[0] for line in lines} - {"", ".", "..", "__pycache__"}


def _with_requirements(names: set[str], distributions: Mapping[str, Distribution]) -> set[str]:
    found, waiting = set(), set(names)
    while waiting:
        found.add(name := waiting.pop())
        required = distributions[name].requires or [] if name in distributions else []
        waiting |= {import_name(re.split(r"[^\w.-]", each)[0]) for each in required} - found
    return found
