"""Obligations, and what `check` judges in a commit, a merge, a rebase and under the pre-commit framework."""

import shlex
import shutil
import subprocess
import sys

import pytest

from darwin_memo import Memory
from tests.repo import GOOD, ROOT, Repo

FLOAT, CLEAN = f"{GOOD}price = float(1)\n", f"{GOOD}price = 1\n"


@pytest.fixture
def money(repo):
    lesson = repo.memory.add("Money is never a float.", forbid=[r"\bfloat\("], paths=["shop/**"]).id
    repo.commit()
    repo.branch("work")
    return lesson


@pytest.fixture
def news(repo):
    lesson = repo.memory.add("Announce each change.", needs=["news/*"], paths=["shop/**"]).id
    repo.commit({"news/old.md": "Old.\n"})
    repo.branch("work")
    return lesson


def gate(repo, hook="pre-commit", options=""):
    path = repo.path / ".git/hooks" / hook
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -m darwin_memo check {options}\n")
    path.chmod(0o755)


def commits(repo, *options, message="Work"):
    before = repo.git("rev-parse", "HEAD")
    repo.git("commit", "-m", message, *options, check=False)
    return repo.git("rev-parse", "HEAD") != before


def paths(repo, *options, code=1, **env):
    return [finding["path"] for finding in repo.json("check", *options, code=code, **env)["findings"]]


def test_an_obligation_is_open_until_a_needed_file_is_added_or_edited(repo, news):
    repo.write({"README.md": "Outside its paths.\n"})
    repo.cli("check")
    repo.write({"shop/calc.py": CLEAN, "news/old.md": None})
    (finding,) = repo.json("check", code=1)["findings"]
    assert (finding["check"], finding["path"], finding["line"]) == ("needs", "shop/calc.py", None)
    assert f"darwin-memo: allow {news[:8]} REASON" in repo.cli("check", code=1).stdout
    repo.write({"news/new.md": "Prices.\n"})
    repo.cli("check")


@pytest.mark.parametrize("place", ["line", "message"])
@pytest.mark.parametrize(
    ("words", "excuse"), [("{id} only a typo", "only a typo"), ("{id}: a typo", "a typo"), ("{id}", None), ("a typo", None), ("00000000 a typo", None)]
)  # fmt: skip
def test_an_obligation_is_excused_by_its_id_and_a_reason(repo, news, place, words, excuse):
    said = f"darwin-memo: allow {words.format(id=news[:6])}"
    repo.commit({"shop/calc.py": CLEAN}, message=f"Work\n\n{said}" if place == "message" else "Work")
    repo.write({"docs/a.md": f"<!-- {said} -->\n"} if place == "line" else {})
    result = repo.json("check", code=0 if excuse else 1)
    assert [finding["excuse"] for finding in result["excused"] + result["findings"]] == [excuse]


def test_an_old_excuse_does_not_count_again_when_its_file_moves(repo, news):
    excused = f"x = 1  # darwin-memo: allow {news[:8]} a typo\n"
    repo.commit({"shop/a.py": excused}, message=f"darwin-memo: allow {news[:8]} a typo")
    repo.write({"shop/a.py": None, "shop/b.py": excused})
    repo.cli("check", "--base", "HEAD", code=1)


def test_an_excuse_for_another_lesson_does_not_excuse_a_line(repo, money):
    repo.write({"shop/a.py": f"float(1)  # darwin-memo: allow {repo.lesson[:8]} a typo\n"})
    repo.write({"shop/b.py": f"float(2)  # darwin-memo: allow {money[:8]} a ratio\n"})
    assert paths(repo) == ["shop/a.py"]
    assert repo.memory.check().excused[0].excuse == "a ratio"


def test_it_says_that_it_cannot_judge_what_was_run(repo):
    lesson = repo.memory.add("Run the formatter.", needs_run=["ruff format"], paths=["shop/**"]).id
    assert repo.json("check")["unjudged"] == []
    repo.write({"shop/calc.py": CLEAN})
    assert "cannot judge needs_run" in repo.cli("check").stdout
    assert [(found["lesson"], found["check"]) for found in repo.json("check")["unjudged"]] == [(lesson, "needs_run")]


def test_staged_judges_the_index_and_not_earlier_commits(repo, money):
    repo.commit({"shop/early.py": "float(1)\n"})
    repo.write({"shop/calc.py": CLEAN, "shop/early.py": "float(1)\nx = 1\n"})
    repo.git("add", "-A")
    repo.write({"shop/calc.py": FLOAT, "shop/scratch.py": "float(2)\n", "shop/later.py": "float(3)\n"})
    repo.git("add", "--intent-to-add", "shop/later.py")
    assert paths(repo, "--staged", code=0) == paths(repo, code=0, PRE_COMMIT="1") == []
    repo.git("add", "shop/calc.py")
    repo.write({"shop/calc.py": CLEAN})
    assert paths(repo, "--staged") == paths(repo, PRE_COMMIT="1") == ["shop/calc.py"]


