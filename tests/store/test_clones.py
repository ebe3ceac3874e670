"""A cloned repository is someone else's data."""

import json
import shutil
from contextlib import suppress

import pytest

from darwin_memo import MemoError
from tests.repo import QUERY, Repo

FOLDERS = "lessons events events/2026-01 local local/staging local/landing local/notes local/drafts local/served local/told local/attempts"
FILES = f"config.yaml lessons/{'a' * 16}.json local/lock local/cache.sqlite local/cache.seal local/scrubbed local/history.sqlite local/history.lock local/vectors.sqlite local/.gitignore"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", [*FOLDERS.split(), *FILES.split()])
def test_a_link_leads_no_read_or_write_outside(repo, tmp_path, name):
    outside = tmp_path / "outside"
    outside.mkdir()
    lesson = json.loads((repo.store / f"lessons/{repo.lesson}.json").read_text())
    target = outside / f"{'a' * 16}.json"
    target.write_text(json.dumps(lesson | {"id": "a" * 16, "text": "Outside money"}))
    before, link = contents(outside), repo.store / name
    shutil.rmtree(link, ignore_errors=True)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target if name in FILES.split() else outside)
    memory, seen = repo.memory, []
    for action in (
        lambda: memory.query(QUERY),
        lambda: memory.add("New."),
        lambda: memory.history.note("A note."),
        lambda: memory.history.search("money"),
        memory.tick,
        memory.export,
        lambda: memory.forget(repo.lesson),
    ):
        with suppress(MemoError):
            seen.append(action())
    assert "Outside" not in repr(seen)
    assert contents(outside) == before


@pytest.mark.parametrize("field", [{"id": "../../../outside"}, {"at": "../../outside"}, {"replaces": "../outside"}])
def test_a_record_whose_id_is_a_path_is_a_fault(repo, field):
    path = repo.store / f"lessons/{repo.lesson}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | field))
    stats = repo.memory.stats()
    assert (stats.lessons, list(stats.faults)) == (0, [f"lessons/{repo.lesson}.json"])


def test_looking_at_a_clone_runs_nothing_from_it(repo, tmp_path):
    ran = tmp_path / "ran"
    repo.write({"run.sh": f"#!/bin/sh\ntouch {ran}\n", "tests/conftest.py": f"open({str(ran)!r}, 'w')"})
    (repo.path / "run.sh").chmod(0o755)
    repo.configure(evaluation={"python": "./run.sh", "setup": "./run.sh"})
    repo.commit({".darwin-memo/darwin-memo.yaml": "llm_command: ./run.sh"})
    repo.git("clone", "-q", ".", tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    assert clone.json("query", QUERY)["ticket"]
    for command in ("tick", "doctor", "stats"):
        clone.cli(command)
    clone.write({".darwin-memo/config.yaml": f"repository: !!python/object/apply:os.system ['touch {ran}']"})
    assert "not valid YAML" in clone.cli("query", QUERY, code=1).stderr
    assert not ran.exists()


def test_a_folder_that_poses_as_a_repository_runs_nothing(repo, tmp_path):
    inner, ran = repo.path / "inner", tmp_path / "ran"
    repo.memory.add("Money is in cents.", paths=["shop/*.py"])
    repo.git("clone", "-q", "--bare", ".", inner)
    shutil.copytree(repo.store, inner / ".darwin-memo")
    (inner / "config").write_text(
        f"[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\nfsmonitor = touch {ran}\n"
    )
    assert "bare repository" in Repo(inner).cli("query", "money in cents", code=1).stderr
    assert not ran.exists()


def test_a_glob_built_to_hang_a_query_is_taken_literally(repo):
    wild = "*?" * 20 + "x"
    with pytest.raises(MemoError, match="wildcards"):
        repo.memory.add("Wild.", paths=[wild])
    path = repo.store / f"lessons/{repo.lesson}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"paths": [wild]}))
    assert repo.memory.search(QUERY, paths=["a" * 80])[0].explanation.scope == "it is about other files"
