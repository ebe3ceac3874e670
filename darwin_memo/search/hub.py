"""Where the embedding model's files are. Nothing here imports the libraries that run it."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.errors import MemoError

OFF = "none"
NOT_INSTALLED = "Search by meaning needs the extra `semantic`: install darwin-memo from its source with [semantic]."
TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")


class ModelFiles(NamedTuple):
    tokenizer: Path
    weights: Path


def is_installed() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


def is_folder(model: str) -> bool:
    return model.startswith(("/", ".", "~"))


def find_model(model: str) -> ModelFiles | None:
    """None for a model of the hub that is not downloaded yet."""
    folder = Path(model).expanduser() if is_folder(model) else _snapshot(model)
    weights = next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)
    if weights and (folder / TOKENIZER).is_file():
        return ModelFiles(folder / TOKENIZER, weights)
    if is_folder(model):
        raise MemoError(f"The model folder {folder} needs {TOKENIZER} and {WEIGHTS[-1]}.")
    return None


def _snapshot(model: str) -> Path:
    """By the documented layout of the hub's cache, since importing its client takes longer than a query."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    hub = os.environ.get("HF_HUB_CACHE") or f"{os.environ.get('HF_HOME') or f'{caches}/huggingface'}/hub"
    home = Path(hub).expanduser() / f"models--{model.replace('/', '--')}"
    revision = (home / "refs/main").read_text().strip() if (home / "refs/main").is_file() else "main"
    return home / "snapshots" / revision


def download(model: str) -> ModelFiles:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    trouble: Exception | None = None
    for name in WEIGHTS:
        try:
            return ModelFiles(Path(hf_hub_download(model, TOKENIZER)), Path(hf_hub_download(model, name)))
        except Exception as error:  # The client raises its own, its HTTP library's and the system's.
            trouble = trouble or error
    raise MemoError(f"The model {model} could not be downloaded: {str(trouble).strip().splitlines()[0]}")
