"""What darwin-memo needs of the machine."""

import os
import shutil
import sqlite3

import pytest

from darwin_memo import MemoError, Memory
from darwin_memo.base.git import Git
from tests.repo import Repo


@pytest.fixture
def old_git(repo, tmp_path, monkeypatch):
    script = f"""#!/bin/sh
case "$*" in
  *" version") echo "git version 2.30.2" ;;
  *--diff-merges=*) echo "fatal: unknown value for --diff-merges: first-parent" >&2; exit 128 ;;
  *) exec {shutil.which("git")} "$@" ;;
esac
"""
    (tmp_path / "git").write_text(script)
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def no_fts5(repo, monkeypatch):
    class Plain(sqlite3.Connection):
        def execute(self, statement, *given):
            return super().execute(statement.replace("USING fts5(", "USING absent_fts5("), *given)

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *given, **named: connect(*given, **named, factory=Plain))


@pytest.mark.parametrize(("lack", "words"), [("old_git", "git 2.31 or newer"), ("no_fts5", "SQLite with FTS5")])
def test_init_and_doctor_name_what_is_lacking(repo, tmp_path, request, lack, words):
    assert "with FTS5" in repo.memory.doctor().findings[0].message
    request.getfixturevalue(lack)
    (finding,) = repo.memory.doctor().findings[:1]
    assert (finding.level, words in finding.message) == ("problem", True)
    with pytest.raises(MemoError, match=words):
        Memory.init(Repo.bare_project(tmp_path / "new").path)


def test_an_option_that_an_old_git_lacks_is_not_taken_for_a_no(repo, old_git):
    with pytest.raises(MemoError, match=r"git 2\.31 or newer, and this is 2\.30\.2"):
        Git(repo.path).ask("log", "--diff-merges=first-parent")


def test_a_query_without_fts5_names_that_and_not_the_cache(repo, no_fts5):
    with pytest.raises(MemoError, match="SQLite with FTS5"):
        repo.memory.query("billing")
