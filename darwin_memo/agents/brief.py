"""The brief outside a conversation: `brief` shows it, and `render` writes it into the clients' rule files."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from darwin_memo.agents import clients
from darwin_memo.agents.loaded import loaded_rule_test, loaded_texts, rendered_lessons, replaced_rule_test, would_load
from darwin_memo.base.errors import MemoError
from darwin_memo.lessons.prompt import CODEX_BYTES, CODEX_FILES
from darwin_memo.lessons.views import LessonView
from darwin_memo.rules.discovery import is_ignored
from darwin_memo.serving.blocks import HOLDOUT_NOTICE, Block, planned_block
from darwin_memo.serving.brief import brief_text, brief_tokens, choose_brief, count_left_out, with_rendered
from darwin_memo.serving.policy import Listener, served
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.store.writes import replace_file
from darwin_memo.tasks.tickets import Caller, is_withheld

_AGENTS_MD_IS_OFF = (
    "Claude Code does not read AGENTS.md here, because of a CLAUDE.local.md, an ignored CLAUDE.md or one in a folder "
    "above. Import AGENTS.md there with a line such as: @AGENTS.md"
)


class Brief(Struct, frozen=True, kw_only=True):
    """What a conversation would start with.

    `left_out` counts the lessons that had no room, and `loaded` those that the client loads from files itself.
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


def brief(store: Store, client_name: str | None = None) -> Brief:
    """Work out the brief, and record nothing. With no client, it is as for one that has no rule files and no cap."""
    with store.transaction() as tx:
        return brief_in(store, tx, client_name)


def brief_in(store: Store, tx: Transaction, client_name: str | None) -> Brief:
    """As `brief`, within an open transaction."""
    texts: dict[str, str] = {}
    listener = Listener()
    budget = tx.config.recall.brief_tokens
    if client_name is not None:
        if client_name not in clients.CLIENTS:
            raise MemoError(f"There is no client {client_name!r}. Choose from: {', '.join(clients.CLIENTS)}.")
        client = clients.load_client(client_name)
        texts = loaded_texts(store, client)
        budget = min(budget, client.start_room // 4)
        listener = Listener(loaded=loaded_rule_test(texts), replaced=replaced_rule_test(store, client))
    rendered = rendered_lessons(tx, texts)
    verdicts = with_rendered(choose_brief(tx, listener, budget), rendered)
    # The lessons of a rendered block reach the model whatever we do, so they cannot be withheld.
    can_withhold = all(lesson.pinned for lesson in rendered.values())
    withheld = can_withhold and bool(is_withheld(store, tx, Caller()))
    briefed = [lesson for lesson in served(verdicts) if lesson.pinned or not withheld]
    lessons = [lesson for lesson in briefed if lesson.id not in rendered]
    waiting = [verdict.candidate.lesson for verdict in verdicts if verdict.outcome == "no room"]
    loaded_as_rules = sum(verdict.outcome == "loaded" for verdict in verdicts)
    loaded_as_rendered = len(briefed) - len(lessons)
    without_room = count_left_out(verdicts)
    return Brief(
        lessons=lessons,
        tokens=brief_tokens(briefed),
        left_out=without_room,
        waiting=waiting,
        loaded=loaded_as_rules + loaded_as_rendered,
        budget=budget,
        holdout=withheld,
        text=brief_text(lessons, without_room, withheld=withheld),
    )


def render(store: Store, file: Path | None = None, *, max_bytes: int | None = None, dry_run: bool = False) -> Rendered:
    """Write the brief as a block into `file`, or else into the files that the clients read.

    `max_bytes` bounds each whole block. If one file cannot take its block, none is written.
    """
    notes: list[str] = []
    if file:
        reasons = {file: ""}
        boundary = Path("/")  # A file that the user names may lie anywhere.
    else:
        reasons, notes = _choose_files(store)
        boundary = store.git.top  # The others may not be links that lead away.
    with store.transaction() as tx:
        blocks = {path: planned_block(store, tx, path, boundary, max_bytes) for path in reasons}
        if tx.config.holdout.share:
            notes.append(HOLDOUT_NOTICE)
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


def _choose_files(store: Store) -> tuple[dict[Path, str], list[str]]:
    """The files to render into, each with its reason, and notes on the clients that will read none of them.

    No CLAUDE.md is ever created, since that would switch AGENTS.md off.
    """
    project = store.project
    reasons = {project / "AGENTS.md": "Most clients read it."}
    notes = []

    def is_shared(name: str) -> bool:
        return (project / name).is_file() and not is_ignored(project, name)

    def reads_a_chosen_file(client_name: str) -> bool:
        return any(would_load(store, clients.load_client(client_name), path) for path in reasons)

    override = project / "AGENTS.override.md"
    if is_shared(override.name) and override.resolve() != (project / "AGENTS.md").resolve():
        reasons[override] = "Codex reads it in place of AGENTS.md."
    if not reads_a_chosen_file("claude-code"):
        claude_files = [name for name in ("CLAUDE.md", ".claude/CLAUDE.md") if is_shared(name)]
        if claude_files:
            reasons[project / claude_files[0]] = "It does not import AGENTS.md, so Claude Code reads it instead."
        else:
            notes.append(_AGENTS_MD_IS_OFF)
    if not reads_a_chosen_file("gemini"):
        if is_shared("GEMINI.md") or is_shared(clients.load_client("gemini").server_file):
            reasons[project / "GEMINI.md"] = "Gemini CLI does not read AGENTS.md."
        else:
            notes.append("Gemini CLI does not read AGENTS.md. If you use it, run: darwin-memo render GEMINI.md")
    return reasons, notes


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
