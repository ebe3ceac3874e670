"""A lesson that something has brought up, before the policy decides whether it is served."""

from typing import Literal

from msgspec import Struct

from darwin_memo.ledger.records import Id

Cue = Literal["brief", "path", "words", "code", "finding", "command", "error", "correction"]


class Candidate(Struct, frozen=True):
    """`why` says in words what brought the lesson, and `relevance` how well it fits a prompt or query.

    With a `reminder`, it is worth saying even to a model that has had the lesson: once for each such key.
    """

    lesson: Id
    cue: Cue
    why: str | None = None
    reminder: str | None = None
    relevance: float | None = None
