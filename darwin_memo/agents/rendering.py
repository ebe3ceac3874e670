"""`render`: writes the brief into the rule files that the project's clients read."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.agents import clients
from darwin_memo.agents.loaded import would_load
from darwin_memo.lessons.importers.discovery import is_ignored
from darwin_memo.lessons.render import CODEX_BYTES, CODEX_FILES
from darwin_memo.serving.blocks import HOLDOUT, Block, planned_block
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file

_SWITCHED_OFF = (
    "Claude Code does not read AGENTS.md here, because of a CLAUDE.local.md, an ignored CLAUDE.md or one in a folder "
    "above. Import AGENTS.md there with a line such as: @AGENTS.md"
)


class RenderedFile(Struct, frozen=True, kw_only=True):
    """`omitted` lessons had no room. `reason` says why the block goes into this file, unless the user named it."""

    file: str
    lessons: list[str]
    omitted: int
    changed: bool
    block: str
    reason: str


class Rendered(RenderedFile, frozen=True, kw_only=True):
    """The first file, the `others` for clients that do not read that one, and `notes` for the user."""

    others: list[RenderedFile]
    notes: list[str]


def render(store: Store, file: Path | None = None, *, max_bytes: int | None = None, dry_run: bool = False) -> Rendered:
    """`max_bytes` bounds each whole block. If one file cannot take its block, none is written."""
    notes: list[str] = []
    reasons = {file: ""} if file else _places(store, notes)
    # A file that the user names may lie anywhere. The others may not be links that lead away.
    top = Path("/") if file else store.git.top
    with store.transaction() as tx:
        blocks = {path: planned_block(store, tx, path, top, max_bytes) for path in reasons}
        if tx.config.holdout.share:
            notes.append(HOLDOUT)
    files = []
    for path, block in blocks.items():
        if block.content is not None and not dry_run:
            replace_file(path.resolve(), block.content)
        notes += _warnings(store, path, block)
        files.append(
            RenderedFile(
                file=str(path),
                lessons=block.lessons,
                omitted=block.omitted,
                changed=block.content is not None,
                block=block.text,
                reason=reasons[path],
            )
        )
    return Rendered(**asdict(files[0]), others=files[1:], notes=notes)


def _places(store: Store, notes: list[str]) -> dict[Path, str]:
    """Each file with its reason. No CLAUDE.md is ever created, since that would switch AGENTS.md off."""
    project = store.project
    places = {project / "AGENTS.md": "Most clients read it."}

    def shared(*names: str) -> list[Path]:
        return [project / name for name in names if (project / name).is_file() and not is_ignored(project, name)]

    def is_served(client: str) -> bool:
        return any(would_load(store, clients.named(client), path) for path in places)

    for override in shared("AGENTS.override.md"):
        if override.resolve() != (project / "AGENTS.md").resolve():
            places[override] = "Codex reads it in place of AGENTS.md."
    if not is_served("claude-code"):
        if own := shared("CLAUDE.md", ".claude/CLAUDE.md"):
            places[own[0]] = "It does not import AGENTS.md, so Claude Code reads it instead."
        else:
            notes.append(_SWITCHED_OFF)
    gemini = clients.named("gemini")
    if not is_served("gemini"):
        if shared("GEMINI.md", gemini.server_file):
            places[project / "GEMINI.md"] = "Gemini CLI does not read AGENTS.md."
        else:
            notes.append("Gemini CLI does not read AGENTS.md. If you use it, run: darwin-memo render GEMINI.md")
    return places


def _warnings(store: Store, path: Path, block: Block) -> list[str]:
    warnings = []
    name = os.path.relpath(path.resolve(), store.project)
    if not path.resolve().is_relative_to(store.project):
        warnings.append(f"{path} lies outside the project, so no tick will renew its block.")
    elif is_ignored(store.project, name):
        warnings.append(f"Git ignores {name}, so no cloud agent will get it.")
    size = path.stat().st_size if block.content is None else len(block.content)
    if path.name in CODEX_FILES and size > CODEX_BYTES:
        warnings.append(f"Codex reads only the first 32 KiB of {name}. The block stands early, and the end is cut off.")
    return warnings
