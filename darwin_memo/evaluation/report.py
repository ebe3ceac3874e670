"""The self-contained report of one attempt: writing it, reading it, and drawing one verdict from all of a task's."""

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
from msgspec.structs import replace

from darwin_memo.base import text
from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.evaluation.comparison import FAILS_ON_BOTH, Verdict
from darwin_memo.evaluation.masking import mask, masked_verdict
from darwin_memo.ledger.fold import fold
from darwin_memo.ledger.hashing import digest
from darwin_memo.ledger.records import Binding, Commit, Count, Moment, Seconds, TicketEvent
from darwin_memo.ledger.state import TicketState
from darwin_memo.ledger.wording import first_few
from darwin_memo.store.codec import check_format

REPORT_NAME = "report.json"
RESULT_FILES = ("base.json", "head.json")
MAX_ARCHIVE_BYTES = 256 << 20
_MAX_REPORT_BYTES = 32 << 20
_MAX_ARCHIVE_FILES = 2000


class Report(Struct, frozen=True, kw_only=True):
    """What one attempt, or one shard of it, found, with all that is needed to settle the task.

    `records` are the tickets and their events. `results` maps each side's results file to its SHA-256. The hashes
    catch damage and careless edits. They authenticate nothing.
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


# Writing and reading


def seal_report(report: Report, results: Mapping[str, Path]) -> Report:
    """The report with its secrets masked, with the hashes of those result files that exist, and with its own hash."""
    hashes = {name: _file_hash(path) for name, path in results.items() if path.is_file()}
    report = replace(report, results=hashes, verdict=masked_verdict(report.verdict))
    if report.abstained:
        report = replace(report, abstained=mask(report.abstained))
    return replace(report, hash=_report_hash(msgspec.to_builtins(report)))


def write_report(report: Report, folder: Path) -> Report:
    """Seal the report and write it beside its result files. Returns it as written."""
    results = {name: folder / name for name in RESULT_FILES}
    report = seal_report(report, results)
    (folder / REPORT_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(report), indent=2) + b"\n")
    return report


def read_report(path: Path) -> Report:
    report = _parse_report(text.read_json(path, _MAX_REPORT_BYTES), str(path))
    for name in RESULT_FILES:
        beside = path.with_name(name)
        if name in report.results and beside.is_file() and _file_hash(beside) != report.results[name]:
            raise MemoError(f"{beside} does not match its hash in {path.name}. Evaluate again.")
    return report


def read_archive(source: Path | IO[bytes], name: str) -> list[Report]:
    """The reports in an artifact's zip, which messages call `name`. Nothing in it is ever written to disk."""
    reports = []
    try:
        with zipfile.ZipFile(source) as archive:
            _check_archive_limits(archive, name)
            for member in archive.infolist():
                if basename(member.filename) == REPORT_NAME:
                    reports.append(_read_archived_report(archive, member.filename, name))
    except UnicodeDecodeError:
        raise MemoError(f"{name} is not a readable zip archive: the name of a file in it is damaged.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise MemoError(f"{name} is not a readable zip archive: {text.one_line(str(error), 200)}.") from None
    if not reports:
        raise MemoError(f"There is no {REPORT_NAME} in {name}.")
    return reports


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _report_hash(fields: dict[str, object]) -> str:
    return digest({name: value for name, value in fields.items() if name != "hash"})


def _parse_report(source: str, name: str) -> Report:
    check_format(name, source)
    try:
        report = msgspec.json.decode(source, type=Report)
        is_intact = report.hash == _report_hash(msgspec.json.decode(source))
    except (ValueError, RecursionError) as error:
        problem = str(error)
        if ": NaN" in source or "Infinity" in source or "out of range" in problem:
            problem = "it holds a non-finite number"
        raise MemoError(f"{name} is not a valid report: {problem}.") from None
    if not is_intact:
        raise MemoError(f"{name} does not match its hash: it was changed after the evaluation. Evaluate again.")
    index, shards = report.shard
    if not report.tickets or index >= shards:
        raise MemoError(f"{name} is not a valid report: it names no ticket, or an impossible shard.")
    return report


def _check_archive_limits(archive: zipfile.ZipFile, name: str) -> None:
    members = archive.infolist()
    if len(members) > _MAX_ARCHIVE_FILES:
        raise MemoError(f"{name} holds more than the limit of {_MAX_ARCHIVE_FILES:,} files.")
    wanted = [member for member in members if basename(member.filename) in (REPORT_NAME, *RESULT_FILES)]
    sizes = [member.file_size for member in wanted]
    if max(sizes, default=0) > _MAX_REPORT_BYTES or sum(sizes) > MAX_ARCHIVE_BYTES:
        raise MemoError(
            f"{name} holds a report or results larger than the limit of {text.size_in_words(_MAX_REPORT_BYTES)}."
        )
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in wanted):
        raise MemoError(f"{name} is compressed in a way whose size cannot be bounded. Use a plain zip.")


