"""Reads a shell command and its output: what it runs, and whether that failed.

Every hook imports this, so it imports little, and compiles no pattern before it is needed.
"""

import re

from darwin_memo.agents.events import Event

# Only so many characters are read from the end of an output, and from the start of a command.
TAIL_LENGTH = 30_000
_MAX_COMMAND_LENGTH = 4000

# These look, move about or tidy up. Their output is others' text, and their exit code no failure of the project.
_INCIDENTAL_PROGRAMS = frozenset(
    """. [ awk bat cat cd chmod cp cut darwin-memo diff do done echo else export false fd fi find for gh git grep head
    if jq less ls mkdir more mv nl printf pwd rg rm sed set sleep sort source tail tee test then touch tr tree true
    uniq wc which xargs""".split()
)
_FILE_PRINTERS = frozenset("awk bat cat diff git grep head nl rg sed tail".split())
# These run the words that follow them.
_WRAPPERS = frozenset("env exec nice npx sudo time timeout uvx bash sh python python3".split())
# These do so after `run` or `exec`.
_RUNNERS = ("uv", "poetry", "pdm", "hatch", "pipenv", "pnpm", "yarn", "npm", "bundle")
# With one of these, a program prints information and does no work.
_INFO_OPTIONS = frozenset("--version --help --collect-only --co --fixtures --markers".split())
_TEST_WORDS = frozenset("pytest py.test unittest tox nox jest vitest test runtests.py".split())
_PACKAGE_VERBS = frozenset("install uninstall add remove show".split())

_FAILURE = (
    r"^(?:Traceback \(most recent|FAILED\b|ERROR[ :]|(?:--- )?FAIL\b|E {3}|npm (?:ERR!|error)|make\S*: \*\*\*"
    r"|[\w.]*(?:Error|Exception): |(?:\S+: ){0,2}(?:error|fatal)\b\S*:)"
    r"|\b[1-9]\d* (?:failed|errors?)\b|: (?:command )?not found$"
)
_FORMATTER_FAILURE = r"\.Failed$|^Would reformat|^would reformat|: FAIL code"
_START_OF_TESTS = r"^=+ test session starts|^[.FEsxX]+(?: +\[ *\d+%\])?$|^[= ]*\d+ (?:passed|failed)"
_END_OF_TESTS = r"(?m)^[= ]*\d+ (?:passed|failed|error).* in \d.*$"
_ALL_TESTS_PASSED = r"^[= ]*\d+ passed(?!.*\d (?:failed|error)).* in \d"

_QUOTED = r"""'[^']*'|"[^"\\]*(?:\\[\s\S][^"\\]*)*\""""
# A redirection with its target, a word, or an operator.
_SHELL_TOKEN = rf"""\d?>+\s*[^\s;|&()]+|(?:{_QUOTED}|[^\s;|&()'">])+|[;|&()\n]"""
# One simple command, and the operator after it.
_SIMPLE_COMMAND = rf"((?:{_QUOTED}|[^;|&()\n])+)([;|&()\s]*)"
_LEADING_KEYWORDS = r"^(?:\s*(?:if|then|else|do|xargs|find .* -exec)\s)*\s*"
_MESSAGE_OPTION = rf" (?:-[a-z]?m|--message|--body|--title)[ =](?:{_QUOTED})"
_QUOTES = "'\""


def program_and_targets(command: str) -> list[str]:
    """The last program that is not incidental, and its targets, however it was started. Empty if there is none."""
    steps = _main_steps(command)
    if not steps:
        return []
    return [word.removeprefix("./").rstrip("/") for word in steps[-1] if not word.startswith("-")]


def only_prints_info(command: str) -> bool:
    """Whether the last such program only prints information, as with `pytest --version`."""
    steps = _main_steps(command)
    return bool(steps) and not _INFO_OPTIONS.isdisjoint(steps[-1])


