"""Follows a conversation's failed commands. When one passes, the agent is asked once to save the cure as a lesson.

For that it reads a failed command's output: its error, the tests and files that it names, and a pattern by which a
lesson can recognise the error next time.
"""

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from darwin_memo.agents.commands import only_prints_info, output_tail, program_and_targets
from darwin_memo.agents.fast_path import path_in_project
from darwin_memo.agents.turn import Turn
from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable
from darwin_memo.cues import matching
from darwin_memo.ledger.wording import first_few
from darwin_memo.serving.conversation import Failure

_MAX_FAILURES = 20
_MAX_REPAIR_PATHS = 5
_MAX_CASES = 50
_MAX_FRAMES = 50
# Together, these two keep a cue within the limit of a pattern.
_MAX_CUE_WORDS = 10
_MAX_CUE_WORD_LENGTH = 48

_EXCEPTION = re.compile(r"^(?:E {3})?\s*(?:\w+\.)*([A-Z]\w*(?:Error|Exception|Warning|Exist|Found|Failed|Exit)\b:.*)")
_PYTEST_ERROR = re.compile(r"^E {3}\s*(\S.*)")
_COMPLAINT = re.compile(r"(?i)\b(?:error|fatal|panic|cannot|not found|denied|refused|must|missing)\b")
_SUMMARY = re.compile(r"^(?:Exit code |make\S*: \*\*\*|=+ |\d+ (?:failed|passed|error)|npm (?:ERR!|error) )")
_PYTEST_CASE = re.compile(r"^(?:FAILED|ERROR) (\S+\.py(?:::[\w.:]+)?)", re.MULTILINE)
_UNITTEST_CASE = re.compile(r"^(?:FAIL|ERROR): (\w+) \(", re.MULTILINE)
_FRAME = re.compile(r'File "([^"\n]{1,300})", line|(?<![\w./-])([\w./-]{1,300}\.[a-z]{1,4}):\d')
# An error that comes of mistyping, and says nothing about the project.
_SLIP = re.compile(
    r"^(?:Syntax|Indentation|Tab|Name)Error|Did you mean|unrecognized arguments|(?:file or directory )?not found: "
    r"|can't open file|[Nn]o such (?:option|command)|^usage:|No rule to make target"
)
_TEST_FILE = re.compile(r"(?i)test|spec")
_WORD_OR_QUOTATION = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\S+""")
# These tell no error from another.
_GENERIC_WORDS = ("assert", "AssertionError", "error", "in", "is")
# Stands for a word that is left out of a cue.
_GAP = "\0"


def note_failure(turn: Turn, brought_lessons: list[str]) -> None:
    """Remembers that the event's command failed, and which lessons its error brought."""
    event = turn.event
    conversation = turn.conversation
    command = event.command or ""
    error = error_line(event.output)
    cases = failed_cases(event.output)
    files = turn.in_project(traceback_files(event.output, event.cwd))
    was_slip = not error or _SLIP.search(error) or _is_inline_script(command)
    may_be_worth_a_lesson = not (brought_lessons or was_slip or _is_expected(turn, cases, files))

    invocation = program_and_targets(command)
    earlier = _open_failure_of(invocation, conversation.failures)
    if earlier:
        brought_lessons = [*earlier.brought, *brought_lessons]
        if earlier.telling or not may_be_worth_a_lesson:  # What goes wrong during a repair is part of it.
            earlier.brought = list(dict.fromkeys(brought_lessons))
            return
        conversation.failures.remove(earlier)
    latest = Failure(
        at=time.time(),
        command=_for_display(command),
        runs=invocation,
        error=error,
        cases=cases,
        brought=brought_lessons,
        telling=may_be_worth_a_lesson,
    )
    conversation.failures = [*conversation.failures, latest][-_MAX_FAILURES:]


def note_success(turn: Turn) -> None:
    """Closes the failures that the event's command has now passed. For the others, it may turn out to be the cure."""
    command = turn.event.command or ""
    failures = turn.conversation.failures
    invocation = program_and_targets(command)
    for failure in list(failures):
        if _reruns(invocation, failure) and (only_prints_info(failure.command) or not only_prints_info(command)):
            failures.remove(failure)
            passing_command = _for_display(command)
            _note_mended(turn, failure, passing_command)
            _consider_cure(turn, failure, passing_command)
        elif invocation[0] != failure.runs[0] and not _is_inline_script(command):
            failure.between = _for_display(command)


def _open_failure_of(invocation: list[str], failures: list[Failure]) -> Failure | None:
    for failure in failures:
        if failure.runs == invocation:
            return failure
    return None


def _is_inline_script(command: str) -> bool:
    return " -c " in command or "<<" in command


def _for_display(command: str) -> str:
    return one_line(mask(command[:1000]), 200)


