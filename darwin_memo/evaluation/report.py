"""The self-contained report of one attempt."""

import hashlib
import math
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from posixpath import basename, dirname, join
from typing import IO, Annotated

import msgspec
from msgspec import Struct

from darwin_memo.base import text
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.text import decode_json, read_json
from darwin_memo.evaluation.comparison import FAILS_ON_BOTH, Verdict
from darwin_memo.evaluation.masking import mask, masked_verdict
from darwin_memo.ledger.fold import fold
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.reasons import some
from darwin_memo.ledger.records import Binding, Commit, Count, Moment, Seconds, TicketEvent
from darwin_memo.ledger.state import TicketState
from darwin_memo.store.codec import check_format

# JOINED report:
# The self-contained report of one attempt.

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


# JOINED archive:
# Reads reports out of an artifact's zip. Nothing in it is ever written to disk.

ARCHIVE_LIMIT = 256 << 20
_MEMBERS_LIMIT = 2000


def read_archive(source: Path | IO[bytes], name: str) -> list[Report]:
    try:
        with zipfile.ZipFile(source) as archive:
            members = archive.infolist()
            if len(members) > _MEMBERS_LIMIT:
                raise MemoError(f"{name} holds more than the limit of {_MEMBERS_LIMIT:,} files.")
            wanted = [each for each in members if basename(each.filename) in (REPORT_NAME, *RESULT_FILES)]
            if (
                any(each.file_size > REPORT_LIMIT for each in wanted)
                or sum(e.file_size for e in wanted) > ARCHIVE_LIMIT
            ):
                raise MemoError(f"{name} holds a report or results larger than the limit of {text.size(REPORT_LIMIT)}.")
            if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in wanted):
                raise MemoError(f"{name} is compressed in a way whose size cannot be bounded. Use a plain zip.")
            reports = [_read(archive, each, name) for each in wanted if basename(each.filename) == REPORT_NAME]
    except UnicodeDecodeError:
        raise MemoError(f"{name} is not a readable zip archive: the name of a file in it is damaged.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise MemoError(f"{name} is not a readable zip archive: {text.one_line(str(error), 200)}.") from None
    if not reports:
        raise MemoError(f"There is no {REPORT_NAME} in {name}.")
    return reports


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> Report:
    def content(filename: str) -> bytes:
        with archive.open(filename) as file:
            return file.read(REPORT_LIMIT)

    report = parse_report(decode_json(content(member.filename)), f"The report in {name}")
    for result in RESULT_FILES:
        beside = join(dirname(member.filename), result)
        present = result in report.results and beside in archive.namelist()
        if present and hashlib.sha256(content(beside)).hexdigest() != report.results[result]:
            raise MemoError(f"{result} in {name} does not match its hash in the report.")
    return report


# JOINED task:
# Draws one finding from all of a task's attempts. No I/O.


def conclude(reports: Sequence[Report], head: str) -> Verdict:
    """Credit comes only from the last attempt at the final `head`; regressions come from every attempt."""
    final = [report for report in sorted(reports, key=lambda report: report.at) if report.head == head]
    shards = final[-1].shard[1]
    latest: dict[int, Report] = {}
    for report in final:
        index = report.shard[0]
        if report.shard[1] == shards and not (report.abstained and index in latest and not latest[index].abstained):
            latest[index] = report
    if len(latest) < shards:
        absent = next(index for index in range(shards) if index not in latest)
        raise Abstain(f"Shard {absent + 1} of {shards} has no report. Run the evaluation again.")
    for report in latest.values():
        if report.abstained:
            raise Abstain(mask(report.abstained))
    last = [report.verdict for report in latest.values()]
    every = [report.verdict for report in reports if not report.abstained]
    broke = _union(verdict.broke for verdict in every)
    found = Verdict(
        fixed=_union(verdict.fixed for verdict in last),
        broke=broke,
        flaky=sorted({case for verdict in every for case in verdict.flaky}.difference(broke)),
        reproduced=_union(verdict.reproduced for verdict in last),
        intended=_union(verdict.intended for verdict in last),
        left_out={case: why for verdict in last for case, why in verdict.left_out.items()},
        cases=sum(verdict.cases for verdict in last),
        observed=sum(verdict.observed for verdict in last),
        could_break=sum(map(_could_break, last)),
        lacking=_union(verdict.lacking for verdict in last),
    )
    require_evidence(found)
    # A report may come from another tool or release.
    return masked_verdict(found)


def repaired(reports: Sequence[Report], head: str, broke: Iterable[str]) -> list[str]:
    """Those of a task's regressions that only earlier attempts had, and that pass again at `head`."""
    last = [masked_verdict(report.verdict) for report in reports if report.head == head and not report.abstained]
    return sorted(set(broke).difference(*([*each.broke, *each.flaky, *each.left_out] for each in last)))


def duration(reports: Sequence[Report]) -> Seconds | None:
    """None where no report says. One that names a run was made in CI."""
    timed = {report.hash: (bool(report.run), report.seconds) for report in reports if report.seconds is not None}
    ci, local = (math.ceil(sum(took for ran, took in timed.values() if ran == in_ci)) for in_ci in (True, False))
    return Seconds(ci, local) if timed else None


def require_evidence(verdict: Verdict, detail: str = "") -> None:
    """Abstains rather than say "broke nothing" of cases that never ran."""
    if verdict.lacking and not (verdict.fixed or verdict.broke):
        raise Abstain(
            f"Both sides lack {mask(some(verdict.lacking))}, so some tests did not run, and the rest show no change. "
            "Install that for the project's interpreter and in the workflow's install step, or leave those tests out "
            "with evaluation.paths or evaluation.args.",
            detail,
        )
    if not verdict.observed:
        raise Abstain("Every case was skipped on base, so nothing was observed. See the log for what they need.")
    if not (verdict.could_break or verdict.fixed):
        raise Abstain(
            "No case passes, on base or on head, so none could have broken. Give the tests what they need: a variable "
            "under evaluation.env, or a service or package in the workflow. The logs have their errors.",
            detail,
        )


def _could_break(verdict: Verdict) -> int:
    if verdict.could_break is not None:
        return verdict.could_break
    failing = sum(why == FAILS_ON_BOTH for why in verdict.left_out.values())
    return max(len(verdict.broke), verdict.observed - len(verdict.fixed) - len(verdict.flaky) - failing)


def _union(lists: Iterable[list[str]]) -> list[str]:
    return sorted({case for cases in lists for case in cases})
