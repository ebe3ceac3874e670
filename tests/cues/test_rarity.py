from darwin_memo.base.git import Git
from darwin_memo.cues import matching
from darwin_memo.store.folder import Store


def test_a_large_repository_is_judged_by_a_sample_from_all_its_folders(project, monkeypatch):
    files = {f"shop/core/part{n}.py": f"step_{n}()\n" for n in range(150)}
    files |= {f"shop/web/page{n}.py": f"log_line({n})\n" for n in range(50)}
    store = Store(project(files).store)
    blobs, read = [], Git.read
    monkeypatch.setattr(Git, "read", lambda git, *objects: blobs.extend(objects) or read(git, *objects))
    monkeypatch.setattr(matching, "_MAX_FILES_READ", 50)
    assert matching.Rarity(store).rare({"step_7", "log_line", "web"}, ".py") == {"step_7"}
    assert len(blobs) <= 50
