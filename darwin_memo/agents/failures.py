"""Follows a conversation's failed commands until they pass, and notes what was done in between."""

import re
import time
from contextlib import suppress

from darwin_memo.agents import errors
from darwin_memo.agents.commands import only_asks, runs
from darwin_memo.agents.glance import inside
from darwin_memo.agents.repeating import worth_repeating
from darwin_memo.agents.turn import Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.cues.changes import outside
from darwin_memo.cues.meeting import Met
from darwin_memo.learn.recurring import note_repair
from darwin_memo.ledger.records import Lesson
from darwin_memo.store.folder import Store
from darwin_memo.tasks.query import relevant, without_loose_fits, without_set_aside
from darwin_memo.tasks.served import Failure, Offer, Repair

# In units of the usual floor: an error is full of words that many lessons have.
ERROR_FLOOR = 1.5
_KEPT, _PATHS = 20, 5
# Their messages say what to do, and they will say it to the next person too.
_LINTERS = ("ruff", "black", "flake8", "isort", "prettier", "eslint", "pylint", "codespell")


def failed(turn: Turn, met: list[Met]) -> list[Met]:
    """`met` are the lessons whose cue matches. Without any, the error and its files are a query."""
    event, conversation = turn.event, turn.conversation
    command, error, cases = event.command or "", errors.error_line(event.output), errors.cases(event.output)
    what = runs(command)
    earlier = next((each for each in conversation.failures if each.runs == what and not each.passed), None)
    slip = not error or errors.is_slip(error)
    files = [file for path in errors.frames(event.output, event.cwd) if (file := inside(str(turn.store.root), path))]
    if not (met or slip or (earlier and earlier.error == error)):
        floor = ERROR_FLOOR * turn.tx.config.recall.floor
        hits = without_loose_fits(turn.tx, relevant(turn.store, turn.tx, error, files[:3], None, 3), floor)
        met = [
            Met(turn.tx.get(Lesson, each), "it fits this error", "error")
            for each, _ in without_set_aside(turn.tx, hits)
        ]
        met = worth_repeating(turn, met, files)[:2]
    telling = not (slip or _is_scratch(command) or what[0] in _LINTERS or _is_expected(turn, cases, files))
    failure = Failure(at=time.time(), command=_shown(command), runs=what, error=error, cases=cases, telling=telling)
    if earlier and (earlier.telling or not telling):  # What goes wrong during a repair is part of it.
        failure = earlier
    else:
        failure.brought = earlier.brought if earlier else []
        conversation.failures = [*(each for each in conversation.failures if each is not earlier), failure][-_KEPT:]
    failure.brought = list(dict.fromkeys((*failure.brought, *(each.lesson.id for each in met))))
    return met


def passed(turn: Turn) -> None:
    command = turn.event.command or ""
    what = runs(command)
    for failure in turn.conversation.failures:
        if not failure.passed and what[0] not in (failure.runs[0], *_LINTERS) and not _is_scratch(command):
            failure.between = _shown(command)
        if not failure.passed and _covers(what, failure) and (only_asks(failure.command) or not only_asks(command)):
            failure.passed = _shown(command)
            since = {path for path, at in turn.conversation.edited.items() if at >= failure.at}
            failure.edited = sorted(since.union(modified_since(turn.store, failure.at)))[:50]
            # With nothing done in between, it was chance.
            failure.telling &= bool(failure.edited or failure.between) or _how(failure.passed) != _how(failure.command)
            failure.telling &= not _only_updated_tests(failure)
            if mended := [Offer(each, sight="mended") for each in failure.brought if each in turn.told.knows]:
                turn.note(mended)
            if failure.telling and not failure.brought:
                with suppress(MemoError, OSError):
                    note_repair(turn.store, turn.work.name, repair_of(turn, failure))


def _only_updated_tests(failure: Failure) -> bool:
    """Then the code changed on purpose, and the tests that failed followed it."""
    failing = {case.partition("::")[0] for case in failure.cases}
    return bool(failure.edited) and failing.issuperset(failure.edited) and not failure.between


def repair_of(turn: Turn, failure: Failure) -> Repair:
    """A value that this conversation brought into the repository will be another one next time."""
    store, before = turn.store, turn.conversation.head or "HEAD"

    def is_public(word: str) -> bool:
        options = ("--quiet", "-I", "--word-regexp", "--fixed-strings")
        return store.git.ask("grep", *options, "-e", word, before, *outside(store)) is not None

    return Repair(tuple(failure.edited[:_PATHS]), errors.cue(failure.error, failure.cases, is_public))


def modified_since(store: Store, moment: float) -> list[str]:
    """Uncommitted files, however they were written."""
    git = store.git
    names = git.names("ls-files", "--others", "--exclude-standard", *outside(store))
    names += (git.ask("diff", "-z", "--name-only", "--relative", "HEAD", *outside(store)) or "").split("\0")
    files = ((name, store.project / name) for name in names if name)
    return [name for name, file in files if file.is_file() and file.stat().st_mtime >= moment]


def _is_scratch(command: str) -> bool:
    return " -c " in command or "<<" in command


def _shown(command: str) -> str:
    return one_line(mask(command[:1000]), 200)


def _how(command: str) -> list[str]:
    """What stands before the program: its variables and what started it."""
    program = runs(command)[:1]
    return command.partition(program[0])[0].split() if program else []


def _covers(what: list[str], failure: Failure) -> bool:
    """Whether a run that passed took in what had failed: all of its targets, or all of the cases that failed."""

    def within(targets: list[str]) -> bool:
        return bool(targets) and all(any(each.startswith(wider) for wider in what[1:]) for each in targets)

    everything = len(what) == 1 and (what[0] == "pytest" or len(failure.runs) == 1)
    return what[0] == failure.runs[0] and (everything or within(failure.runs[1:]) or within(failure.cases))


def _is_expected(turn: Turn, cases: list[str], files: list[str]) -> bool:
    """Whether each test that failed was written or changed in this conversation."""
    store = turn.store
    tests = [file for file in (*files, *turn.conversation.edited) if re.search(r"(?i)test|spec", file)]
    if not cases:  # Another runner's, or a file that could not be loaded.
        edited = {*turn.conversation.edited, *modified_since(store, turn.conversation.began)}
        return bool(edited) and all(re.search(r"(?i)test|spec", file) for file in edited) and bool(edited & {*files})

    def is_new(case: str) -> bool:
        path, _, name = case.partition("::")
        places = [inside(str(store.root), f"{turn.event.cwd}/{path}") or path] if path else tests
        for place in (each for each in places if (store.project / each).is_file()):
            (before,) = store.git.read(f"{turn.conversation.head or 'HEAD'}:./{place}")
            if _body(before or b"", name) != _body((store.project / place).read_bytes(), name):
                return True
        return False

    return all(map(is_new, cases))


def _body(source: bytes, case: str) -> list[bytes]:
    """A test with its decorators, or the whole file if no test is named."""
    name = re.escape(case.rpartition("::")[2].encode())
    blocks = re.split(rb"\n\s*\n(?=\s*(?:@|def |async def |class ))", source.replace(b"\r\n", b"\n"))
    return [block.strip() for block in blocks if not case or re.search(rb"def " + name + rb"\(", block)]
