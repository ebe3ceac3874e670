"""Lets an agent work on a commit's files, in a repository that holds nothing else. It is no sandbox."""

import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from darwin_memo.base.errors import Abstain, MemoError
from darwin_memo.base.git import Git, identity
from darwin_memo.base.process import last_words, run_logged
from darwin_memo.lessons.importers.rule_files import BEGIN, BLOCK
from darwin_memo.tasks.evaluation.checkout import Checkout
from darwin_memo.tasks.evaluation.environment import prepare
from darwin_memo.tasks.evaluation.masking import mask_log
from darwin_memo.tasks.evaluation.packaging import Packaging
from darwin_memo.tasks.evaluation.suite import Project, Suite

_IDENTITY = identity("darwin-memo trial", "trial@example.invalid")
# These would point the agent at the real repository, which holds the solution.
_REVEALING = ("DARWIN_MEMO_", "PWD", "OLDPWD", "CLAUDE_PROJECT_DIR", "GITHUB_WORKSPACE")
_PLACEHOLDER = re.compile(r"""(["']?)\{prompt\}\1""")
_NOT_RUNNABLE = (126, 127)


class Work(NamedTuple):
    """`commit` is reachable from no branch. `code` is None where the agent was stopped."""

    commit: str
    code: int | None
    changed: bool


def work(project: Project, parent: str, command: str, prompt: str, log: Path, seconds: float) -> Work:
    with tempfile.TemporaryDirectory(prefix="darwin-memo-agent-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        checkout = Checkout(project, parent, scratch / "work")
        checkout.lay(Suite(project, parent))
        start = _cut_history(checkout.top)
        packaging = Packaging(project, parent)
        environment = prepare(checkout, "the agent's checkout", packaging, log)
        given = environment.with_path(environment.roots(checkout, packaging))
        (scratch / "prompt").write_text(prompt, encoding="utf-8")
        variables = {key: value for key, value in given.items() if not key.startswith(_REVEALING)}
        variables |= {"DARWIN_MEMO_PROMPT": prompt.replace("\0", ""), "PYTHONDONTWRITEBYTECODE": "1"}
        shell = ["sh", "-c", _PLACEHOLDER.sub('"$DARWIN_MEMO_PROMPT"', command)]
        try:
            code: int | None = run_logged(
                "The agent", shell, checkout.folder, variables, log, seconds, feed=scratch / "prompt"
            )
        except Abstain:
            code = None
        mask_log(log)
        if code in _NOT_RUNNABLE:
            raise MemoError(
                f"The agent's command could not be run. Give programs by their full paths. {last_words(log)}"
            )
        changed = Git(checkout.top).ask("diff", "--quiet", start) is None or bool(
            Git(checkout.top).ask("ls-files", "--others")
        )
        places = {"GIT_DIR": str(project.git.common_dir), "GIT_WORK_TREE": str(checkout.top)}
        tree = _tree(Git(checkout.top, places), scratch / "index", parent)
        return Work(_commit(project.git, tree, "-p", parent), code, changed)


def _cut_history(top: Path) -> str:
    """Leaves one commit with no parent, and no lessons that `render` wrote. Returns its tree."""
    for folder in sorted(top.rglob(".git"), reverse=True):
        shutil.rmtree(folder)
    git = Git(top)
    git.run("init", "--quiet", "--template=", "--initial-branch=main")
    git.run("add", "--all", "--force")
    for name in filter(None, (git.ask("grep", "-zlIF", BEGIN) or "").split("\0")):
        source = (top / name).read_text(errors="surrogateescape")
        (top / name).write_text(BLOCK.sub("", source), errors="surrogateescape")
    git.run("add", "--update")
    tree = git.run("write-tree")
    git.run("update-ref", "HEAD", _commit(git, tree))
    git.run("prune")
    return tree


def _tree(git: Git, index: Path, start: str) -> str:
    git.env["GIT_INDEX_FILE"] = str(index)
    git.run("read-tree", start)
    git.call("add", "--all", "--ignore-errors", "--", ".", ":(exclude,glob)**/.venv/**")
    return git.run("write-tree")


def _commit(git: Git, tree: str, *parents: str) -> str:
    return Git(git.folder, _IDENTITY).run("commit-tree", "--no-gpg-sign", "-m", "Work", *parents, tree)
