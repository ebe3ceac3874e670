"""What git's hooks do: put the ticket, and what agents have saved, into the commit that holds their work."""

import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from darwin_memo.agents import git_hook, glance
from darwin_memo.agents.events import Event
from darwin_memo.agents.shell_edits import touched_since
from darwin_memo.base.git import Git, identity
from darwin_memo.cues.changes import outside
from darwin_memo.ledger.records import Decision, Feedback, Lesson, Record
from darwin_memo.ledger.state import TicketState
from darwin_memo.serving.conversation import Conversation, conversation_shelf, conversations
from darwin_memo.store import codec, staged
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.branches import current_branch
from darwin_memo.tasks.tickets import events_of, is_another_branchs, landed
from darwin_memo.tasks.work import edited_lately, ticket_catches, ticket_work

_NAMES = ("--name-only", "--relative", "--no-renames")


class Staging(NamedTuple):
    """Our files that a commit lacks, and those that it holds for another branch. Paths are from the project."""

    add: list[str]
    drop: list[str]


def before_commit(store: Store) -> list[str]:
    """Returns the paths that were staged. A commit of nothing stays one, and a merge is nobody's task."""
    indexes = _indexes(store)
    has_nothing = "GIT_INDEX_FILE" in os.environ and indexes[0].ask("diff", "--cached", "--quiet") is not None
    if has_nothing or store.git.commit("MERGE_HEAD") or not store.git.commit("HEAD"):
        return []
    files = indexes[0].names("diff", "--cached", *_NAMES, *outside(store))
    staging = _plan(store, indexes[0], files, "HEAD")
    for index in indexes:
        _apply(index, staging)
    return staging.add


def after_commit(store: Store) -> list[str]:
    """Amends a commit that was made without the other hook, as with `--no-verify`. Returns the paths that it gained."""
    git = store.git
    staging = Staging([], [])
    if _has_just_committed(git):
        staging = _plan(store, git, git.names("diff", *_NAMES, "HEAD@{1}", "HEAD", *outside(store)), "HEAD@{1}")
    if staging.add or staging.drop:
        _amend(store, staging)
    staged.release_committed(store.root, git)
    return staging.add


def after_command(store: Store, event: Event, began: int, parent: str) -> None:
    """Stands in for git's hooks, for a client that runs its commands without them. HEAD was at `parent` before.

    A commit that may have been pushed stays as it is, and its ticket waits for the next one.
    """
    git = store.git
    if not (store.writable and _has_just_committed(git) and git_hook.holding_ours(store)):
        return
    if (git.folder / git.run("rev-parse", "--git-path", "logs/HEAD")).stat().st_ctime_ns < began:
        return
    files = git.names("diff", *_NAMES, parent, "HEAD", *outside(store))
    name = glance.conversation_name(event)
    with store.transaction():
        if conversation := conversation_shelf(store).get(name):
            _note_edits(store, name, conversation, touched_since(store.project, files, began), parent)
    staging = _plan(store, git, files, parent)
    holders = set(git.run("for-each-ref", "--contains=HEAD", "--format=%(refname)").splitlines())
    # A clone of a single branch keeps no trace of a push to any other.
    may_be_shared = holders - {f"refs/heads/{git.branch()}"} or "push" in (event.command or "").split()
    # Past the hook's deadline the agent goes on, and its next command may be a push.
    has_gone_on = glance.marked_at(str(store.root), name, while_running=True) is not None
    if (staging.add or staging.drop) and not (may_be_shared or has_gone_on):
        _amend(store, staging)
    staged.release_committed(store.root, git)


def _has_just_committed(git: Git) -> bool:
    """Whether HEAD's last move was a plain commit, which is neither the first nor a merge."""
    action = git.ask("log", "--walk-reflogs", "-1", "--format=%gs", "HEAD", "--") or ""
    is_plain = action.startswith(("commit:", "commit (amend):"))
    return is_plain and git.commit("HEAD@{1}") is not None and git.commit("HEAD^2") is None


def _indexes(store: Store) -> list[Git]:
    """Git with the index that is being committed, and then with any other that must follow it."""
    named = os.environ.get("GIT_INDEX_FILE")
    if not named:
        return [store.git]
    files = [Path(named).resolve()]
    # `git commit PATH` commits from a throwaway index, while the next real one waits under its lock.
    if files[0].name.startswith("next-index") and files[0].with_name("index.lock").exists():
        files.append(files[0].with_name("index.lock"))
    return [Git(store.project, {"GIT_INDEX_FILE": str(file)}) for file in files]


