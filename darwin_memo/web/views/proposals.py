"""What `learn` proposed, and the commits that lessons cite."""

import re
from collections.abc import Sequence

from msgspec import Struct

from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.checks.commits import log
from darwin_memo.checks.landings import named_number
from darwin_memo.lessons.learned import Doubted, doubted_in, waiting_proposals
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.web.views.lessons import Row

_COMMIT = re.compile(r"[0-9a-f]{7,64}")


class Proposals(Struct, frozen=True, kw_only=True):
    """Each run's `lessons` are best first. Those that `approve --learned` leaves out are `suspect`, with the reason."""

    lessons: list[Row]
    suspect: dict[str, str]
    removals: list[Doubted]


class Cited(Struct, frozen=True):
    subject: str
    pull_request: int | None


def proposals(tx: Transaction, rows: Sequence[Row]) -> Proposals:
    waiting, by_id = waiting_proposals(tx), {row.id: row for row in rows}
    return Proposals(
        lessons=[by_id[lesson] for lesson in waiting],
        suspect={lesson: reason for lesson, reason in waiting.items() if reason},
        removals=doubted_in(tx),
    )


def cited_commits(store: Store, citations: Sequence[str]) -> dict[str, Cited]:
    """By citation, for those that are commits of this clone. Nothing is fetched."""
    git = store.offline("Commits that are not here were left out.").git
    names = [citation for citation in citations if _COMMIT.fullmatch(citation)]
    if not (names and git.commit("HEAD")):
        return {}
    cited = {}
    for commit in log(git, names, "--no-walk", "--ignore-missing"):
        for name in filter(commit.id.startswith, names):
            cited[name] = Cited(printable(one_line(mask(commit.subject), 160)), named_number(commit))
    return cited
