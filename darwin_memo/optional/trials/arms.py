"""Lets an agent work on a past task in one arm, in a repository that holds nothing later. It is no sandbox.

The arm `memory` has a store of its own. After each task that store is settled, meets the changes that the team really
merged until the next task, and is ticked. What it gained is handed on to that task.
"""

import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.agents.brief import brief
from darwin_memo.agents.clients import load_client
from darwin_memo.agents.connect import connect
from darwin_memo.agents.loaded import loaded_rule_test, loaded_texts, would_load
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.git import Git, identity
from darwin_memo.base.process import quote_log, run_logged
from darwin_memo.base.text import estimate_tokens
from darwin_memo.evaluation.checkout import Checkout
from darwin_memo.evaluation.environment import find_python, prepare_environment
from darwin_memo.evaluation.masking import mask_log
from darwin_memo.evaluation.packaging import Packaging
from darwin_memo.evaluation.suite import Project, Suite
from darwin_memo.ledger.records import Decision, Lesson, short
from darwin_memo.lessons.prompt import BEGIN, BLOCK, USUAL_FILES
from darwin_memo.optional.trials.agent_output import RUN_FOLDER_PREFIX
from darwin_memo.optional.trials.past_tasks import PastTask
from darwin_memo.optional.trials.saved import Arm, StoreChanges
from darwin_memo.serving.conversation import conversation_files
from darwin_memo.store.config import Config
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.amend import bind
from darwin_memo.tasks.evaluate import Overrides, evaluate
from darwin_memo.tasks.settle import Terms
from darwin_memo.tasks.tickets import Caller
from darwin_memo.tick.run import tick

_NAME = "darwin-memo trial"
_EMAIL = "trial@example.invalid"
# These would point the agent at the real repository, which holds the solution.
_REVEALING_VARIABLES = ("DARWIN_MEMO_", "PWD", "OLDPWD", "CLAUDE_PROJECT_DIR", "GITHUB_WORKSPACE")
_PROMPT_PLACEHOLDER = re.compile(r"""(["']?)\{prompt\}\1""")
_NOT_RUNNABLE_EXIT_CODES = (126, 127)


class Assignment(Struct, frozen=True, kw_only=True):
    """What a run starts from. `records` are the files that earlier tasks left in the trial's own store, by path."""

    task: PastTask
    prompt: str
    command: str
    seconds: float
    client: str | None
    whole_suite: bool
    lessons: list[Lesson]
    pinned: list[str]
    records: dict[str, bytes]
    merges_until: str


class AgentWork(Struct, frozen=True, kw_only=True):
    """What an agent left. No branch reaches `start` or `commit`. `exit_code` is None where the agent was stopped."""

    start: str
    commit: str
    exit_code: int | None
    changed: bool
    served: int
    hooks_ran: bool | None = None
    store_changes: StoreChanges | None = None
    new_records: dict[str, bytes] = {}


def as_new(tx: Transaction, lesson_id: str) -> Lesson:
    """A lesson without its past, which may lie after the task. Its check makes findings if it does so today."""
    lesson = tx.get(Lesson, lesson_id)
    account = tx.account(lesson_id)
    return replace(
        lesson,
        origin="user" if account.vouched else lesson.origin,
        check_waits=None if account.makes_findings else True,
        start=tx.config.economy.start,
        held=None,
        replaces=None,
        derived=None,
        batch=None,
        rule=None,
        flagged=None,
    )


