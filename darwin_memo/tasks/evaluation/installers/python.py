"""Chooses the version of Python that a project is tested on."""

import re
from collections.abc import Collection

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from darwin_memo.tasks.evaluation.installers.manifest import Manifest, table

PREFERRED = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9", "3.8")


def choose_python(manifest: Manifest, tested: Collection[str] = ()) -> str:
    """The pinned version, else one that is `tested`, else that of `.venv`, else a current one that is allowed."""
    for each in (manifest, *manifest.above()):
        for name in (".python-version", ".tool-versions", "runtime.txt"):
            if pinned := re.search(r"^(?:c?python[-@ ])?(3\.\d+)", each.read(name), re.MULTILINE):
                return pinned[1]
    allowed = _allowed(manifest)
    in_use = re.findall(r"^version(?:_info)? = (3\.\d+)", manifest.read(".venv/pyvenv.cfg"), re.MULTILINE)
    candidates = [*(version for version in PREFERRED if version in tested), *in_use, *PREFERRED]
    fitting = (each for each in candidates if any(f"{each}.{patch}" in allowed for patch in range(30)))
    return next(fitting, PREFERRED[0])


def _allowed(manifest: Manifest) -> SpecifierSet:
    wanted = (
        table(manifest.pyproject, "project").get("requires-python")
        or manifest.tool("poetry", "dependencies").get("python")
        or manifest.ini("setup.cfg").get("options", {}).get("python_requires")
        or "".join(re.findall(r"""python_requires\s*=\s*["']([^"']+)""", manifest.read("setup.py"))[:1])
    )
    try:
        return SpecifierSet(re.sub(r"^~?(3\.\d+)(\.[\d*]+)?$", r"==\1.*", str(wanted)).replace("^", ">="))
    except InvalidSpecifier:
        return SpecifierSet()
