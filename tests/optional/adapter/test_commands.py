import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from darwin_memo.cli.main import cli
from darwin_memo.optional import adapter
from tests.optional.adapter.tiny import LATER, LESSONS, folder_of, weights_in

pytestmark = pytest.mark.slow

WITHOUT_THE_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "peft", "psutil"]))
from darwin_memo.__main__ import main
main()
"""


def without_the_extra(repo, *arguments):
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, *arguments]
    return subprocess.run(command, cwd=repo.path, capture_output=True, text=True)


def run(repo, *arguments, code=0):
    """In this process, which has PyTorch loaded already."""
    done = CliRunner().invoke(cli, ["adapter", *arguments, "--store", str(repo.path)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.stdout


@pytest.mark.parametrize("command", [["train", "--model", "x"], ["recall", "abcd"], ["verify"], ["ask", "why"]])
def test_without_the_extra_each_command_says_what_to_install(repo, command):
    done = without_the_extra(repo, "adapter", *command)
    assert done.returncode == 1
    assert "'darwin-memo[semantic,adapter] @ git+URL'" in done.stderr


def test_help_and_forgetting_need_no_extra(taught):
    assert "adapter train" in without_the_extra(taught, "--help-all").stdout
    assert "were deleted" in without_the_extra(taught, "forget", taught.lessons[0], "--yes").stdout
    assert weights_in(taught) == []


def test_every_command_that_a_message_names_exists():
    source = "".join(path.read_text() for path in Path(adapter.__file__).parent.glob("*.py"))
    named = set(re.findall(r"`darwin-memo (\w+)", source))
    assert named
    assert [name for name in named if CliRunner().invoke(cli, [name, "--help"]).exit_code] == []


def test_the_commands_say_what_happened(taught):
    assert run(taught, "recall", taught.lessons[0]) == f"{LESSONS[0]}\n"
    assert "nothing new to learn" in run(taught, "train")
    added = taught.memory.add(LATER[0]).id
    assert f"New: {added[:8]}." in run(taught, "verify")
    assert "Repeat the same command with --force" in run(taught, "train", "--no-replay", code=1)
    assert str(folder_of(taught)) in run(taught, "train", "--no-replay", "--force")
    assert "Not recalled" in run(taught, "verify", code=1)
    taught.memory.remove(added)
    assert run(taught, "ask", "Cache", "prices?").startswith("Unverified.")
