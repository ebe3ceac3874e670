"""Masks secrets in what an attempt leaves behind. A parametrised test puts its arguments into its node id."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from darwin_memo.base import secrets
from darwin_memo.base.secrets import MASK, is_secret_name
from darwin_memo.evaluation.comparison import Observation, Verdict

# JOINED variables:
# Masks the values of secret environment variables, which have no form that would give them away.

_SHORTEST = 6
_SHORTEST_PIECE = 10
# A password such as "postgres" is also a word in the names of files and tests.
_WORD = re.compile(r"[a-z_]{1,11}")


def mask_variables(text: str) -> str:
    """Each value becomes its variable's name, so a case keeps its id when the secret is changed."""
    for value, name in _secrets():
        if value in text:
            text = _replace(text, value, name)
    return text


def mask_pieces(text: str) -> str:
    """Also masks a value's start or end, which pytest leaves in a log where it shortens one."""
    text = mask_variables(text)
    for value, name in _secrets():
        if value[:_SHORTEST_PIECE] not in text and value[-_SHORTEST_PIECE:] not in text:
            continue
        for length in range(len(value) - 1, _SHORTEST_PIECE - 1, -1):
            for piece in (value[:length], value[-length:]):
                if piece in text:
                    text = _replace(text, piece, name)
    return text


def _replace(text: str, value: str, name: str) -> str:
    pattern = re.escape(value)
    if _WORD.fullmatch(value):
        pattern = rf"(?<![\w/.]){pattern}(?![\w/.])"
    earlier_mask = rf"{re.escape(MASK)}[\w ]*\]"
    return re.sub(f"({earlier_mask})|{pattern}", lambda found: found[1] or f"{MASK}{name}]", text)


def _secrets() -> list[tuple[str, str]]:
    """Every spelling of every value with its variable's name, the longest first, since one may hold another."""
    names: dict[str, str] = {}
    for name, value in sorted(os.environ.items()):
        if is_secret_name(name):
            # pytest escapes what is not ASCII, in one way for text and in another for bytes.
            spellings = (value.strip(), value.strip().encode("unicode_escape").decode(), repr(os.fsencode(value))[2:-1])
            for spelling in (*spellings, *value.split(",")):
                if len(spelling) >= _SHORTEST:
                    names.setdefault(spelling, name)
    return sorted(names.items(), key=lambda pair: -len(pair[0]))


# JOINED masking:
# Masks secrets in what an attempt leaves behind. A parametrised test puts its arguments into its node id.

_CHUNK = 4 << 20


def mask(text: str) -> str:
    """Masks what looks like a secret, and the values of this process's secret environment variables."""
    return secrets.mask(mask_variables(text))


def masked_ids(cases: Iterable[str]) -> list[str]:
    """Cases that differed only in a secret are numbered, so that they still count as several."""
    seen: Counter[str] = Counter()
    masked = []
    for case in map(mask, cases):
        seen[case] += 1
        masked.append(case if seen[case] == 1 else f"{case} #{seen[case]}")
    return masked


def masked_verdict(verdict: Verdict) -> Verdict:
    """One numbering for all its lists, since `intended` names some of `broke`."""
    lists = {name: getattr(verdict, name) for name in ("fixed", "broke", "flaky", "reproduced", "intended")}
    names = _names(*lists.values(), verdict.left_out)
    left_out = {names[case]: mask(why) for case, why in verdict.left_out.items()}
    return replace(
        verdict,
        left_out=left_out,
        lacking=list(map(mask, verdict.lacking)),
        **{name: [names[case] for case in lists[name]] for name in lists},
    )


def masked_observation(seen: Observation) -> Observation:
    names = _names(seen.cases, seen.collected, seen.unloaded, seen.missing, seen.versions)
    return Observation(
        cases={names[case]: outcome for case, outcome in seen.cases.items()},
        collected=[names[case] for case in seen.collected],
        unloaded={names[node]: outcome for node, outcome in seen.unloaded.items()},
        missing={names[case]: mask(module) for case, module in seen.missing.items()},
        versions={names[case]: version for case, version in seen.versions.items()},
        exit_code=seen.exit_code,
    )


def _names(*groups: Iterable[str]) -> dict[str, str]:
    cases = sorted({case for group in groups for case in group})
    return dict(zip(cases, masked_ids(cases), strict=True))


def mask_log(log: Path) -> None:
    """The workflow uploads logs, and GitHub hides secrets only in the job's own output."""
    masked = log.with_suffix(".masked")
    with log.open("rb") as source, masked.open("wb") as target:
        while chunk := source.read(_CHUNK) + source.readline(_CHUNK):
            text = secrets.mask(mask_pieces(chunk.decode(errors="surrogateescape")))
            target.write(text.encode(errors="surrogateescape"))
    masked.replace(log)
