import sqlite3
from contextlib import closing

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
