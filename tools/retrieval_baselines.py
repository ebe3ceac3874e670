"""The plainest ways to rank texts, which ours has to match."""

import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from darwin_memo.search.meaning import Vectors

# One row for each query, one column for each text.
Scores = NDArray[np.float64]


def fts5(texts: Sequence[str], queries: Sequence[str]) -> Scores:
    """SQLite's own BM25 and Porter stemmer, for any of the query's words."""
    scores = np.zeros((len(queries), len(texts)))
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize=porter)")
        db.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(texts))
        for row, query in enumerate(queries):
            words = " OR ".join(f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", query.lower())))
            for n, score in db.execute("SELECT rowid, -bm25(texts) FROM texts WHERE texts MATCH ?", (words or '""',)):
                scores[row, n] = score
    return scores


def baselines(texts: Sequence[str], queries: Sequence[str], embed: Callable[[str], Vectors]) -> dict[str, Scores]:
    words = fts5(texts, queries)
    cosine = np.array(list(map(embed, queries)), np.float64) @ np.array(list(map(embed, texts))).T
    scaled = words / np.maximum(words.max(axis=1, keepdims=True), 1e-9)
    return {"plain FTS5": words, "plain cosine": cosine, "plain hybrid": cosine + 0.5 * scaled}