def _plan(store: Store, index: Git, files: list[str], parent: str) -> Staging:
    """Opens the ticket for a commit of these files on top of `parent`, and says what is to be staged."""
    with store.transaction() as tx:
        _note_edits_of_running_commands(store, files, parent)
        ticket_work(store, tx, files)
        ticket_catches(store, tx, files, parent)
    name = store.root.name
    untracked = set(index.names("ls-files", "--others", "--", f"{name}/events", f"{name}/lessons"))
    with store.transaction() as tx:
        strays = [ticket for ticket in tx.pending() if _is_for_other_work(store, ticket, files, parent)]
        own = _paths(store, events_of(tx, [ticket for ticket in tx.pending() if ticket not in strays]))
        saved = _paths(store, _saved_by_agents(tx, untracked))
        staged.keep(store.root, store.local(staged.FOLDER), (path.removeprefix(f"{name}/") for path in saved))
        return Staging(sorted(untracked & (own | saved)), sorted(_paths(store, events_of(tx, strays)) - untracked))


def _is_for_other_work(store: Store, ticket: TicketState, files: list[str], parent: str) -> bool:
    """A refused commit leaves its ticket lying, which follows only an agent's files to another branch.

    One that its own branch has committed is not left lying: a squash or a cherry-pick has brought it with its work.
    """
    if ticket.task != current_branch(store.git) and landed(store, [ticket], [f"refs/heads/{ticket.task}"]):
        return False
    if is_another_branchs(store, ticket, parent):
        return True
    if not ticket.briefed or ticket.task == current_branch(store.git) or landed(store, [ticket], [parent]):
        return False
    return store.git.commit(f"refs/heads/{ticket.task}") is not None and edited_lately(store).isdisjoint(files)


def _note_edits_of_running_commands(store: Store, files: list[str], parent: str) -> None:
    """One command may both edit and commit, and then no hook of the agent has seen the edit yet."""
    for name, conversation in conversations(store):
        began = glance.marked_at(str(store.root), name, while_running=True)
        if began is not None:
            _note_edits(store, name, conversation, touched_since(store.project, files, began), parent)


def _note_edits(store: Store, name: str, conversation: Conversation, written: list[str], parent: str) -> None:
    if written:
        conversation.work_on(current_branch(store.git), store.git.resolve(parent)).edited += written
        conversation.edited |= dict.fromkeys(written, time.time())
        conversation_shelf(store).put(name, conversation)


def _saved_by_agents(tx: Transaction, paths: set[str]) -> list[Record]:
    """Their lessons, their taking one back, and their disputes."""
    saved: list[Record] = []
    for path in paths:
        match record := tx.find(codec.id_of(path)):
            case Lesson(origin="agent") | Decision(by="agent") | Feedback(by="agent", ticket=None):
                saved.append(record)
    return saved


def _paths(store: Store, records: Sequence[Record]) -> set[str]:
    return {f"{store.root.name}/{codec.path_of(record)}" for record in records}


def _apply(index: Git, staging: Staging) -> None:
    if staging.add:
        index.run("update-index", "--add", "--", *staging.add)
    if staging.drop:
        index.run("update-index", "--force-remove", "--", *staging.drop)


def _amend(store: Store, staging: Staging) -> None:
    """From an index of its own, so that nothing else that is staged goes along."""
    options = ["--amend", "--no-edit", "--cleanup=verbatim", "--allow-empty", "--allow-empty-message", "--quiet"]
    is_signed = "\ngpgsig" in store.git.run("cat-file", "commit", "HEAD").partition("\n\n")[0]
    options.append("--gpg-sign" if is_signed else "--no-gpg-sign")
    name, email = store.git.run("log", "-1", "--no-show-signature", "--format=%cn%n%ce").split("\n")
    with tempfile.TemporaryDirectory() as folder:
        own = Git(store.project, {"GIT_INDEX_FILE": f"{folder}/index", **identity(name, email)})
        own.run("read-tree", "HEAD")
        _apply(own, staging)
        own.run("-c", f"core.hooksPath={os.devnull}", "commit", *options)
    _apply(store.git, staging)
