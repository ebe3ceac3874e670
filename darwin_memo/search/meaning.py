"""Search by meaning: how close each text's vector lies to a query's."""

import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.wording import text_key
from darwin_memo.search.model_files import ModelFiles
from darwin_memo.search.words import WordIndex
from darwin_memo.store.database import vector_cache

# JOINED model:
# Runs a sentence-embedding model in ONNX, on this machine.

Vectors = NDArray[np.float32]

_TOKENS = 256
_CHARACTERS = 3000


class Model:
    """`key` tells this model's vectors from another's."""

    def __init__(self, files: ModelFiles) -> None:
        # Read at import. Without it, onnxruntime keeps a device id in the home folder and reports to its makers.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            source = files.tokenizer.read_text(encoding="utf-8")
            self._tokenizer = _tokenizer(source)
            self._session = onnxruntime.InferenceSession(files.weights, options, ["CPUExecutionProvider"])
            self._inputs = [each.name for each in self._session.get_inputs()]
            probe = self.embed("a probe")
        except Exception as error:  # onnxruntime's errors share no base class.
            raise MemoError(f"The model at {files.weights} could not be loaded: {str(error)[:200]}") from None
        self.dimensions = probe.size
        self.key = text_key(json.dumps([str(files.weights.resolve()), files.weights.stat().st_size, probe.size]))
        # The small vocabularies spell other scripts letter by letter, and find all such texts alike.
        self._multilingual = len(source) > 2_000_000

    def reads(self, text: str) -> bool:
        if self._multilingual or text.isascii():
            return True
        latin = [letter < "ɐ" for letter in text[:2000] if letter.isalpha()]
        return sum(latin) > 0.8 * len(latin)

    def embed(self, text: str) -> Vectors:
        """One text at a time: a quantized model's output depends on the rest of its batch."""
        ids = np.array([self._tokenizer.encode(text[:_CHARACTERS].encode(errors="replace").decode()).ids], np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        vector: Vectors = output.mean(axis=0) if output.ndim == 2 else output
        return vector / max(float(np.linalg.norm(vector)), 1e-9)


def _tokenizer(source: str) -> Any:
    """Release 1.0 changed the interface, and transformers, in the extra `adapter`, needs an earlier one."""
    library: Any = tokenizers
    tokenizer = library.Tokenizer.from_str(source)
    if hasattr(tokenizer, "compile"):
        tokenizer.padding, tokenizer.truncation = None, library.Truncation(max_length=_TOKENS)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(_TOKENS)
    return tokenizer


@lru_cache(maxsize=2)
def load_model(files: ModelFiles) -> Model:
    return Model(files)


# JOINED meaning:
# Search by meaning: how close each text's vector lies to a query's.

# A text that lies near all the others lies near any query, so this much of their mean is taken from the query.
_CENTRING = 0.5
# Imagined texts, which keep the mean of a small store from being largely the text that is sought.
_PRIOR_TEXTS = 100
_FEW = 200


class Space:
    """The vectors of an index's texts, one to a row. `missing` maps the texts without one to their keys."""

    def __init__(self, index: WordIndex, model: Model, path: Path) -> None:
        self.version = index.version, model.key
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
    if space is None or space.missing or space.version != (index.version, model.key):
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
