"""Repositories that ignore our files, leave them out of the checkout, or hold only part of their history."""

import subprocess

import pytest

from darwin_memo import MemoError, Memory
from darwin_memo.github.api import SWEEP_WORKFLOW_PATH, WORKFLOW_PATH
from darwin_memo.setup.init import Choices, init
from darwin_memo.store.folder import Store
from tests.repo import SHOP, Repo

SOURCE = "git+https://example.invalid/memo@0123abc"
OURS = {
    WORKFLOW_PATH,
    SWEEP_WORKFLOW_PATH,
    *(f".darwin-memo/{name}" for name in ("config.yaml", ".gitignore", ".gitattributes")),
}


def commit_as_told(repo, result):
    (command,) = (step.removeprefix("Commit it: ") for step in result["next_steps"] if step.startswith("Commit it"))
    subprocess.run(command, shell=True, cwd=repo.path, check=True, capture_output=True)
    return set(repo.git("ls-tree", "-r", "--name-only", "HEAD").splitlines())


@pytest.mark.parametrize(
    ("place", "rules"),
    [
        (".gitignore", ".*\r\n!.gitignore"),
        (".gitignore", "/*\n!/shop\n!/tests\n!/.gitignore\n"),
        (".git/info/exclude", ".darwin-memo/\n.github\n"),
        ("../global", ".*\n*.yml\n*.yaml\n*.json\n"),
        (".github/.gitignore", "*\n!.gitignore\n"),
    ],
)
def test_our_files_are_committed_and_what_else_was_ignored_stays_so(tmp_path, place, rules):
    repo = Repo.bare_project(tmp_path / "shop", SHOP | {".gitignore": None})
    repo.git("config", "core.excludesFile", str(tmp_path / "global"))
    private = [".github/private.md", ".github/workflows/private.yml"]
    repo.write({place: rules} | dict.fromkeys(private, ""))
    result = repo.json("init", "--profile", "github-pytest", "--install-from", SOURCE)
    lesson = repo.memory.add("Refunds go through the ledger.").id
    committed = commit_as_told(repo, result)
    assert committed >= {*OURS, f".darwin-memo/lessons/{lesson}.json"}
    assert not [name for name in committed if "/local/" in name]
    assert repo.git("check-ignore", *private).splitlines() == private
    assert "makes an exception" in str(result["assumed"])


