"""Keeps what the base side showed, since every attempt of a task would otherwise run it again."""

from collections.abc import Collection
from contextlib import suppress

import msgspec

from darwin_memo.base.errors import MemoError
from darwin_memo.base.version import __version__
from darwin_memo.ledger.hashing import digest
from darwin_memo.store.writes import replace_file
from darwin_memo.tasks.evaluation.interpreter import describe, find_python, installed
from darwin_memo.tasks.evaluation.masking import mask
from darwin_memo.tasks.evaluation.observation import Observation
from darwin_memo.tasks.evaluation.side import Side

_KEPT = 40


class _Kept(msgspec.Struct):
    """No secret is kept, so a test file with what looks like one in a case's name is `withheld`, and runs each time."""

    run: Observation
    withheld: list[str]


class Results:
    """They are in git's common directory, so the work trees of a clone share them. The workflow caches that folder."""

    def __init__(self, side: Side, shard: tuple[int, int], *terms: object) -> None:
        """`terms` are whatever else decides the run."""
        self._side, self._shard, project = side, shard, side.project
        terms += (side.suite.chosen,)
        settings = msgspec.structs.replace(project.evaluation, python=None, timeout=1, reruns=1)
        key = digest([__version__, side.commit, side.suite.commit, side.suite.fingerprint, settings, shard, terms])
        self._path = project.git.common_dir / "darwin-memo/results" / f"{digest([key, _environment(side)])}.json"

    def earlier(self) -> Observation | None:
        try:
            kept = msgspec.json.decode(self._path.read_bytes(), type=_Kept)
        except (OSError, msgspec.DecodeError):
            return None
        run = kept.run
        if kept.withheld:
            rest = self._side.run(files=kept.withheld, shard=self._shard)
            run.cases |= rest.cases
            run.unloaded |= rest.unloaded
            run.missing |= rest.missing
            run.versions |= rest.versions
            run.collected += rest.collected
        return run

    def keep(self, run: Observation) -> None:
        """A full or read-only disk only costs the next attempt a run."""
        nodes = {*run.cases, *run.collected, *run.unloaded, *run.missing}
        texts = {node: f"{node} {run.missing.get(node, '')}" for node in nodes}
        withheld = sorted({_file(node) for node, text in texts.items() if mask(text) != text})
        with suppress(OSError, MemoError):
            self._path.unlink(missing_ok=True)
            if withheld and (self._side.project.evaluation.command or list(map(mask, withheld)) != withheld):
                return
            self._path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(self._path, msgspec.json.encode(_Kept(_without(run, withheld), withheld)))
            for old in sorted(self._path.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
                old.unlink()


def _file(node: str) -> str:
    return node.partition("::")[0]


def _without(run: Observation, files: Collection[str]) -> Observation:
    return Observation(
        cases={node: outcome for node, outcome in run.cases.items() if _file(node) not in files},
        collected=[node for node in run.collected if _file(node) not in files],
        unloaded={node: outcome for node, outcome in run.unloaded.items() if _file(node) not in files},
        missing={node: wanted for node, wanted in run.missing.items() if _file(node) not in files},
        versions={node: version for node, version in run.versions.items() if _file(node) not in files},
        exit_code=run.exit_code,
    )


def _environment(side: Side) -> object:
    """Without the project's own installation, whose version can differ for each commit and whose code is not run."""
    python = describe(find_python(side.project))
    ours = side.project.git.folder.as_uri()
    origins = ((name, each, each.read_text("direct_url.json") or "") for name, each in installed(python.sites).items())
    packages = sorted((name, "" if ours in origin else each.version + origin) for name, each, origin in origins)
    return python.version, packages


def in_doubt(earlier: Observation, head: Observation) -> list[str]:
    """All but what passes on both sides or is skipped on both.

    What fails on both is in doubt too: base may have failed only for a server that was down, and hide a regression.
    """
    nodes = {*earlier.cases, *earlier.unloaded, *head.cases}
    agreed = {(outcome, outcome) for outcome in ("passed", "skipped", "xfailed")}
    return sorted(node for node in nodes if (earlier.outcome(node), head.outcome(node)) not in agreed)
