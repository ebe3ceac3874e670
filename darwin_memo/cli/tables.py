"""Tables and phrases that several commands print. Cells are always plain text, never markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from darwin_memo.base.text import one_line, printable
from darwin_memo.ledger.records import short

if TYPE_CHECKING:
    from darwin_memo.impact import Cost
    from darwin_memo.lessons.inspect import Mention
    from darwin_memo.lessons.views import LessonView

_NUMBER_COLUMNS = ("energy", "change", "share", "left", "tick")
# Laying out a table takes about a millisecond a row, which a long listing cannot afford.
_MAX_WRAPPED_ROWS = 500


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. In a terminal the last column wraps. In a pipe each row is one line, for grep."""
    plain_rows = []
    for row in rows:
        cells = [printable(" ".join(cell.split())) for cell in row]
        plain_rows.append(cells)
    if sys.stdout.isatty() and len(plain_rows) <= _MAX_WRAPPED_ROWS:
        _print_wrapped(headers, plain_rows)
    else:
        _print_padded(headers, plain_rows)


def _print_wrapped(headers: Sequence[str], rows: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    layout = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        justify = "right" if header in _NUMBER_COLUMNS else "left"
        layout.add_column(header, justify=justify, no_wrap=header != headers[-1], overflow="fold")  # type: ignore[arg-type]
    for row in rows:
        cells = [Text(cell) for cell in row]
        layout.add_row(*cells)
    Console().print(layout)


def _print_padded(headers: Sequence[str], rows: list[list[str]]) -> None:
    widths = [len(max(column, key=len)) for column in zip(headers, *rows, strict=True)]
    for row in (headers, *rows):
        line = ""
        for header, cell, width in zip(headers, row[:-1], widths, strict=False):
            if header in _NUMBER_COLUMNS:
                line += f"{cell:>{width}}  "
            else:
                line += f"{cell:<{width}}  "
        print(line + row[-1])


def lesson_table(lessons: Sequence["LessonView"], if_none: str) -> None:
    if not lessons:
        print(if_none)
        return
    rows = []
    for lesson in lessons:
        ticks_left = "-" if lesson.ticks_left is None else str(lesson.ticks_left)
        text = one_line(lesson.text, 200)
        rows.append((short(lesson.id), f"{lesson.energy:.2f}", ticks_left, _status(lesson), lesson.kind, text))
    table(("id", "energy", "left", "status", "kind", "lesson"), rows)


def mention_in_words(lesson: "Mention") -> str:
    return f"{short(lesson.id)} ({_status(lesson)}): {one_line(lesson.text, 80)}"


def _status(lesson: "LessonView | Mention") -> str:
    return "pinned" if lesson.pinned else lesson.status


def short_ids(ids: Iterable[str], separator: str = ", ") -> str:
    return separator.join(short(full_id) for full_id in ids)


def join_present(separator: str, *parts: str | None) -> str:
    """Join the parts that are neither None nor empty."""
    return separator.join(part for part in parts if part)


def tokens_in_words(cost: "Cost") -> str:
    if not cost.uncounted:
        return f"{cost.tokens:,}"
    if cost.tokens:
        return f"over {cost.tokens:,}"
    return "not recorded"


def seconds_in_words(cost: "Cost") -> str:
    if cost.seconds is None:
        return "not recorded" if cost.untimed else "none counted"
    places = ((cost.seconds.ci, "in CI"), (cost.seconds.local, "locally"))
    durations = [f"{seconds:,} s {place}" for seconds, place in places if seconds]
    return " and ".join(durations) or "0 s"
