"""Set up a store in a repository, and with a GitHub profile the workflows that settle its tasks."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.evaluation.discovery import PROJECT_FILES, ProjectFiles, find_root, find_tests
from darwin_memo.github.publish import ENTERPRISE_SERVER_ADVICE
from darwin_memo.setup.ignore_files import git_exceptions, is_ignored, prettier_ignores
from darwin_memo.setup.plan import PYTEST, Plan, Runner, guess_runner, plan_tests, project_files
from darwin_memo.setup.templates import (
    WORKFLOW_TEMPLATES,
    Fragment,
    fill_template,
    install_source,
    own_server,
    runner_for,
)
from darwin_memo.store import worktrees
from darwin_memo.store.config import WORKFLOW_HEADER, Config, parse_config
from darwin_memo.store.database import require_fts5
from darwin_memo.store.folder import NAME, Store
from darwin_memo.store.transaction import new_id
from darwin_memo.store.writes import refuse_link, replace_file

PROFILES = ("local", "github-pytest", "github-junit")
_NO_TESTS = "none found yet; see evaluation.paths in config.yaml and, for another runner, evaluation.command"


class Choices(Struct, frozen=True, kw_only=True):
    """What a person may say instead of leaving it to be detected."""

    credit_reproductions: bool = False
    test_paths: tuple[str, ...] = ()
    test_command: str | None = None
    junit: str | None = None
    setup: str | None = None


class Initialised(Struct, frozen=True, kw_only=True):
    """`files` are relative to the top of the repository.

    `not_carried_over` is what the project's CI, tox, nox or hatch does for its tests, and our set-up does not.
    `in_the_way` are the files that a dry run found, and for which a real one would refuse.
    """

    store: str
    profile: str
    dry_run: bool
    files: list[str]
    assumed: list[str]
    next_steps: list[str]
    not_carried_over: list[str] = []
    in_the_way: list[str] = []


def init(
    place: Path,
    profile: str,
    choices: Choices,
    *,
    install_from: str | None = None,
    exactly: bool = False,
    dry_run: bool = False,
) -> Initialised:
    """Create the store in the project that `place` lies in or, if `exactly`, in `place` itself.

    A GitHub profile can be added to a store that was made with `local`; its config.yaml stays as it is.
    """
    if profile not in PROFILES:
        raise MemoError(f"There is no profile {profile!r}. Choose from: {', '.join(PROFILES)}.")
    folder = _project_folder(place, exactly)
    Git(folder).require_version()
    require_fts5()
    top = Git(folder).top
    root = folder / NAME
    worktrees.refuse_left_out(top, [root / "config.yaml"])
    files, config, plan = _store_files(folder, profile, choices)
    assumed = _assumptions(config)
    not_carried_over = []
    if plan and profile != "local":
        files |= _github_files(folder, config, plan, install_from, assumed)
        not_carried_over = [*plan.missing_variables(config.evaluation.env), *plan.install.unread]
    in_the_way = [path for path in files if os.path.lexists(path)]
    if in_the_way and not dry_run:
        raise MemoError(f"{in_the_way[0]} already exists, and init never overwrites. Edit it, or move it away first.")
    ignores = _ignore_files(folder, top, files, assumed)
    worktrees.refuse_left_out(top, files | ignores)
    for path in files:
        for parent in path.relative_to(top).parents:
            refuse_link(top / parent)
    if not dry_run:
        _create_all_or_none(files)
        for path, content in ignores.items():
            replace_file(path.resolve(), content)
    return Initialised(
        store=str(root),
        profile=profile,
        dry_run=dry_run,
        files=[] if in_the_way else _relative(files | ignores, top),
        in_the_way=_relative(in_the_way, top),
        assumed=assumed,
        next_steps=_next_steps(profile, root, list(ignores), top),
        not_carried_over=not_carried_over,
    )


def _project_folder(place: Path, exactly: bool) -> Path:
    """The nearest folder from `place` upwards that has a store or a project's files, or else the repository's top."""
    folder = (place.parent if place.name == NAME else place).resolve()
    if not folder.is_dir():
        raise MemoError(f"There is no folder {folder}. Nothing was created.")
    top = Git(folder).top
    if exactly:
        return folder
    upwards = [folder, *folder.parents]
    project = top
    for candidate in upwards:
        if candidate.is_relative_to(top) and any((candidate / name).exists() for name in (NAME, *PROJECT_FILES)):
            project = candidate
            break
    configs_on_the_way = [parent / NAME / "config.yaml" for parent in upwards if parent.is_relative_to(project)]
    worktrees.refuse_left_out(top, configs_on_the_way)
    return project


def _store_files(folder: Path, profile: str, choices: Choices) -> tuple[dict[Path, bytes], Config, Plan | None]:
    """The files of a new store, or none if a GitHub profile is added to an old one. With the settings and the plan."""
    root = folder / NAME
    if profile != "local" and (root / "config.yaml").exists() and choices == Choices():
        config = Store.at(folder).config()
        if profile == "github-junit" and not config.evaluation.command:
            raise MemoError(f"First set evaluation.command and evaluation.junit in {root / 'config.yaml'}.")
        return {}, config, plan_tests(folder, config.evaluation.root, config.evaluation.command)
    content, plan = _new_config(folder, profile, choices)
    files = {root / "config.yaml": content}
    for name in ("gitignore", "gitattributes"):
        files[root / f".{name}"] = fill_template(name, {})
    return files, parse_config(content.decode(), "The options given"), plan


def _new_config(folder: Path, profile: str, choices: Choices) -> tuple[bytes, Plan | None]:
    runner = _choose_runner(folder, profile, choices)
    root = runner.root if runner.paths or choices.test_command else find_root(project_files(folder))
    git = Git(folder / root)
    files = ProjectFiles.on_disk(git.folder, project_files(git.folder))
    try:
        plan = plan_tests(folder, root, runner.command or None)
    except MemoError:
        if profile != "local":
            raise
        plan = None  # A local store needs no install, so it does without packaging files that cannot be read.
    values = {
        "repository": new_id(),
        "default_branch": git.default_branch(),
        "root": root,
        "paths": choices.test_paths or runner.paths or find_tests(files),
        "command": runner.command or None,
        "junit": choices.junit or runner.junit,
        "setup": choices.setup or runner.setup,
        "env": plan.install.env if plan and plan.is_python else {},
        "credit_reproductions": choices.credit_reproductions,
    }
    return fill_template("config.yaml", values), plan


def _choose_runner(folder: Path, profile: str, choices: Choices) -> Runner:
    """The person's choice over our guess. Whatever the profile, a project without Python gets the runner it has."""
    files = project_files(folder)
    default = PYTEST if profile == "github-junit" else Runner(command="")
    guess = None
    if profile == "github-junit":
        guess = guess_runner(folder, files)
    elif not (choices.test_command or _has_python(ProjectFiles.on_disk(folder, files))):
        with suppress(MemoError):
            guess = guess_runner(folder, files)
    # What a person gives is meant from this folder.
    if guess is None or (guess.root != "." and (choices.test_command or choices.test_paths or choices.setup)):
        guess = default
    return guess._replace(command=choices.test_command or guess.command)


