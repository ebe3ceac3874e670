"""Opens an export as a store of its own, in a temporary folder."""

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
from msgspec.structs import replace

from darwin_memo.base.errors import MemoError
from darwin_memo.base.text import read_json
from darwin_memo.ledger.records import Moment
from darwin_memo.optional.trials.report import report_in
from darwin_memo.optional.trials.saved import Shared, project_folder, unpack
from darwin_memo.store import codec
from darwin_memo.store.config import Config
from darwin_memo.store.folder import NAME, Store
from darwin_memo.store.transaction import now
from darwin_memo.web import board, lesson_views
from darwin_memo.web.board import brief_view
from darwin_memo.web.requests import POLICY

# JOINED exports:
# Opens an export as a store of its own, in a temporary folder.

EXPORT_LIMIT = 512 << 20


class Place(Struct, frozen=True):
    """A store, and how the dashboard names it. An export by release 0.1.0 is `without_trials`.

    `folder` is the project's, from the top of its repository.
    """

    store: Store
    name: str
    remote: str | None
    folder: str = "."
    read_only: bool = False
    exported: str | None = None
    without_trials: bool = False

    @classmethod
    def of(cls, store: Store) -> "Place":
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
    trials: list[Shared] | None = None


@contextmanager
def opened_export(file: Path) -> Iterator[Place]:
    import yaml

    source = read_json(file, EXPORT_LIMIT)
    codec.check_format(str(file), source)
    with tempfile.TemporaryDirectory(prefix="darwin-memo-export-") as scratch:
        root = Path(scratch, NAME)
        root.mkdir()
        try:
            export = msgspec.json.decode(source, type=_Export)
            date.fromisoformat((export.exported or now())[:10])
            for body in export.records:
                path = root / codec.path_of(codec.decode(body))
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(body)
            # An empty file stands for each record that was damaged, so that the page still names it.
            for name in filter(codec.RECORD_PATH.fullmatch, export.stats.faults):
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).touch()
        except ValueError as error:
            raise MemoError(f"{file} is not an export ({error}). Make one with `darwin-memo export --out`.") from None
        (root / "config.yaml").write_text(yaml.safe_dump(msgspec.json.decode(msgspec.json.encode(export.config))))
        unpack(store := Store(root), export.trials or [])
        yield Place(
            store,
            export.name or file.stem,
            export.remote,
            export.folder,
            read_only=True,
            exported=export.exported,
            without_trials=export.trials is None,
        )


# JOINED page:
# The dashboard and its data as one file that needs no server.

BUNDLE = Path(__file__).parent / "bundle"
_SHOWN_ELSEWHERE = ("upkeep", "settled")


def standalone_page(place: Place) -> bytes:
    """It is meant to be shared, so it has none of this machine's notes, drafts and commands."""
    store = place.store
    with store.transaction() as tx:
        lists = board.board(store, tx, drafts=False)
        details = [replace(lesson_views.detail(store, tx, row.id), notes=[]) for row in lists.lessons]
        causes = {step.record for each in details for step in each.history if step.cause not in _SHOWN_ELSEWHERE}
        records = {cause: board.record(tx, cause) for cause in sorted(causes)}
        evidence, brief = report_in(store, tx), brief_view(store, tx)
    evidence = replace(evidence, studies=[replace(study, agent=None) for study in evidence.studies])
    status = {"name": place.name, "remote": place.remote, "read_only": True, "edition": "", "exported": now()}
    snapshot = {
        "status": status | {"folder": place.folder},
        **msgspec.structs.asdict(lists),
        "brief": brief,
        "details": details,
        "records": records,
        "report": evidence,
    }
    data = msgspec.json.encode(snapshot).decode().replace("<", "\\u003c")
    html, script, style = ((BUNDLE / name).read_text(encoding="utf-8") for name in ("index.html", "app.js", "app.css"))
    head = (
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY.format(_source(script), _source(style))}">'
        f'<style>{style}</style><script type="application/json" id="snapshot">{data}</script>'
        f'<script type="module">{script}</script>'
    )
    before, _, rest = html.partition("<script")
    return f"{before}{head}{rest[rest.index('</head>') :]}".encode()


def _source(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
