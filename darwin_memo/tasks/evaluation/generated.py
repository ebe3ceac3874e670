"""What a build has left in the work tree and git ignores, and whether one copy of it can serve both sides."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from posixpath import basename, dirname

from darwin_memo.base.errors import Abstain
from darwin_memo.tasks.evaluation.members import is_prose
from darwin_memo.tasks.evaluation.suite import Project

EXTENSIONS = (".so", ".dylib")


def generated_files(project: Project, commit: str) -> list[str]:
    """Those inside the project's packages: `_version.py`, other modules, compiled extensions."""
    tree = project.tree(commit)
    packages = {dirname(path) for path in tree if path.endswith(".py")}
    found = []
    for path in project.ignored:
        parent, _, name = path.rstrip("/").rpartition("/")
        if path.endswith("/"):
            if f"{parent}/__init__.py" in tree and name.isidentifier() and name not in ("node_modules", "venv"):
                found += [str(file.relative_to(project.folder)) for file in (project.folder / path).rglob("*.py")]
        elif parent in packages and (project.folder / path).is_file():
            is_module = path.endswith(".py") and parent
            if is_module or path.endswith(EXTENSIONS) or "version" in name.lower():
                found.append(path)
    return found


def built_extensions(project: Project, commit: str) -> list[str]:
    return [path for path in generated_files(project, commit) if path.endswith(EXTENSIONS)]


def used_modules(project: Project, commit: str) -> list[str]:
    """The generated modules that committed code imports. A version is not among them: packaging looks after it."""
    modules = [path for path in generated_files(project, commit) if path.endswith(".py")]
    modules = [path for path in modules if "version" not in basename(path).lower()]
    users = _files_naming(project, commit, {_import_name(path) for path in modules})
    words = set()
    for path, source in users.items():
        if path.endswith(".py"):
            words.update(re.findall(r"\w+", source.decode(errors="replace")))
    return [path for path in modules if _import_name(path) in words]


def outdated_modules(project: Project, commit: str, changed: Collection[str]) -> dict[str, str]:
    """Each module that seems to be generated from a changed file, with that file."""
    modules = used_modules(project, commit)
    naming = _files_naming(project, commit, {basename(path) for path in modules} - {"__init__.py"})
    candidates = list(filter(_could_generate, changed))
    outdated = {}
    for module in modules:
        name = os.fsencode(basename(module))
        generators = {path: source for path, source in naming.items() if name in source and _could_generate(path)}
        if source := next(_sources(project, module, generators, candidates), None):
            outdated[module] = source
    return outdated


def written_after(project: Project, module: str, path: str) -> bool:
    """Whether the work tree's module is no older than its copy of a changed file."""
    with suppress(OSError):
        return (project.folder / module).stat().st_mtime_ns >= (project.folder / path).stat().st_mtime_ns
    return False


def shared_module(module: str, source: str) -> Abstain:
    return Abstain(
        f"The tests need {module}, which git ignores and which may be generated from the changed {source}, so one "
        "copy cannot serve both sides. Set evaluation.setup to a command that installs the project and generates it."
    )


def _could_generate(path: str) -> bool:
    return not is_prose(path) and not any(part.startswith(".") for part in path.split("/"))


def _sources(project: Project, module: str, generators: dict[str, bytes], changed: list[str]) -> Iterator[str]:
    """A source is a generator, or is named by one or by the module, or is data with its name or older than it."""
    texts = [(project.folder / module).read_bytes(), *generators.values()]
    named = set(re.findall(r"[\w.-]*\w", b"\n".join(texts).decode(errors="replace")))
    for path in changed:
        if path in generators or (basename(path) in named and basename(path) != "__init__.py"):
            yield path
        elif not path.endswith(".py"):
            namesake = basename(module).startswith(basename(path).partition(".")[0])
            if namesake or written_after(project, module, path):
                yield path


def _import_name(module: str) -> str:
    return basename(module.removesuffix(".py").removesuffix("/__init__"))


def _files_naming(project: Project, commit: str, words: Collection[str]) -> dict[str, bytes]:
    if not words:
        return {}
    listed = project.git.ask("grep", "-zlIFw", *(f"-e{word}" for word in words), commit, "--", project.root) or ""
    prefix = f"{commit}:" if project.root == "." else f"{commit}:{project.root}/"
    return project.files(commit).read(*(name.removeprefix(prefix) for name in listed.split("\0")))
