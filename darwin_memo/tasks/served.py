"""What the hooks know of each conversation, kept in `local/` so that a chat leaves the work tree clean."""

import time
from collections.abc import Iterator

from msgspec import Struct

from darwin_memo.ledger.records import Commit, Exposure, Id, Sight
from darwin_memo.store.folder import Store
from darwin_memo.store.shelf import Shelf

_KEPT_SECONDS = 30 * 86_400
# A conversation that has been silent for longer is no part of today's task.
_DAY = 86_400


class Delivery(Struct, frozen=True):
    """Lessons that the work met at one moment, best first."""

    at: float
    head: Commit
    lessons: tuple[Id, ...]
    holdout: Exposure | None = None
    branch: str | None = None
    sights: dict[Id, tuple[Sight, ...]] = {}


class Offer(Struct, frozen=True):
    """A lesson to show, and what brought it. `finding` tells a forbidden line from every other."""

    lesson: Id
    why: str | None = None
    sight: Sight | None = None
    finding: str | None = None


class Told(Struct):
    """What one model has in its context: the lessons and findings that it `knows`, and the files that it has `seen`.

    What could not reach it in time is `owed`, like a `brief`. The lessons that it `wrote` since the last prompt are
    no news to it, and no help to this task.
    """

    knows: list[str] = []
    seen: list[str] = []
    owed: list[Offer] = []
    brief: bool = False
    wrote: list[Id] = []

    def forget(self) -> None:
        self.knows, self.seen, self.wrote = [], [], []


class Failure(Struct, kw_only=True):
    """A command that failed. `runs` is its program with its targets, and `brought` the lessons that its error met.

    Once it has `passed`, `edited` are the files that changed in between. `between` is the last other command then.
    """

    at: float
    command: str
    runs: list[str]
    error: str
    cases: list[str] = []
    brought: list[Id] = []
    telling: bool = True
    passed: str | None = None
    edited: list[str] = []
    between: str | None = None


class Repair(Struct, frozen=True):
    """What a lesson about a repaired failure should be met by."""

    paths: tuple[str, ...]
    cue: str | None


class Conversation(Struct):
    """`told` has an entry for the agent, named "", and for each subagent. `speaker` is the one that was last heard.

    `waiting` are lessons that fit the task and wait for their `places`. `unpublished` deliveries are on no ticket
    yet, nor are the `tokens` of the latest answers. `tickets` has this conversation's for each branch. `asked` is
    what a stop has brought up already, and `loaded` the rule files that the client has given the model itself.
    """

    began: float = 0.0
    head: str | None = None
    ended: bool = False
    told: dict[str, Told] = {}
    speaker: str = ""
    prompted: list[Id] = []
    waiting: list[Id] = []
    places: list[str] = []
    edited: dict[str, float] = {}
    editing: bool = False
    unpublished: list[Delivery] = []
    tokens: int = 0
    tickets: dict[str, Id] = {}
    failures: list[Failure] = []
    asked: list[str] = []
    reminded: bool = False
    loaded: list[str] = []
    repair: Repair | None = None

    def known(self) -> set[str]:
        """By whoever is asking now, be that the agent or the subagent that was last heard."""
        return set(self.told.get("", Told()).knows) & set(self.told.get(self.speaker, Told()).knows)


def served_shelf(store: Store) -> Shelf[Conversation]:
    return Shelf(store.scratch, "served", Conversation, store.tell)


def conversations(store: Store) -> Iterator[tuple[str, Conversation]]:
    """Today's, the one that was last heard first. Old ones are deleted on the way."""
    shelf, now = served_shelf(store), time.time()
    for age, name in sorted((now - path.lstat().st_mtime, path.stem) for path in shelf.folder.glob("[!.]*.json")):
        if age > _KEPT_SECONDS:
            shelf.delete(name)
        elif age < _DAY and (conversation := shelf.get(name)) and not conversation.ended:
            yield name, conversation