# Reading the output


def error_line(output: str) -> str:
    """The one line that best says what went wrong, with secrets masked."""
    lines = []
    for line in output_tail(output).splitlines():
        if line.strip() and not _SUMMARY.match(line):
            lines.append(line[:1000].rstrip())
    return printable(one_line(mask(_best_error_line(lines)), 300))


def _best_error_line(lines: list[str]) -> str:
    """The last exception, else pytest's first error, else the first complaint, else the last line."""
    for line in reversed(lines):
        if exception := _EXCEPTION.match(line):
            return exception[1]
    for line in lines:
        if pytest_error := _PYTEST_ERROR.match(line):
            return pytest_error[1]
    for line in lines:
        if _COMPLAINT.search(line):
            return line
    return lines[-1] if lines else ""


def failed_cases(output: str) -> list[str]:
    """The tests that failed, as `path::name`. Those of unittest have no path."""
    tail = output_tail(output)
    cases = _PYTEST_CASE.findall(tail)
    if not cases:
        cases = [f"::{name}" for name in _UNITTEST_CASE.findall(tail)]
    return list(dict.fromkeys(cases))[:_MAX_CASES]


def traceback_files(output: str, cwd: str) -> list[str]:
    """The files that the output points at, innermost first, without those of installed packages."""
    frames = _FRAME.findall(output_tail(output))[-_MAX_FRAMES:]
    paths = [os.path.join(cwd, quoted or bare) for quoted, bare in reversed(frames)]
    return [path for path in dict.fromkeys(paths) if "-packages/" not in path and os.path.isfile(path)]


def error_cue(error: str, cases: list[str], is_public: Callable[[str], bool]) -> str | None:
    """An `on_error` pattern that may be committed. If too little of the error is left, it names a failed test."""
    words = _cue_words(error, is_public)
    distinctive = [word for word in words if word != _GAP and word.strip(":") not in _GENERIC_WORDS]
    if len(distinctive) < 2 or "assert" in words[:2]:
        for case in cases:
            if not case.startswith("::") and len(case) < 200:
                return rf"^(FAILED|ERROR) {re.escape(case)}\b"
        return None
    with_gaps_joined = re.sub(r"(?: ?\0 ?)+", _GAP, " ".join(words))
    pattern = with_gaps_joined.strip(_GAP).replace(_GAP, " .* ")
    if mask(pattern) != pattern:
        return None
    return pattern


def _cue_words(error: str, is_public: Callable[[str], bool]) -> list[str]:
    """The error's first words, escaped. A value that the repository does not hold already becomes a gap."""
    tokens = _WORD_OR_QUOTATION.findall(error)[:_MAX_CUE_WORDS]
    words = []
    for position, token in enumerate(tokens):
        opens_a_sentence = position == 0 or tokens[position - 1].endswith(":")
        is_exception_name = position == 0 and _EXCEPTION.match(error)
        value = token.strip("'\"`.,:;()[]")
        may_be_committed = (
            is_exception_name
            or _is_plain_word(token, opens_a_sentence)
            or (len(value) > 2 and not value.isdigit() and is_public(value))
        )
        escaped = re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", token)
        if may_be_committed and len(escaped) <= _MAX_CUE_WORD_LENGTH:
            words.append(escaped)
        else:
            words.append(_GAP)
    return words


def _is_plain_word(token: str, opens_a_sentence: bool) -> bool:
    if opens_a_sentence:  # Elsewhere a capital may begin a name.
        token = token[0].lower() + token[1:]
    return re.fullmatch(r"[a-z]{1,16}[.,:;]?", token) is not None


# Telling whether a failure was expected


def _is_expected(turn: Turn, cases: list[str], files_in_traceback: list[str]) -> bool:
    """Whether each test that failed was written or changed in this conversation."""
    edited = turn.conversation.edited
    if not cases:  # The output is another runner's, or a file could not be loaded.
        edited_only_tests = all(_TEST_FILE.search(path) for path in edited)
        return edited_only_tests and any(path in edited for path in files_in_traceback)
    test_files = [path for path in (*files_in_traceback, *edited) if _TEST_FILE.search(path)]
    return all(_was_changed(turn, case, test_files) for case in cases)


def _was_changed(turn: Turn, case: str, test_files: list[str]) -> bool:
    """Whether the test differs from when the conversation began. If it names no file, it is sought in `test_files`."""
    store = turn.store
    named_file, _, name = case.partition("::")
    paths = test_files
    if named_file:
        paths = [path_in_project(str(store.root), f"{turn.event.cwd}/{named_file}") or named_file]
    for path in paths:
        file = store.project / path
        if not file.is_file():
            continue
        (old_source,) = store.git.read(f"{turn.conversation.head or 'HEAD'}:./{path}")
        if _source_of_test(old_source or b"", name) != _source_of_test(file.read_bytes(), name):
            return True
    return False


