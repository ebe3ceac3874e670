"""Finds or downloads the embedding model's files. Nothing here imports the libraries that run it."""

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

OFF = "none"
NOT_INSTALLED = needs_extra("Search by meaning", "semantic")
_TOKENIZER = "tokenizer.json"
# The first of these that a model has is used.
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
# These decide where the hub's client looks.
_HUB_VARIABLES = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "HOME")


class ModelFiles(NamedTuple):
    tokenizer: Path
    weights: Path


class _Remembered(msgspec.Struct):
    settings: list[str | None]
    tokenizer: str
    weights: str


def is_installed() -> bool:
    return all(find_spec(library) for library in ("onnxruntime", "tokenizers", "huggingface_hub"))


def locate(store: Store, model: str) -> ModelFiles | None:
    """Like `find_model`, but remembers the answer, since importing the hub's client takes longer than a search."""
    files = _recall(store, model)
    if files is None:
        files = find_model(model)
        if files:
            remember(store, model, files)
    return files


def find_model(model: str) -> ModelFiles | None:
    """The files of a model in a folder or in the hub's cache. None for one of the hub that is not downloaded yet."""
    if tokenizer := _find_file(model, _TOKENIZER):
        for name in _WEIGHTS:
            if weights := _find_file(model, name):
                return ModelFiles(tokenizer, weights)
    if _is_folder(model):
        raise MemoError(f"The model folder {Path(model).expanduser()} needs {_TOKENIZER} and {_WEIGHTS[-1]}.")
    return None


def download(model: str) -> ModelFiles:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    errors = []
    for name in _WEIGHTS:
        try:
            return ModelFiles(Path(hf_hub_download(model, _TOKENIZER)), Path(hf_hub_download(model, name)))
        except Exception as error:  # The client raises its own, its HTTP library's and the system's.
            errors.append(error)
    first_line = str(errors[0]).strip().splitlines()[0]
    raise MemoError(f"The model {model} could not be downloaded: {first_line}")


def remember(store: Store, model: str, files: ModelFiles) -> None:
    """Note where the hub keeps the model, for `locate`."""
    if not _is_folder(model):
        remembered = _Remembered(_settings(model), str(files.tokenizer), str(files.weights))
        with suppress(MemoError, OSError, UnicodeError):
            replace_file(_note_path(store), msgspec.json.encode(remembered))


def _recall(store: Store, model: str) -> ModelFiles | None:
    """The files that `remember` noted. None if the settings have changed since, or the files are gone."""
    with suppress(MemoError, OSError, ValueError, msgspec.DecodeError):
        remembered = msgspec.json.decode(_note_path(store).read_bytes(), type=_Remembered)
        files = ModelFiles(Path(remembered.tokenizer), Path(remembered.weights))
        if remembered.settings == _settings(model) and files.tokenizer.is_file() and files.weights.is_file():
            return files
    return None


def _note_path(store: Store) -> Path:
    """The note lies beside the personal settings, where no commit can write."""
    return personal_file(store).with_name("darwin-memo-model.json")


def _settings(model: str) -> list[str | None]:
    variables = [os.environ.get(name) for name in _HUB_VARIABLES]
    return [model, *variables]


def _find_file(model: str, name: str) -> Path | None:
    if _is_folder(model):
        path = Path(model, name).expanduser()
        return path if path.is_file() else None
    from huggingface_hub import try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(model, name)
    except ValueError as error:
        raise MemoError(f"{model!r} is neither a folder nor the name of a model on the hub. {error}") from None
    return Path(cached) if isinstance(cached, str) else None


def _is_folder(model: str) -> bool:
    return model.startswith(("/", ".", "~"))
