"""Reads the files of many changes from one git process."""

import os
from collections.abc import Iterator, Sequence

from darwin_memo.base.errors import MemoError
from darwin_memo.checks.accepted import Span
from darwin_memo.cues.changes import outside
from darwin_memo.cues.patches import PATCH_OPTIONS, Changed, read_patch
from darwin_memo.store.folder import Store
from darwin_memo.store.offline import lacked_objects

_SPANS_AT_ONCE = 1000


def diffs(store: Store, spans: Sequence[Span]) -> Iterator[list[Changed] | None]:
    """The files of each span, in order. None for one whose files a partial clone lacks, since nothing is fetched."""
    offline = store.offline(
        "Changes whose files are not here were left out. "
        f"To fetch them, run: git log --first-parent --patch -{max(len(spans), 100)} >/dev/null"
    )
    done = 0
    while done < len(spans):
        for patch in _patches(offline, spans[done : done + _SPANS_AT_ONCE]):
            done += 1
            yield None if patch is None else read_patch(offline.git, patch)


def _patches(store: Store, spans: Sequence[Span]) -> list[str | None]:
    """Ends with None at the first span that git could not read."""
    # Git prints a line that is no commit as it is, here after each patch that is whole.
    feed = "".join(f"{span.head} {span.base}\n\x01\n" for span in spans)
    options = ("--stdin", "-r", "--no-commit-id", *PATCH_OPTIONS)
    done = store.git.call("diff-tree", *options, *outside(store), feed=feed.encode())
    if done.returncode and not lacked_objects(done):
        raise MemoError(f"git diff-tree failed in {store.project}: {' '.join(os.fsdecode(done.stderr).split())}")
    whole = f"\n{os.fsdecode(done.stdout)}".split("\n\x01")[:-1]
    return [*whole, None] if done.returncode else [*whole]
