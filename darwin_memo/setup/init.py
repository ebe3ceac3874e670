"""Set up a store in a repository, and with a GitHub profile the workflows that settle its tasks."""

import os
import shlex
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec import Struct

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.evaluation.discovery import PROJECT_FILES, Files, find_root, find_tests
from darwin_memo.github.api import SWEEP_PATH, WORKFLOW_PATH
from darwin_memo.github.publish import ENTERPRISE_SERVER
from darwin_memo.setup import templates
from darwin_memo.setup.ignore_files import exceptions, is_ignored, prettier_ignores
from darwin_memo.setup.plan import PYTEST, Plan, Runner, guess_runner, plan_tests, project_files
from darwin_memo.setup.templates import Fragment, own_server, render, runner_for
from darwin_memo.store import worktrees
from darwin_memo.store.config import MARK, Config, parse_config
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
    top, root = Git(folder).top, folder / NAME
    worktrees.refuse_left_out(top, [root / "config.yaml"])
    files: dict[Path, bytes] = {}
    plan: Plan | None
    if profile != "local" and (root / "config.yaml").exists() and choices == Choices():
        config = Store.at(folder).config()
        if profile == "github-junit" and not config.evaluation.command:
            raise MemoError(f"First set evaluation.command and evaluation.junit in {root / 'config.yaml'}.")
        plan = plan_tests(folder, config.evaluation.root, config.evaluation.command)
    else:
        files[root / "config.yaml"], plan = _config(folder, profile, choices)
        files |= {root / f".{name}": render(name, {}) for name in ("gitignore", "gitattributes")}
        config = parse_config(files[root / "config.yaml"].decode(), "The options given")
    assumed = _assumptions(config)
    if plan and profile != "local":
        files |= _github_files(folder, config, plan, install_from, assumed)
    in_the_way = [path for path in files if os.path.lexists(path)]
    if in_the_way and not dry_run:
        raise MemoError(f"{in_the_way[0]} already exists, and init never overwrites. Edit it, or move it away first.")
    ignores = _ignore_files(folder, top, files, assumed)
    worktrees.refuse_left_out(top, files | ignores)
    _refuse_links(files, top)
    if not dry_run:
        _create(files)
        for path, content in ignores.items():
            replace_file(path.resolve(), content)
    return Initialised(
        store=str(root),
        profile=profile,
        dry_run=dry_run,
        files=[] if in_the_way else [str(path.relative_to(top)) for path in files | ignores],
        in_the_way=[str(path.relative_to(top)) for path in in_the_way],
        assumed=assumed,
        next_steps=_next_steps(profile, root, list(ignores), top),
        not_carried_over=_not_carried_over(config, plan) if plan and profile != "local" else [],
    )


def _ignore_files(folder: Path, top: Path, files: dict[Path, bytes], assumed: list[str]) -> dict[Path, bytes]:
    """The new contents of the ignore files of Prettier and git. Also adds to what was `assumed`."""
    root = folder / NAME
    for_prettier = prettier_ignores(folder, top)
    if folder != top and is_ignored(top, folder):
        assumed.append(f"Git ignores all of {folder.relative_to(top)}, so no lesson is committed until that changes")
        return for_prettier
    new = [path for path in files | for_prettier if not path.is_relative_to(root) and not path.exists()]
    for_git = exceptions(top, root, new)
    for path in for_git:
        assumed.append(f"Git would ignore files of ours, so {path.relative_to(top)} makes an exception for them")
    return for_prettier | for_git


def _project_folder(place: Path, exactly: bool) -> Path:
    folder = (place.parent if place.name == NAME else place).resolve()
    if not folder.is_dir():
        raise MemoError(f"There is no folder {folder}. Nothing was created.")
    top = Git(folder).top
    above = (each for each in (folder, *folder.parents) if each.is_relative_to(top))
    projects = (each for each in above if any((each / name).exists() for name in (NAME, *PROJECT_FILES)))
    if exactly:
        return folder
    project = next(projects, top)
    on_the_way = [place for place in (folder, *folder.parents) if place.is_relative_to(project)]
    worktrees.refuse_left_out(top, [place / NAME / "config.yaml" for place in on_the_way])
    return project


def _config(folder: Path, profile: str, choices: Choices) -> tuple[bytes, Plan | None]:
    """A local store needs no install, so it is made without a plan where the packaging files cannot be read."""
    runner = _runner(folder, profile, choices)
    root = runner.root if runner.paths or choices.test_command else find_root(project_files(folder))
    git = Git(folder / root)
    files = Files.on_disk(git.folder, project_files(git.folder))
    plan = None
    with suppress(MemoError) if profile == "local" else nullcontext():
        plan = plan_tests(folder, root, runner.command or None)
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
    return render("config.yaml", values), plan


