"""What people wrote outlasts the work tree that they wrote it in."""

import json
import shutil

from darwin_memo import Memory
from tests.repo import QUERY, Repo

NOTE = "The staging database resets every night at two."


def talk(repo, name, text):
    line = {"role": "user", "text": text, "at": "2026-03-01T10:00:00Z", "conversation": name}
    (path := repo.path.parent / f"{name}.jsonl").write_text(json.dumps(line) + "\n")
    return repo.memory.history.ingest(path)


def as_the_first_release_kept_them(repo, tree):
    """It has the same files, in each work tree's `local/`."""
    for name in ("notes", "drafts", "history.sqlite"):
        if (kept := repo.path / ".git/darwin-memo" / name).exists():
            (tree.store / "local").mkdir(parents=True, exist_ok=True)
            shutil.move(kept, tree.store / "local" / name)


def said(repo, words):
    return [hit.text for hit in repo.memory.history.search(words)]


def test_notes_history_and_drafts_survive_a_clean_and_the_removal_of_their_work_tree(repo, tmp_path):
    repo.git("worktree", "add", "-q", tmp_path / "tree")
    tree = Repo(tmp_path / "tree")
    for _ in range(2):
        tree.memory.history.note(NOTE)
    talk(tree, "one", "Why does the zanzibar export hang?")
    (draft,) = tree.memory.tick().drafted
    repo.git("worktree", "remove", "--force", tree.path)
    repo.git("clean", "-xdfq")
    assert said(repo, "staging database") == [NOTE, NOTE]
    assert said(repo, "zanzibar") == ["Why does the zanzibar export hang?"]
    assert repo.memory.approve(draft).text == NOTE


def test_each_work_trees_own_history_is_moved_and_what_one_forgot_stays_forgotten(repo, tmp_path):
    repo.git("worktree", "add", "-q", tmp_path / "tree")
    tree = Repo(tmp_path / "tree")
    talk(repo, "secret", "The zanzibar plan is off.")
    talk(repo, "two", "Rename the quokka module.")
    repo.memory.history.note(NOTE)
    as_the_first_release_kept_them(repo, elsewhere := Repo(tmp_path / "aside"))
    talk(repo, "secret", "The zanzibar plan is off.")
    talk(repo, "three", "Split the wombat tests.")
    repo.memory.history.forget(repo.memory.history.search("zanzibar")[0].id)
    as_the_first_release_kept_them(repo, repo)
    shutil.move(elsewhere.store / "local", tree.store / "local")

    repo.memory.query(QUERY)
    repo.git("worktree", "remove", "--force", tree.path)
    repo.git("clean", "-xdfq")
    assert [len(said(repo, word)) for word in ("quokka", "wombat", "staging", "zanzibar")] == [1, 1, 1, 0]
    assert not any(b"zanzibar" in path.read_bytes() for path in repo.path.glob(".git/darwin-memo/*.sqlite"))
    assert talk(repo, "secret", "The zanzibar plan is off.").added == 0


def test_two_stores_of_one_repository_keep_their_notes_apart(repo):
    repo.commit({"backend/pyproject.toml": "", "backend/tests/test_a.py": ""})
    backend = Memory.init(repo.path / "backend")
    backend.history.note(NOTE)
    assert (len(backend.history.search("staging")), said(repo, "staging")) == (1, [])
