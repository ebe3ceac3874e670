"""Which runs and artifacts to believe. Whatever they hold is data from a change that nobody may have reviewed."""

import tempfile
from contextlib import suppress

from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.ci.github.api import GitHub, Missing
from darwin_memo.ci.github.models import ARTIFACT_PREFIX, WORKFLOW_FILE, WORKFLOW_PATH, Artifact, Run
from darwin_memo.ledger.records import short
from darwin_memo.store.folder import Store
from darwin_memo.tasks.evaluation.archive import ARCHIVE_LIMIT, read_archive
from darwin_memo.tasks.evaluation.report import Report


class Runs:
    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._reports: dict[int, list[Report]] = {}

    def is_ours(self, run: Run) -> bool:
        return run.path.partition("@")[0] == WORKFLOW_PATH and run.repository.id == self._github.repository.id

    def listed(self, **filters: str) -> list[Run]:
        """Our workflow's runs, oldest first. GitHub answers 404 until the workflow has been pushed."""
        with suppress(Missing):
            runs = self._github.pages(f"/actions/workflows/{WORKFLOW_FILE}/runs", Run, "workflow_runs", **filters)
            return sorted(filter(self.is_ours, runs), key=lambda run: run.id)
        return []

    def reports(self, run: Run) -> list[Report]:
        """A run's reports, each for that run's head commit, and named after the run rather than by itself."""
        if run.id not in self._reports:
            reports = []
            expired = False
            for artifact in self._github.pages(f"/actions/runs/{run.id}/artifacts", Artifact, "artifacts"):
                origin = artifact.workflow_run
                if artifact.name.startswith(ARTIFACT_PREFIX) and (origin is None or origin.id == run.id):
                    found = [] if artifact.expired else self._download(artifact)
                    expired |= not found
                    reports += found
            if expired and not reports:
                raise MemoError(f"The artifact for {short(run.head_sha)} has expired.")
            if any(report.head != run.head_sha for report in reports):
                raise MemoError(f"The run for {short(run.head_sha)} holds a report of another commit.")
            self._reports[run.id] = [replace(report, run=run.html_url) for report in reports]
        return self._reports[run.id]

    def _download(self, artifact: Artifact) -> list[Report]:
        if artifact.size_in_bytes > ARCHIVE_LIMIT:
            raise MemoError(f"Artifact {artifact.id} is larger than the limit.")
        with tempfile.TemporaryFile() as file:
            try:
                self._github.download(f"/actions/artifacts/{artifact.id}/zip", file, ARCHIVE_LIMIT)
            except Missing:
                return []
            return read_archive(file, f"artifact {artifact.id}")


def require_untouched_workflow(store: Store, trunk: str, head: str) -> None:
    """A pull request runs its own copy of the workflow, and of the wheel that the workflow installs."""
    fork = store.git.merge_base(trunk, head)
    watched = (f":/{WORKFLOW_PATH}", f"{store.root.name}/*.whl")
    if fork is None or store.git.names("diff", "--name-only", fork, head, "--", *watched):
        raise MemoError(f"The change at {short(head)} edits the evaluate workflow, so its reports are not believed.")
