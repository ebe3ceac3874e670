"""What a conversation would start with, for `brief`. Nothing is recorded."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.agents import clients
from darwin_memo.agents.loaded import loaded_texts, rendered_in, replaced_for, rules_in, would_load
from darwin_memo.base.errors import MemoError
from darwin_memo.lessons.prompt import CODEX_BYTES, CODEX_FILES
from darwin_memo.lessons.views import LessonView
from darwin_memo.rules.discovery import is_ignored
from darwin_memo.serving.blocks import HOLDOUT, Block, planned_block
from darwin_memo.serving.brief import brief_text, brief_tokens, choose_brief, left_out, with_rendered
from darwin_memo.serving.policy import Listener, served
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.writes import replace_file
from darwin_memo.tasks.tickets import Caller, is_withheld

# JOINED briefing:
# What a conversation would start with, for `brief`. Nothing is recorded.


class Brief(Struct, frozen=True, kw_only=True):
    """`left_out` counts the lessons that had no room, and `loaded` those that the client loads from files itself.

    `budget` is how many `tokens` it may take, with the lessons of a rendered block that the client loads.
    In the `holdout` it has only pinned lessons. `waiting` has the ids of those left out, the next in line first.
    """

    lessons: list[LessonView]
    tokens: int
    left_out: int
    waiting: list[str]
    loaded: int
    budget: int
    holdout: bool
    text: str


def brief(store: Store, client_name: str | None = None) -> Brief:
    """Without a client, as for one that loads no rule file and has no cap."""
    with store.transaction() as tx:
        return brief_in(store, tx, client_name)


def brief_in(store: Store, tx: Transaction, client_name: str | None) -> Brief:
    if client_name is not None and client_name not in clients.CLIENTS:
        raise MemoError(f"There is no client {client_name!r}. Choose from: {', '.join(clients.CLIENTS)}.")
    texts: dict[str, str] = {}
    listener = Listener()
    budget = tx.config.recall.brief_tokens
    if client_name:
        client = clients.named(client_name)
        texts, budget = loaded_texts(store, client), min(budget, client.start_room // 4)
        listener = Listener(loaded=rules_in(texts), replaced=replaced_for(store, client))
    rendered = rendered_in(tx, texts)
    verdicts = with_rendered(choose_brief(store, tx, listener, budget), rendered)
    withheld = all(lesson.pinned for lesson in rendered.values()) and bool(is_withheld(store, tx, Caller()))
    briefed = [lesson for lesson in served(verdicts) if lesson.pinned or not withheld]
    lessons = [lesson for lesson in briefed if lesson.id not in rendered]
    return Brief(
        lessons=lessons,
        tokens=brief_tokens(briefed),
        left_out=left_out(verdicts),
        waiting=[verdict.candidate.lesson for verdict in verdicts if verdict.outcome == "no room"],
        loaded=sum(verdict.outcome == "loaded" for verdict in verdicts) + len(briefed) - len(lessons),
        budget=budget,
        holdout=withheld,
        text=brief_text(lessons, left_out(verdicts), withheld=withheld),
    )


# JOINED rendering:
# `render`: writes the brief into the rule files that the project's clients read.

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