def _read_archived_report(archive: zipfile.ZipFile, path: str, name: str) -> Report:
    def read(member: str) -> bytes:
        with archive.open(member) as file:
            return file.read(_MAX_REPORT_BYTES)

    report = _parse_report(text.decode_json(read(path)), f"The report in {name}")
    for result_file in RESULT_FILES:
        beside = join(dirname(path), result_file)
        is_present = result_file in report.results and beside in archive.namelist()
        if is_present and hashlib.sha256(read(beside)).hexdigest() != report.results[result_file]:
            raise MemoError(f"{result_file} in {name} does not match its hash in the report.")
    return report


# All the reports of a task


def conclude(reports: Sequence[Report], head: str) -> Verdict:
    """The task's verdict. Credit comes only from the last attempt at the final `head`; regressions come from all."""
    verdict = Verdict()
    could_break = 0
    for report in _last_attempt(reports, head):
        shard = report.verdict
        verdict.fixed = _union(verdict.fixed, shard.fixed)
        verdict.reproduced = _union(verdict.reproduced, shard.reproduced)
        verdict.intended = _union(verdict.intended, shard.intended)
        verdict.lacking = _union(verdict.lacking, shard.lacking)
        verdict.left_out |= shard.left_out
        verdict.cases += shard.cases
        verdict.observed += shard.observed
        could_break += _could_break(shard)
    verdict.could_break = could_break

    broke: set[str] = set()
    flaky: set[str] = set()
    for report in reports:
        if not report.abstained:
            broke.update(report.verdict.broke)
            flaky.update(report.verdict.flaky)
    verdict.broke = sorted(broke)
    verdict.flaky = sorted(flaky - broke)
    require_evidence(verdict)
    # A report may come from another tool or release, which did not mask it.
    return masked_verdict(verdict)


def repaired_cases(reports: Sequence[Report], head: str, broke: Iterable[str]) -> list[str]:
    """Those of a task's regressions that only earlier attempts had, and that pass again at `head`."""
    cases = set(broke)
    for report in reports:
        if report.head == head and not report.abstained:
            verdict = masked_verdict(report.verdict)
            cases.difference_update(verdict.broke, verdict.flaky, verdict.left_out)
    return sorted(cases)


def evaluation_seconds(reports: Sequence[Report]) -> Seconds | None:
    """How long the attempts took in CI and locally; None where no report says. One that names a run was made in CI."""
    timed = {report.hash: report for report in reports if report.seconds is not None}
    if not timed:
        return None
    in_ci = sum(report.seconds or 0 for report in timed.values() if report.run)
    local = sum(report.seconds or 0 for report in timed.values() if not report.run)
    return Seconds(math.ceil(in_ci), math.ceil(local))


def require_evidence(verdict: Verdict, detail: str = "") -> None:
    """Abstain rather than say "broke nothing" of cases that never ran."""
    if verdict.lacking and not (verdict.fixed or verdict.broke):
        raise Abstain(
            f"Both sides lack {mask(first_few(verdict.lacking))}, so some tests did not run, "
            "and the rest show no change. "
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


def _last_attempt(reports: Sequence[Report], head: str) -> list[Report]:
    """The latest report of each shard at `head`, preferring those with a verdict. Abstains if a shard has none."""
    at_head = [report for report in reports if report.head == head]
    at_head.sort(key=lambda report: report.at)
    shards = at_head[-1].shard[1]
    latest: dict[int, Report] = {}
    for report in at_head:
        index, its_shards = report.shard
        would_replace_verdict = report.abstained and index in latest and not latest[index].abstained
        if its_shards == shards and not would_replace_verdict:
            latest[index] = report
    if len(latest) < shards:
        absent = next(index for index in range(shards) if index not in latest)
        raise Abstain(f"Shard {absent + 1} of {shards} has no report. Run the evaluation again.")
    for report in latest.values():
        if report.abstained:
            raise Abstain(mask(report.abstained))
    return list(latest.values())


def _union(cases: list[str], more: list[str]) -> list[str]:
    return sorted({*cases, *more})


def _could_break(verdict: Verdict) -> int:
    """How many cases passed on base. For a report from release 0.1.0, which does not say, this is an estimate."""
    if verdict.could_break is not None:
        return verdict.could_break
    failing = list(verdict.left_out.values()).count(FAILS_ON_BOTH)
    return max(len(verdict.broke), verdict.observed - len(verdict.fixed) - len(verdict.flaky) - failing)
