"""Tables for people. Cells are always plain text, never markup."""

import sys
from collections.abc import Iterable, Sequence

from darwin_memo.base.text import one_line, printable
from darwin_memo.ledger.records import short
from darwin_memo.lessons.inspect import Mention
from darwin_memo.lessons.views import LessonView

_NUMBERS = ("energy", "change", "share", "left", "tick")
# Laying out a table takes about a millisecond a row, which a long listing cannot afford.
_LAID_OUT_ROWS = 500


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In a terminal the last column wraps. In a pipe each row is one line, for grep."""
    cells = [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    if not sys.stdout.isatty() or len(cells) > _LAID_OUT_ROWS:
        widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
        for row in (headers, *cells):
            padded = (
                c.rjust(w) if h in _NUMBERS else c.ljust(w) for h, c, w in zip(headers, row[:-1], widths, strict=False)
            )
            print("  ".join((*padded, row[-1])))
        return

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    layout = Table(box=None, pad_edge=False, header_style="dim")
    for header in headers:
        justify = "right" if header in _NUMBERS else "left"
        layout.add_column(header, justify=justify, no_wrap=header != headers[-1], overflow="fold")  # type: ignore[arg-type]
    for row in cells:
        layout.add_row(*map(Text, row))
    Console().print(layout)


def lesson_table(lessons: Sequence[LessonView], if_none: str) -> None:
    if not lessons:
        print(if_none)
        return
    rows = (
        (
            short(lesson.id),
            f"{lesson.energy:.2f}",
            "-" if lesson.ticks_left is None else str(lesson.ticks_left),
            "pinned" if lesson.pinned else lesson.status,
            lesson.kind,
            one_line(lesson.text, 200),
        )
        for lesson in lessons
    )
    table(("id", "energy", "left", "status", "kind", "lesson"), rows)


def named(lesson: Mention) -> str:
    return f"{short(lesson.id)} ({'pinned' if lesson.pinned else lesson.status}): {one_line(lesson.text, 80)}"


def particulars(lesson: LessonView) -> str:
    """What tells two lessons with one text apart."""
    standing = f"{lesson.status}{', pinned' * lesson.pinned}, from {lesson.origin}"
    scope = f"paths: {', '.join(lesson.paths) or 'any'}"
    return "; ".join(filter(None, (standing, scope, lesson.when and f"when: {one_line(lesson.when, 80)}")))