def _runner(folder: Path, profile: str, choices: Choices) -> Runner:
    """Whatever the profile, a project with no Python to test gets the runner that it has."""
    files, guess = project_files(folder), None
    if profile == "github-junit":
        guess = guess_runner(folder, files) or PYTEST
    elif not (choices.test_command or _has_python(Files.on_disk(folder, files))):
        with suppress(MemoError):
            guess = guess_runner(folder, files)
    # What a person gives is meant from this folder.
    if guess is None or (guess.root != "." and (choices.test_command or choices.test_paths or choices.setup)):
        return Runner(choices.test_command or (PYTEST.command if profile == "github-junit" else ""))
    return guess._replace(command=choices.test_command or guess.command)


def _has_python(files: Files) -> bool:
    return any(name in files.paths for name in PROJECT_FILES) or bool(find_tests(files))


def _assumptions(config: Config) -> list[str]:
    evaluation = config.evaluation
    tests = ", ".join(evaluation.paths) or _NO_TESTS
    assumed = [f"Tests{'' if evaluation.root == '.' else f' in {evaluation.root}'}: {tests}"]
    if evaluation.command:
        assumed.append(f"Test command: {evaluation.command} (writing {evaluation.junit})")
    if evaluation.setup:
        assumed.append(f"Each side is prepared with: {evaluation.setup}")
    if evaluation.env:
        assumed.append(f"Variables for the tests: {', '.join(f'{k}={v}' for k, v in evaluation.env.items())}")
    return [f"Default branch: {config.default_branch or 'detected on each use'}", *assumed]


def _not_carried_over(config: Config, plan: Plan) -> list[str]:
    unset = {name: value for name, value in plan.install.env.items() if name not in config.evaluation.env}
    notes = [f"config.yaml was kept, and lacks {name}: {value} under evaluation.env" for name, value in unset.items()]
    return [*(notes if plan.is_python else ()), *plan.install.unread]


def _github_files(
    folder: Path, config: Config, plan: Plan, install_from: str | None, assumed: list[str]
) -> dict[Path, bytes]:
    """Also adds to what was `assumed`."""
    top, root, project = Git(folder).top, folder / NAME, Path(os.path.normpath(folder / config.evaluation.root))
    assumed += plan.assumptions()
    files = {root / name: render(f"github/{name}", {}) for name in ("README.md", "mcp.example.json")}
    spec, wheel = templates.for_workflows(root, top, install_from)
    files |= wheel
    assumed.append(f"The workflows install darwin-memo from {spec}")
    values = {
        "default_branch": config.default_branch or Git(folder).default_branch(),
        "source": spec,
        "store": str(folder.relative_to(top)),
        "project": str(project.relative_to(top)),
        "python": plan.install.python,
        "runner": runner_for(plan.install.python),
        "node": Fragment(render("github/node.yml", {"node": plan.node}).decode() if plan.node else ""),
        "install": plan.script,
        "services": plan.carried.services,
        "env": plan.carried.env,
        "submodules": "recursive" if (top / ".gitmodules").exists() else False,
    }
    for path, template in ((WORKFLOW_PATH, "evaluate"), (SWEEP_PATH, "sweep")):
        files[top / path] = f"{MARK}\n".encode() + render(f"github/{template}.yml", values)
    return files


def _next_steps(profile: str, root: Path, ignore_files: list[Path], top: Path) -> list[str]:
    folders = [root] if profile == "local" else [root, top / ".github/workflows"]
    # An ignore file that was there before may be ignored itself, and then git would refuse the command.
    edited = [path for path in ignore_files if not Git(top).ask("check-ignore", "--", str(path))]
    commit = f"git add {shlex.join(map(os.path.relpath, [*folders, *edited]))} && git commit -m 'Add darwin-memo'"
    if worktrees.is_sparse(Git(top)):
        commit = f"{worktrees.add_command(Git(top), [str(path.relative_to(top)) for path in folders])} && {commit}"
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
            'Before a task: darwin-memo query "what you are about to do"',
            "After committing the work: darwin-memo task evaluate",
            "To have pull requests settle themselves: darwin-memo init --profile github-pytest",
        ]
    return [
        *([f"origin is on {host}, not github.com. {ENTERPRISE_SERVER}"] if (host := own_server(Git(top))) else []),
        *steps,
        "Then only work: query, commit the ticket with the change, open a pull request, merge.",
        "If the default branch is protected, let Actions create pull requests (Settings, Actions, General).",
    ]


def _refuse_links(files: dict[Path, bytes], top: Path) -> None:
    for path in files:
        for folder in path.relative_to(top).parents:
            refuse_link(top / folder)


def _create(files: dict[Path, bytes]) -> None:
    """Write every file or none."""
    try:
        for path, content in reversed(files.items()):
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(path, content)
    except BaseException:
        for path in filter(Path.is_file, files):
            path.unlink()
        raise
