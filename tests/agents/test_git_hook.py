"""Git's hooks live beside others, and come and go with `connect` and `disconnect`."""

import sys

import pytest

from tests.repo import QUERY


def tickets_in_head(repo):
    return repo.git("ls-tree", "-r", "--name-only", "HEAD", ".darwin-memo/events").split()


@pytest.mark.parametrize("how", [("-a",), ("shop/calc.py",)], ids=["all", "partial"])
def test_a_commit_takes_the_open_ticket_along(repo, how):
    repo.cli("hook", "install")
    repo.memory.query(QUERY)
    repo.write({"shop/calc.py": ""})
    repo.git("commit", "-m", "Work", *how)
    assert len(tickets_in_head(repo)) == 1
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    "theirs",
    ["#!/bin/sh\nexec test ! -e veto\n", f"#!{sys.executable}\nimport os, sys\nsys.exit(os.path.exists('veto'))\n"],
    ids=["shell", "python"],
)
def test_another_hook_keeps_its_veto_and_comes_back_whole(repo, theirs):
    hook = repo.path / ".git/hooks/pre-commit"
    hook.write_text(theirs)
    hook.chmod(0o755)
    repo.cli("hook", "install")
    repo.cli("hook", "install")
    assert hook.read_text().count("darwin-memo begin") == 1
    repo.memory.query(QUERY)
    repo.write({"veto": "", "shop/calc.py": ""})
    repo.git("commit", "-am", "Vetoed", check=False)
    assert not tickets_in_head(repo)
    repo.write({"veto": None})
    repo.git("commit", "-am", "Allowed")
    assert tickets_in_head(repo)
    repo.cli("hook", "uninstall")
    assert hook.read_text() == theirs


def test_a_broken_store_never_blocks_a_commit(repo):
    repo.cli("hook", "install")
    repo.commit({".darwin-memo/config.yaml": "{"})
    assert repo.git("status", "--porcelain") == ""
