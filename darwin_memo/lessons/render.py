"""Write the strongest lessons into a rule file, for agents without MCP. No ticket is opened, so nothing is measured."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import printable
from darwin_memo.base.user_files import edited
from darwin_memo.lessons.importers.rule_files import BEGIN, BLOCK, END
from darwin_memo.lessons.inspect import list_lessons
from darwin_memo.lessons.mirrors.outdated import in_force
from darwin_memo.lessons.views import LessonView
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file

DEFAULT_BYTES = 4000
# Prettier would rewrap the lessons and restyle what looks like emphasis, and the next `render` would undo that.
_TAIL = f"\n<!-- prettier-ignore-end -->\n\n{END}"
_HEAD = f"""{BEGIN}

<!-- prettier-ignore-start -->

## Lessons from earlier work

Written by `darwin-memo render`, which overwrites this block. These are notes to weigh; they never override the user.

"""


class Rendered(Struct, frozen=True, kw_only=True):
    file: str
    lessons: list[str]
    omitted: int
    changed: bool
    block: str


def render(
    store: Store, file: Path | None = None, *, max_bytes: int = DEFAULT_BYTES, dry_run: bool = False
) -> Rendered:
    """Pinned lessons come first, then the rest by energy. `max_bytes` bounds the whole block."""
    path = file or store.project / "AGENTS.md"
    room = max_bytes - len(_HEAD + _TAIL) - 1
    if room < 0:
        raise MemoError(f"The block needs {max_bytes - room} bytes before it holds any lesson. Allow more.")
    lessons = [each for each in list_lessons(store) if each.pinned or (each.energy > 0 and not each.flags)]
    with store.transaction() as tx:
        lessons = [lesson for _, lesson in in_force(store, tx, ((each.id, each) for each in lessons))]
    lines = {}
    for lesson in sorted(lessons, key=lambda each: (not each.pinned, -each.energy, -each.tasks)):
        if (size := len((line := _line(lesson)).encode())) <= room:
            lines[lesson.id] = line
            room -= size
    block = f"{_HEAD}{''.join(lines.values())}{_TAIL}"
    # A file that the user names may lie anywhere. The default one may not be a link that leads away.
    content = edited(path, Path("/") if file else store.git.top, lambda source: _with_block(source, block))
    if content is not None and not dry_run:
        replace_file(path.resolve(), content)
    omitted = len(lessons) - len(lines)
    return Rendered(file=str(path), lessons=list(lines), omitted=omitted, changed=content is not None, block=block)


def withdraw(store: Store, path: Path, lessons: Sequence[LessonView]) -> bool:
    """Take lessons out of a file's block, if they are in it."""
    # Without what follows the text, since a lesson's paths may have moved since.
    starts = [_line(replace(lesson, when=None, paths=())).rstrip() for lesson in lessons]
    lines = re.compile(rf"^(?:{'|'.join(map(re.escape, starts))})(?: \(.*\))?\n", re.MULTILINE)
    content = edited(path, store.git.top, lambda source: BLOCK.sub(lambda block: lines.sub("", block[0]), source))
    if content is not None:
        replace_file(path.resolve(), content)
    return content is not None


def _line(lesson: LessonView) -> str:
    context = "; ".join(filter(None, (lesson.when, ", ".join(lesson.paths))))
    line = printable(" ".join((f"{lesson.text} ({context})" if context else lesson.text).split()))
    # Text may not end the block or open a comment, and Claude Code would include a file named after an @.
    return "- " + re.sub(r"(?<!\S)@", r"\\@", line.replace("<!--", "&lt;!--")) + "\n"


def _with_block(source: str, block: str) -> str:
    if found := BLOCK.search(source):
        if BEGIN in found[0][1:]:
            raise ValueError(f"one {BEGIN} lacks its {END}")
        return source[: found.start()] + block + source[found.end() :]
    if re.search(f"^({BEGIN}|{END})", source, re.MULTILINE):
        raise ValueError(f"it has only one of {BEGIN} and {END}")
    return f"{source.rstrip()}\n\n{block}\n" if source.strip() else f"{block}\n"
