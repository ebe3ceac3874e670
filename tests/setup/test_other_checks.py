"""A repository's own formatter and JSON check pass on all that we write."""

import json
import subprocess
from pathlib import Path

import pytest

from darwin_memo.agents.clients import CLIENTS
from tests.repo import QUERY, SHOP, Repo

PRETTIER = Path(__file__).parent / "formatters/node_modules/.bin/prettier"


@pytest.mark.slow
@pytest.mark.parametrize("style", [None, '{ "useTabs": true, "singleQuote": true, "proseWrap": "always" }\n'])
def test_prettier_and_a_json_check_pass_after_every_command(tmp_path, style):
    assert PRETTIER.exists(), "This needs Node. In tests/setup/formatters, run: npm ci"
    files = {"AGENTS.md": "# Rules\n", ".prettierrc": style or "{}\n", ".prettierignore": style and "dist"}
    repo = Repo.bare_project(tmp_path / "shop", SHOP | files)
    repo.cli("init", "--profile", "github-pytest", "--install-from", "./vendor/darwin-memo")
    memory = repo.memory
    lesson = memory.add("Round money with Decimal in the billing code.", paths=["shop/*.py"]).id
    memory.add("Keep *all* of __init__ as it is,  and " + "never wrap this long line " * 5)
    for step in (lambda: memory.query(QUERY), memory.tick, memory.render, lambda: memory.forget(lesson)):
        step()
        for path in repo.records():
            assert isinstance(json.loads(path.read_text()), dict)
    for client in () if style else CLIENTS:  # Their files are the team's to format, and follow the default.
        memory.connect(client)
    done = subprocess.run([PRETTIER, "--check", "."], cwd=repo.path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (repo.path / ".prettierignore").read_text().split()[0] == ("dist" if style else ".darwin-memo/")


def test_every_yaml_file_tells_yamllint_once_to_pass_it_over(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop", SHOP)
    repo.cli("init", "--profile", "github-pytest", "--install-from", "./vendor/darwin-memo")
    repo.cli("upgrade", "--install-from", "./vendor/newer")
    texts = [path.read_text() for path in repo.path.rglob("*.y*ml")]
    assert len(texts) == 3
    for text in texts:
        assert text.startswith("# yamllint disable-file\n") and text.count("yamllint") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_render_and_forget_leave_every_other_byte_of_a_file_alone(repo, encoding):
    before, after = "# Rules\r\n\r\nOne.\nTwo.\r\n\n", "\r\nThree.\nFour é.\r\nNo end"
    path = repo.path / "AGENTS.md"
    path.write_bytes(f"{before}<!-- darwin-memo:begin -->\r\n<!-- darwin-memo:end -->{after}".encode(encoding))
    for step, holds in ((repo.memory.render, True), (lambda: repo.memory.forget(repo.lesson), False)):
        step()
        data = path.read_bytes()
        assert data.startswith(before.encode(encoding)) and data.decode(encoding).endswith(after)
        assert ("billing code.\r\n" in data.decode(encoding)) == holds
    repo.memory.render()
    assert not repo.memory.render().changed
