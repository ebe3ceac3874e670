"""The dashboard and its data as one file that needs no server."""

import base64
import hashlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from darwin_memo.store.transaction import now
from darwin_memo.trials.report import report_in
from darwin_memo.web.guard import POLICY
from darwin_memo.web.views import board, lessons
from darwin_memo.web.views.brief import brief_view
from darwin_memo.web.views.exports import Place

BUNDLE = Path(__file__).parent / "bundle"
_SHOWN_ELSEWHERE = ("upkeep", "settled")


def standalone_page(place: Place) -> bytes:
    """It is meant to be shared, so it has none of this machine's notes, drafts and commands."""
    store = place.store
    with store.transaction() as tx:
        lists = board.board(store, tx, drafts=False)
        details = [replace(lessons.detail(store, tx, row.id), notes=[]) for row in lists.lessons]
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