def _has_python(files: ProjectFiles) -> bool:
    return any(name in files.paths for name in PROJECT_FILES) or bool(find_tests(files))


def _assumptions(config: Config) -> list[str]:
    evaluation = config.evaluation
    where = "" if evaluation.root == "." else f" in {evaluation.root}"
    assumed = [
        f"Default branch: {config.default_branch or 'detected on each use'}",
        f"Tests{where}: {', '.join(evaluation.paths) or _NO_TESTS}",
    ]
    if evaluation.command:
        assumed.append(f"Test command: {evaluation.command} (writing {evaluation.junit})")
    if evaluation.setup:
        assumed.append(f"Each side is prepared with: {evaluation.setup}")
    if evaluation.env:
        variables = [f"{name}={value}" for name, value in evaluation.env.items()]
        assumed.append(f"Variables for the tests: {', '.join(variables)}")
    return assumed


def _github_files(
    folder: Path, config: Config, plan: Plan, install_from: str | None, assumed: list[str]
) -> dict[Path, bytes]:
    """The workflows, and what goes with them into the store. Also adds to what was `assumed`."""
    top = Git(folder).top
    root = folder / NAME
    project = Path(os.path.normpath(folder / config.evaluation.root))
    assumed += plan.assumptions()
    files = {root / name: fill_template(f"github/{name}", {}) for name in ("README.md", "mcp.example.json")}
    spec, wheel = install_source(root, top, install_from)
    files |= wheel
    assumed.append(f"The workflows install darwin-memo from {spec}")
    values = {
        "default_branch": config.default_branch or Git(folder).default_branch(),
        "source": spec,
        "store": str(folder.relative_to(top)),
        "project": str(project.relative_to(top)),
        "python": plan.install.python,
        "runner": runner_for(plan.install.python),
        "node": Fragment(fill_template("github/node.yml", {"node": plan.node}).decode() if plan.node else ""),
        "install": plan.script,
        "services": plan.carried.services,
        "env": plan.carried.env,
        "submodules": "recursive" if (top / ".gitmodules").exists() else False,
    }
    for path, template in WORKFLOW_TEMPLATES.items():
        files[top / path] = f"{WORKFLOW_HEADER}\n".encode() + fill_template(f"github/{template}", values)
    return files


