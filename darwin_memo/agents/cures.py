"""Follows a conversation's failed commands. When one passes, the agent is asked once to save the cure."""

import json
import re
import time
from contextlib import suppress

from darwin_memo.agents import errors
from darwin_memo.agents.commands import only_asks, runs
from darwin_memo.agents.glance import inside
from darwin_memo.agents.turn import Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.cues import meeting
from darwin_memo.cues.changes import outside
from darwin_memo.ledger.reasons import some
from darwin_memo.replay.recurring import note_repair
from darwin_memo.serving.conversation import Failure

_KEPT, _PATHS = 20, 5


def note_failure(turn: Turn, brought: list[str]) -> None:
    event, conversation = turn.event, turn.conversation
    command, error, cases = event.command or "", errors.error_line(event.output), errors.cases(event.output)
    files = turn.in_project(tuple(errors.frames(event.output, event.cwd)))
    is_slip = not error or errors.is_slip(error) or _is_scratch(command)
    telling = not (brought or is_slip or _is_expected(turn, cases, files))
    what = runs(command)
    earlier = next((failure for failure in conversation.failures if failure.runs == what), None)
    if earlier and (earlier.telling or not telling):  # What goes wrong during a repair is part of it.
        earlier.brought = list(dict.fromkeys([*earlier.brought, *brought]))
        return
    others = [failure for failure in conversation.failures if failure is not earlier]
    new = Failure(at=time.time(), command=_shown(command), runs=what, error=error, cases=cases, telling=telling)
    new.brought = [*(earlier.brought if earlier else ()), *brought]
    conversation.failures = [*others, new][-_KEPT:]


def note_success(turn: Turn) -> None:
    command, conversation = turn.event.command or "", turn.conversation
    what = runs(command)
    for failure in list(conversation.failures):
        if _covers(what, failure) and (only_asks(failure.command) or not only_asks(command)):
            conversation.failures.remove(failure)
            _note_mended(turn, failure, _shown(command))
            _consider_cure(turn, failure, _shown(command))
        elif what[0] != failure.runs[0] and not _is_scratch(command):
            failure.between = _shown(command)


def _note_mended(turn: Turn, failure: Failure, passed: str) -> None:
    """This goes on the ticket, so it takes the very same command, and no guess at what another one covers."""
    if failure.brought and passed == failure.command:
        work = turn.work()
        for lesson in set(failure.brought).intersection(work.brought):
            work.saw(lesson, "mended")


def _consider_cure(turn: Turn, failure: Failure, passed: str) -> None:
    conversation = turn.conversation
    edited = sorted(path for path, at in conversation.edited.items() if at > failure.at)
    was_chance = not (edited or failure.between) and _how(passed) == _how(failure.command)
    if not failure.telling or was_chance or _only_updated_tests(failure, edited) or failure.error in conversation.cured:
        return
    if _has_a_lesson(turn, failure, failure.between or passed):
        return
    conversation.cured.append(failure.error)
    cue = _cue(turn, failure)
    if cue:
        with suppress(MemoError, OSError):
            note_repair(turn.store, turn.name, cue, tuple(edited[:_PATHS]))
    if turn.tx.config.recall.questions and not turn.remarks:
        turn.remarks.append(_question(failure, passed, edited, cue))


def _has_a_lesson(turn: Turn, failure: Failure, cure: str) -> bool:
    """Whether a lesson's cue matches the error by now, or a lesson quotes the command that cured it."""
    if meeting.by_output(turn.index, failure.error):
        return True
    if cure == failure.command:
        return False
    return any(account.status == "active" and f"`{cure}" in lesson.text for lesson, account in turn.tx.lessons())


def _question(failure: Failure, passed: str, edited: list[str], cue: str | None) -> str:
    if failure.between:
        how = f"after you ran `{failure.between}`"
    elif edited:
        how = f"after you edited {some(edited)}"
    else:
        how = f"as `{passed}`"
    arguments = f"text, on_error={json.dumps([cue])}" if cue else "text"
    return (
        f"`{failure.command}` failed, and passed {how}. If the next agent here would hit this too, save the cause and "
        f"the cure with memory_add({arguments}). Both are committed, so leave out what is private. If it was a slip, "
        "or only part of this task, do nothing."
    )


def _only_updated_tests(failure: Failure, edited: list[str]) -> bool:
    """Then the code changed on purpose, and the tests that failed followed it."""
    failing = {case.partition("::")[0] for case in failure.cases}
    return bool(edited) and failing.issuperset(edited) and not failure.between


def _cue(turn: Turn, failure: Failure) -> str | None:
    """A value that this conversation brought into the repository will be another one next time."""
    store, before = turn.store, turn.conversation.head or "HEAD"

    def is_public(word: str) -> bool:
        options = ("--quiet", "-I", "--word-regexp", "--fixed-strings")
        return store.git.ask("grep", *options, "-e", word, before, *outside(store)) is not None

    return errors.cue(failure.error, failure.cases, is_public)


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
        edited = set(turn.conversation.edited)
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
