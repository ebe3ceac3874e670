"""Groups the words of an install command, so that an option and its value are kept or left out together.

An option that is not named here keeps the word after it, and the installer decides whether that is its value.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

# Stands for a word that is only worked out when the project's script runs.
UNKNOWN = "{unknown}"
_LONG_NAMES = {
    "-r": "--requirement",
    "--requirements": "--requirement",
    "-c": "--constraint",
    "--constraints": "--constraint",
    "-e": "--editable",
}
_SWITCH = re.compile(
    r"-[UIqv]+|--(upgrade|quiet|verbose|pre|user|system|exact|force-reinstall|ignore-installed|require-hashes)"
    r"|--(break-system-packages|disable-pip-version-check|dry-run|all-[\w-]+)"
    r"|--no-(?!binary$|extra$|group$|.*-package$)[\w-]+"
)


class Argument(NamedTuple):
    """An option with the word that may be its value, or a word alone. `words` are as they were written."""

    option: str
    value: str
    words: list[str]


def read_arguments(words: Iterable[str]) -> list[Argument]:
    waiting = [part for word in words for part in _split_cluster(word)]
    arguments = []
    while waiting:
        word = waiting.pop(0)
        if not word.startswith("-"):
            arguments.append(Argument("", word, [word]))
        elif joined := re.fullmatch(r"(--[\w-]+)=(.*)|(-[rceGEpt])[=\s]*(\S.*)", word, re.DOTALL):
            option, value = joined[1] or joined[3], joined[2] or joined[4] or ""
            arguments.append(Argument(_LONG_NAMES.get(option, option), value, [word]))
        elif _SWITCH.fullmatch(word) or not waiting or waiting[0].startswith("-"):
            arguments.append(Argument(word, "", [word]))
        else:
            value = waiting.pop(0)
            arguments.append(Argument(_LONG_NAMES.get(word, word), value, [word, value]))
    return arguments


def _split_cluster(word: str) -> list[str]:
    """`-Ur` is `-U -r`."""
    if cluster := re.fullmatch(r"(-[UIqv]+)([rce].*)", word):
        return [cluster[1], f"-{cluster[2]}"]
    return [word]


def flagged(flag: str, names: Iterable[str]) -> list[str]:
    return [word for name in names for word in (flag, name)]
