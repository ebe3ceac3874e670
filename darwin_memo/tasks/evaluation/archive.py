"""Reads reports out of an artifact's zip. Nothing in it is ever written to disk."""

import hashlib
import zipfile
import zlib
from pathlib import Path
from posixpath import basename, dirname, join
from typing import IO

from darwin_memo.base import text
from darwin_memo.base.bounds import decode_json
from darwin_memo.base.errors import MemoError
from darwin_memo.tasks.evaluation.report import REPORT_LIMIT, REPORT_NAME, RESULT_FILES, Report, parse_report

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
