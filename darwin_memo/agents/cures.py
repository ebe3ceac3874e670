"""Follows a conversation's failed commands. When one passes, the agent is asked once to save the cure."""

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from darwin_memo.agents.commands import TAIL, only_asks, runs, without_colour
from darwin_memo.agents.fast_path import inside
from darwin_memo.agents.turn import Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.cues import matching
from darwin_memo.cues.changes import outside
from darwin_memo.ledger.reasons import some
from darwin_memo.serving.conversation import Failure
from darwin_memo.tick.replay import note_repair

# JOINED errors:
# Reads a failed command's output: its error, the tests and files that it names, and a cue for meeting it again.

_EXCEPTION = re.compile(r"^(?:E {3})?\s*(?:\w+\.)*([A-Z]\w*(?:Error|Exception|Warning|Exist|Found|Failed|Exit)\b:.*)")
_PYTEST = re.compile(r"^E {3}\s*(\S.*)")
_COMPLAINT = re.compile(r"(?i)\b(?:error|fatal|panic|cannot|not found|denied|refused|must|missing)\b")
_SUMMARY = re.compile(r"^(?:Exit code |make\S*: \*\*\*|=+ |\d+ (?:failed|passed|error)|npm (?:ERR!|error) )")
_CASE = re.compile(r"^(?:FAILED|ERROR) (\S+\.py(?:::[\w.:]+)?)", re.MULTILINE)
_UNITTEST = re.compile(r"^(?:FAIL|ERROR): (\w+) \(", re.MULTILINE)
_FRAME = re.compile(r'File "([^"\n]{1,300})", line|(?<![\w./-])([\w./-]{1,300}\.[a-z]{1,4}):\d')
_SLIP = re.compile(
    r"^(?:Syntax|Indentation|Tab|Name)Error|Did you mean|unrecognized arguments|(?:file or directory )?not found: "
    r"|can't open file|[Nn]o such (?:option|command)|^usage:|No rule to make target"
)
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\S+""")
# Together they stay within the limit of a pattern.
_CUE_WORDS, _CUE_WORD = 10, 48


def tail(output: str) -> str:
    return without_colour(output[-TAIL:])


def error_line(output: str) -> str:
    """The last exception, else the first complaint, else the last words. Secrets are masked."""
    lines = [line[:1000].rstrip() for line in tail(output).splitlines() if line.strip() and not _SUMMARY.match(line)]
    choices = (
        (found[1] for line in reversed(lines) if (found := _EXCEPTION.match(line))),
        (found[1] for line in lines if (found := _PYTEST.match(line))),
        filter(_COMPLAINT.search, lines),
        reversed(lines),
    )
    return printable(one_line(mask(next((line for each in choices for line in each), "")), 300))


def cases(output: str) -> list[str]:
    text = tail(output)
    return list(dict.fromkeys(_CASE.findall(text) or [f"::{name}" for name in _UNITTEST.findall(text)]))[:50]


def frames(output: str, folder: str) -> list[str]:
    """The files that it points at, innermost first, leaving out installed packages."""
    paths = (os.path.join(folder, quoted or bare) for quoted, bare in reversed(_FRAME.findall(tail(output))[-50:]))
    return [path for path in dict.fromkeys(paths) if "-packages/" not in path and os.path.isfile(path)]


def is_slip(error: str) -> bool:
    return _SLIP.search(error) is not None


def cue(error: str, failed: list[str], is_public: Callable[[str], bool]) -> str | None:
    """A pattern that may be committed: plain words stay, and other values only if the repository has them already."""
    parts: list[str | None] = []
    tokens = _TOKEN.findall(error)[:_CUE_WORDS]
    for place, token in enumerate(tokens):
        word = token.strip("'\"`.,:;()[]")
        opens_a_sentence = place == 0 or tokens[place - 1].endswith(":")  # Elsewhere a capital may begin a name.
        lowered = token[0].lower() + token[1:] if opens_a_sentence else token
        plain = re.fullmatch(r"[a-z]{1,16}[.,:;]?", lowered) or (place == 0 and _EXCEPTION.match(error))
        kept = plain or (len(word) > 2 and not word.isdigit() and is_public(word))
        escaped = re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", token)
        parts.append(escaped if kept and len(escaped) <= _CUE_WORD else None)
    telling = [
        each for each in parts if each and each.strip(":") not in ("assert", "AssertionError", "error", "in", "is")
    ]
    if len(telling) < 2 or "assert" in parts[:2]:
        named = next((case for case in failed if not case.startswith("::") and len(case) < 200), None)
        return named and rf"^(FAILED|ERROR) {re.escape(named)}\b"
    pattern = re.sub(r"(?: ?\0 ?)+", "\0", " ".join(each or "\0" for each in parts))
    pattern = pattern.strip("\0").replace("\0", " .* ")
    return pattern if mask(pattern) == pattern else None


# JOINED cures:
# Follows a conversation's failed commands. When one passes, the agent is asked once to save the cure.

_KEPT, _PATHS = 20, 5


def note_failure(turn: Turn, brought: list[str]) -> None:
    event, conversation = turn.event, turn.conversation
    command, error, failed_cases = event.command or "", error_line(event.output), cases(event.output)
    files = turn.in_project(tuple(frames(event.output, event.cwd)))
    was_slip = not error or is_slip(error) or _is_scratch(command)
    telling = not (brought or was_slip or _is_expected(turn, failed_cases, files))
    what = runs(command)
    earlier = next((failure for failure in conversation.failures if failure.runs == what), None)
    if earlier and (earlier.telling or not telling):  # What goes wrong during a repair is part of it.
        earlier.brought = list(dict.fromkeys([*earlier.brought, *brought]))
        return
    others = [failure for failure in conversation.failures if failure is not earlier]
    new = Failure(at=time.time(), command=_shown(command), runs=what, error=error, cases=failed_cases, telling=telling)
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
    if matching.by_output(turn.index, failure.error):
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

    return cue(failure.error, failure.cases, is_public)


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
