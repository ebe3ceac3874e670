"""The dashboard away from its repository: an export opened as a store, and a page that needs no server."""

import base64
import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import read_json
from darwin_memo.ledger.records import Moment
from darwin_memo.optional.trials.report import report_in
from darwin_memo.optional.trials.saved import ExportedTrial, project_folder, save_exported_trials
from darwin_memo.store import codec
from darwin_memo.store.config import Config
from darwin_memo.store.folder import NAME, Store
from darwin_memo.store.transaction import now
from darwin_memo.web import lesson_views
from darwin_memo.web.board import board, brief_view, raw_record

BUNDLE = Path(__file__).parent / "bundle"
# The Content-Security-Policy, with gaps for the sources of scripts and of styles.
POLICY = "default-src 'none'; script-src {}; style-src {}; img-src data:; base-uri 'none'; form-action 'none'"
_MAX_EXPORT_BYTES = 512 << 20
# The page shows these steps' records as ticks and tasks, so it needs no raw copy of them.
_CAUSES_SHOWN_ELSEWHERE = ("upkeep", "settled")


class ShownStore(Struct, frozen=True):
    """The store that the dashboard shows, and how it is named there.

    `folder` is the project's, from the top of its repository. An export by release 0.1.0 is `without_trials`.
    """

    store: Store
    name: str
    remote: str | None
    folder: str = "."
    read_only: bool = False
    exported: str | None = None
    without_trials: bool = False

    @classmethod
    def of(cls, store: Store) -> "ShownStore":
        return cls(store, store.project.name, store.git.web_address(), project_folder(store))


class _Stats(Struct):
    faults: dict[str, str] = {}


class _Export(Struct):
    type: Literal["darwin-memo export"]
    records: list[msgspec.Raw]
    config: Config = Config()
    stats: _Stats = msgspec.field(default_factory=_Stats)
    name: str = ""
    remote: str | None = None
    folder: str = "."
    exported: Moment | None = None
    trials: list[ExportedTrial] | None = None


@contextmanager
def opened_export(file: Path) -> Iterator[ShownStore]:
    """Opens an export as a read-only store of its own, in a temporary folder."""
    import yaml

    source = read_json(file, _MAX_EXPORT_BYTES)
    codec.check_format(str(file), source)
    with tempfile.TemporaryDirectory(prefix="darwin-memo-export-") as scratch:
        root = Path(scratch, NAME)
        root.mkdir()
        try:
            export = msgspec.json.decode(source, type=_Export)
            date.fromisoformat((export.exported or now())[:10])
            _write_records(root, export)
        except ValueError as error:
            raise MemoError(f"{file} is not an export ({error}). Make one with `darwin-memo export --out`.") from None
        settings = msgspec.json.decode(msgspec.json.encode(export.config))
        (root / "config.yaml").write_text(yaml.safe_dump(settings))
        store = Store(root)
        save_exported_trials(store, export.trials or [])
        yield ShownStore(
            store,
            export.name or file.stem,
            export.remote,
            export.folder,
            read_only=True,
            exported=export.exported,
            without_trials=export.trials is None,
        )


def standalone_page(place: ShownStore) -> bytes:
    """The dashboard and its data as one HTML file."""
    data = msgspec.json.encode(_snapshot(place)).decode().replace("<", "\\u003c")
    html = (BUNDLE / "index.html").read_text(encoding="utf-8")
    script = (BUNDLE / "app.js").read_text(encoding="utf-8")
    style = (BUNDLE / "app.css").read_text(encoding="utf-8")
    policy = POLICY.format(_hash_source(script), _hash_source(style))
    head = (
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f'<style>{style}</style><script type="application/json" id="snapshot">{data}</script>'
        f'<script type="module">{script}</script>'
    )
    before, _, rest = html.partition("<script")
    return f"{before}{head}{rest[rest.index('</head>') :]}".encode()


def _write_records(root: Path, export: _Export) -> None:
    for body in export.records:
        path = root / codec.path_of(codec.decode(body))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(body)
    # An empty file stands for each record that was damaged, so that the page still names it.
    for name in export.stats.faults:
        if codec.RECORD_PATH.fullmatch(name):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()


def _snapshot(place: ShownStore) -> dict[str, object]:
    """The page's data. It is meant to be shared, so it has none of this machine's notes, drafts and commands."""
    store = place.store
    with store.transaction() as tx:
        lists = board(store, tx, drafts=False)
        details = [replace(lesson_views.detail(store, tx, row.id), notes=[]) for row in lists.lessons]
        record_ids = set()
        for detail in details:
            record_ids |= {step.record for step in detail.history if step.cause not in _CAUSES_SHOWN_ELSEWHERE}
        records = {record_id: raw_record(tx, record_id) for record_id in sorted(record_ids)}
        report = report_in(store, tx)
        brief = brief_view(store, tx)
    studies = [replace(study, agent=None) for study in report.studies]
    status = {"name": place.name, "remote": place.remote, "read_only": True, "edition": "", "exported": now()}
    return {
        "status": status | {"folder": place.folder},
        **asdict(lists),
        "brief": brief,
        "details": details,
        "records": records,
        "report": replace(report, studies=studies),
    }


def _hash_source(content: str) -> str:
    """How a Content-Security-Policy allows one inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
