"""pip: the project, its extras and groups, and its requirements files."""

import re

from darwin_memo.tasks.evaluation.installers.manifest import Manifest, strings, table
from darwin_memo.tasks.evaluation.installers.needs import PROJECT, Needs, PipInstall, among
from darwin_memo.tasks.evaluation.installers.options import flagged

_REQUIREMENTS = re.compile(r"(requirements/|tests?/|ci/)?[^/]*requirements[^/]*\.txt|requirements/[^/]+\.txt")
_BASES = ("requirements.txt", "requirements/base.txt", "requirements/common.txt", "requirements/requirements.txt")
_FOR_TESTS = ("test", "dev", "local", "ci")
_NOT_CODE = re.compile(r"tests?|docs?|examples?|scripts|tools|bin|ci|build|dist|benchmarks?|setup|conftest|noxfile")


def fits(manifest: Manifest) -> bool:
    return True


def steps(manifest: Manifest, needs: Needs) -> list[str]:
    extras = needs.chosen_extras(manifest.extras)
    groups = needs.chosen_groups(manifest.groups, otherwise="dev")
    if is_installable(manifest):
        # setup.py may compute extras that cannot be read here, and pip only warns of an unknown one.
        extras += [name for name in needs.extras if "setup.py" in manifest.files and name not in (*extras, "*")]
        own = ["--editable", f".[{','.join(extras)}]" if extras else "."]
    else:
        own = strings(table(manifest.pyproject, "project").get("dependencies"))
        own += [each for name in extras for each in strings(manifest.extras[name])]
    if needs.python in ("3.7", "3.8"):  # Their last pip has no --group.
        own, groups = [*own, *_members(manifest, groups)], []
    own += flagged("--group", groups)
    installs = [PipInstall(["--upgrade", "pip"])] if groups else []
    # Apart from the project: pip refuses a file with hashes beside an editable install.
    if not any("--requirement" in install.arguments for install in needs.installs):
        installs += [PipInstall(["--requirement", name]) for name in _requirement_files(manifest)]
    installs += needs.installs
    if own and not any(map(_installs_project, installs)):
        installs.append(PipInstall([PROJECT]))
    return [install.command("pip", own) for install in installs]


def _installs_project(install: PipInstall) -> bool:
    return PROJECT in install.arguments and "--no-deps" not in install.arguments


def _members(manifest: Manifest, groups: list[str]) -> list[str]:
    names, members = list(groups), []
    for name in names:
        entries = manifest.groups[name] if isinstance(manifest.groups[name], list) else []
        members += [each for each in entries if isinstance(each, str)]
        included = [str(each.get("include-group")) for each in entries if isinstance(each, dict)]
        names += [each for each in among(included, manifest.groups) if each not in names]
    return list(dict.fromkeys(members))


def is_installable(manifest: Manifest) -> bool:
    """An application often is not.

    setuptools, the default backend, refuses to choose among several top-level folders, and Hatchling needs a package
    that is named like the project.
    """
    if not manifest.is_project:
        return False
    backend = str(table(manifest.pyproject, "build-system").get("build-backend", "setuptools"))
    if "hatchling" in backend and "build" not in manifest.tool("hatch") and "hatch.toml" not in manifest.files:
        name = re.sub(r"[^\w.]+", "_", str(table(manifest.pyproject, "project").get("name")))
        package = re.compile(rf"([^/]+/)?{re.escape(name)}/__init__\.py|{re.escape(name)}\.py", re.IGNORECASE)
        return any(map(package.fullmatch, manifest.files))
    if "setuptools" not in backend or manifest.tool("setuptools") or {"setup.py", "setup.cfg"} & {*manifest.files}:
        return True
    folders = {path.partition("/")[0] for path in manifest.files if "/" in path}
    modules = {path.removesuffix(".py") for path in manifest.files if "/" not in path and path.endswith(".py")}
    found = [[n for n in names if n.isidentifier() and not _NOT_CODE.fullmatch(n)] for names in (folders, modules)]
    return "src" in folders or len(found[0] or found[1]) <= 1


def _requirement_files(manifest: Manifest) -> list[str]:
    listed = sorted(name for name in manifest.files if _REQUIREMENTS.fullmatch(name))
    ranked = [name for word in _FOR_TESTS for name in listed if re.search(rf"(?<![a-z]){word}", name)]
    with_pytest = [name for name in (*ranked, *listed) if "pytest" in manifest.read(name).lower()]
    return list(dict.fromkeys([name for name in _BASES if name in listed][:1] + (with_pytest or ranked)[:1]))
