from darwin_memo.base.git import Git
from tests.repo import Repo


def test_refs_read_from_files_are_those_that_git_gives(repo, tmp_path):
    repo.git("worktree", "add", "-b", "side/é", tmp_path / "side")
    repo.git("update-ref", "refs/remotes/origin/main", "HEAD~")
    repo.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    names = (
        "HEAD",
        "refs/heads/main",
        "refs/heads/side",
        "refs/heads/side/é",
        "refs/remotes/origin/HEAD",
        "refs/heads/main~",
    )
    for step in ("status", "pack-refs --all", "commit --allow-empty -m More", "switch --detach", "switch --orphan new"):
        repo.git(*step.split())
        for place in (repo.path, repo.store, tmp_path / "side"):
            if place.exists():
                real, git = Repo(place), Git(place)
                assert [git.commit(name) for name in names] == [
                    real.git("rev-parse", "-q", "--verify", name, check=False) or None for name in names
                ]
                assert git.branch() == (real.git("branch", "--show-current") or None)
