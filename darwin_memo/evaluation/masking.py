"""Masks secrets in what an attempt leaves behind: its logs, and its node ids, which hold a test's arguments.

Besides what looks like a secret, it masks the values of secret environment variables, which may have any form.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from darwin_memo.base import secrets
from darwin_memo.base.secrets import MASK, is_secret_name
from darwin_memo.evaluation.comparison import Observation, Verdict

_MIN_VALUE_LENGTH = 6
_MIN_PIECE_LENGTH = 10
_LOG_CHUNK_BYTES = 4 << 20
# A password such as "postgres" is also a word in the names of files and tests.
_PLAIN_WORD = re.compile(r"[a-z_]{1,11}")


def mask(text: str) -> str:
    """Mask what looks like a secret, and the values of this process's secret environment variables."""
    return secrets.mask(mask_variables(text))


def masked_verdict(verdict: Verdict) -> Verdict:
    """The verdict with one set of masked ids for all its lists, since `intended` names some of `broke`."""
    ids = _masked_ids(
        verdict.fixed, verdict.broke, verdict.flaky, verdict.reproduced, verdict.intended, verdict.left_out
    )

    def masked(cases: list[str]) -> list[str]:
        return [ids[case] for case in cases]

    return replace(
        verdict,
        fixed=masked(verdict.fixed),
        broke=masked(verdict.broke),
        flaky=masked(verdict.flaky),
        reproduced=masked(verdict.reproduced),
        intended=masked(verdict.intended),
        left_out={ids[case]: mask(reason) for case, reason in verdict.left_out.items()},
        lacking=[mask(description) for description in verdict.lacking],
    )


def masked_observation(run: Observation) -> Observation:
    ids = _masked_ids(run.cases, run.collected, run.unloaded, run.missing, run.versions)
    return Observation(
        cases={ids[case]: outcome for case, outcome in run.cases.items()},
        collected=[ids[case] for case in run.collected],
        unloaded={ids[node]: outcome for node, outcome in run.unloaded.items()},
        missing={ids[node]: mask(module) for node, module in run.missing.items()},
        versions={ids[case]: version for case, version in run.versions.items()},
        exit_code=run.exit_code,
    )


def mask_log(log: Path) -> None:
    """Mask a log in place. The workflow uploads logs, and GitHub hides secrets only in the job's own output."""
    masked = log.with_suffix(".masked")
    with log.open("rb") as source, masked.open("wb") as target:
        # A chunk runs on to the end of its line, so that no secret is cut in two.
        while chunk := source.read(_LOG_CHUNK_BYTES) + source.readline(_LOG_CHUNK_BYTES):
            text = secrets.mask(mask_pieces(chunk.decode(errors="surrogateescape")))
            target.write(text.encode(errors="surrogateescape"))
    masked.replace(log)


def mask_variables(text: str) -> str:
    """Replace each secret value with its variable's name, so that a case keeps its id when the secret is changed."""
    for value, name in _secret_values():
        text = _mask_value(text, value, name)
    return text


def mask_pieces(text: str) -> str:
    """Mask each secret value, and also its start or end, which pytest leaves in a log where it shortens one."""
    text = mask_variables(text)
    for value, name in _secret_values():
        if value[:_MIN_PIECE_LENGTH] not in text and value[-_MIN_PIECE_LENGTH:] not in text:
            continue
        for length in reversed(range(_MIN_PIECE_LENGTH, len(value))):
            text = _mask_value(text, value[:length], name)
            text = _mask_value(text, value[-length:], name)
    return text


def _masked_ids(*groups: Iterable[str]) -> dict[str, str]:
    """Each id with its masked form. Those that differ only in a secret are numbered, so they still count as several."""
    counts: Counter[str] = Counter()
    ids = {}
    for case in sorted(set[str]().union(*groups)):
        masked = mask(case)
        counts[masked] += 1
        if counts[masked] > 1:
            masked = f"{masked} #{counts[masked]}"
        ids[case] = masked
    return ids


def _secret_values() -> list[tuple[str, str]]:
    """Every spelling of every value with its variable's name, the longest first, since one may hold another."""
    names: dict[str, str] = {}
    for name, value in sorted(os.environ.items()):
        if not is_secret_name(name):
            continue
        # pytest escapes what is not ASCII, in one way for text and in another for bytes.
        escaped_text = value.strip().encode("unicode_escape").decode()
        escaped_bytes = repr(os.fsencode(value))[2:-1]
        for spelling in (value.strip(), escaped_text, escaped_bytes, *value.split(",")):
            if len(spelling) >= _MIN_VALUE_LENGTH:
                names.setdefault(spelling, name)
    return [(value, names[value]) for value in sorted(names, key=len, reverse=True)]


def _mask_value(text: str, value: str, name: str) -> str:
    """Mask a value wherever it is not part of an earlier mask. A plain word is masked only where it stands alone."""
    if value not in text:
        return text
    pattern = re.escape(value)
    if _PLAIN_WORD.fullmatch(value):
        pattern = rf"(?<![\w/.]){pattern}(?![\w/.])"
    earlier_mask = rf"{re.escape(MASK)}[\w ]*\]"
    return re.sub(f"({earlier_mask})|{pattern}", lambda match: match[1] or f"{MASK}{name}]", text)
