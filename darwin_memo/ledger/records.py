"""Everything that is written to the store. A record is decided on write and never changed."""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

# Records are written in the newest format; reports, proofs, bundles and keyrings are still in the first. Whoever reads
# a format may ignore fields and types that it does not know, and keeps them.
FORMAT = 1
NEWEST_FORMAT = 2
# How many digits of an episode's id a `Replay` keeps.
EPISODE_ID_DIGITS = 6

Kind = Literal["fact", "decision", "correction", "state", "event", "preference", "identity"]
Origin = Literal["user", "agent", "external"]
Reporter = Literal["ci", "operator", "agent"]
Action = Literal["pin", "unpin", "confirm", "refute", "remove", "restore", "approve", "reject"]
Standing = Literal["overruled", "ignored", "caught", "applied", "unrelated", "served"]
# What hooks saw of a lesson: an error or a command brought it, it had a finding, or its error went away.
Sight = Literal["error", "command", "finding", "mended"]
Network = Literal["devnet", "mainnet"]
Check = Literal["forbid", "needs", "needs_run"]
# What became of a check in an accepted change.
Fate = Literal["kept", "caught", "overruled"]

KINDS: tuple[Kind, ...] = get_args(Kind)
ORIGINS: tuple[Origin, ...] = get_args(Origin)
CHECKS: tuple[Check, ...] = get_args(Check)
# A lesson's lists of patterns. Those of `needs` are globs, and all others are RE2.
CUES = ("on_code", "on_command", "on_error", *CHECKS)

Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
Commit = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40}([0-9a-f]{24})?\Z")]
Hash = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Moment = Annotated[str, Meta(pattern=r"\A[0-9]{4}-(0[1-9]|1[0-2])-[0-3][0-9]T[0-9:.]{8,15}Z\Z")]
Count = Annotated[int, Meta(ge=0, le=2**52)]
Energy = Annotated[float, Meta(ge=0, le=1e6)]
Change = Annotated[float, Meta(ge=-1e6, le=1e6)]
Fraction = Annotated[float, Meta(ge=0, le=1)]


