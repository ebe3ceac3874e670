"""Masks secrets in what an attempt leaves behind. A parametrised test puts its arguments into its node id."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from darwin_memo.base import secrets
from darwin_memo.tasks.evaluation.comparison import Verdict
from darwin_memo.tasks.evaluation.observation import Observation
from darwin_memo.tasks.evaluation.variables import mask_pieces, mask_variables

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