def test_in_a_hook_it_reads_the_index_that_git_is_about_to_commit(repo, money):
    gate(repo)
    repo.write({"shop/calc.py": FLOAT, "shop/__init__.py": "x = 1\n"})
    assert not commits(repo, "--all")
    assert not commits(repo, "shop/calc.py")
    repo.git("add", "shop/calc.py")
    assert commits(repo, "shop/__init__.py")


def test_the_first_commit_is_judged_too(tmp_path, repo, money):
    new = Repo(tmp_path / "new")
    shutil.copytree(repo.store, new.store, ignore=shutil.ignore_patterns("local"))
    new.git("init", "-q")
    new.write({"shop/a.py": "float(1)\n", "shop/b.py": "float(2)\n"})
    new.git("add", "shop/a.py")
    assert paths(new, "--staged") == ["shop/a.py"]
    assert paths(new) == ["shop/a.py", "shop/b.py"]


def test_a_store_in_a_subfolder_judges_its_own_files_in_a_hook(tmp_path):
    repo = Repo.bare_project(tmp_path / "many", {"app/a.py": "", "b.py": ""})
    Memory.init(repo.path)
    repo.store.rename(repo.path / "app/.darwin-memo")
    Memory.open(repo.path / "app").add("No floats.", forbid=["float"])
    repo.commit()
    gate(repo, options="--store app")
    repo.write({"app/a.py": "float\n", "b.py": "float\n"})
    assert commits(repo, "b.py")
    repo.git("add", "-A")
    assert not commits(repo)


def test_a_commit_answers_for_an_obligation_that_its_branch_has_not_met(repo, news):
    repo.commit({"shop/calc.py": CLEAN})
    repo.write({"README.md": "Outside its paths.\n"})
    repo.git("add", "-A")
    repo.cli("check", "--staged")
    repo.write({"shop/b.py": "x = 1\n"})
    repo.git("add", "-A")
    assert paths(repo, "--staged") == ["shop/b.py"]
    repo.commit({"news/new.md": "Prices.\n"})
    repo.write({"shop/c.py": "x = 2\n"})
    repo.git("add", "-A")
    repo.cli("check", "--staged")


@pytest.mark.parametrize(
    ("settled", "undone"),
    [
        ({"news/new.md": "Prices.\n"}, {"news/new.md": None}),
        ({"news/old.md": "Old.\nPrices.\n"}, {"news/old.md": "Old.\n"}),
        ({"README.md": "<!-- darwin-memo: allow LESSON a typo -->\n"}, {"README.md": None}),
    ],
)
def test_a_commit_answers_for_an_obligation_that_it_opens_again(repo, news, settled, undone):
    repo.commit({"shop/calc.py": CLEAN} | {path: text.replace("LESSON", news) for path, text in settled.items()})
    repo.write(undone)
    repo.git("add", "-A")
    assert paths(repo, "--staged") == ["shop/calc.py"]


def test_a_commit_answers_for_a_line_whose_excuse_it_deletes(repo, money):
    repo.commit({"shop/a.py": "# darwin-memo: allow a ratio\nfloat(1)\n", "shop/b.py": "float(2)\n"})
    repo.write({"shop/a.py": "float(1)\n"})
    repo.git("add", "-A")
    assert paths(repo, "--staged") == ["shop/a.py"]


def test_the_command_that_a_refused_commit_is_offered_excuses_it(repo, news):
    gate(repo)
    repo.write({"shop/calc.py": CLEAN})
    repo.git("add", "-A")
    assert not commits(repo)
    offered = repo.cli("check", "--staged", code=1).stdout.splitlines()[-1]
    repo.git(*shlex.split(offered.replace("REASON", "a typo"))[1:])
    assert commits(repo)


def test_as_the_commit_msg_hook_it_reads_the_message(repo, news):
    gate(repo, "commit-msg", '--message "$1"')
    repo.write({"shop/calc.py": CLEAN})
    assert not commits(repo, "--all")
    assert commits(repo, "--all", message=f"Mend\n\ndarwin-memo: allow {news[:8]} a typo")


def diverge(repo):
    """Main gains a forbidden line, in a commit that conflicts with the branch."""
    repo.commit({"shop/__init__.py": "x = 1\n"})
    repo.switch("main")
    repo.commit({"shop/__init__.py": "x = 2\n", "shop/theirs.py": "float(1)\n"})
    repo.switch("work")


@pytest.mark.parametrize("command", ["merge", "merge --squash", "rebase", "cherry-pick"])
def test_what_comes_from_the_default_branch_is_not_the_changes(repo, money, command):
    diverge(repo)
    repo.git(*command.split(), "main", check=False)
    repo.cli("check")
    assert repo.json("check", "--staged")["unread"] == [{"path": "shop/__init__.py", "reason": "in conflict"}]
    repo.write({"shop/__init__.py": "x = float(3)\n"})
    repo.git("add", "-A")
    assert paths(repo) == paths(repo, "--staged") == ["shop/__init__.py"]