def prints_files(command: str) -> bool:
    """Whether a part of the command prints the project's files, rather than what is piped into it."""
    is_piped_into = False
    for part, operator in re.findall(_SIMPLE_COMMAND, _script(command)):
        if not is_piped_into and any(step[0] in _FILE_PRINTERS for step in _steps(part)):
            return True
        is_piped_into = operator.strip() == "|"
    return False


def has_failed(event: Event) -> bool:
    """Goes by the exit code, or by the output where the client gives none or a pipe has hidden it."""
    if event.failed:
        return True
    command = event.command or ""
    if event.failed is False and "|" not in command and ";" not in command:
        return False
    tail = output_tail(event.output).rstrip()
    last_line = tail.rpartition("\n")[2]
    reports_success = " passed" in last_line or last_line == "OK"
    if reports_success and " failed" not in last_line and " error" not in last_line:
        return False
    return re.search(_FAILURE, tail, re.MULTILINE) is not None


def tests_passed(event: Event) -> bool:
    """Whether the command ran tests and they passed, even if something else in it failed, such as a linter."""
    if event.interrupted or not _runs_tests(event.command or ""):
        return False
    if event.failed is None and not event.output:
        return False
    if not has_failed(event):
        return True
    tail = output_tail(event.output)
    return re.search(_ALL_TESTS_PASSED, tail, re.MULTILINE) is not None and "FAILED" not in tail


def has_passed(pattern: str, event: Event) -> bool:
    """Whether a part of the command ran what a lesson's `needs_run` pattern asks for, and passed."""
    if event.interrupted:
        return False
    script = without_prose(_script(event.command or "")).replace("&>", ">").rstrip()
    finished = ""  # The earlier commands whose failure would not keep this one from running.
    for match in re.finditer(_SIMPLE_COMMAND, script):
        part = re.sub(_LEADING_KEYWORDS, "", match[1])
        script_so_far = script[: match.end(1)]
        rest = script[match.end(1) :]
        if _part_matches(pattern, part, script_so_far) and _part_passed(finished, part, rest, event):
            return True
        if match[2].strip(" \t")[:1] in (";", "\n"):
            finished = script_so_far
    return False


def without_prose(command: str) -> str:
    """The command without its here-documents and messages, which may mention commands but run none."""
    command = _without_here_documents(command)
    if '"' not in command and "'" not in command:
        return command
    return re.sub(_MESSAGE_OPTION, "", command)


def output_tail(output: str) -> str:
    return without_colour(output[-TAIL_LENGTH:])


def without_colour(output: str) -> str:
    if "\x1b" not in output:
        return output
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", output)


def _part_matches(pattern: str, part: str, script_so_far: str) -> bool:
    """Whether one simple command runs what the pattern asks for. A pattern with `&&` may span the earlier ones too."""
    from darwin_memo.base.patterns import compile_pattern

    steps = _steps(part)
    if not steps:
        return False
    step = steps[0]
    if _INFO_OPTIONS.intersection(step) or step[0].startswith("#"):
        return False
    words = " ".join(step)
    only_mentions_its_arguments = step[0] in _INCIDENTAL_PROGRAMS or _PACKAGE_VERBS.intersection(step[1:3])
    if only_mentions_its_arguments:
        return compile_pattern(pattern).match(words.encode(errors="replace")) is not None
    chain = script_so_far if "&&" in pattern else ""
    spellings = f"{part.rstrip()}\n{words}\n{chain}"
    return compile_pattern(pattern).search(spellings.encode(errors="replace")) is not None


