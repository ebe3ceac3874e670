"""A project's packaging files, read from disk."""

import configparser
import re
import tomllib
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError

# JOINED manifest:
# A project's packaging files, read from disk.


def table(value: Any, *keys: str) -> dict[str, Any]:
    """The mapping under `keys`, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def strings(value: Any) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


class Manifest:
    """`files` are the project's, by their paths from `folder`."""

    def __init__(self, folder: Path, top: Path, files: Collection[str]) -> None:
        self.folder = folder
        self.top = top
        self.files = files

    def read(self, name: str) -> str:
        path = self.folder / name
        return text.read_text(path, 16 << 20) if path.is_file() else ""

    def toml(self, name: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self.read(name))
        except tomllib.TOMLDecodeError as error:
            raise MemoError(f"{self.folder / name} is not valid TOML: {error}.") from None

    def ini(self, name: str, embedded: str | None = None) -> dict[str, dict[str, str]]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(embedded or self.read(name))
        except configparser.Error as error:
            raise MemoError(f"{self.folder / name} is not valid INI: {str(error).splitlines()[0]}") from None
        return {section: dict(parser[section]) for section in parser.sections()}

    def below(self, name: str) -> "Manifest":
        inside = [path.removeprefix(f"{name}/") for path in self.files if path.startswith(f"{name}/")]
        return Manifest(self.folder / name, self.top, inside)

    def above(self) -> list["Manifest"]:
        """The folders up to the top of the repository, nearest first, each with the files that it holds itself."""
        parents = (parent for parent in self.folder.parents if parent.is_relative_to(self.top))
        return [Manifest(parent, self.top, [path.name for path in parent.iterdir()]) for parent in parents]

    @cached_property
    def pyproject(self) -> dict[str, Any]:
        return self.toml("pyproject.toml")

    def tool(self, *keys: str) -> dict[str, Any]:
        return table(self.pyproject, "tool", *keys)

    @property
    def is_project(self) -> bool:
        declared = "project" in self.pyproject or "poetry" in self.tool()
        return declared or "setup.py" in self.files or "name" in self.ini("setup.cfg").get("metadata", {})

    @property
    def name(self) -> str:
        declared = table(self.pyproject, "project") or self.tool("poetry") or self.ini("setup.cfg").get("metadata", {})
        return str(declared.get("name", ""))

    @property
    def groups(self) -> dict[str, Any]:
        return table(self.pyproject, "dependency-groups")

    @cached_property
    def extras(self) -> Mapping[str, Any]:
        declared = self.read("setup.py").partition("extras_require")[2]
        return (
            table(self.pyproject, "project", "optional-dependencies")
            or self.tool("poetry", "extras")
            or self.tool("setuptools", "dynamic", "optional-dependencies")
            or self.ini("setup.cfg").get("options.extras_require")
            or dict(re.findall(r"""["']([\w-]+)["']\s*:\s*(\[[^\]]*\]|\w+)""", declared))
        )


def for_tests(sets: Mapping[str, Any], otherwise: str | None = None) -> list[str]:
    """The extras or groups that the tests need: one named for them, and the smallest that holds pytest."""
    named = [name for name in ("test", "tests", "testing") if name in sets][:1]
    holding = sorted((name for name in sets if "pytest" in str(sets[name])), key=lambda name: len(str(sets[name])))
    chosen = named if {*named} & {*holding} else named + holding[:1]
    return chosen or [name for name in sets if name == otherwise]


# JOINED python:
# Chooses the version of Python that a project is tested on.

PREFERRED = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9", "3.8")
_NEWER = tuple(f"3.{minor}" for minor in range(15, 40))
_BOUND = re.compile(r"([<>=!~^]*)\s*(\d[\w.*]*|\*)")


def choose_python(manifest: Manifest, tested: Collection[str] = ()) -> str:
    """The pinned version, else one that is `tested`, else that of `.venv`, else a current one that is allowed."""
    for project in (manifest, *manifest.above()):
        for name in (".python-version", ".tool-versions", "runtime.txt"):
            if pinned := re.search(r"^(?:c?python[-@ ])?(3\.\d+)", project.read(name), re.MULTILINE):
                return pinned[1]
    in_use = re.findall(r"^version(?:_info)? = (3\.\d+)", manifest.read(".venv/pyvenv.cfg"), re.MULTILINE)
    usual = (*PREFERRED, *_NEWER)
    requirements = _requirements(manifest)
    for version in (*(version for version in usual if version in tested), *in_use, *usual, "3.7"):
        if all(_allows(requirement, version) for requirement in requirements):
            return version
    return PREFERRED[0]


def unmet_requirements(manifest: Manifest, version: str) -> list[str]:
    """What the project asks of Python that cannot be read, or that this version does not meet."""
    return [requirement for requirement in _requirements(manifest) if not _allows(requirement, version)]


def _requirements(manifest: Manifest) -> list[str]:
    """Poetry's own bound narrows the standard one."""
    standard = (
        table(manifest.pyproject, "project").get("requires-python")
        or manifest.ini("setup.cfg").get("options", {}).get("python_requires")
        or "".join(re.findall(r"""python_requires\s*=\s*["']([^"']+)""", manifest.read("setup.py"))[:1])
    )
    return [str(written) for written in (standard, manifest.tool("poetry", "dependencies").get("python")) if written]


def _allows(requirement: str, version: str) -> bool:
    """Reads the standard form and Poetry's, which has `||` between alternatives and may have spaces for commas."""
    for alternative in re.split(r"\|\|?", requirement):
        bounds = [_standard_bound(operator, number) for operator, number in _BOUND.findall(alternative)]
        try:
            allowed = SpecifierSet(",".join(bounds))
        except InvalidSpecifier:
            continue
        if bounds and any(f"{version}.{patch}" in allowed for patch in range(30)):
            return True
    return False


def _standard_bound(operator: str, number: str) -> str:
    if number == "*":
        return ">=0"
    if operator in ("", "=", "~"):
        return f"=={'.'.join(number.removesuffix('.*').split('.')[:2])}.*"
    if operator == "^":
        return f">={number},=={number.partition('.')[0]}.*"
    if operator in ("==", "!="):
        return operator + number
    return operator + number.removesuffix(".*")
