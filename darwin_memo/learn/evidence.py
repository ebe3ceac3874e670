"""What `learn` reads: pieces of a repository's history, docs and CI."""

import re
from typing import Literal

from msgspec import Struct

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable, within
from darwin_memo.checks.accepted import AcceptedChange

Sort = Literal["correction", "clean-up", "review comment", "doc", "template", "CI step"]
TEXT_TOKENS = 600
_TITLE_WIDTH, _PATHS = 120, 12
_ENCODED = re.compile(r"(?<![\w/+.-])(?=[A-Za-z+/]*+\d)(?=[a-z\d+/]*+[A-Z])[A-Za-z0-9+/]{60,}=*(?![\w.])")


class Piece(Struct, frozen=True, kw_only=True):
    """One thing that a lesson can rest on. All of it is other people's text.

    `id` is what a lesson cites: a commit, `file:line` or a comment's address. A `correction` came before a merge, and a
    `clean-up` after one. `at` is in seconds, and 0 for what has no date.
    Pieces of one kind of correction share a `theme`.
    """

    id: str
    sort: Sort
    title: str
    text: str
    theme: str
    at: int = 0
    pull_request: int | None = None
    paths: tuple[str, ...] = ()

    def masked(self) -> "Piece":
        """The same piece without secrets or control characters, and of a bounded size."""
        return Piece(
            id=self.id,
            sort=self.sort,
            title=one_line(without_secrets(self.title), _TITLE_WIDTH),
            text=within(without_secrets(self.text), TEXT_TOKENS),
            theme=without_secrets(self.theme),
            at=self.at,
            pull_request=self.pull_request,
            paths=tuple(map(without_secrets, self.paths[:_PATHS])),
        )


class Evidence(Struct, frozen=True, kw_only=True):
    """`changes` are the accepted ones that were read, oldest first, up to `tip`. `notes` are for the user.

    `recent` also has the latest of those that an earlier run read, since a count needs them all.
    """

    tip: str
    pieces: list[Piece]
    changes: list[AcceptedChange]
    notes: list[str]
    recent: list[AcceptedChange] = []


def without_secrets(text: str) -> str:
    """Also without long runs of base64: a hunk can lie in the middle of a key, where nothing says what it is."""
    return printable(_ENCODED.sub("…", mask(text.encode(errors="replace").decode())))
