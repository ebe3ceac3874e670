"""What the hooks know of each conversation, kept in `local/` so that a chat leaves the work tree clean."""

import time
from collections.abc import Iterator

from msgspec import Struct, field

from darwin_memo.cues.index import Candidate
from darwin_memo.ledger.records import Commit, Id, Sight
from darwin_memo.store.folder import Store
from darwin_memo.store.json_dir import JsonDir

DAY = 86_400
_KEPT_SECONDS = 30 * DAY
_SIGHTS: dict[str, Sight] = {"command": "command", "error": "error", "finding": "finding"}


class Shown(Struct):
    """What one model has in its context: the lessons and reminders that it `knows`, and the rules that were `loaded`.

    It is `briefed` once it has had the brief, which took `brief_tokens`, and was `complete` for the store's
    `version`. It has had the lessons about the files that it has `seen`. What could not reach it in time is `owed`.
    """

    briefed: bool = False
    brief_tokens: int = 0
    complete: bool = False
    version: list[int] | None = None
    knows: list[str] = []
    loaded: list[Id] = []
    seen: list[str] = []
    owed: list[Candidate] = []


class Work(Struct):
    """What a conversation has done on one branch since its last commit there: the files `edited`, and the lessons
    that cues `brought`, of which `firsts` led an answer."""

    head: Commit
    began: float
    edited: list[str] = []
    brought: list[Id] = []
    firsts: list[Id] = []
    sights: dict[Id, tuple[Sight, ...]] = {}

    def note(self, answer: list[Candidate]) -> None:
        self.brought = list(dict.fromkeys([*self.brought, *(candidate.lesson for candidate in answer)]))
        self.firsts = list(dict.fromkeys([*self.firsts, answer[0].lesson]))
        for candidate in answer:
            if sight := _SIGHTS.get(candidate.cue):
                self.saw(candidate.lesson, sight)

    def saw(self, lesson: str, sight: Sight) -> None:
        self.sights[lesson] = tuple(sorted({*self.sights.get(lesson, ()), sight}))


class Failure(Struct, kw_only=True):
    """A command that has failed and not passed since. `runs` is its program with its targets.

    Its error `brought` some lessons, and is `telling` if its cure may be worth one. `between` is the last other
    command since.
    """

    at: float
    command: str
    runs: list[str]
    error: str
    cases: list[str] = []
    brought: list[Id] = []
    telling: bool = True
    between: str | None = None


class Conversation(Struct):
    """`shown_to` has an entry for the agent, named "", and for each subagent. `speaker` is the one that was last heard.

    It `began` at the commit `head`, and last saw `last_head`. `shown` lessons came in a brief or for a file, and
    count for work that touches their paths. `withheld` is its arm in the holdout. `work` is by branch, and on no
    ticket yet, like the `tokens` of the latest answers. `edited` has the time of each file's last edit.
    `findings` are those of its own edits, `foreign` those that were there before it, and `raised` those that have
    blocked a stop. `cured` are the errors whose cure it was asked to save.
    """

    began: float = 0.0
    head: str | None = None
    last_head: str | None = None
    ended: bool = False
    shown_to: dict[str, Shown] = field(default_factory=dict, name="told")
    speaker: str = ""
    compactions: int = 0
    shown: list[Id] = []
    withheld: bool | None = None
    work: dict[str, Work] = {}
    tokens: int = 0
    edited: dict[str, float] = {}
    findings: list[str] = []
    foreign: list[str] = []
    raised: list[str] = []
    failures: list[Failure] = []
    cured: list[str] = []

    def speakers_context(self) -> Shown:
        return self.shown_to.setdefault(self.speaker, Shown())

    def work_on(self, branch: str, head: str) -> Work:
        return self.work.setdefault(branch, Work(head, time.time()))


def conversation_files(store: Store) -> JsonDir[Conversation]:
    return JsonDir(store.scratch, "served", Conversation, store.tell)


def conversations(store: Store, seconds: float = DAY) -> Iterator[tuple[str, Conversation]]:
    """Those heard within so many seconds, the latest first. Old ones are deleted on the way."""
    shelf, now = conversation_files(store), time.time()
    files = sorted((now - path.lstat().st_mtime, path) for path in shelf.folder.glob("[!.]*"))
    for age, path in files:
        if age > _KEPT_SECONDS:
            path.unlink(missing_ok=True)
        elif age < seconds and path.suffix == ".json" and (conversation := shelf.get(path.stem)):
            yield path.stem, conversation


def current_conversation(store: Store) -> tuple[str, Conversation] | None:
    """For a caller that cannot name its conversation: the one that was last heard today, unless it has ended."""
    for name, conversation in conversations(store):
        if not conversation.ended:
            return name, conversation
    return None
