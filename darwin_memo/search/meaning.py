"""Search by meaning: how close each text's vector lies to a query's."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from darwin_memo.search.model import Model, Vectors
from darwin_memo.search.words import WordIndex
from darwin_memo.store.vectors import vector_cache

# A text that lies near all the others lies near any query, so this much of their mean is taken from the query.
_CENTRING = 0.5
# Imagined texts, which keep the mean of a small store from being largely the text that is sought.
_PRIOR_TEXTS = 100
_FEW = 200


class Space:
    """The vectors of an index's texts, one to a row. `missing` maps the texts without one to their keys."""

    def __init__(self, index: WordIndex, model: Model, path: Path) -> None:
        self.edition = index.edition, model.key
        self._model, self._path = model, path
        stored: dict[int, bytes] = {}
        with suppress(sqlite3.Error, OSError), vector_cache(path) as cache:
            stored = cache.of_model(model.key)
        keys = index.keyed()
        self.numbers = [n for n, _ in keys]
        self.rows = {n: row for row, n in enumerate(self.numbers)}
        self.missing = {n: key for n, key in keys if key not in stored}
        blank = bytes(4 * model.dimensions)
        joined = bytearray().join(stored.get(key, blank) for _, key in keys)
        self.matrix: Vectors = np.frombuffer(joined, np.float32).reshape(len(keys), model.dimensions)
        self._measure()

    def fill(self, first: Iterable[int], text_of: Callable[[int], str], seconds: float) -> None:
        """Embed missing texts for a bounded time, those in `first` before the rest."""
        deadline, made = time.monotonic() + seconds, {}
        for n in chain(first, list(self.missing)):
            if time.monotonic() > deadline:
                break
            if n in self.missing:
                self.matrix[self.rows[n]] = made[self.missing.pop(n)] = self._model.embed(text_of(n))
        # On a full or read-only disk, the vectors serve this process alone.
        with suppress(sqlite3.Error, OSError), vector_cache(self._path) as cache:
            cache.put(self._model.key, ((key, vector.tobytes()) for key, vector in made.items()))
        self._measure()

    def _measure(self) -> None:
        self.centre: Vectors = self.matrix.sum(axis=0) / (len(self.numbers) - len(self.missing) + _PRIOR_TEXTS)


_spaces: dict[Path, Space] = {}


def space_of(index: WordIndex, model: Model, path: Path) -> Space:
    """A server keeps a complete one from call to call."""
    space = _spaces.get(path)
    if space is None or space.missing or space.edition != (index.edition, model.key):
        if len(_spaces) > 8:
            _spaces.clear()
        space = _spaces[path] = Space(index, model, path)
    return space


class Closeness:
    def __init__(self, space: Space, query: Vectors) -> None:
        self._space = space
        # Not `@`, whose threads spin for longer than the product takes.
        self._cosines = np.einsum("td,d->t", space.matrix, query - _CENTRING * space.centre)

    def candidates(self) -> Iterator[int]:
        """Nearest first. The rest are sorted only if the nearest few are not enough."""
        space, distance = self._space, -self._cosines
        near = distance <= np.partition(distance, few := min(_FEW, len(distance) - 1))[few]
        for rows in map(np.flatnonzero, (near, ~near)):
            numbers = map(space.numbers.__getitem__, rows[np.argsort(distance[rows], kind="stable")].tolist())
            yield from (n for n in numbers if n not in space.missing)

    def of(self, numbers: Iterable[int]) -> dict[int, float]:
        """Without the texts that have no vector yet."""
        return {n: float(self._cosines[self._space.rows[n]]) for n in numbers if n not in self._space.missing}