def _ignore_files(folder: Path, top: Path, files: dict[Path, bytes], assumed: list[str]) -> dict[Path, bytes]:
    """The new contents of the ignore files of Prettier and git. Also adds to what was `assumed`."""
    root = folder / NAME
    for_prettier = prettier_ignores(folder, top)
    if folder != top and is_ignored(top, folder):
        assumed.append(f"Git ignores all of {folder.relative_to(top)}, so no lesson is committed until that changes")
        return for_prettier
    new = [path for path in files | for_prettier if not path.is_relative_to(root) and not path.exists()]
    for_git = git_exceptions(top, root, new)
    for path in for_git:
        assumed.append(f"Git would ignore files of ours, so {path.relative_to(top)} makes an exception for them")
    return for_prettier | for_git


def _create_all_or_none(files: dict[Path, bytes]) -> None:
    try:
        for path, content in reversed(files.items()):
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, content)
    except BaseException:
        for path in files:
            if path.is_file():
                path.unlink()
        raise


def _relative(paths: Iterable[Path], start: Path) -> list[str]:
    return [str(path.relative_to(start)) for path in paths]


def _next_steps(profile: str, root: Path, ignore_files: list[Path], top: Path) -> list[str]:
    git = Git(top)
    folders = [root] if profile == "local" else [root, top / ".github/workflows"]
    # An ignore file that was there before may be ignored itself, and then git would refuse the command.
    addable = [path for path in ignore_files if not git.ask("check-ignore", "--", str(path))]
    paths = shlex.join(os.path.relpath(path) for path in folders + addable)
    commit = f"git add {paths} && git commit -m 'Add darwin-memo'"
    if worktrees.is_sparse(git):
        commit = f"{worktrees.sparse_add_command(git, _relative(folders, top))} && {commit}"
    steps = [
        "Try the install and the tests in a fresh clone: darwin-memo doctor --evaluate",
        f"Commit it: {commit}",
        "Connect your agent: darwin-memo connect claude-code (or codex, gemini, cursor, copilot, vscode)",
        "Find lessons in what this repository's history keeps correcting: darwin-memo learn",
        'Bring in your rule files with `darwin-memo import`, or: darwin-memo add "what you learned"',
    ]
    if profile == "local":
        return [
            *steps,
            'Without an agent, before a task: darwin-memo query "what you are about to do"',
            "After committing the work: darwin-memo task evaluate",
            "To have pull requests settle themselves: darwin-memo init --profile github-pytest",
        ]
    if host := own_server(git):
        steps.insert(0, f"origin is on {host}, not github.com. {ENTERPRISE_SERVER_ADVICE}")
    return [
        *steps,
        "Then only work: your agent starts with the lessons, and each merged change judges them.",
        "If the default branch is protected, let Actions create pull requests (Settings, Actions, General).",
    ]
