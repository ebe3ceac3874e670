import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.agents.chat import Chat, shows
from tests.optional.trials.test_trial import history
from tests.repo import Repo

WORD = "zanzibarquux"
TEXT = f"The staging host is {WORD}, behind the office network."


def holders(repo):
    files = (path for path in repo.path.rglob("*") if path.is_file() and ".git" not in path.parts)
    return [path.name for path in files if WORD.encode() in path.read_bytes()]


def vectors(repo):
    with closing(sqlite3.connect(repo.store / "local/vectors.sqlite")) as db:
        return {vector for (vector,) in db.execute("SELECT vector FROM vectors")}


def test_no_byte_of_a_lesson_its_versions_or_its_copies_is_left(repo, meaning):
    repo.memory.index()
    others = vectors(repo)
    first = repo.memory.add(TEXT).id
    version = repo.memory.edit(first, f"Staging runs on {WORD}.").id
    copy = repo.memory.add(TEXT, paths=["deploy/**"]).id
    repo.memory.index()
    theirs = vectors(repo) - others
    repo.memory.render()
    assert repo.memory.query(WORD).lessons
    assert theirs
    assert {"cache.sqlite", "AGENTS.md"} <= set(holders(repo))

    result = repo.memory.forget(first)
    assert set(result.forgotten) == {first, version, copy}
    assert [(each.kind, each.id, each.erased) for each in result.derived] == [
        ("lesson", version, True),
        ("file", "AGENTS.md", True),
    ]
    assert holders(repo) == []
    assert vectors(repo) == others
    assert not any(vector[:64] in (repo.store / "local/vectors.sqlite").read_bytes() for vector in theirs)
    assert "Round money" in (repo.path / "AGENTS.md").read_text()


def test_a_teammates_index_and_vectors_lose_it_after_a_pull(repo, meaning, tmp_path):
    lesson = repo.memory.add(TEXT).id
    repo.commit()
    repo.git("clone", "-q", ".", tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    clone.memory.index()
    assert "cache.sqlite" in holders(clone)
    repo.memory.forget(lesson)
    repo.commit()
    clone.git("pull", "-q")
    clone.memory.list()
    assert (holders(clone), len(vectors(clone))) == ([], 1)


def test_nothing_that_a_teammates_hooks_review_and_trials_kept_outlives_the_pull(meaning, tmp_path):
    repo, name = history(tmp_path / "shop", 1), f"{WORD}_host"
    text = f"Reach the staging host through `{name}`."
    lesson = repo.memory.add(text, when="Deploying", paths=[f"{WORD}/**", "shop/**"], on_command=[WORD]).id
    tried = repo.memory.edit(repo.memory.list()[0].id, f"{repo.memory.list()[0].text} Ask {WORD}.").id
    repo.memory.add("Reach the staging host through the proxy.")
    repo.commit()
    repo.git("clone", "-q", ".", tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    clone.memory.index()
    clone.memory.look_alikes()
    clone.memory.trial("cat", include_later=True, tasks=1, own_tests=True)
    Chat(clone, "waiting").prompt("reach the staging host when deploying")
    assert shows(Chat(clone).write("shop/deploy.py", f"{name} = 1\n"), lesson)
    clone.write({"shop/deploy.py": None})
    theirs = vectors(clone)
    assert {"cache.sqlite", "glance.json"} < set(holders(clone))
    assert any(name.endswith(".log") for name in holders(clone))

    repo.memory.forget(lesson, tried)
    repo.commit()
    clone.git("pull", "-q")
    Chat(clone).read("shop/__init__.py")
    assert holders(clone) == []
    assert len(vectors(clone)) == 1
    stored = (clone.store / "local/vectors.sqlite").read_bytes()
    assert not any(vector[:64] in stored for vector in theirs - vectors(clone))


def test_what_it_cannot_erase_is_listed(repo):
    repo.write({"NOTES.md": f"- {TEXT}\n"})
    repo.memory.import_files(repo.path / "NOTES.md")
    lesson = repo.memory.search(WORD)[0].id
    repo.memory.confirm(lesson, "Checked today.")
    repo.memory.history.note(f"Remember: {TEXT}")
    longer = repo.memory.add(f"{TEXT} Use the VPN.").id
    said = repo.cli("forget", lesson, "--yes").stdout
    assert all(
        part in said for part in (f"forget {longer[:8]}", "file NOTES.md", "history forget", "`confirm`", "Git history")
    )


def test_a_damaged_version_is_erased_too_and_a_damaged_lesson_by_its_name(repo):
    old, alone = repo.memory.add(TEXT).id, repo.memory.add(f"Ask {WORD} with KEY").id
    new = repo.memory.edit(old, "The staging host is in the vault.").id
    for lesson in (old, alone):
        path = repo.store / f"lessons/{lesson}.json"
        path.write_text(path.read_text()[:-20].replace("KEY", "password=hunter22"))
    assert any(each.check == "secrets" and alone in each.message for each in repo.memory.doctor().findings)
    assert repo.memory.forget(new).forgotten == [new, old]
    repo.memory.forget(alone[:8])
    assert (holders(repo), repo.memory.stats().faults) == ([], {})


def test_a_lesson_that_shares_a_clause_is_listed(repo):
    other = repo.memory.add("Page the night desk on extension 134.").id
    lesson = repo.memory.add(
        "When the nightly export job fails for the big customer, page the night desk on extension 134."
    ).id
    assert [each.id for each in repo.memory.forget(lesson).derived] == [other]


def a_rejected_and_a_pinned_copy(repo):
    pinned = repo.memory.pin(repo.memory.add(TEXT, paths=["deploy/**"], when="Deploying").id).id
    return repo.memory.reject(repo.memory.add(TEXT, origin="external").id).id, pinned


def test_copies_are_told_apart_and_can_be_left(repo):
    rejected, pinned = a_rejected_and_a_pinned_copy(repo)
    asked = repo.cli("forget", rejected, code=1).stderr
    assert "removed, from external; paths: any" in asked
    assert "active, pinned, from user; paths: deploy/**; when: Deploying" in asked
    done = repo.json("forget", rejected, "--only", "--yes")
    assert (done["forgotten"], [(each["id"], each["erased"]) for each in done["derived"]]) == (
        [rejected],
        [(pinned, False)],
    )
    assert repo.memory.why(pinned).pinned


@pytest.mark.parametrize(("answers", "left"), [("n\ny\n", 2), ("y\ny\n", 1), ("y\nn\n", 3)])
def test_a_terminal_asks_about_each_copy(repo, answers, left):
    rejected, _ = a_rejected_and_a_pinned_copy(repo)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answers.encode())
    subprocess.run([sys.executable, "-m", "darwin_memo", "forget", rejected], cwd=repo.path, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert len(repo.memory.list(all=True)) == left
