"""What a shell command runs, and whether it failed. Every hook imports this, so it imports little."""

import re

from darwin_memo.agents.events import Event

# These look, move about or tidy up. Their output is others' text, and their exit code no failure of the project.
_INCIDENTAL = frozenset(
    """. [ awk bat cat cd chmod cp cut darwin-memo diff do done echo else export false fd fi find for gh git grep head
    if jq less ls mkdir more mv nl printf pwd rg rm sed set sleep sort source tail tee test then touch tr tree true
    uniq wc which xargs""".split()
)
# These run the words that follow them.
_WRAPPERS = frozenset("env exec nice npx sudo time timeout uvx bash sh python python3".split())
_RUNNERS = ("uv", "poetry", "pdm", "hatch", "pipenv", "pnpm", "yarn", "npm", "bundle")
_INQUIRIES = frozenset("--version --help --collect-only --co --fixtures --markers".split())
_TESTS = frozenset("pytest py.test unittest tox nox jest vitest test runtests.py".split())
_INSTALLING = frozenset("install uninstall add remove show".split())
_SIGNS = (
    r"^(?:Traceback \(most recent|FAILED\b|ERROR[ :]|(?:--- )?FAIL\b|E {3}|npm (?:ERR!|error)|make\S*: \*\*\*"
    r"|[\w.]*(?:Error|Exception): |(?:\S+: ){0,2}(?:error|fatal)\b\S*:)"
    r"|\b[1-9]\d* (?:failed|errors?)\b|: (?:command )?not found$"
)
# What formatters and their runners print when they fail.
_COMPLAINTS = r"\.Failed$|^Would reformat|^would reformat|: FAIL code"
_TESTS_BEGIN = r"^=+ test session starts|^[.FEsxX]+(?: +\[ *\d+%\])?$|^[= ]*\d+ (?:passed|failed)"
_ALL_PASSED = r"^[= ]*\d+ passed(?!.*\d (?:failed|error)).* in \d"
# One simple command, and the operator after it.
_SIMPLE = r"""((?:'[^']*'|"[^"]*"|[^;|&()\n])+)([;|&()\s]*)"""
_QUOTES = "'\""
TAIL = 30_000
_COMMAND_LIMIT = 4000


def without_colour(output: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", output) if "\x1b" in output else output


def without_prose(command: str) -> str:
    """Without its here-documents and messages, which only speak of commands."""
    command = _without_documents(command)
    if '"' not in command and "'" not in command:
        return command
    return re.sub(r""" (?:-[a-z]?m|--message|--body|--title)[ =](?:"[^"]*"|'[^']*')""", "", command)


def runs(command: str) -> list[str]:
    """The last real program and its targets, however it was started. Empty if it only looks around."""
    real = _real(command)
    return [word.removeprefix("./").rstrip("/") for word in real[-1] if not word.startswith("-")] if real else []


def only_asks(command: str) -> bool:
    """Whether its last real program only tells about itself, as with `pytest --version`."""
    return any(_INQUIRIES.intersection(step) for step in _real(command)[-1:])


def _real(command: str) -> list[list[str]]:
    return [step for step in _steps(command) if step[0] not in _INCIDENTAL]


def _without_documents(command: str) -> str:
    """What a here-document holds is no command, and what follows its last line is."""
    script = ""
    while "<<" in command and len(script) < _COMMAND_LIMIT:
        before, _, rest = command.partition("<<")
        opening, _, body = rest.partition("\n")
        word = re.match(r"""-? *['"\\]?(\w*)""", opening)
        script += f"{before}{opening[word.end() :].lstrip(_QUOTES) if word else ''}\n"
        command = f"\n{body}\n".partition(f"\n{word[1]}\n")[2] if word and word[1] else ""
    return script + command


def _script(command: str) -> str:
    return re.sub(r"\d?>&\d", " ", _without_documents(command)[:_COMMAND_LIMIT].replace("\\\n", " "))


def _steps(command: str) -> list[list[str]]:
    steps: list[list[str]] = [[]]
    for word in re.findall(r"""\d?>+\s*[^\s;|&()]+|(?:'[^']*'|"[^"]*"|[^\s;|&()'">])+|[;|&()\n]""", _script(command)):
        step = steps[-1]
        if word in ";|&()\n":
            steps.append([])
        elif len(step) == 1 and step[0] in _RUNNERS and word in ("run", "exec"):
            step.clear()
        elif step and not word.lstrip("12").startswith(">"):
            step.append(word.strip("'\""))
        elif not step and "=" not in word and word[0] not in "->" and not word[0].isdigit():
            program = word.strip("'\"").rpartition("/")[2]
            step += [] if program.partition(".")[0] in _WRAPPERS else [program]
    return [step for step in steps if step]


def has_failed(event: Event) -> bool:
    """The output decides where the client gives no exit code, or a pipe has hidden it."""
    command = event.command or ""
    if event.failed or (event.failed is False and "|" not in command and ";" not in command):
        return bool(event.failed)
    tail = without_colour(event.output[-TAIL:]).rstrip()
    last = tail.rpartition("\n")[2]
    if (" passed" in last or last == "OK") and " failed" not in last and " error" not in last:
        return False
    return re.search(_SIGNS, tail, re.MULTILINE) is not None


def tests_passed(event: Event) -> bool:
    """Also where something else in the same command failed, such as a linter."""
    if event.interrupted or not _runs_tests(event.command or "") or (event.failed is None and not event.output):
        return False
    tail = without_colour(event.output[-TAIL:])
    return not has_failed(event) or (re.search(_ALL_PASSED, tail, re.MULTILINE) is not None and "FAILED" not in tail)


def _runs_tests(command: str) -> bool:
    return any(_TESTS.intersection(step[:2]) and _INQUIRIES.isdisjoint(step) for step in _real(command))


def has_passed(pattern: str, event: Event) -> bool:
    """Whether a part of the command ran what a lesson's pattern asks for, and passed."""
    from darwin_memo.base.patterns import compiled

    script = without_prose(_script(event.command or "")).replace("&>", ">").rstrip()
    if event.interrupted:
        return False
    for part in re.finditer(_SIMPLE, script):
        simple = re.sub(r"^(?:\s*(?:if|then|else|do|xargs|find .* -exec)\s)*\s*", "", part[1])
        for step in _steps(simple)[:1]:
            words = " ".join(step)
            if _INQUIRIES.intersection(step) or step[0].startswith("#"):
                continue
            if step[0] in _INCIDENTAL or _INSTALLING.intersection(step[1:3]):  # Its arguments are only mentioned.
                is_match = compiled(pattern).match(words.encode(errors="replace"))
            else:
                chain = script[: part.end(1)] if "&&" in pattern else ""
                is_match = compiled(pattern).search(f"{simple.rstrip()}\n{words}\n{chain}".encode(errors="replace"))
            if is_match and _part_passed(simple, script[part.end(1) :], event):
                return True
    return False


def _part_passed(simple: str, rest: str, event: Event) -> bool:
    """The exit code tells if only `&&` follows. Otherwise the output does, as far as it is not that of later tests."""
    if event.failed is False and not re.search(r"[;|\n]", re.sub(r"""'[^']*'|"[^"]*\"""", "", rest)):
        return True
    if _runs_tests(simple):
        return tests_passed(event)
    output = without_colour(event.output[-TAIL:])
    if _runs_tests(rest) and (tests := re.search(_TESTS_BEGIN, output, re.MULTILINE)):
        output = output[: tests.start()]
    elif event.failed:
        return False
    return re.search(f"{_SIGNS}|{_COMPLAINTS}", output, re.MULTILINE) is None
