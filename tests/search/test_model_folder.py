import shutil
import sys

import pytest
from huggingface_hub import constants

from darwin_memo.search.model_files import locate
from darwin_memo.store.folder import Store

pytestmark = pytest.mark.slow


@pytest.fixture
def downloaded(tmp_path, monkeypatch):
    """Lays a model out as the hub's client does, and makes that cache the one in use."""

    def download(model, cache="cache", revision="a" * 40):
        folder = tmp_path / cache / f"models--{model.replace('/', '--')}"
        snapshot = folder / "snapshots" / revision
        snapshot.mkdir(parents=True)
        (folder / "refs").mkdir(exist_ok=True)
        (folder / "refs/main").write_text(revision)
        (snapshot / "tokenizer.json").touch()
        (snapshot / "model.onnx").touch()
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / cache))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / cache))
        return snapshot

    return download


def folder_of(repo, model):
    files = locate(Store(repo.store), model)
    return files and files.weights.parent


def test_the_hubs_client_is_needed_only_once_and_nothing_is_left_to_commit(repo, downloaded, monkeypatch):
    snapshot = downloaded("team/small")
    assert folder_of(repo, "team/small") == snapshot
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert folder_of(repo, "team/small") == snapshot
    assert repo.git("status", "--porcelain") == ""


def test_another_model_or_cache_is_looked_up_anew(repo, downloaded):
    for model, cache in (("team/small", "cache"), ("team/large", "cache"), ("team/large", "elsewhere")):
        snapshot = downloaded(model, cache)
        assert folder_of(repo, model) == snapshot
    assert folder_of(repo, "team/absent") is None
    assert folder_of(repo, str(snapshot)) == snapshot


def test_a_model_that_was_deleted_is_missing_until_it_is_downloaded_again(repo, downloaded):
    downloaded("team/small")
    shutil.rmtree(folder_of(repo, "team/small"))
    assert folder_of(repo, "team/small") is None
    newer = downloaded("team/small", revision="b" * 40)
    assert folder_of(repo, "team/small") == newer


@pytest.mark.parametrize("damage", [b"", b"[]", b"\xff{"])
def test_a_damaged_note_is_ignored(repo, downloaded, damage):
    snapshot = downloaded("team/small")
    (repo.path / ".git/darwin-memo-model.json").write_bytes(damage)
    assert folder_of(repo, "team/small") == snapshot
