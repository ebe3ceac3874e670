"""Where the embedding model's files are. Nothing here imports the libraries that run it."""

import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import msgspec

from darwin_memo.base.errors import MemoError, needs_extra
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal_file
from darwin_memo.store.writes import replace_file

# JOINED hub:
# Where the embedding model's files are. Nothing here imports the libraries that run it.

OFF = "none"
NOT_INSTALLED = needs_extra("Search by meaning", "semantic")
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
    tokenizer, weights = _file(model, TOKENIZER), next(filter(None, (_file(model, name) for name in WEIGHTS)), None)
    if tokenizer and weights:
        return ModelFiles(tokenizer, weights)
    if is_folder(model):
        raise MemoError(f"The model folder {Path(model).expanduser()} needs {TOKENIZER} and {WEIGHTS[-1]}.")
    return None


def _file(model: str, name: str) -> Path | None:
    if is_folder(model):
        return path if (path := Path(model, name).expanduser()).is_file() else None
    from huggingface_hub import try_to_load_from_cache

    try:
        found = try_to_load_from_cache(model, name)
    except ValueError as error:
        raise MemoError(f"{model!r} is neither a folder nor the name of a model on the hub. {error}") from None
    return Path(found) if isinstance(found, str) else None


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


# JOINED model_folder:
# Remembers where the hub keeps the model, since importing the hub's client takes longer than a search.

# These decide where the hub's client looks.
_VARIABLES = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "HOME")


class _Remembered(msgspec.Struct):
    settings: list[str | None]
    tokenizer: str
    weights: str


def model_files(store: Store, model: str) -> ModelFiles | None:
    """None for a model of the hub that is not downloaded yet."""
    files = _recalled(store, model)
    if files is None:
        files = find_model(model)
        if files:
            remember(store, model, files)
    return files


def remember(store: Store, model: str, files: ModelFiles) -> None:
    if not is_folder(model):
        remembered = _Remembered(_settings(model), str(files.tokenizer), str(files.weights))
        with suppress(MemoError, OSError, UnicodeError):
            replace_file(_place(store), msgspec.json.encode(remembered))


def _recalled(store: Store, model: str) -> ModelFiles | None:
    """None if the settings have changed since, or the files are gone."""
    with suppress(MemoError, OSError, ValueError, msgspec.DecodeError):
        remembered = msgspec.json.decode(_place(store).read_bytes(), type=_Remembered)
        files = ModelFiles(Path(remembered.tokenizer), Path(remembered.weights))
        if remembered.settings == _settings(model) and files.tokenizer.is_file() and files.weights.is_file():
            return files
    return None


def _settings(model: str) -> list[str | None]:
    return [model, *map(os.environ.get, _VARIABLES)]


def _place(store: Store) -> Path:
    """Beside the personal settings, where no commit can write."""
    return personal_file(store).with_name("darwin-memo-model.json")
