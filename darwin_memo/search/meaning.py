"""Search by meaning: runs an embedding model, and measures how close each text's vector lies to a query's."""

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

Vectors = NDArray[np.float32]

_MAX_TOKENS = 256
_MAX_CHARACTERS = 3000
# A text that lies near all the others lies near any query, so this much of their mean is taken from the query.
_CENTRING = 0.5
# Imagined texts, which keep the mean of a small store from being largely the text that is sought.
_PRIOR_TEXTS = 100
_SORTED_AT_FIRST = 200

_spaces: dict[Path, "Space"] = {}


class Model:
    """A sentence-embedding model in ONNX, run on this machine. `key` tells this model's vectors from another's."""

    def __init__(self, files: ModelFiles) -> None:
        # Read at import. Without it, onnxruntime keeps a device id in the home folder and reports to its makers.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            source = files.tokenizer.read_text(encoding="utf-8")
            self._tokenizer = _load_tokenizer(source)
            self._session = onnxruntime.InferenceSession(files.weights, options, ["CPUExecutionProvider"])
            self._inputs = [node.name for node in self._session.get_inputs()]
            probe = self.embed("a probe")
        except Exception as error:  # onnxruntime's errors share no base class.
            raise MemoError(f"The model at {files.weights} could not be loaded: {str(error)[:200]}") from None
        self.dimensions = probe.size
        identity = [str(files.weights.resolve()), files.weights.stat().st_size, probe.size]
        self.key = text_key(json.dumps(identity))
        # The small vocabularies spell other scripts letter by letter, and find all such texts alike.
        self._multilingual = len(source) > 2_000_000

    def reads(self, text: str) -> bool:
        """Whether the model knows the script in which the text is written."""
        if self._multilingual or text.isascii():
            return True
        is_latin = [letter < "ɐ" for letter in text[:2000] if letter.isalpha()]
        return sum(is_latin) > 0.8 * len(is_latin)

    def embed(self, text: str) -> Vectors:
        """The text's unit vector. Texts go one at a time, since a quantized model's output depends on its batch."""
        valid_text = text[:_MAX_CHARACTERS].encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(valid_text).ids], np.int64)
        known_inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        inputs = {name: known_inputs[name] for name in self._inputs}
        output = self._session.run(None, inputs)[0][0]
        vector: Vectors = output.mean(axis=0) if output.ndim == 2 else output
        return vector / max(float(np.linalg.norm(vector)), 1e-9)


class Space:
    """The vectors of an index's texts, one to a row. `missing` maps the texts without one to their keys."""

    def __init__(self, index: WordIndex, model: Model, path: Path) -> None:
        self.version = index.version, model.key
        self._model = model
        self._path = path
        stored: dict[int, bytes] = {}
        with suppress(sqlite3.Error, OSError), vector_cache(path) as cache:
            stored = cache.of_model(model.key)
        keys = index.text_keys()
        self.numbers = [number for number, _ in keys]
        self.rows = {number: row for row, number in enumerate(self.numbers)}
        self.missing = {number: key for number, key in keys if key not in stored}
        blank = bytes(4 * model.dimensions)
        joined = bytearray().join(stored.get(key, blank) for _, key in keys)
        self.matrix: Vectors = np.frombuffer(joined, np.float32).reshape(len(keys), model.dimensions)
        self._update_centre()

    def fill(self, first: Iterable[int], text_of: Callable[[int], str], seconds: float) -> None:
        """Embed missing texts for a bounded time, those in `first` before the rest."""
        deadline = time.monotonic() + seconds
        new_vectors = {}
        for number in chain(first, list(self.missing)):
            if time.monotonic() > deadline:
                break
            if number in self.missing:
                vector = self._model.embed(text_of(number))
                self.matrix[self.rows[number]] = vector
                key = self.missing.pop(number)
                new_vectors[key] = vector.tobytes()
        # On a full or read-only disk, the vectors serve this process alone.
        with suppress(sqlite3.Error, OSError), vector_cache(self._path) as cache:
            cache.put(self._model.key, new_vectors.items())
        self._update_centre()

    def _update_centre(self) -> None:
        embedded = len(self.numbers) - len(self.missing)
        self.centre: Vectors = self.matrix.sum(axis=0) / (embedded + _PRIOR_TEXTS)


class Closeness:
    """How close each text of a space lies to one query."""

    def __init__(self, space: Space, query: Vectors) -> None:
        self._space = space
        # Not `@`, whose threads spin for longer than the product takes.
        self._cosines = np.einsum("td,d->t", space.matrix, query - _CENTRING * space.centre)

    def candidates(self) -> Iterator[int]:
        """The texts that have a vector, nearest first. The rest are sorted only if the nearest few are not enough."""
        distances = -self._cosines
        last_near = min(_SORTED_AT_FIRST, len(distances) - 1)
        is_near = distances <= np.partition(distances, last_near)[last_near]
        for group in (is_near, ~is_near):
            rows = np.flatnonzero(group)
            nearest_first = rows[np.argsort(distances[rows], kind="stable")]
            for row in nearest_first.tolist():
                number = self._space.numbers[row]
                if number not in self._space.missing:
                    yield number

    def cosines(self, numbers: Iterable[int]) -> dict[int, float]:
        """The cosine of each of these texts that has a vector."""
        space = self._space
        return {number: float(self._cosines[space.rows[number]]) for number in numbers if number not in space.missing}


@lru_cache(maxsize=2)
def load_model(files: ModelFiles) -> Model:
    return Model(files)


def space_of(index: WordIndex, model: Model, path: Path) -> Space:
    """The index's space. A server keeps a complete one from call to call."""
    space = _spaces.get(path)
    if space is None or space.missing or space.version != (index.version, model.key):
        if len(_spaces) > 8:
            _spaces.clear()
        space = Space(index, model, path)
        _spaces[path] = space
    return space


def _load_tokenizer(source: str) -> Any:
    """Load it by either interface: 1.0 changed it, and transformers, in the extra `adapter`, needs an earlier one."""
    library: Any = tokenizers
    tokenizer = library.Tokenizer.from_str(source)
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = None
        tokenizer.truncation = library.Truncation(max_length=_MAX_TOKENS)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    return tokenizer