def run_agent(store: Store, project: Project, assignment: Assignment, arm: Arm, log: Path) -> AgentWork:
    parent = assignment.task.parent
    with tempfile.TemporaryDirectory(prefix=RUN_FOLDER_PREFIX, ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        checkout = Checkout(project, parent, scratch / "work")
        checkout.lay(Suite(project, parent))
        _cut_history(checkout.top)
        variables = _agent_variables(project, checkout, log)
        own_store = Store(checkout.top / project.store)
        lessons_text = ""
        if arm == "file":
            lessons_text = _give_plain_file(own_store, assignment)
        elif arm == "memory":
            lessons_text = _give_memory(own_store, store.config(), assignment)
            variables["PATH"] = f"{_folder_with_our_program(scratch)}:{variables['PATH']}"
        _commit_start(project, checkout)
        start = _commit_files(project, checkout.top, scratch / "index", parent)

        prompt = assignment.prompt
        if lessons_text and not assignment.client:
            prompt = f"{lessons_text}\n\n{prompt}"
        exit_code = _call_agent(assignment, prompt, checkout, variables, log)
        commit = _commit_files(project, checkout.top, scratch / "index", parent)
        changed = project.git.ask("diff", "--quiet", start, commit) is None
        served = estimate_tokens(lessons_text)
        work = AgentWork(start=start, commit=commit, exit_code=exit_code, changed=changed, served=served)
        if arm != "memory":
            return work
        try:
            return _carry_store_on(own_store, project, assignment, work, variables["PATH"])
        except (MemoError, OSError) as error:
            store.tell(f"The trial's store gained nothing from {short(assignment.task.commit)}. {error}")
            return work


# Preparing the repository


def _cut_history(top: Path) -> None:
    """Leaves a repository without commits, and without lessons that `render` wrote."""
    for folder in sorted(top.rglob(".git"), reverse=True):
        shutil.rmtree(folder)
    git = Git(top)
    git.run("init", "--quiet", "--template=", "--initial-branch=main")
    git.run("config", "user.name", _NAME)
    git.run("config", "user.email", _EMAIL)
    git.run("config", "commit.gpgSign", "false")
    git.run("add", "--all", "--force")
    for name in git.ask_names("grep", "-lIF", BEGIN):
        source = (top / name).read_text(errors="surrogateescape")
        (top / name).write_text(BLOCK.sub("", source), errors="surrogateescape")


def _agent_variables(project: Project, checkout: Checkout, log: Path) -> dict[str, str]:
    """Installs what the checkout needs, and returns the environment variables with which its code runs."""
    packaging = Packaging(project, checkout.commit)
    environment = prepare_environment(checkout, "the agent's checkout", packaging, log)
    variables = environment.with_path(environment.roots(checkout, packaging))
    return {name: value for name, value in variables.items() if not name.startswith(_REVEALING_VARIABLES)}


def _give_plain_file(own_store: Store, assignment: Assignment) -> str:
    """Adds the lessons to the rule file that the client loads, if there is a client. Returns what was added."""
    if not assignment.client:
        return _as_markdown(assignment.lessons)
    client = load_client(assignment.client)
    is_loaded = loaded_rule_test(loaded_texts(own_store, client))
    markdown = _as_markdown([lesson for lesson in assignment.lessons if not is_loaded(lesson)])
    files = [own_store.project / name for name in USUAL_FILES]
    loadable = [file for file in files if would_load(own_store, client, file)]
    existing = [file for file in loadable if file.is_file()]
    # A new override would hide the rules that are there.
    rule_file = next(file for file in (*existing, *loadable) if file.is_file() or "override" not in file.name)
    with rule_file.open("a", encoding="utf-8") as file:
        file.write(f"\n{markdown}")
    return markdown


def _as_markdown(lessons: list[Lesson]) -> str:
    markdown = "# Lessons\n\n"
    for lesson in lessons:
        when = f" (When: {lesson.when})" if lesson.when else ""
        paths = f" (For {', '.join(lesson.paths)})" if lesson.paths else ""
        markdown += f"- {lesson.text}{when}{paths}\n"
    return markdown


def _give_memory(own_store: Store, config: Config, assignment: Assignment) -> str:
    """Writes the trial's own store, and connects the client if there is one. Returns the brief."""
    (own_store.root / "lessons").mkdir(parents=True)
    (own_store.root / ".gitignore").write_text("local/\n")
    config = replace(config, default_branch="main", holdout=replace(config.holdout, share=0))
    (own_store.root / "config.yaml").write_bytes(msgspec.yaml.encode(config))
    with own_store.transaction() as tx:
        tx.append_files(assignment.records)
        for lesson in assignment.lessons:
            if lesson.id not in tx.state.accounts:
                tx.append(replace(lesson, seq=tx.stamp()["seq"]))
                if lesson.id in assignment.pinned:
                    tx.append(Decision(**tx.stamp(), action="pin", lesson=lesson.id))
    if assignment.client:
        connect(own_store, assignment.client)
    return brief(own_store, assignment.client).text


def _folder_with_our_program(scratch: Path) -> Path:
    """The hooks call `darwin-memo` by name. This one is the running release, whatever the project's path holds."""
    program = scratch / "bin/darwin-memo"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -E -P -m darwin_memo "$@"\n')
    program.chmod(0o755)
    return program.parent


def _commit_start(project: Project, checkout: Checkout) -> None:
    """Makes the only commit, with the date of the task's parent, and starts a branch from it."""
    date = project.git.run("log", "-1", "--no-show-signature", "--format=%cI", checkout.commit)
    git = Git(checkout.top, {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date})
    git.run("add", "--all")
    _stage_store(git, checkout.top / project.store)
    git.run("update-ref", "HEAD", git.run("commit-tree", "-m", "Start", git.run("write-tree")))
    git.run("switch", "--quiet", "--create", "task")
    git.run("prune")


def _stage_store(git: Git, root: Path) -> None:
    """Stages the store's shared files, if there are any, even where the project ignores them."""
    for name in ("config.yaml", ".gitignore", "lessons", "events"):
        if (root / name).exists():
            git.run("add", "--force", "--", str(root / name))


# The agent's work


def _call_agent(
    assignment: Assignment, prompt: str, checkout: Checkout, variables: dict[str, str], log: Path
) -> int | None:
    variables = variables | {"DARWIN_MEMO_PROMPT": prompt.replace("\0", ""), "PYTHONDONTWRITEBYTECODE": "1"}
    prompt_file = checkout.top.parent / "prompt"
    prompt_file.write_text(prompt, encoding="utf-8")
    shell = ["sh", "-c", _PROMPT_PLACEHOLDER.sub('"$DARWIN_MEMO_PROMPT"', assignment.command)]
    try:
        exit_code = run_logged(
            "The agent", shell, checkout.folder, variables, log, assignment.seconds, feed=prompt_file
        )
    except Abstain:
        exit_code = None
    mask_log(log)
    if exit_code in _NOT_RUNNABLE_EXIT_CODES:
        raise MemoError(f"The agent's command could not be run. Give programs by their full paths. {quote_log(log)}")
    return exit_code


def _commit_files(project: Project, top: Path, index: Path, parent: str) -> str:
    """Commits the files under `top`, but for the store, into the real repository. Its index is not touched."""
    place = {"GIT_DIR": str(project.git.common_dir), "GIT_WORK_TREE": str(top), "GIT_INDEX_FILE": str(index)}
    git = Git(top, place | identity(_NAME, _EMAIL))
    git.run("read-tree", parent)
    git.call("add", "--all", "--ignore-errors", "--", ".", ":(exclude,glob)**/.venv/**", f":(exclude){project.store}")
    return git.run("commit-tree", "--no-gpg-sign", "-m", "Work", "-p", parent, git.run("write-tree"))


# What the store goes through afterwards


def _carry_store_on(
    own_store: Store, project: Project, assignment: Assignment, work: AgentWork, path: str
) -> AgentWork:
    hooks_ran = any(conversation_files(own_store)) if assignment.client else None
    git = Git(own_store.git.top, {"PATH": path})
    git.run("add", "--all")
    git.run("commit", "--quiet", "--allow-empty", "--no-verify", "--message", "Work")
    if work.changed:
        _settle(own_store, project, assignment)
    _merge_real_changes(own_store, project, assignment)
    if not tick(own_store, if_due=True).ticks:
        tick(own_store, count=1)  # Only a tick reads the accepted changes, and the next task has another repository.

    new_records = {}
    for file in (*own_store.root.glob("lessons/*.json"), *own_store.root.glob("events/*/*.json")):
        name = file.relative_to(own_store.root).as_posix()
        if name not in assignment.records:
            new_records[name] = file.read_bytes()
    with own_store.transaction() as tx:
        store_changes = _changes_in(tx, assignment, {Path(name).stem for name in new_records})
    return replace(work, hooks_ran=hooks_ran, store_changes=store_changes, new_records=new_records)


def _settle(own_store: Store, project: Project, assignment: Assignment) -> None:
    """Evaluates and settles the work's ticket, if it has one, as the workflow and the sweep would."""
    with own_store.transaction() as tx:
        tickets = [ticket for ticket in tx.pending() if own_store.git.commit(ticket.binding.commit)]
    if not tickets:
        return
    if not assignment.whole_suite:
        existing_files = [file for file in assignment.task.files if file in project.tree(assignment.task.parent)]
        if not existing_files:
            return
        for ticket in tickets:
            bind(own_store, Caller(), ticket=ticket.id, paths=existing_files)
    evaluate(own_store, terms=Terms(), overrides=Overrides(python=find_python(project)))


def _merge_real_changes(own_store: Store, project: Project, assignment: Assignment) -> None:
    """Brings the team's own changes to main, one by one and with the store. Nobody accepted the agent's."""
    git = Git(own_store.git.top)
    (git.common_dir / "objects/info/alternates").write_text(str(project.git.common_dir / "objects"))
    _stage_store(git, own_store.root)
    store_tree = git.run("write-tree", f"--prefix={project.store}/")
    tip = git.resolve("main")
    span = f"{assignment.task.parent}..{assignment.merges_until}"
    for commit in project.git.run("rev-list", "--first-parent", "--reverse", span).split():
        facts = project.git.run("log", "-1", "--no-show-signature", "--format=%an%n%ae%n%cI%n%B", commit)
        name, email, date, message = f"{facts}\n".split("\n", 3)
        git.run("read-tree", commit)
        git.run("rm", "-r", "--cached", "--force", "--quiet", "--ignore-unmatch", "--", project.store)
        git.run("read-tree", f"--prefix={project.store}/", store_tree)
        author = identity(name or _NAME, email) | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        feed = message.encode(errors="replace")
        tip = Git(git.folder, author).run("commit-tree", "-p", tip, git.run("write-tree"), feed=feed)
    git.run("checkout", "--quiet", "--force", "-B", "main", tip)


def _changes_in(tx: Transaction, assignment: Assignment, new_record_ids: set[str]) -> StoreChanges:
    """What the new records did. Every lesson with a finding during the work counts as `caught`, mended or not."""
    caught: set[str] = set()
    for ticket in tx.state.tickets.values():
        if ticket.id in new_record_ids:
            caught.update(lesson for lesson, sights in ticket.sights.items() if "finding" in sights)
    given = {lesson.id for lesson in assignment.lessons}
    added = []
    reworded = []
    dropped = []
    for lesson, account in tx.lessons():
        is_new = lesson.id in new_record_ids and lesson.id not in given
        if is_new and lesson.replaces:
            reworded.append(lesson.id)
        elif is_new:
            added.append(lesson.id)
        if account.status in ("removed", "merged"):
            leaving = next(step for step in tx.steps(lesson.id) if step.status == account.status)
            if leaving.record in new_record_ids:
                dropped.append(lesson.id)
    return StoreChanges(
        caught=tuple(sorted(caught)), added=tuple(added), reworded=tuple(reworded), dropped=tuple(dropped)
    )
