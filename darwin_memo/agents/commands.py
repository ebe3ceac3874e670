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
_SIGNS = (
    r"^(?:Traceback \(most recent|FAILED\b|ERROR[ :]|(?:--- )?FAIL\b|E {3}|npm (?:ERR!|error)|make\S*: \*\*\*"
    r"|[\w.]*(?:Error|Exception): |(?:\S+: ){0,2}(?:error|fatal)\b\S*:)"
    r"|\b[1-9]\d* (?:failed|errors?)\b|: (?:command )?not found$"
)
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


def _steps(command: str) -> list[list[str]]:
    steps: list[list[str]] = [[]]
    script = re.sub(r"\d?>&\d", " ", _without_documents(command)[:_COMMAND_LIMIT].replace("\\\n", " "))
    for word in re.findall(r"""\d?>+\s*[^\s;|&()]+|(?:'[^']*'|"[^"]*"|[^\s;|&()'">])+|[;|&()\n]""", script):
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
