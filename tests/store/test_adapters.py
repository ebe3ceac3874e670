import json

import pytest

from darwin_memo.store.erasure import erase_adapters


def adapter(kept, name, manifest):
    (folder := kept / "adapter" / name).mkdir(parents=True)
    (folder / "adapter_model.safetensors").write_bytes(b"weights")
    if manifest is not None:
        (folder / "manifest.json").write_text(manifest)
    return folder


def test_only_what_has_seen_a_forgotten_lesson_is_deleted(tmp_path):
    current = adapter(tmp_path, "current", json.dumps({"seen": ["a"]}))
    training = adapter(tmp_path, "training", json.dumps({"seen": ["a", "b"]}))
    assert erase_adapters(tmp_path, {"b"}.__contains__) == 1
    assert (current.exists(), training.exists()) == (True, False)


@pytest.mark.parametrize("manifest", [None, "", "{}"])
def test_weights_that_cannot_say_what_they_have_seen_are_deleted_too(tmp_path, manifest):
    folder = adapter(tmp_path, "current", manifest)
    assert erase_adapters(tmp_path, {"b"}.__contains__) == 1
    assert not folder.exists()


def test_a_store_without_adapters_gets_no_folder_for_them(tmp_path):
    assert erase_adapters(tmp_path, {"b"}.__contains__) == 0
    assert not list(tmp_path.iterdir())
