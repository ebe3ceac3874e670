"""Puts what the hooks have served on a ticket: that of the same conversation and branch."""

from collections.abc import Collection, Sequence
from functools import cached_property, partial

from darwin_memo.cues.changes import fork_point
from darwin_memo.ledger.state import TicketState
from darwin_memo.store import codec, commits
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tasks.served import Conversation, Delivery, conversations, served_shelf
from darwin_memo.tasks.tickets import NOTHING, Caller, Serving, joinable, landed, record_served


class Work:
    """A conversation, on the branch that is checked out."""

    def __init__(self, store: Store, tx: Transaction, name: str, conversation: Conversation) -> None:
        self.store, self.tx, self.name, self.conversation = store, tx, name, conversation

    @cached_property
    def branch(self) -> str:
        """Empty if HEAD is detached, unless a rebase has done that."""
        git = self.store.git
        if branch := git.branch():
            return branch
        places = git.run("rev-parse", "--git-path", "rebase-merge/head-name", "--git-path", "rebase-apply/head-name")
        names = (git.folder / place for place in places.splitlines())
        return next((each.read_text().strip().removeprefix("refs/heads/") for each in names if each.is_file()), "")

    @cached_property
    def _created(self) -> int:
        """When the branch was made, to the second; 0 if git has no log of that."""
        options = ("--walk-reflogs", "--date=unix", "--format=%gd %gs")
        log = self.store.git.ask("log", *options, f"refs/heads/{self.branch}", "--") or ""
        moment, _, what = log.rpartition("\n")[2].rpartition("@{")[2].partition("} ")
        return int(moment) if what.startswith("branch: Created") else 0

    def owns(self, delivery: Delivery, *, heard: bool = True) -> bool:
        """A conversation that is `heard` here takes its lessons along to a branch that it has made."""
        if delivery.branch == self.branch:
            return True
        follows = delivery.branch is None or (heard and self._created >= int(delivery.at))
        return follows and self.store.git.is_ancestor(delivery.head, "HEAD")

    def ticket(self) -> TicketState | None:
        """Its own on this branch, else the one that its uncommitted work came along with, else the branch's."""
        store, own = self.store, self.conversation.tickets
        pending = self.tx.pending()[::-1]
        fitting = [each for each in pending if each.id == own.get(self.branch)]
        along = [each for each in pending if each.id in own.values()] if self.branch not in own else []
        if along and self._created >= int(self.conversation.began):
            there = commits.contents(store, "HEAD", (codec.event_path(each.id, each.opened) for each in along))
            fitting += [each for each, content in zip(along, there, strict=True) if content is None]
        fitting += [each for each in pending if each.task == self.branch]
        gone = landed(store, fitting)
        return next((each for each in fitting if each.id not in gone), None)

    def record(self, caller: Caller, head: str, serving: Serving) -> str:
        named = caller.label() or not (self.branch or self.conversation.tickets)
        ticket = joinable(self.store, self.tx, caller) if named else self.ticket()
        serving = serving.plus(Serving(tokens=self.conversation.tokens))
        identifier = record_served(self.store, self.tx, caller, head, serving, ticket, rewrite=True)
        self.conversation.tokens = 0
        self.conversation.tickets[self.branch] = identifier
        self.save()
        return identifier

    def publish(self, caller: Caller, *, heard: bool = True) -> str | None:
        """The ticket, if there was anything to put on it."""
        store, conversation = self.store, self.conversation
        due = [each for each in conversation.unpublished if self.owns(each, heard=heard)]
        serving = self._serving(due)
        if not store.writable:
            return None
        if not (serving.served or serving.holdout):
            if conversation.tokens and self.branch in conversation.tickets and (ticket := self.ticket()):
                record_served(store, self.tx, caller, "HEAD", Serving(tokens=conversation.tokens), ticket, rewrite=True)
                conversation.tokens = 0
                self.save()
            return None
        conversation.unpublished = [each for each in conversation.unpublished if each not in due]
        rebased = not store.git.is_ancestor(due[0].head, "HEAD")
        return self.record(caller, fork_point(store) if rebased else due[0].head, serving)

    def save(self) -> None:
        self.tx.afterwards.append(partial(served_shelf(self.store).put, self.name, self.conversation))

    def _serving(self, deliveries: Sequence[Delivery]) -> Serving:
        serving, present = NOTHING, self.tx.state.accounts
        for each in deliveries:
            sights = {lesson: seen for lesson, seen in each.sights.items() if lesson in present}
            serving = serving.plus(Serving(tuple(filter(present.__contains__, each.lessons)), (), sights, each.holdout))
        return serving


def work_at_hand(store: Store, tx: Transaction, lessons: Collection[str] = ()) -> Work | None:
    """For a caller that cannot name its conversation: one that was served these lessons, or the one last heard."""
    works = [Work(store, tx, name, conversation) for name, conversation in conversations(store)]
    served = (
        work
        for work in works
        if any(lesson in told.knows for told in work.conversation.told.values() for lesson in lessons)
    )
    return next(served, works[0] if works else None)
