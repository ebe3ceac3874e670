"""Remembers where the hub keeps the model, since importing the hub's client takes longer than a search."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from darwin_memo.base.errors import MemoError
from darwin_memo.search import hub
from darwin_memo.search.hub import ModelFiles
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import personal_file
from darwin_memo.store.writes import replace_file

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
        files = hub.find_model(model)
        if files:
            remember(store, model, files)
    return files


def remember(store: Store, model: str, files: ModelFiles) -> None:
    if not hub.is_folder(model):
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
