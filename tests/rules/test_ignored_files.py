"""A file that git ignores is imported only by name."""

import pytest

from tests.repo import Repo

PRIVATE = "- My own sandbox is called quincebox.\n"
SHARED = "- Keep functions short and typed.\n"


def stored(repo):
    return b"".join(repo.records().values()).decode()


@pytest.mark.parametrize(
    "pointer", ["@own/rules.md", "Read [the rules](own/rules.md).", "Follow `own/rules.md`.", "@docs/more.md"]
)
def test_a_rule_file_does_not_lead_to_an_ignored_one_at_an_import_or_a_tick(repo, pointer):
    files = {"CLAUDE.md": f"{SHARED}\n{pointer}\n", "docs/more.md": "@../own/rules.md\n", "own/rules.md": PRIVATE}
    repo.commit(files | {".gitignore": "own/\n"})
    assert "git ignores it" in repo.cli("import").stdout
    repo.cli("tick")
    assert "short and typed" in stored(repo) and "quincebox" not in stored(repo)


@pytest.mark.parametrize(
    ("link", "target", "imported"),
    [("AGENTS.md", "own/a.md", "."), (".claude/rules", "../own", "."), ("notes/a.md", "../own/a.md", "notes")],
)
def test_a_symbolic_link_does_not_lead_to_an_ignored_file(repo, link, target, imported):
    repo.write({".gitignore": "own/\n", "own/a.md": PRIVATE, "CLAUDE.md": SHARED, "notes/b.md": SHARED})
    (repo.path / link).parent.mkdir(exist_ok=True)
    (repo.path / link).symlink_to(target)
    repo.commit()
    (left_out,) = repo.json("import", imported)["unread"]
    assert left_out["file"] == "own/a.md" and "git ignores it" in left_out["reason"]
    assert "short and typed" in stored(repo) and "quincebox" not in stored(repo)


def test_what_a_submodule_of_rules_ignores_stays_out(repo):
    rules = Repo.bare_project(repo.path / ".claude/rules", {".gitignore": "own.md\n", "a.md": f"{SHARED}\n@own.md\n"})
    rules.write({"own.md": PRIVATE})
    repo.commit()
    repo.cli("import")
    assert "short and typed" in stored(repo) and "quincebox" not in stored(repo)


def test_a_named_or_tracked_file_is_imported_whatever_gitignore_says(repo):
    repo.commit({"CLAUDE.md": "@own/team.md\n@own/me.md\n", "own/team.md": SHARED})
    repo.commit({".gitignore": "own/\n", "own/me.md": PRIVATE})
    assert repo.json("import")["added"] == 1
    assert repo.json("import", "own/me.md")["added"] == 1
    repo.cli("import")
    repo.cli("tick")
    assert sum("quincebox" in lesson.text for lesson in repo.memory.list()) == 1


def test_naming_an_ignored_file_once_does_not_share_a_teammates_file_of_that_name(repo):
    repo.commit({".gitignore": "CLAUDE.local.md\n", "CLAUDE.local.md": SHARED, "CLAUDE.md": "- Keep money in cents.\n"})
    repo.cli("import", "CLAUDE.local.md")
    repo.commit({"CLAUDE.local.md": PRIVATE})
    repo.cli("tick")
    repo.cli("import")
    assert "quincebox" not in stored(repo)
    (repo.path / "CLAUDE.local.md").unlink()
    assert any("short and typed" in lesson.text for lesson in repo.memory.list())
    repo.write({"CLAUDE.local.md": PRIVATE})
    repo.cli("import", "CLAUDE.local.md")
    assert "quincebox" in stored(repo)
