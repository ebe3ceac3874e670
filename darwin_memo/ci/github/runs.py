"""Our workflow's runs and their artifacts. Whatever they hold is data from a change that nobody may have reviewed."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ci.github.api import GitHub, Gone, Missing, Unavailable
from darwin_memo.ci.github.models import ARTIFACT_PREFIX, WORKFLOW_FILE, WORKFLOW_PATH, Artifact, Run
from darwin_memo.ledger.records import short
from darwin_memo.tasks.evaluation.archive import ARCHIVE_LIMIT, read_archive
from darwin_memo.tasks.evaluation.report import Report


class Runs:
    """`retention` is the fewest days for which an artifact that was listed is kept."""

    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._reports: dict[tuple[int, int], list[Report] | MemoError] = {}
        self.retention: int | None = None

    def is_ours(self, run: Run) -> bool:
        return run.path.partition("@")[0] == WORKFLOW_PATH and run.repository.id == self._github.repository.id

    def listed(self, **filters: str) -> Iterator[Run]:
        """Newest first. With a filter, GitHub asks a search index, which stops at 1,000 runs and can omit any."""
        # GitHub answers 404 until the workflow has been pushed.
        with suppress(Missing):
            runs = self._github.pages(f"/actions/workflows/{WORKFLOW_FILE}/runs", Run, "workflow_runs", **filters)
            yield from filter(self.is_ours, runs)

    def reports(self, run: Run) -> list[Report]:
        """A run's reports, named after the run rather than by themselves."""
        key = run.id, run.run_attempt
        if key not in self._reports:
            try:
                self._reports[key] = self._read(run)
            except Unavailable:
                raise
            except MemoError as refusal:
                self._reports[key] = refusal
        if isinstance(found := self._reports[key], MemoError):
            raise found
        return found

    def _read(self, run: Run) -> list[Report]:
        reports = []
        expired = False
        for artifact in self._github.pages(f"/actions/runs/{run.id}/artifacts", Artifact, "artifacts"):
            origin = artifact.workflow_run
            if artifact.name.startswith(ARTIFACT_PREFIX) and (origin is None or origin.id == run.id):
                self._note_retention(artifact)
                found = [] if artifact.expired else self._download(artifact)
                expired |= not found
                reports += found
        if expired and not reports:
            raise Missing(f"The artifact for {short(run.head_sha)} has expired.")
        return [replace(report, run=run.html_url) for report in reports]

    def _note_retention(self, artifact: Artifact) -> None:
        with suppress(ValueError, TypeError):
            kept = datetime.fromisoformat(artifact.expires_at or "") - datetime.fromisoformat(artifact.created_at or "")
            days = round(kept.total_seconds() / 86_400)
            self.retention = days if self.retention is None else min(days, self.retention)

    def _download(self, artifact: Artifact) -> list[Report]:
        if artifact.size_in_bytes > ARCHIVE_LIMIT:
            raise MemoError(f"Artifact {artifact.id} is larger than the limit.")
        with tempfile.TemporaryFile() as file:
            try:
                self._github.download(f"/actions/artifacts/{artifact.id}/zip", file, ARCHIVE_LIMIT)
            except Gone:
                return []
            except Missing as error:  # If it was deleted just now, the next listing will say so.
                raise Unavailable(f"Artifact {artifact.id} is listed, and did not come. {error}") from None
            return read_archive(file, f"artifact {artifact.id}")


class History:
    """Every run, read back from now only as far as is asked for. No filter is used, so none is omitted."""

    def __init__(self, runs: Runs) -> None:
        self._unread = runs.listed()
        self._read: dict[int, Run] = {}
        self._reached = "9"
        self._trouble: Unavailable | None = None

    def since(self, moment: str) -> list[Run]:
        """Oldest first."""
        while self._reached >= moment:
            # A listing that broke off yields nothing more, which must not pass for its end.
            if self._trouble:
                raise self._trouble
            try:
                run = next(self._unread, None)
            except Unavailable as trouble:
                self._trouble = trouble
                raise
            if run is None:
                break
            self._read[run.id], self._reached = run, run.created_at
        return sorted((run for run in self._read.values() if run.created_at >= moment), key=lambda run: run.id)
