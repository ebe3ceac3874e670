"""A project's packaging files, read from disk, and the version of Python that they ask for."""

import configparser
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError

PREFERRED_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9", "3.8")
_NEWER_PYTHONS = tuple(f"3.{minor}" for minor in range(15, 40))
_BOUND = re.compile(r"([<>=!~^]*)\s*(\d[\w.*]*|\*)")


def table(value: Any, *keys: str) -> dict[str, Any]:
    """The mapping under `keys`, or an empty one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def strings(value: Any) -> list[str]:
    """The strings of a setting that may be one string or a list."""
    if isinstance(value, str):
        return [value]
    return [entry for entry in as_list(value) if isinstance(entry, str)]


def first_match(pattern: str, content: str) -> str:
    """The pattern's first group where it first matches, or an empty string."""
    match = re.search(pattern, content, re.MULTILINE)
    return match[1] if match else ""


class Manifest:
    """Reads the packaging files in `folder`. `files` are the project's, by their paths from there."""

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

    def upwards(self) -> list["Manifest"]:
        """This folder, then those above it in the repository, which list only the files that they hold themselves."""
        manifests = [self]
        for parent in self.folder.parents:
            if parent.is_relative_to(self.top):
                manifests.append(Manifest(parent, self.top, os.listdir(parent)))
        return manifests

    def pinned_version(self, names: Collection[str], pattern: str) -> str | None:
        """The version that `pattern` finds in the nearest file with one of these names."""
        for manifest in self.upwards():
            for name in names:
                if version := first_match(pattern, manifest.read(name)):
                    return version
        return None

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
        in_setup_py = self.read("setup.py").partition("extras_require")[2]
        return (
            table(self.pyproject, "project", "optional-dependencies")
            or self.tool("poetry", "extras")
            or self.tool("setuptools", "dynamic", "optional-dependencies")
            or self.ini("setup.cfg").get("options.extras_require")
            or dict(re.findall(r"""["']([\w-]+)["']\s*:\s*(\[[^\]]*\]|\w+)""", in_setup_py))
        )


def choose_python(manifest: Manifest, tested: Collection[str] = ()) -> str:
    """The pinned version, else one that is `tested`, else that of `.venv`, else a current one that is allowed."""
    version_files = (".python-version", ".tool-versions", "runtime.txt")
    if pinned := manifest.pinned_version(version_files, r"^(?:c?python[-@ ])?(3\.\d+)"):
        return pinned
    in_venv = re.findall(r"^version(?:_info)? = (3\.\d+)", manifest.read(".venv/pyvenv.cfg"), re.MULTILINE)
    usual = PREFERRED_PYTHONS + _NEWER_PYTHONS
    usual_and_tested = [version for version in usual if version in tested]
    for version in (*usual_and_tested, *in_venv, *usual, "3.7"):
        if not unmet_requirements(manifest, version):
            return version
    return PREFERRED_PYTHONS[0]


def unmet_requirements(manifest: Manifest, version: str) -> list[str]:
    """What the project asks of Python that cannot be read, or that this version does not meet."""
    standard = (
        table(manifest.pyproject, "project").get("requires-python")
        or manifest.ini("setup.cfg").get("options", {}).get("python_requires")
        or first_match(r"""python_requires\s*=\s*["']([^"']+)""", manifest.read("setup.py"))
    )
    poetry = manifest.tool("poetry", "dependencies").get("python")  # It narrows the standard one.
    return [str(bound) for bound in (standard, poetry) if bound and not _allows(str(bound), version)]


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
