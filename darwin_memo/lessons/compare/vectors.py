"""Vectors of lessons' texts without their `when`: under one heading, any two rules would lie close."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.wording import text_key
from darwin_memo.search import hub
from darwin_memo.store.vectors import vector_cache

if TYPE_CHECKING:
    from darwin_memo.search.model import Model, Vectors


class TextVectors:
    """Embeds on demand for at most `seconds`, if the model is on this machine. `late`: the time ran out."""

    def __init__(self, model: str, seconds: float) -> None:
        self._name, self._seconds = model, seconds
        self._stored: dict[int, bytes] = {}
        self.made: dict[int, bytes] = {}
        self.late = False

    @cached_property
    def model(self) -> "Model | None":
        with suppress(MemoError):  # A query and `doctor` say what is wrong with it.
            if self._name != hub.OFF and hub.is_installed() and (files := hub.find_model(self._name)):
                from darwin_memo.search.model import load_model

                return load_model(files)
        return None

    def of(self, text: str) -> "Vectors | None":
        if not self.model or not self.model.reads(text):
            return None
        import numpy as np

        key = text_key(text)
        if key not in self._stored:
            if self._seconds <= 0:
                self.late = True
                return None
            start = time.monotonic()
            self._stored[key] = self.made[key] = self.model.embed(text).tobytes()
            self._seconds -= time.monotonic() - start
        return np.frombuffer(self._stored[key], np.float32)

    # They are filed apart from the vectors that every query loads.
    def load(self, path: Path, model: "Model") -> None:
        with vector_cache(path) as cache:
            self._stored = cache.of_model(~model.key)

    def save(self, path: Path, model: "Model", texts: Iterable[str]) -> None:
        with vector_cache(path) as cache:
            cache.put(~model.key, ((key, self.made[key]) for key in map(text_key, texts) if key in self.made))
