"""What the hooks know of each conversation. It is kept in `local/`, so that a chat leaves the work tree clean.

`agents/fast_path.py` reads the same files as plain JSON, by the names of these fields.
"""

import time
from collections.abc import Collection, Iterator

from msgspec import Struct, field

from darwin_memo.cues.index import Candidate
from darwin_memo.ledger.records import Commit, Id, Sight
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir

DAY = 86_400
_MAX_AGE_SECONDS = 30 * DAY
# The cues that a ticket records as evidence that the lesson applied.
_SIGHT_BY_CUE: dict[str, Sight] = {"command": "command", "error": "error", "finding": "finding"}


class Shown(Struct):
    """What one agent or subagent has in its context."""

    # Whether it has had the brief, and how long that was.
    briefed: bool = False
    brief_tokens: int = 0
    # Whether the brief held every lesson, when the store was at this version.
    complete: bool = False
    version: list[int] | None = None
    # The lessons and reminders that it was served.
    knows: list[str] = []
    # The rules that its client loaded from files.
    loaded: list[Id] = []
    # The files whose lessons it has had.
    seen: list[str] = []
    # What could not reach it in time, and comes with the next answer.
    owed: list[Candidate] = []


class Work(Struct):
    """What a conversation has done on one branch since its last commit there."""

    head: Commit
    began: float
    edited: list[str] = []
    # By file, a sample of `changed_words`, which tells its edit from another change to the same file.
    words: dict[str, list[int]] = {}
    # The lessons that cues brought, and those of them that came first in an answer.
    brought: list[Id] = []
    firsts: list[Id] = []
    # For each lesson, the evidence that it applied.
    sights: dict[Id, tuple[Sight, ...]] = {}

    def note(self, answer: list[Candidate]) -> None:
        """Notes the lessons that cues brought in one answer."""
        lesson_ids = [candidate.lesson for candidate in answer]
        self.brought = list(dict.fromkeys([*self.brought, *lesson_ids]))
        self.firsts = list(dict.fromkeys([*self.firsts, lesson_ids[0]]))
        for candidate in answer:
            if candidate.cue in _SIGHT_BY_CUE:
                self.add_sight(candidate.lesson, _SIGHT_BY_CUE[candidate.cue])

    def has_edited_any(self, files: Collection[str]) -> bool:
        return any(path in files for path in self.edited)

    def add_sight(self, lesson_id: str, sight: Sight) -> None:
        earlier = self.sights.get(lesson_id, ())
        self.sights[lesson_id] = tuple(sorted({*earlier, sight}))


class Failure(Struct, kw_only=True):
    """A command that has failed, and not passed since."""

    at: float
    command: str
    # Its program and targets.
    runs: list[str]
    error: str
    cases: list[str] = []
    # The lessons that its error brought.
    brought: list[Id] = []
    # Whether its cure may be worth a lesson.
    telling: bool = True
    # The last other command that has passed since.
    between: str | None = None


class Conversation(Struct):
    """One chat with an agent and its subagents."""

    # When and at which commit it began, and the commit that it last saw.
    began: float = 0.0
    head: str | None = None
    last_head: str | None = None
    ended: bool = False
    # An entry for the agent, named "", and one for each subagent. `speaker` names the one whose hook ran last.
    shown_to: dict[str, Shown] = field(default_factory=dict, name="told")
    speaker: str = ""
    compactions: int = 0
    # The lessons that came in a brief or for a file. They count for work that touches their paths.
    shown: list[Id] = []
    # Its arm in the holdout, if it is in one.
    withheld: bool | None = None
    # What is on no ticket yet: the work by branch, and the tokens of the latest answers.
    work: dict[str, Work] = {}
    tokens: int = 0
    # The edits that a commit of the rest of their work left out.
    left_over: list[Work] = []
    # When each file was last edited.
    edited: dict[str, float] = {}
    # The findings in its own edits, those that were there before it, and those that have blocked a stop.
    findings: list[str] = []
    foreign: list[str] = []
    raised: list[str] = []
    failures: list[Failure] = []
    # The errors whose cure it was asked to save.
    cured: list[str] = []

    def shown_to_speaker(self) -> Shown:
        return self.shown_to.setdefault(self.speaker, Shown())

    def all_work(self) -> list[Work]:
        return [*self.work.values(), *self.left_over]

    def work_on(self, branch: str, head: str) -> Work:
        return self.work.setdefault(branch, Work(head, time.time()))


def conversation_files(store: Store) -> JsonDir[Conversation]:
    return JsonDir(store.scratch, "served", Conversation, store.tell)


def recent_conversations(store: Store, seconds: float = DAY) -> Iterator[tuple[str, Conversation]]:
    """Those active within so many seconds, with their names, the latest first. Old files are deleted on the way."""
    files = conversation_files(store)
    now = time.time()
    paths_by_age = sorted((now - path.lstat().st_mtime, path) for path in files.folder.glob("[!.]*"))
    for age, path in paths_by_age:
        if age > _MAX_AGE_SECONDS:
            path.unlink(missing_ok=True)
        elif age < seconds and path.suffix == ".json":
            conversation = files.get(path.stem)
            if conversation:
                yield path.stem, conversation


def current_conversation(store: Store) -> tuple[str, Conversation] | None:
    """The latest conversation of the past day that has not ended, for a caller that cannot name its own."""
    for name, conversation in recent_conversations(store):
        if not conversation.ended:
            return name, conversation
    return None
