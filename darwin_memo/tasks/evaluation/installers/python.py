"""Chooses the version of Python that a project is tested on."""

import re
from collections.abc import Collection

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from darwin_memo.tasks.evaluation.installers.manifest import Manifest, table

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