class Stamped(Struct, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    """What every record has. `seq` is one more than the highest the writer had seen. `at` is only ever shown."""

    format: Count
    id: Id
    seq: Count
    at: Moment


class Mirror(Struct, frozen=True, kw_only=True):
    """A rule as its file gave it, each part by a short hash. `via` is the file or folder that was imported."""

    via: str
    text: str
    when: str
    paths: str


class Lesson(Stamped, frozen=True, kw_only=True, forbid_unknown_fields=True):
    text: Annotated[str, Meta(pattern=r"\S")]
    when: str | None = None
    kind: Kind = "fact"
    paths: tuple[str, ...] = ()
    origin: Origin = "user"
    source: str | None = None
    on_code: tuple[str, ...] | None = None
    on_command: tuple[str, ...] | None = None
    on_error: tuple[str, ...] | None = None
    forbid: tuple[str, ...] | None = None
    needs: tuple[str, ...] | None = None
    needs_run: tuple[str, ...] | None = None
    # Where it was learned: commits, or places as PATH:LINE.
    evidence: tuple[str, ...] | None = None
    start: Energy = 1.0
    held: str | None = None
    replaces: Id | None = None
    # Lessons imported together are enrolled by this one id, which keeps the tick's file small.
    batch: Id | None = None
    # What a tick made this proposal from: settlements, or the lesson whose fuller wording it takes.
    derived: tuple[Id, ...] | None = None
    # On each version that a rule file gave, and on none that a person or an agent wrote.
    rule: Mirror | None = None
    # A person made this version and left the text alone, so `origin` is still that of the text.
    amended: bool | None = None
    # It carries over a check that nobody has approved for its words, so writing it approves nothing.
    check_waits: bool | None = None
    # Its check finds just what that of the version before did, so the check's record goes on.
    same_check: bool | None = None
    # The contradicting lessons and missing files of the version before, as far as they apply to this one too.
    flagged: tuple[str, ...] | None = None
    # Keeps a short text from being guessed from its hash.
    salt: str = ""
    # The release that wrote it, from 0.3.0 on.
    release: str | None = None
    # A newer release's fields, which stand beside the others in the file.
    unknown: dict[str, Any] | None = None


class Binding(Struct, frozen=True, kw_only=True):
    """What a task is measured against. `chosen`: a person named the paths, rather than the settings."""

    commit: Commit
    fingerprint: str
    paths: tuple[str, ...]
    chosen: bool = False
    tests: Commit | None = None


class Exposure(Struct, frozen=True, kw_only=True):
    """A query's part in the holdout. `eligible` are the unpinned lessons that it found, and `tokens` were served."""

    withheld: bool
    eligible: tuple[Id, ...] = ()
    tokens: Count = 0


class Ticket(Stamped, frozen=True, kw_only=True):
    """The record that lessons were served, and at which commit."""

    repository: str
    task: str
    caller: str
    binding: Binding
    served: tuple[Id, ...] = ()
    holdout: Exposure | None = None
    sights: dict[Id, tuple[Sight, ...]] | None = None
    firsts: tuple[Id, ...] | None = None
    # These came unasked. Each of them counts if the change touches its paths, even in a later commit.
    briefed: tuple[Id, ...] | None = None
    # What the answers behind this record added to the agent's context. Release 0.1.0 does not count it.
    tokens: Count | None = None
    # Where a lesson had the finding that is among its `sights`, as PATH:LINE.
    places: dict[Id, str] | None = None


class Consultation(Stamped, frozen=True, kw_only=True):
    """A later query that joined a ticket. `served` is in rank order, and `firsts` led at a later moment."""

    ticket: Id
    served: tuple[Id, ...]
    holdout: Exposure | None = None
    sights: dict[Id, tuple[Sight, ...]] | None = None
    firsts: tuple[Id, ...] | None = None
    briefed: tuple[Id, ...] | None = None
    tokens: Count | None = None
    places: dict[Id, str] | None = None


class Rebinding(Stamped, frozen=True, kw_only=True):
    ticket: Id
    binding: Binding


class Feedback(Stamped, frozen=True, kw_only=True):
    """What an agent or a person says of the lessons that were served.

    `applied` is absent when nothing was said, and empty when no lesson was applied. With `only`, it takes the place
    of what was said before instead of adding to it.
    """

    by: Reporter
    ticket: Id | None = None
    applied: tuple[Id, ...] | None = None
    only: bool = False
    disputed: tuple[Id, ...] = ()
    ignored: tuple[Id, ...] | None = None
    unrelated: tuple[Id, ...] | None = None


class Abandonment(Stamped, frozen=True, kw_only=True):
    ticket: Id


class Seconds(Struct, frozen=True):
    """How long all of a task's attempts so far took to evaluate: in CI, and on people's own machines."""

    ci: Count = 0
    local: Count = 0


class Abstention(Stamped, frozen=True, kw_only=True):
    """Says why a task could not be settled. Its tickets keep their status."""

    tickets: tuple[Id, ...]
    by: Reporter
    reason: str
    head: Commit | None = None
    run: str | None = None
    seconds: Seconds | None = None


class Cases(Struct, frozen=True):
    """How many cases there were, and the node ids of the first few."""

    count: Count = 0
    ids: tuple[str, ...] = ()


class Entry(Struct, frozen=True, kw_only=True):
    """What one settlement does to one lesson. Release 0.1.0 gives no `standing`.

    `where` is its finding, as PATH:LINE. `usual` is how usual it is for it to be overruled: that part of its rest
    ends, and at 1 it is removed.
    """

    lesson: Id
    share: Fraction
    change: Change
    blame: Fraction = 0.0
    weight: Energy = 1.0
    rest: Count = 0
    standing: Standing | None = None
    where: str | None = None
    usual: Fraction = 0.0
    # What broke came from a file outside its paths.
    outside: bool = False


class Settlement(Stamped, frozen=True, kw_only=True):
    tickets: tuple[Id, ...]
    by: Reporter
    repository: str
    task: str
    base: Commit
    head: Commit
    fingerprint: str
    accepted: bool
    cap: Energy
    entries: tuple[Entry, ...]
    reports: tuple[str, ...] = ()
    run: str | None = None
    pull_request: str | None = None
    fixed: Cases = Cases()
    broke: Cases = Cases()
    flaky: Cases = Cases()
    waived: Cases = Cases()
    reproduced: Cases = Cases()
    # The files that the task changed, if they are few.
    changed: tuple[str, ...] = ()
    # The cases that passed on base. Absent where the writer or its reports did not count them.
    could_break: Count | None = None
    # The settlement that this one waives afterwards. The fold needs only their order: the same seq, a smaller id.
    amends: Id | None = None
    # Those of `broke` that pass again at `head`. Like `seconds`, absent where the writer did not record it.
    repaired: Cases | None = None
    seconds: Seconds | None = None
    # How many cases fail at `head` without counting as broken, such as new ones.
    failing: Count | None = None
    # Those of `broke` that were not repaired, where `broke` is too long to name them all.
    still_broken: Cases | None = None
    # The setting `evaluation.root`, from which the cases' files are named.
    root: str | None = None


class Merge(Struct, frozen=True, omit_defaults=True):
    """Merges a duplicate into another lesson. With `rest`, the survivor lasts as long as the duplicate would have.

    It was `rediscovered` if the duplicate's writer had come upon the same thing without knowing the survivor.
    """

    lesson: Id
    into: Id
    rest: Count = 0
    rediscovered: bool = False


class Citation(Struct, frozen=True):
    """What has become of the files that a lesson cites. It takes the place of what an earlier tick found."""

    lesson: Id
    moved: dict[str, str] = {}
    gone: tuple[str, ...] = ()


class Proposal(Struct, frozen=True):
    """A lesson that a tick proposed. `keys` name the proposal and its evidence, so that it is never made again."""

    lesson: Id
    keys: tuple[str, ...]


class Replay(Struct, frozen=True, kw_only=True):
    """A tick's replay of episodes."""

    episodes: Count
    batch: Count
    cap: Fraction
    sharp: Fraction
    diversity: Fraction
    over_replayed: Fraction
    beta: Fraction
    # The first `EPISODE_ID_DIGITS` digits of each episode's id, end to end, which keeps the file small.
    replayed: str


class Charge(Struct, frozen=True):
    """The upkeep that one tick took from so many lessons. It stays known when one of them is forgotten."""

    energy: Annotated[float, Meta(ge=0)]
    lessons: Count


class Acceptance(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What became of lessons' checks in one accepted change. Its `key` stays the same if it is rebased.

    `met` are the obligations that it kept, and `kept` the other checks without a finding. A finding gives its place.
    With a finding, it names the `tickets` that came with it, whose settlement may tell of the same finding.
    """

    key: Id
    commit: Commit
    day: str
    pull_request: Count | None = None
    kept: tuple[Id, ...] = ()
    met: tuple[Id, ...] = ()
    caught: dict[Id, str] = {}
    overruled: dict[Id, str] = {}
    # Those of `overruled` whose findings all had an excuse.
    excused: tuple[Id, ...] = ()
    tickets: tuple[Id, ...] = ()

    @property
    def name(self) -> str:
        return f"#{self.pull_request}" if self.pull_request else short(self.commit)


class Ruling(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a tick makes of a check's record: the lesson's rest, whether the check only reminds, and whether both go."""

    lesson: Id
    rest: Count = 0
    reminds: bool = False
    goes: bool = False


class Tick(Stamped, frozen=True, kw_only=True):
    number: Count
    day: str
    cap: Energy
    upkeep: dict[Kind, Energy]
    charged: Charge | None = None
    enrolled: tuple[Id, ...] = ()
    expired: tuple[Id, ...] = ()
    merged: tuple[Merge, ...] = ()
    removed: tuple[Id, ...] = ()
    cited: tuple[Citation, ...] = ()
    replay: Replay | None = None
    proposed: tuple[Proposal, ...] = ()
    # Contradictions that this tick is the first to see, and those that a hand edit has ended.
    conflicts: tuple[tuple[Id, Id], ...] = ()
    reconciled: tuple[tuple[Id, Id], ...] = ()
    # The default branch's changes were read up to the commit `through`. Those in which a check applied are listed.
    through: Commit | None = None
    accepted: tuple[Acceptance, ...] | None = None
    rulings: tuple[Ruling, ...] | None = None
    # The rules that it brought in step with their files, by what became of them. Other records have the effect.
    followed: dict[str, tuple[Id, ...]] | None = None


class Decision(Stamped, frozen=True, kw_only=True):
    """A person's decision on a lesson.

    `energy` is what `refute` takes, or what `confirm`, `restore` and `approve` give to an empty one. An approved
    refinement `absorbs` the lesson whose wording it took, and a `restore` that absorbs a copy does nothing else.
    One that follows a rule file or undoes an import says so in `by`. The decisions of one command have one `at`.
    """

    action: Action
    lesson: Id
    energy: Energy = 0.0
    rest: Count = 0
    note: str | None = None
    absorbs: Id | None = None
    by: Literal["file", "undo", "agent"] | None = None
    # A version that was turned down takes the place of the one that it was written to replace.
    supersedes: bool | None = None
    # The lesson beside which this one was confirmed: both are to stay.
    apart: Id | None = None
    # A confirm that chose between two lessons. It answers no other flag, and wipes no record.
    pair_only: bool | None = None
    # The lesson has a check that nobody has approved, and this decision does not approve it either.
    check_waits: bool | None = None


class Retraction(Stamped, frozen=True, kw_only=True):
    """Takes a decision back: the fold passes over it. `action` and `lesson` repeat what it was."""

    decision: Id
    action: Action
    lesson: Id


class Replacement(Stamped, frozen=True, kw_only=True):
    """Follows a new version, so that deleting that version's file by hand does not revive the old text."""

    lesson: Id


class Forgetting(Stamped, frozen=True, kw_only=True):
    """Maps each erased lesson to the hash that it had. `rules` keeps those from a rule file from coming back."""

    lessons: dict[Id, str]
    rules: tuple[str, ...] | None = None


class Doubt(Struct, frozen=True):
    """A lesson that `learn` proposes to remove, and the evidence against it."""

    lesson: Id
    evidence: tuple[str, ...]


class Learning(Stamped, frozen=True, kw_only=True):
    """A run of `learn` that looked at history up to `tip`. If an agent `read` that far, the next goes on from there."""

    tip: Commit
    read: bool
    proposed: tuple[Id, ...] = ()
    doubted: tuple[Doubt, ...] = ()


class Statement(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an anchor says in public. `previous` is the signature of the anchor before it on the same network.

    `commit` is where the work tree stood. `bundle` is an Arweave id, and `payload` the start of its SHA-256.
    """

    app: Literal["darwin-memo/1"]
    store: Id
    root: Hash
    records: Count
    previous: str | None = None
    commit: Id | None = None
    bundle: Annotated[str, Meta(pattern=r"\A[\w-]{43}\Z")] | None = None
    payload: str | None = None


class Leaves(Stamped, frozen=True, kw_only=True):
    """Part of what an anchor covers: the leaves that differ from the anchor `after`. Null stands for one that went."""

    leaves: dict[Id, Hash | None]


class Anchor(Stamped, frozen=True, kw_only=True):
    """The receipt of a confirmed `transaction`. `disowned` are signatures of anchors whose receipts were lost."""

    network: Network
    signer: str
    signature: str
    transaction: str
    statement: Statement
    parts: tuple[Id, ...]
    after: Id | None = None
    disowned: tuple[str, ...] = ()


class Newer(Struct, frozen=True, kw_only=True):
    """A record that only a newer release can read. It is kept, hashed and exported, and the fold passes over it."""

    type: str
    format: Count
    id: Id
    seq: Count
    at: Moment


TicketEvent = Ticket | Consultation | Rebinding | Feedback | Abandonment
Curation = Decision | Retraction | Replacement | Forgetting
Known = Lesson | TicketEvent | Abstention | Settlement | Tick | Curation | Learning | Leaves | Anchor
Record = Known | Newer


def order(record: Record) -> tuple[int, str]:
    return record.seq, record.id


def cues_of(lesson: object) -> dict[str, Any]:
    """The lists of patterns that a lesson, or a draft or view of one, has."""
    return {cue: tuple(getattr(lesson, cue)) for cue in CUES if getattr(lesson, cue)}


def has_check(lesson: object) -> bool:
    return any(getattr(lesson, check) for check in CHECKS)


def has_cues(lesson: object, other: object) -> bool:
    """Whether a lesson has every pattern of the other."""
    for cue, patterns in cues_of(other).items():
        own_patterns = getattr(lesson, cue) or ()
        if not set(patterns).issubset(own_patterns):
            return False
    return True


def short(identifier: str) -> str:
    return identifier[:8]