def _part_passed(finished: str, part: str, rest: str, event: Event) -> bool:
    """Whether one simple command passed, given the commands that had `finished` before it and the `rest` after it.

    The exit code shows it if only `&&` follows. Otherwise the output does, between earlier and later tests.
    """
    if event.failed is False and not re.search(r"[;|\n]", re.sub(_QUOTED, "", rest)):
        return True
    if _runs_tests(part):
        return tests_passed(event)
    output = output_tail(event.output)
    earlier_runs = _count_test_runs(finished)
    later_runs = _count_test_runs(rest)
    runs_can_be_told_apart = not earlier_runs or len(re.findall(_END_OF_TESTS, output)) == earlier_runs + later_runs
    if earlier_runs and runs_can_be_told_apart:
        output = re.split(_END_OF_TESTS, output, maxsplit=earlier_runs)[-1]
    later_tests = None
    if later_runs and runs_can_be_told_apart:
        later_tests = re.search(_START_OF_TESTS, output, re.MULTILINE)
    if later_tests:
        output = output[: later_tests.start()]
    elif event.failed:
        return False
    return re.search(f"{_FAILURE}|{_FORMATTER_FAILURE}", output, re.MULTILINE) is None


def _runs_tests(command: str) -> bool:
    return _count_test_runs(command) > 0


def _count_test_runs(command: str) -> int:
    test_steps = [step for step in _main_steps(command) if _TEST_WORDS.intersection(step[:2])]
    return sum(_INFO_OPTIONS.isdisjoint(step) for step in test_steps)


def _main_steps(command: str) -> list[list[str]]:
    return [step for step in _steps(command) if step[0] not in _INCIDENTAL_PROGRAMS]


def _steps(command: str) -> list[list[str]]:
    """Each program that the command starts, with its arguments: `CI=1 uv run pytest -q` has `["pytest", "-q"]`."""
    steps: list[list[str]] = [[]]
    for token in re.findall(_SHELL_TOKEN, _script(command)):
        step = steps[-1]
        if token in ";|&()\n":
            steps.append([])
        elif not step:
            program = _program_named_by(token)
            if program is not None:
                step.append(program)
        elif len(step) == 1 and step[0] in _RUNNERS and token in ("run", "exec"):
            step.clear()
        elif not token.lstrip("12").startswith(">"):
            step.append(token.strip(_QUOTES))
    return [step for step in steps if step]


def _program_named_by(token: str) -> str | None:
    """None for what may stand before a program: a variable, an option, a redirection, a number or a wrapper."""
    if "=" in token or token[0] in "->" or token[0].isdigit():
        return None
    program = token.strip(_QUOTES).rpartition("/")[2]
    if program.partition(".")[0] in _WRAPPERS:
        return None
    return program


def _script(command: str) -> str:
    """The command without here-documents, line continuations and `2>&1`, which would read as operators."""
    script = _without_here_documents(command)
    if len(script) > _MAX_COMMAND_LENGTH:
        script = script[: _MAX_COMMAND_LENGTH - 1]
        script += _open_quote(script)
    return re.sub(r"\d?>&\d", " ", script.replace("\\\n", " "))


def _without_here_documents(command: str) -> str:
    script = ""
    unread = command
    while "<<" in unread and len(script) < _MAX_COMMAND_LENGTH:
        before, _, after = unread.partition("<<")
        opening_line, _, body = after.partition("\n")
        opening = re.match(r"""-? *['"\\]?(\w*)""", opening_line)
        assert opening  # Every part of the pattern is optional.
        delimiter = opening[1]
        _, closing_line, after_body = f"\n{body}\n".partition(f"\n{delimiter}\n")
        is_closed = bool(delimiter and closing_line)
        is_here_string = after.startswith("<")
        if is_here_string or (not is_closed and _open_quote(script + before)):
            script += f"{before}<<"
            unread = after
            continue
        rest_of_line = opening_line[opening.end() :].lstrip(_QUOTES)
        script += f"{before}{rest_of_line}\n"
        unread = after_body if is_closed else ""
    return script + unread


def _open_quote(script: str) -> str:
    """The quotation mark that the script opens and does not close, if any."""
    for piece in re.finditer(rf"{_QUOTED}|\\.|[{_QUOTES}]", script[:_MAX_COMMAND_LENGTH]):
        if piece[0] in ("'", '"'):
            return piece[0]
    return ""
