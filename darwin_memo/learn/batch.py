"""Chooses the evidence that the agent reads."""

from collections import Counter
from collections.abc import Sequence

from darwin_memo.base.screening import suspicion
from darwin_memo.base.text import tokens
from darwin_memo.learn.evidence import Evidence, Piece
from darwin_memo.replay.episodes import Episode

CORRECTIONS, COMMENTS = ("correction", "clean-up"), ("review comment",)
_COMMENTS = 60
# Tokens for what says how things should be done. What people did about it matters more.
_STANDING = {"template": 1_500, "CI step": 5_000, "doc": 10_000}


def gives_orders(piece: Piece) -> bool:
    return suspicion(piece.title, piece.text, *piece.paths) is not None


def draw_batch(evidence: Evidence, size: int, cap: float) -> list[Piece]:
    """Up to `size` corrections, with review comments, docs and CI's steps."""
    harmless = [piece for piece in evidence.pieces if not gives_orders(piece)]
    seed = int(evidence.tip[:16], 16)
    batch = []
    for sort, room in _STANDING.items():
        batch += _fitting([piece for piece in harmless if piece.sort == sort], room)
    batch += _replayed([piece for piece in harmless if piece.sort in CORRECTIONS], size, cap, seed)
    batch += _replayed([piece for piece in harmless if piece.sort in COMMENTS], _COMMENTS, cap, seed)
    return batch


def _fitting(pieces: Sequence[Piece], room: int) -> list[Piece]:
    fitting = []
    for piece in pieces:
        if tokens(piece.text) <= room:
            fitting.append(piece)
            room -= tokens(piece.text)
    return fitting


def _kind(piece: Piece) -> tuple[str, ...]:
    """A forgotten command is one kind wherever it strikes. A folder is too wide for one: it may hold all the code."""
    return (piece.theme,) if piece.theme.startswith("run ") else (piece.theme, *piece.paths[:1])


def _replayed(pieces: Sequence[Piece], size: int, cap: float, seed: int) -> list[Piece]:
    """Replay spreads the batch evenly over the themes. One kind of correction gets at most `cap` of the places."""
    from darwin_memo.replay.replay import Limiters, draw  # NumPy would slow the MCP server's start.

    seen: Counter[tuple[str, ...]] = Counter()
    episodes = []
    newest_first = sorted(pieces, key=lambda piece: -piece.at)
    for number, piece in enumerate(newest_first):
        seen[_kind(piece)] += 1
        if seen[_kind(piece)] <= max(1, cap * size):
            episodes.append(Episode(id=str(number), kind=piece.theme))
    if not episodes:
        return []
    drawn = draw(episodes, size, Limiters(cap=cap), seed).episodes
    return [newest_first[number] for number in sorted(int(episode.id) for episode in drawn)]
