"""The changes that a branch has accepted, each with its draft."""

import re
from typing import NamedTuple

from darwin_memo.store.folder import Store


class Span(NamedTuple):
    """What `head` adds to `base`."""

    base: str
    head: str


class AcceptedChange(NamedTuple):
    """A pull request, however it was merged, or a direct push.

    It landed on the branch as `span`, at the time `at`, in seconds. Without a `draft`, it was accepted as first pushed.
    """

    span: Span
    at: int
    subject: str
    pull_request: int | None = None
    draft: Span | None = None

    @property
    def name(self) -> str:
        return f"#{self.pull_request}" if self.pull_request else self.span.head[:8]


def accepted_changes(
    store: Store,
    tip: str,
    *,
    after: str | None = None,
    since: int | None = None,
    until: int | None = None,
    last: int | None = None,
) -> list[AcceptedChange]:
    """Those that lead to `tip` and not to the commit `after`, oldest first. `last` keeps only so many of the newest."""
    limits = {"--max-age": since, "--min-age": until, "--max-count": last}
    options = [f"{option}={value}" for option, value in limits.items() if value is not None]
    revisions = [tip, f"^{after}"] if after else [tip]
    log = store.git.run("log", "--first-parent", "--reverse", "--format=%H%x00%P%x00%ct%x00%s", *options, *revisions)
    changes = []
    for line in filter(None, log.split("\n")):
        commit, parents, moment, subject = line.split("\0")
        number = re.search(r"#(\d+)", subject)
        if parents:
            span = Span(parents.split()[0], commit)
            changes.append(AcceptedChange(span, int(moment), subject, int(number[1]) if number else None))
    return changes
