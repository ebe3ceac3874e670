"""Git's hooks live beside others, and come and go with `connect` and `disconnect`."""

import subprocess
import sys

import pytest

from tests.agents.chat import Chat
from tests.repo import QUERY, Repo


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


def said_of_git_hooks(repo):
    return [finding.message for finding in repo.memory.doctor().findings if "git's" in finding.message]


def test_they_come_with_connect_and_go_with_the_last_disconnect_and_doctor_notices(repo):
    hooks = [repo.path / ".git/hooks" / name for name in ("pre-commit", "post-commit")]
    assert repo.json("connect", "claude-code", "--dry-run")["git_hooks"] and not hooks[0].exists()
    assert "add a small JSON file" in repo.cli("connect", "claude-code").stdout
    repo.cli("connect", "codex")
    assert not said_of_git_hooks(repo)
    hooks[0].write_text("#!/bin/sh\n")
    assert "not in git's pre-commit hook" in said_of_git_hooks(repo)[0]
    repo.cli("upgrade")
    repo.cli("disconnect", "codex")
    assert all("darwin-memo begin" in hook.read_text() for hook in hooks)
    repo.cli("disconnect", "claude-code")
    assert not any(hook.exists() for hook in hooks)


def test_a_teammates_clone_gets_them_with_its_first_conversation_and_a_removal_lasts(repo, tmp_path):
    repo.cli("connect", "claude-code")
    repo.commit()
    repo.git("clone", "-q", ".", tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    Chat(clone).append("shop/calc.py", "x = 1")
    clone.git("commit", "-am", "Work")
    assert len(tickets_in_head(clone)) == 1
    clone.cli("hook", "uninstall")
    Chat(clone, "two").start()
    assert not (clone.path / ".git/hooks/pre-commit").exists()


def test_huskys_committed_scripts_keep_working_for_a_teammate_without_the_program(repo):
    repo.write({".husky/pre-commit": "echo theirs\n"})
    repo.git("config", "core.hooksPath", ".husky/_")
    repo.cli("connect", "claude-code")
    for name, expected in (("pre-commit", "theirs\n"), ("post-commit", "")):
        assert sys.executable not in (repo.path / ".husky" / name).read_text()
        command = ["/bin/sh", "-e", f".husky/{name}"]
        done = subprocess.run(command, cwd=repo.path, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr) == (0, expected, "")


def test_hooks_outside_the_repository_are_left_alone_and_named(repo, tmp_path):
    repo.git("config", "core.hooksPath", tmp_path / "everyones")
    assert "darwin-memo hook pre-commit" in repo.cli("connect", "claude-code").stdout
    assert not (tmp_path / "everyones").exists()


@pytest.mark.parametrize("command", [("disconnect", "claude-code"), ("hook", "uninstall")])
def test_with_hooks_outside_the_repository_ours_are_removed_and_those_outside_are_named(repo, tmp_path, command):
    repo.cli("connect", "claude-code")
    outside = tmp_path / "everyones/pre-commit"
    outside.parent.mkdir()
    outside.write_text("darwin-memo hook pre-commit\n")
    repo.git("config", "core.hooksPath", outside.parent)
    said = repo.cli(*command)
    assert str(outside) in said.stdout + said.stderr and "post-commit hook" not in said.stdout + said.stderr
    assert not list(repo.path.glob(".git/hooks/p*-commit"))
    assert outside.read_text() == "darwin-memo hook pre-commit\n"


def test_disconnect_finds_the_hooks_that_husky_has_put_out_of_use(repo):
    repo.cli("connect", "claude-code")
    repo.git("config", "core.hooksPath", ".husky/_")
    assert said_of_git_hooks(repo)
    repo.cli("disconnect", "claude-code")
    assert not list(repo.path.glob(".git/hooks/p*-commit"))


@pytest.fixture(scope="module")
def framework(tmp_path_factory, installer_environment):
    folder = tmp_path_factory.mktemp("framework")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", "pre-commit"], env=installer_environment, check=True)
    return folder / "bin/pre-commit"


@pytest.mark.parametrize("is_first", [True, False])
def test_the_pre_commit_framework_may_be_installed_before_ours_and_after(
    repo, tmp_path, monkeypatch, framework, is_first
):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "cache"))
    veto = "{id: veto, name: veto, entry: test ! -e veto, language: system, pass_filenames: false}"
    repo.commit({".pre-commit-config.yaml": f"repos: [{{repo: local, hooks: [{veto}]}}]"})
    if is_first:
        subprocess.run([framework, "install"], cwd=repo.path, check=True)
    repo.cli("connect", "claude-code")
    subprocess.run([framework, "install"], cwd=repo.path, check=True)
    assert not said_of_git_hooks(repo)
    repo.memory.query(QUERY)
    repo.write({"veto": "", "shop/calc.py": ""})
    repo.git("commit", "-am", "Vetoed", check=False)
    assert not tickets_in_head(repo)
    repo.write({"veto": None})
    repo.git("commit", "-am", "Allowed")
    assert tickets_in_head(repo)
    assert "amend" not in repo.git("reflog")
    repo.cli("disconnect", "claude-code")
    assert [path.name for path in repo.path.glob(".git/hooks/*") if path.suffix != ".sample"] == ["pre-commit"]