def test_a_store_in_a_subfolder_is_let_in_by_the_nearest_ignore_file(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop", {"a[1]/pyproject.toml": "", ".gitignore": ".darwin-memo\n"})
    init(repo.path / "a[1]", "local", Choices())
    assert "a[1]/.darwin-memo/config.yaml" in repo.git("ls-files", "--others", "--exclude-standard")


def test_a_project_that_is_ignored_as_a_whole_stays_so_and_is_told(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop", {".gitignore": "scratch/\n", "scratch/pyproject.toml": ""})
    assert "Git ignores all of scratch" in str(init(repo.path / "scratch", "local", Choices()).assumed)
    assert repo.git("status", "--porcelain") == ""


def test_doctor_names_workflows_that_git_ignores(repo):
    init(repo.path, "github-pytest", Choices(), install_from=SOURCE)
    repo.write({".git/info/exclude": "*.yml\n"})
    (finding,) = (finding for finding in repo.memory.doctor().findings if finding.check == "workflow")
    assert (finding.level, "git add --force" in finding.remedy) == ("problem", True)


@pytest.mark.parametrize(
    ("files", "written"),
    [
        ({}, False),
        ({"package.json": "{}", "docs/prettier.md": "Make it prettier."}, False),
        ({"package.json": '{"devDependencies": {"prettier": "3"}}'}, True),
        ({"web/prettier.config.mjs": ""}, True),
        ({".pre-commit-config.yaml": "repos: [{hooks: [{id: prettier}]}]"}, True),
        ({"Makefile": "docs:\n\t# makes the output prettier\n", "package.json": '{"about": "prettier logs"}'}, False),
        ({"Makefile": "format:\n\tnpx prettier --write .\n"}, True),
    ],
)
def test_prettier_gets_an_ignore_file_only_where_it_is_used(tmp_path, files, written):
    repo = Repo.bare_project(tmp_path / "shop", SHOP | files)
    init(repo.path, "local", Choices())
    repo.cli("upgrade")
    assert (repo.path / ".prettierignore").exists() == written
    assert repo.git("diff", "--name-only") == ""


def test_a_dry_run_describes_a_repository_that_is_set_up(repo):
    result = init(repo.path, "local", Choices(), dry_run=True)
    assert (result.files, result.in_the_way[0]) == ([], ".darwin-memo/config.yaml")
    assert "Tests: tests" in result.assumed


@pytest.mark.parametrize("mode", ["--cone", "--no-cone"])
def test_a_sparse_checkout_is_told_to_add_the_store_and_keeps_its_settings(repo, mode):
    repo.git("sparse-checkout", "set", mode, "shop", "tests")
    for place in (repo.path, repo.path / "shop"):
        for action in (Memory.open, Memory.init):
            with pytest.raises(MemoError, match=r"sparse-checkout add \.darwin-memo$"):
                action(place)
    with pytest.raises(MemoError, match="sparse-checkout add"):
        Store.at(repo.store)
    assert not (repo.store / "config.yaml").exists()
    subprocess.run(repo.json("list", code=1)["error"].partition("Run: ")[2], shell=True, cwd=repo.path, check=True)
    assert Store.above(repo.path).root == repo.store


def test_a_left_out_store_is_not_taken_for_the_one_above(repo):
    init(repo.path / "shop", "local", Choices(), exactly=True)
    repo.commit({"shop/cart/a.py": ""})
    repo.git("sparse-checkout", "set", ".darwin-memo", "shop/cart")
    with pytest.raises(MemoError, match=r"add shop/\.darwin-memo$"):
        Store.above(repo.path / "shop/cart")


def test_workflows_outside_a_sparse_checkout_are_committed_and_never_written_over(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop")
    repo.git("sparse-checkout", "set", "shop", "tests")
    assert commit_as_told(repo, repo.json("init", "--profile", "github-pytest", "--install-from", SOURCE)) >= OURS
    repo.git("sparse-checkout", "set", ".darwin-memo")
    for name in ("README.md", "mcp.example.json"):
        (repo.store / name).unlink()
    with pytest.raises(MemoError, match=r"add \.github/workflows$"):
        init(repo.path, "github-pytest", Choices(), install_from=SOURCE)
    assert "sparse-checkout add .github/workflows" in str(repo.memory.doctor().findings)


@pytest.mark.parametrize("left_out", ["blob:none", "tree:0"])
def test_a_partial_clone_is_read_as_far_as_it_goes_and_nothing_is_fetched(repo, tmp_path, left_out):
    rules = "# Rules\n\n- Call `old_total` in shop/old.py for every sum.\n"
    body = "".join(f"line_{number} = {number}\n" for number in range(20))
    repo.commit({"AGENTS.md": rules, "shop/old.py": f"def old_total(): pass\n{body}"})
    repo.memory.import_files()
    repo.memory.add("Never print in the shop.", forbid=["print"], origin="agent")
    repo.commit({"shop/old.py": None, "shop/new.py": f"def total(): pass\n{body}"})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", f"--filter={left_out}", repo.path.as_uri(), str(tmp_path / "partial"))
    clone = Repo(tmp_path / "partial")
    clone.commit({"shop/more.py": "print(1)\n"}, "Here")
    objects = clone.git("count-objects", "-v")
    for command in ("audit", "review"):
        assert "partial clone, and nothing was fetched" in clone.cli(command).stderr
    assert clone.git("count-objects", "-v") == objects


def test_an_audit_fetches_no_file_outside_a_sparse_partial_clone(repo, tmp_path):
    repo.commit(
        {"AGENTS.md": "# Rules\n\n- Call `old_total` for every sum.\n", "shop/old.py": "def old_total(): pass\n"}
    )
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", "--sparse", "--filter=blob:none", repo.path.as_uri(), str(tmp_path / "partial"))
    clone = Repo(tmp_path / "partial")
    assert "sparse-checkout add .darwin-memo" in clone.cli("audit", code=1).stderr
    clone.git("sparse-checkout", "add", ".darwin-memo")
    objects = clone.git("count-objects", "-v")
    assert "Files outside the checkout were not read" in clone.cli("audit").stderr
    assert clone.git("count-objects", "-v") == objects
