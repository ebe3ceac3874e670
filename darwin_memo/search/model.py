"""Runs a sentence-embedding model in ONNX, on this machine."""

import json
import os
from functools import lru_cache
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.wording import text_key
from darwin_memo.search.hub import ModelFiles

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