def test_a_file_from_the_default_branch_meets_no_obligation_in_a_merge(repo, news):
    repo.commit({"shop/calc.py": CLEAN})
    repo.switch("main")
    repo.commit({"news/theirs.md": "Theirs.\n"})
    repo.switch("work")
    repo.git("merge", "--no-commit", "main")
    assert paths(repo) == ["shop/calc.py"]
    repo.cli("check", "--staged")


def test_a_clean_merge_is_not_refused_for_the_lines_of_either_side(repo, money):
    repo.commit({"shop/ours.py": "float(1)\n"})
    repo.branch("other", "main")
    repo.commit({"shop/theirs.py": "float(2)\n"})
    repo.switch("work")
    gate(repo, "pre-merge-commit")
    repo.git("merge", "--no-edit", "other")


def test_a_commit_that_a_rebase_has_yet_to_replay_meets_an_obligation(repo, news):
    diverge(repo)
    repo.commit({"news/new.md": "Prices.\n"})
    repo.git("rebase", "main", check=False)
    repo.write({"shop/__init__.py": "x = 3\n"})
    repo.git("add", "-A")
    repo.cli("check")
    repo.cli("check", "--staged")


def test_under_pre_commit_in_ci_it_judges_the_commits(repo, money):
    first = repo.commit({"shop/a.py": "float(1)\n"})
    repo.commit({"shop/b.py": "float(2)\n"})
    repo.write({"shop/scratch.py": "float(3)\n"})
    assert paths(repo, PRE_COMMIT="1") == ["shop/a.py", "shop/b.py"]
    assert paths(repo, PRE_COMMIT="1", PRE_COMMIT_FROM_REF=first, PRE_COMMIT_TO_REF="HEAD") == ["shop/b.py"]
    assert paths(repo, PRE_COMMIT="1", PRE_COMMIT_FROM_REF="main", PRE_COMMIT_TO_REF=first) == ["shop/a.py"]


def test_a_clone_without_the_default_branch_says_so(repo, money):
    repo.configure(default_branch="main")
    repo.commit({"shop/calc.py": FLOAT})
    repo.git("branch", "-D", "main")
    assert "no commit was judged" in repo.cli("check").stderr


@pytest.mark.slow
def test_the_shipped_hooks_run_under_the_real_pre_commit(tmp_path, installer_environment, repo, news):
    source = Repo(tmp_path / "source")
    for name in ("darwin_memo", "profiles"):
        shutil.copytree(ROOT / name, source.path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, source.path)
    revision = Repo.bare_project(source.path, {}).git("rev-parse", "HEAD")
    env = installer_environment | {
        "PRE_COMMIT_HOME": str(tmp_path / "cache"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "-q", "pre-commit"], check=True, env=env)

    def pre_commit(*args):
        return subprocess.run([tmp_path / "venv/bin/pre-commit", *args], cwd=repo.path, env=env).returncode

    def use(hook, kind):
        settings = f"repos:\n- repo: {source.path}\n  rev: {revision}\n  hooks:\n  - id: {hook}\n"
        repo.write({".pre-commit-config.yaml": settings})
        repo.git("add", ".pre-commit-config.yaml")
        assert pre_commit("install", "--install-hooks", "--hook-type", kind) == 0

    def commit(*options):
        repo.git("commit", "--all", *options, check=False, PRE_COMMIT_HOME=env["PRE_COMMIT_HOME"])
        return repo.git("log", "-1", "--format=%s")

    use("darwin-memo", "pre-commit")
    repo.write({"shop/scratch.py": "\n"})
    assert commit("-m", "Use it") == "Use it"
    repo.write({"shop/calc.py": CLEAN})
    assert commit("-m", "Refused") == "Use it"
    assert commit("-m", "Forced", "--no-verify") == "Forced"
    assert pre_commit("run", "--all-files") == pre_commit("run", "--from-ref", "main", "--to-ref", "HEAD") == 1
    use("darwin-memo-commit-msg", "commit-msg")
    repo.write({"shop/calc.py": f"{CLEAN}tax = 2\n"})
    assert commit("-m", "Refused") == "Forced"
    assert commit("-m", "Excused", "-m", f"darwin-memo: allow {news[:8]} a typo") == "Excused"


def test_a_clean_change_is_reported_without_a_count_of_checks(repo):
    repo.memory.add("Lint before you commit.", needs_run=["ruff"])
    repo.memory.add("Money is Decimal.", forbid=[r"float\("])
    repo.commit()
    assert repo.cli("check", "--staged").stdout == "No finding in what is staged.\n"
