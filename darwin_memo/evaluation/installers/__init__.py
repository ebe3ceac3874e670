"""Works out which Python a project wants and how it is installed for its tests."""

import configparser
import re
import shlex
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from darwin_memo import text
from darwin_memo.errors import MemoError

_PYTHONS = ("3.12", "3.13", "3.11", "3.14", "3.10", "3.9", "3.8")
_TEST_NAMES = ("test", "tests", "testing")
_REQUIREMENTS = re.compile(r"(requirements/|tests?/)?[^/]*requirements[^/]*\.txt|requirements/[^/]+\.txt")


class Install(NamedTuple):
    """`steps` install the project into the active virtual environment. They need `program` on the PATH."""

    tool: str
    python: str
    program: str | None
    steps: list[str]


def _read(path: Path) -> str:
    return text.read_text(path, 4 << 20) if path.is_file() else ""


def detect_install(folder: Path, top: Path, files: Collection[str]) -> Install:
    try:
        pyproject = tomllib.loads(_read(folder / "pyproject.toml"))
    except tomllib.TOMLDecodeError as error:
        raise MemoError(f"{folder / 'pyproject.toml'} is not valid TOML: {error}.") from None
    project, tools = pyproject.get("project", {}), pyproject.get("tool", {})
    poetry = tools.get("poetry")
    wanted = project.get("requires-python") or (poetry or {}).get("dependencies", {}).get("python")
    python = _python(folder, top, str(wanted or ""))
    extra = _for_tests(project.get("optional-dependencies") or (poetry or {}).get("extras") or _old_extras(folder))
    group = _for_tests(pyproject.get("dependency-groups", {}))

    if any((each / "uv.lock").is_file() for each in (folder, top)) or "uv" in tools:
        sync = ["uv", "sync", "--inexact", "--all-packages", *(("--extra", extra) if extra else ())]
        sync += ["--group", group] if group else []
        return Install("uv", python, "uv", [f'UV_PROJECT_ENVIRONMENT="$VIRTUAL_ENV" {shlex.join(sync)}'])

    commands = []
    if poetry is not None or "poetry.lock" in files:
        group = _for_tests((poetry or {}).get("group", {})) or group
        install = ["poetry", "install", *(("--extras", extra) if extra else ()), *(("--with", group) if group else ())]
        return Install("Poetry", python, "poetry", [shlex.join(install)])
    packaged = project or "build-system" in pyproject or "setup.py" in files
    arguments = ["--editable", f".[{extra}]" if extra else "."] if packaged else []
    arguments += ["--group", group] if group else []
    listed = sorted(filter(_REQUIREMENTS.fullmatch, files))
    chosen = [name for name in ("requirements.txt", "requirements/base.txt") if name in files]
    with_pytest = [name for name in listed if "pytest" in _read(folder / name).lower()]
    chosen += sorted(with_pytest, key=lambda name: "test" not in name)[:1]
    arguments += [word for name in dict.fromkeys(chosen) for word in ("--requirement", name)]
    commands += ["python -m pip install --upgrade pip"] if group else []
    commands += [shlex.join(["python", "-m", "pip", "install", *arguments])] if arguments else []
    return Install("pip", python, None, commands)


def _for_tests(sets: Mapping[str, Any]) -> str | None:
    """The extra or group that the tests need: one named for them, else the smallest that holds pytest."""
    holding = sorted((name for name in sets if "pytest" in str(sets[name])), key=lambda name: len(str(sets[name])))
    return next((name for name in (*_TEST_NAMES, *holding) if name in sets), None)


def _old_extras(folder: Path) -> dict[str, str]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(_read(folder / "setup.cfg"))
        return dict(parser["options.extras_require"])
    except (KeyError, configparser.Error):
        declared = _read(folder / "setup.py").partition("extras_require")[2]
        return dict(re.findall(r"""["']([\w-]+)["']\s*:\s*(\[[^\]]*\]|\w+)""", declared))


def _python(folder: Path, top: Path, wanted: str) -> str:
    """The pinned version, else that of `.venv`, else a current one that the project allows."""
    for path in (folder / ".python-version", top / ".python-version", folder / ".venv/pyvenv.cfg"):
        if found := re.search(r"^(?:version(?:_info)? = |cpython[-@])?(3\.\d+)", _read(path), re.MULTILINE):
            return found[1]
    try:
        allowed = SpecifierSet(re.sub(r"~(3\.\d+)$", r"==\1.*", wanted).replace("^", ">="))
    except InvalidSpecifier:
        allowed = SpecifierSet()
    return next((version for version in _PYTHONS if f"{version}.99" in allowed), _PYTHONS[0])
