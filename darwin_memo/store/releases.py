"""What to say when teammates and workflows run other releases than this one."""

import re
from pathlib import Path

from darwin_memo.base import text
from darwin_memo.base.version import __version__
from darwin_memo.ledger.reasons import count, some
from darwin_memo.ledger.records import FORMAT, NEWEST_FORMAT
from darwin_memo.store.config import CONFIG_LIMIT

# The first line of a generated workflow. Release 0.1.0 writes none.
MARK = f"# Written by darwin-memo {__version__}, which reads format {NEWEST_FORMAT}. `darwin-memo upgrade` renews it."
MARKED = re.compile(r"^# Written by darwin-memo (\d+(?:\.\d+)*)\S*, which reads format (\d+)\..*", re.MULTILINE)


def older_workflows(top: Path, needed: int) -> list[str]:
    """Ours that install a release which cannot read this format."""
    files = sorted(top.glob(".github/workflows/darwin-memo*.yml"))
    marks = {file.name: MARKED.search(text.read_text(file, CONFIG_LIMIT)) for file in files}
    return [name for name, mark in marks.items() if (int(mark[2]) if mark else FORMAT) < needed]


def format_notice(needed: int, workflows: list[str]) -> str:
    return (
        f"This is the store's first record of format {needed}, and the release in {some(workflows)} refuses such a "
        "store. Run `darwin-memo upgrade`, and commit its changes with this one."
    )


def newer_notice(store: str, paths: list[str]) -> str:
    return (
        f"A newer release wrote {count(len(paths), 'record')} that this one keeps and cannot read in full, such as "
        f"{store}/{paths[0]}. Upgrade darwin-memo to the release that your team uses."
    )
