"""Reads a failed command's output: its error, the tests and files that it names, and a cue for meeting it again."""

import os
import re
from collections.abc import Callable

from darwin_memo.agents.commands import TAIL, without_colour
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line, printable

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
