"""The self-contained report of one attempt."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Struct

from darwin_memo.base.bounds import read_json
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.fold import fold
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Binding, Commit, Count, Moment, TicketEvent
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.codec import check_format
from darwin_memo.tasks.evaluation.comparison import Verdict
from darwin_memo.tasks.evaluation.masking import mask, masked_verdict

REPORT_NAME = "report.json"
REPORT_LIMIT = 32 << 20
RESULT_FILES = ("base.json", "head.json")


class Report(Struct, frozen=True, kw_only=True):
    """`records` are the tickets and their events. `results` maps each side's results file to its SHA-256.

    The hashes catch damage and careless edits. They authenticate nothing.
    """

    format: int
    at: Moment
    repository: str
    task: str
    records: tuple[TicketEvent, ...]
    binding: Binding
    moved: bool
    head: Commit
    target: Commit | None = None
    run: str | None = None
    shard: tuple[Count, Count] = (0, 1)
    abstained: str | None = None
    verdict: Verdict = msgspec.field(default_factory=Verdict)
    results: dict[str, str] = {}
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e7)] | None = None
    hash: str = ""

    @property
    def tickets(self) -> list[TicketState]:
        return list(fold(self.records).tickets.values())


def _hash(fields: dict[str, object]) -> str:
    return digest({name: value for name, value in fields.items() if name != "hash"})


def sealed(report: Report, results: Mapping[str, Path]) -> Report:
    """With secrets masked, and with the hashes of those result files that exist, and its own."""
    hashes = {name: _sha256(path) for name, path in results.items() if path.is_file()}
    abstained = report.abstained and mask(report.abstained)
    report = msgspec.structs.replace(
        report, results=hashes, verdict=masked_verdict(report.verdict), abstained=abstained
    )
    return msgspec.structs.replace(report, hash=_hash(msgspec.to_builtins(report)))


def write_report(report: Report, folder: Path) -> Report:
    report = sealed(report, {name: folder / name for name in RESULT_FILES})
    (folder / REPORT_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(report), indent=2) + b"\n")
    return report


def parse_report(source: str, name: str) -> Report:
    check_format(name, source)
    try:
        report = msgspec.json.decode(source, type=Report)
        intact = report.hash == _hash(msgspec.json.decode(source))
    except (ValueError, RecursionError) as error:
        non_finite = any(word in source for word in (": NaN", "Infinity")) or "out of range" in str(error)
        problem = "it holds a non-finite number" if non_finite else error
        raise MemoError(f"{name} is not a valid report: {problem}.") from None
    if not intact:
        raise MemoError(f"{name} does not match its hash: it was changed after the evaluation. Evaluate again.")
    if not report.tickets or report.shard[0] >= report.shard[1]:
        raise MemoError(f"{name} is not a valid report: it names no ticket, or an impossible shard.")
    return report


def read_report(path: Path) -> Report:
    report = parse_report(read_json(path, REPORT_LIMIT), str(path))
    for name in RESULT_FILES:
        beside = path.with_name(name)
        if name in report.results and beside.is_file() and _sha256(beside) != report.results[name]:
            raise MemoError(f"{beside} does not match its hash in {path.name}. Evaluate again.")
    return report


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
