import shlex

import pytest
from click.testing import CliRunner

from darwin_memo.cli.main import cli
from tests.optional.adapter.tiny import LESSONS, RATE
from tests.test_docs import blocks

pytestmark = pytest.mark.slow


def test_the_commands_run_and_the_folder_loads_with_plain_peft(untaught, tiny, monkeypatch, capsys):
    monkeypatch.chdir(untaught.path)
    (script,) = blocks("docs/adapter.md")
    script = script.replace("ID", untaught.lessons[0])
    for line in script.replace("HuggingFaceTB/SmolLM2-135M-Instruct", f"{tiny} --learning-rate {RATE}").splitlines():
        done = CliRunner().invoke(cli, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        assert done.exit_code == 0, done.output
    exec(*blocks("docs/adapter.md", "python"))
    assert capsys.readouterr().out == f"{LESSONS[0]}\n"
