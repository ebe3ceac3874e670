"""What one of tox's test environments needs, from any of the four files that can declare it."""

import re

from darwin_memo.tasks.evaluation.installers.manifest import Manifest
from darwin_memo.tasks.evaluation.installers.needs import UNSTABLE, Needs
from darwin_memo.tasks.evaluation.installers.options import flagged
from darwin_memo.tasks.evaluation.installers.pip_command import add_pip
from darwin_memo.tasks.evaluation.installers.tox_env import add_variables
from darwin_memo.tasks.evaluation.installers.tox_toml import Environment, as_sections

_Sections = dict[str, dict[str, str]]
_CONDITION = re.compile(r"([\w!{}.,-]+(?:(?<=,) +[\w!{}.,-]+)*):(?:\s+|$)(.*)")
_PYTHON = re.compile(r"(?:^|-)(?:py3\.?|3\.)(\d+)(?:-|$)")
_OTHER_WORK = re.compile(r"lint|docs?\b|mypy|typ(e|ing)|flake8|style|format|bench")


def read(manifest: Manifest, python: str) -> Needs | None:
    sections = _sections(manifest, Environment())
    if not any(name.startswith("testenv") for name in sections):
        return None
    core = sections.get("tox") or sections.get("tox:tox", {})
    listed = _expand(re.sub(r"#.*", "", core.get("envlist") or core.get("env_list", "")))
    name = _choose(listed, sections, python)
    factors = {*name.split("-"), "py" + python.replace(".", ""), "py3", python, "linux"}
    sections = _sections(manifest, Environment(name, factors))

    def setting(*keys: str) -> list[str]:
        own = [section for section in sections if name in _expand(section.partition("testenv:")[2])]
        values = (sections[each][key] for each in (*own, "testenv") for key in keys if key in sections.get(each, {}))
        return _lines(next(values, ""), sections, factors)

    needs = Needs(
        extras=re.findall(r"[\w.-]+", " ".join(setting("extras"))),
        groups=re.findall(r"[\w.-]+", " ".join(setting("dependency_groups"))),
        commands=setting("commands"),
        pythons=[f"3.{found[1]}" for each in listed if (found := _PYTHON.search(each))],
    )
    constraints = [re.sub(r"^(-c|--constraint)[= ]*", "", line) for line in setting("constraints")]
    options = flagged("--constraint", _worked_out(constraints, "the constraints", needs))
    if "true" in map(str.lower, setting("pip_pre")):
        options.append("--pre")
    words = []
    for line in _worked_out(setting("deps"), "the dependency", needs):
        words += line.split() if line.startswith("-") else [line]
    if words:
        add_pip(needs, options + words, manifest, "tox")
    add_pip(needs, options, manifest, "tox")  # They hold for the project's own dependencies too.
    add_variables(needs, setting("setenv", "set_env"), manifest, python)
    if own_installer := setting("install_command"):
        needs.unread.append(f"tox: the install command `{' '.join(own_installer)}`")
    for key in ("extras", "dependency_groups"):
        _worked_out(setting(key), f"the {key}", needs)
    needs.unread += [f"tox: the command `{line}`, which runs before the tests" for line in setting("commands_pre")]
    return needs


def _worked_out(lines: list[str], what: str, needs: Needs) -> list[str]:
    """The lines with no substitution left in them. The others are noted as unread."""
    needs.unread += [f"tox: {what} {line}" for line in lines if "{" in line]
    return [line for line in lines if "{" not in line]


def _sections(manifest: Manifest, environment: Environment) -> _Sections:
    """In the shape of tox.ini, whichever file they come from."""
    for name in ("tox.ini", "setup.cfg"):
        if any(section.startswith("testenv") for section in manifest.ini(name)):
            return manifest.ini(name)
    native = manifest.tool("tox") or manifest.toml("tox.toml")
    if "legacy_tox_ini" in native:
        return manifest.ini("pyproject.toml", str(native["legacy_tox_ini"]))
    return as_sections(native, environment)


def _expand(names: str) -> list[str]:
    """`py{311,312}-a, b` is three names, and so is `py3{10-12}`."""
    expanded = []
    for name in re.findall(r"(?:\{[^{}]*\}|[^,\s{}])+", names):
        if not (found := re.search(r"\{([^{}]*)\}", name)):
            expanded.append(name)
            continue
        for part in found[1].replace(" ", "").split(","):
            span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", part)
            for choice in map(str, range(int(span[1]), int(span[2]) + 1)) if span else [part]:
                expanded += _expand(name[: found.start()] + choice + name[found.end() :])
    return expanded


def _choose(listed: list[str], sections: _Sections, python: str) -> str:
    """For this Python, the last environment on released versions; lists run from old to new.

    One with more factors than another, as `py313-no-extensions` beside `py313`, is a special case of it.
    """
    plain = [name for name in listed if not _OTHER_WORK.search(name) and not UNSTABLE.search(name)]
    versioned = {name: f"3.{found[1]}" for name in plain if (found := _PYTHON.search(name))}
    ours = [name for name in versioned if versioned[name] == python] or list(versioned)
    ours = [name for name in ours if not any({*other.split("-")} < {*name.split("-")} for other in ours)]
    named = [name for name in ("test", "tests", "unit", "pytest") if f"testenv:{name}" in sections]
    shared = [name for name in plain if f"testenv:{name}" not in sections and "testenv" in sections]
    return next(iter(ours[::-1] + named + shared[::-1]), "py")


def _lines(value: str, sections: _Sections, factors: set[str], depth: int = 0) -> list[str]:
    lines = []
    for raw in value.replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", raw).strip()
        if found := _CONDITION.fullmatch(line):
            line = found[2] if any(_holds(each, factors) for each in _expand(found[1])) else ""
        if (other := re.fullmatch(r"\{\[(.+?)\](\w+)\}", line)) and depth < 5:
            lines += _lines(sections.get(other[1], {}).get(other[2], ""), sections, factors, depth + 1)
        elif line:
            line = line.replace("{/}", "/").replace("{:}", ":")
            line = re.sub(r"\{(toxinidir|tox_root)\}", ".", line)
            line = re.sub(r"\{(?:env:\w+:|posargs:?)([^{}]*)\}", r"\1", line).strip()
            lines += [line] if line else []
    return lines


def _holds(condition: str, factors: set[str]) -> bool:
    return all((factor.lstrip("!") in factors) != factor.startswith("!") for factor in condition.split("-"))
