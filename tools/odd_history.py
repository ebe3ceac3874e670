"""Writes commits that git accepts and no ordinary client makes, for the limit tool and the fuzzer."""

import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

FILE = b"100644"
LINK = b"120000"
_HOUR = 3600


class OddCommit(NamedTuple):
    """`files` has None for a deletion. Without a time, it comes an hour after the commit before.

    It also `merges` the commits with these numbers, and one that `is_root` lies beside the branch, with no parent.
    """

    message: bytes
    files: Mapping[bytes, bytes | None]
    author: bytes = b"Ann"
    at: int | None = None
    mode: bytes = FILE
    encoding: bytes = b""
    merges: tuple[int, ...] = ()
    is_root: bool = False


def add_commits(folder: Path, commits: Iterable[OddCommit], seconds_apart: int = _HOUR) -> None:
    """Puts the commits on top of `main`, and leaves the work tree alone."""
    command = ["git", "fast-import", "--quiet", "--force", "--date-format=raw-permissive"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE) as importer:
        assert importer.stdin
        importer.stdin.write(b"reset refs/heads/main\nfrom refs/heads/main^0\n")
        start = int(time.time()) - 30 * 24 * _HOUR
        for number, commit in enumerate(commits):
            importer.stdin.writelines(_script(commit, number, start + number * seconds_apart))
    assert not importer.returncode


def _script(commit: OddCommit, number: int, usual_time: int) -> Iterator[bytes]:
    branch = b"refs/heads/beside" if commit.is_root else b"refs/heads/main"
    if commit.is_root:
        yield b"reset %b\n" % branch
    yield b"commit %b\nmark :%d\n" % (branch, number + 1)
    author = commit.author.translate(None, b"<>\n\0")
    yield b"committer %b <ann@example.invalid> %d +0000\n" % (author, usual_time if commit.at is None else commit.at)
    if commit.encoding:
        yield b"encoding %b\n" % commit.encoding
    yield _data(commit.message)
    for merged in commit.merges:
        yield b"merge :%d\n" % (merged + 1)
    for path, content in commit.files.items():
        quoted = b'"%b"' % b"".join(b"\\%03o" % byte for byte in path)
        if content is None:
            yield b"D %b\n" % quoted
        else:
            yield b"M %b inline %b\n%b" % (commit.mode, quoted, _data(content))


def _data(content: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(content), content)


def corrected(path: bytes = b"shop/cart.py", message: bytes = b"", **oddities: object) -> list[OddCommit]:
    """A change with a forbidden line and no news, and its clean-up: so `learn` and both checks have work to do."""
    change = OddCommit(b"Add it " + message, {path: b"total = float(price)\n"})
    clean_up = OddCommit(b"Fix rounding " + message, {path: b"total = round_cents(price)\n"})
    return [change._replace(**oddities), clean_up._replace(**oddities)]  # type: ignore[arg-type]


def odd_names() -> Iterator[OddCommit]:
    names = (b"caf\xe9", b"line\nbreak", b"tab\t", b'"quote"', b"back\\slash", b"-option", b"*[?", b"\x1b[31m", b"\x01")
    for name in (*names, b":(top)", b" b/ a", b"\xe2\x80\xa8", b"x" * 250, b"deep/" * 300 + b"end", b"\r"):
        for path in (b"shop/%b.py" % name, b"shop/%b/a.py" % name, b"%b.py" % name):
            yield from corrected(path)


def odd_habits() -> Iterator[OddCommit]:
    """Enough for `learn` to count an obligation and a forgotten command, in places whose names are not UTF-8."""
    yield from corrected()
    for number in range(30):
        yield OddCommit(b"Add more", {b"d\xe9p/a%d.py" % number: b"a = 1\n", b"news/%d.md" % number: b"New.\n"})
        if number % 8 == 0:
            yield OddCommit(b"Ran ruff \xff", {b"d\xe9p/a%d.py" % number: b"a = 2\n"})
    yield OddCommit(b"Add docs", {b"docs/contributing/caf\xe9.md": b"Always add a news file.\n"})
    yield OddCommit(b"Add CI", {b".github/workflows/caf\xe9.yml": b"jobs: {a: {steps: [{run: ruff check}]}}\n"})


def odd_messages() -> Iterator[OddCommit]:
    messages = (b"caf\xe9 \xff\xfe", b"a\0b\0c", b"\x1b[2J\x07\x01", b"\n\n\n", b"(#99999999999999999999)", b"\r\r")
    for number, message in enumerate(messages):
        yield from corrected(b"shop/%d.py" % number, message, author=message)
    yield from corrected(b"shop/latin.py", b"caf\xe9", encoding=b"ISO-8859-1")
    yield from corrected(b"shop/unknown.py", b"caf\xe9", encoding=b"no-such-encoding")
    yield OddCommit(b"", {b"shop/silent.py": b"float(1)\n"}, author=b"")
    yield OddCommit(b"darwin-memo: allow 00000000 \xff", {b"shop/a.py": b"float(1)  # darwin-memo: allow \xff\n"})


def odd_times() -> Iterator[OddCommit]:
    for at in (0, 1, 2**31, 1_800_000_000_000, 2**55, 2**63 - 1, 2**64 - 1, -1):
        yield from corrected(b"shop/%d.py" % at, at=at)
    yield OddCommit(b"Remove it", {b"shop/money.py": None}, at=-1)
    yield from corrected()


def odd_shapes() -> Iterator[OddCommit]:
    """An octopus merge of unrelated roots, empty commits, links, binary files, and a file that becomes a folder."""
    for number in range(20):
        yield OddCommit(b"Start", {b"shop/root%d.py" % number: b"float(1)\n"}, is_root=True)
    yield OddCommit(b"Merge pull request #1 from all", {}, merges=tuple(range(20)))
    yield OddCommit(b"Merge branch 'main' of elsewhere", {}, merges=(0,))
    yield OddCommit(b"Nothing", {})
    yield from corrected(b"shop/a.py")
    yield OddCommit(b"Fix it", {b"shop/a.py": b"../../outside"}, mode=LINK)
    yield from corrected(b"shop/a.py/b.py")
    yield OddCommit(b"Fix it", {b"shop/a.py": b"\0\xff", b"shop/a.ipynb": b'{"cells": [{"source": ["\\ud800"]}]}'})
    yield OddCommit(b"Fix it", {b"shop/a.py": b"float(\xff)\ndiff --git a/x b/x\n@@ -1 +1 @@\n\x01\r"})


def long_messages() -> Iterator[OddCommit]:
    for number, piece in enumerate((b"word ", b"\n", b"1.", b"darwin-memo: allow ")):
        yield from corrected(b"shop/%d.py" % number, piece * ((2 << 20) // len(piece)))


def wide_commit() -> Iterator[OddCommit]:
    yield OddCommit(b"Add all", {b"shop/%d/%d.py" % (number % 100, number): b"float(1)\n" for number in range(50_000)})
    yield from corrected()


def large_files() -> Iterator[OddCommit]:
    yield OddCommit(b"Add data", {b"shop/line.py": b"a" * (30 << 20), b"shop/lines.py": b"a = 1\n" * 1_000_000})
    yield OddCommit(b"Fix data", {b"shop/line.py": b"b\n", b"shop/lines.py": None})
    yield from corrected()


def long_history() -> Iterator[OddCommit]:
    for number in range(25_000):
        yield from corrected(b"shop/%d.py" % (number % 50), at=int(time.time()) - (25_000 - number) * 100)