def _source_of_test(source: bytes, name: str) -> list[bytes]:
    """The test with its decorators, or the whole file if no test is named."""
    blocks = re.split(rb"\n\s*\n(?=\s*(?:@|def |async def |class ))", source.replace(b"\r\n", b"\n"))
    definition = rb"def " + re.escape(name.rpartition("::")[2].encode()) + rb"\("
    return [block.strip() for block in blocks if not name or re.search(definition, block)]


# Asking for the cure


def _reruns(invocation: list[str], failure: Failure) -> bool:
    """Whether a run takes in what had failed: all of its targets, or all of the cases that failed."""
    program, *targets = invocation
    failed_program, *failed_targets = failure.runs
    if program != failed_program:
        return False
    if not targets:
        return program == "pytest" or not failed_targets
    return _all_under(failed_targets, targets) or _all_under(failure.cases, targets)


def _all_under(names: list[str], prefixes: list[str]) -> bool:
    return bool(names) and all(name.startswith(tuple(prefixes)) for name in names)


def _note_mended(turn: Turn, failure: Failure, passing_command: str) -> None:
    """Notes for the ticket that the error's lessons helped. That takes the very same command, and no guess."""
    if failure.brought and passing_command == failure.command:
        work = turn.work()
        for lesson_id in set(failure.brought).intersection(work.brought):
            work.add_sight(lesson_id, "mended")


def _consider_cure(turn: Turn, failure: Failure, passing_command: str) -> None:
    """If the cure may be worth a new lesson, notes the repair for the tick, and asks the agent to save it."""
    conversation = turn.conversation
    if not failure.telling or failure.error in conversation.cured:
        return
    edited = sorted(path for path, edited_at in conversation.edited.items() if edited_at > failure.at)
    if _passed_by_chance(failure, passing_command, edited) or _only_updated_tests(failure, edited):
        return
    if _has_a_lesson(turn, failure, cure=failure.between or passing_command):
        return
    conversation.cured.append(failure.error)
    cue = _cue_for(turn, failure)
    if cue:
        from darwin_memo.tick.episodes import note_repair

        with suppress(MemoError, OSError):
            note_repair(turn.store, turn.name, cue, tuple(edited[:_MAX_REPAIR_PATHS]))
    if turn.tx.config.recall.questions and not turn.remarks:
        turn.remarks.append(_question(failure, passing_command, edited, cue))


def _passed_by_chance(failure: Failure, passing_command: str, edited: list[str]) -> bool:
    """Whether nothing was done about it: no edit, no other command, and no other way of starting the program."""
    if edited or failure.between:
        return False
    return _words_before_program(passing_command) == _words_before_program(failure.command)


def _words_before_program(command: str) -> list[str]:
    invocation = program_and_targets(command)
    if not invocation or not invocation[0]:
        return []
    return command.partition(invocation[0])[0].split()


def _only_updated_tests(failure: Failure, edited: list[str]) -> bool:
    """Whether only the failing tests were edited. Then the code changed on purpose, and they followed it."""
    failing_files = {case.partition("::")[0] for case in failure.cases}
    return bool(edited) and failing_files.issuperset(edited) and not failure.between


def _has_a_lesson(turn: Turn, failure: Failure, cure: str) -> bool:
    """Whether a lesson's cue matches the error by now, or a lesson quotes the command that cured it."""
    if matching.by_output(turn.index, failure.error):
        return True
    if cure == failure.command:
        return False
    return any(account.status == "active" and f"`{cure}" in lesson.text for lesson, account in turn.tx.lessons())


def _cue_for(turn: Turn, failure: Failure) -> str | None:
    # A value that this conversation brought into the repository will be another one next time.
    commit = turn.conversation.head or "HEAD"

    def is_public(word: str) -> bool:
        options = ("--quiet", "-I", "--word-regexp", "--fixed-strings")
        return turn.store.git.ask("grep", *options, "-e", word, commit, *turn.store.project_pathspec) is not None

    return error_cue(failure.error, failure.cases, is_public)


def _question(failure: Failure, passing_command: str, edited: list[str], cue: str | None) -> str:
    if failure.between:
        how = f"after you ran `{failure.between}`"
    elif edited:
        how = f"after you edited {first_few(edited)}"
    else:
        how = f"as `{passing_command}`"
    arguments = f"text, on_error={json.dumps([cue])}" if cue else "text"
    return (
        f"`{failure.command}` failed, and passed {how}. If the next agent here would hit this too, save the cause and "
        f"the cure with memory_add({arguments}). Both are committed, so leave out what is private. If it was a slip, "
        "or only part of this task, do nothing."
    )
