"""The manual's commands and examples, run as they are written."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import msgspec
import pytest
import yaml

from darwin_memo.cli.main import cli
from darwin_memo.store.config import Config, parse_config
from tests.browser import dashboard
from tests.optional.anchor.conftest import PASSPHRASE, node
from tests.optional.trials.test_trial import history
from tests.repo import ROOT, SHOP, Repo
from tools.peer import write_peer_store
from tools.reference import pages

__all__ = ["node"]
PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "paper/README.md")]
PAGES += sorted((ROOT / "docs").glob("*.md"))


def blocks(page, language="sh"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def play(repo, script, **variables):
    """A dashboard is started and stopped, since it would never end."""
    path = os.pathsep.join((str(repo.path.parent), str(Path(sys.executable).parent), os.environ["PATH"]))
    rest = re.sub(r"(?m)^darwin-memo ui\b.*", "", script)
    done = subprocess.run(
        ["bash", "-ec", rest],
        cwd=repo.path,
        env=os.environ | {"PATH": path} | variables,
        capture_output=True,
        text=True,
        input="",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for target in re.findall(r"(?m)^darwin-memo ui\b ?([\w.]*)", script):
        with dashboard(repo.path / target) as address:
            assert address["url"]
    return done.stdout


@pytest.fixture
def fresh(tmp_path):
    return Repo.bare_project(tmp_path / "shop", SHOP | {"AGENTS.md": "- Never edit generated files.\n"})


@pytest.fixture
def learned(fresh, tmp_path):
    """The lesson that a stand-in for `claude` draws from the repository."""
    lesson = {"text": "Keep the sums in `shop/calc.py` free of side effects.", "evidence": ["shop/calc.py:1"]}
    (tmp_path / "claude").write_text(f"#!/bin/sh\necho {shlex.quote(json.dumps(lesson))}\n")
    (tmp_path / "claude").chmod(0o755)
    fresh.commit({"CONTRIBUTING.md": "Always keep the sums free of side effects.\n"})
    return lesson


def test_five_commands_of_the_readme_bring_an_agent_the_learned_lessons(fresh, learned):
    (start,) = blocks("README.md")
    install, *commands = start.splitlines(keepends=True)
    assert install.startswith("pipx install") and len(commands) == 4
    play(fresh, "".join(commands))
    session = shlex.quote(json.dumps({"session_id": "first", "source": "startup"}))
    assert learned["text"] in play(fresh, f"echo {session} | darwin-memo hook SessionStart")


@pytest.mark.slow
def test_getting_started(fresh, learned):
    start, check, accept, settle = blocks("docs/getting-started.md")
    install, *commands = start.splitlines(keepends=True)
    assert install.startswith("pipx install") and len(commands) == 4
    assert learned["text"] in play(fresh, "".join(commands) + "darwin-memo brief").rpartition("<lessons-")[2]
    assert 'totals.py:1: TOTAL = float("9.99")' in play(fresh, check.replace("# exits with 1", "|| test $? = 1"))
    assert "Kept in 1 of 1 change. Caught 1 draft" in play(fresh, accept)
    play(fresh, settle)
    assert (fresh.memory.stats().tasks, fresh.memory.stats().active) == (1, 2)


@pytest.mark.slow
def test_shell_completion(fresh):
    (line,) = re.findall(r"`(eval .*?)`", (ROOT / "docs/commands.md").read_text())
    complete = 'COMP_WORDS="darwin-memo anchor ver" COMP_CWORD=2 _DARWIN_MEMO_COMPLETE=bash_complete darwin-memo'
    assert play(fresh, f"{line}\ncomplete -p darwin-memo\n{complete}").endswith("plain,verify\n")


def test_coming_from_the_peer(fresh):
    write_peer_store(fresh.path / "memory.json", [{"when": "Why?", "text": "Because."}])
    assert "Added 1 lesson" in play(fresh, *blocks("docs/from-the-peer.md"))


@pytest.mark.slow
def test_agents_history_the_dashboard_and_python(repo, monkeypatch, capsys):
    repo.cli("export", "--out", "export.json")
    assert "Added darwin-memo to .mcp.json" in play(
        repo, "".join(block for name in ("agents", "history", "dashboard") for block in blocks(f"docs/{name}.md"))
    )
    monkeypatch.chdir(repo.path)
    exec("\n".join(blocks("docs/python.md", "python")))
    assert capsys.readouterr().out.startswith("Kept")


def test_github(tmp_path, repo):
    first, second, by_hand = blocks("docs/github.md")
    (dispatch_input,) = re.findall(r"gh workflow run \S+ -f (\w+)=", (ROOT / "docs/github.md").read_text())
    assert dispatch_input in (ROOT / "profiles/github/evaluate.yml").read_text()
    for number, block in enumerate((first, second)):
        assert "darwin-memo-sweep.yml" in play(Repo.bare_project(tmp_path / str(number)), block)
    ticket = repo.memory.query("round money").ticket
    repo.commit(dict.fromkeys(("base.xml", "head.xml"), '<testsuite><testcase name="a"/></testsuite>'))
    play(repo, by_hand.replace("ID", ticket))
    assert repo.memory.stats().tasks == 1


@pytest.mark.slow
def test_evidence_with_a_stand_in_for_the_agent(tmp_path):
    (tmp_path / "claude").write_text(f"#!/bin/sh\necho {shlex.quote(json.dumps({'total_cost_usd': 50}))}\n")
    (tmp_path / "claude").chmod(0o755)
    assert "Stopped at the budget" in play(history(tmp_path / "shop", 1), *blocks("docs/evidence.md"))


@pytest.mark.slow
def test_anchoring_against_the_stand_in_node(repo, node, tmp_path):
    script = re.sub(r"https://\S+", os.environ["DARWIN_MEMO_RPC"], *blocks("docs/anchoring.md"))
    variables = {"DARWIN_MEMO_KEYS": str(tmp_path / "keys"), "DARWIN_MEMO_PASSPHRASE": PASSPHRASE}
    assert "Verified" in play(repo, script.replace("ADDRESS", str(node.signer.pubkey())), **variables)


def test_the_reference_has_not_drifted_and_names_every_setting():
    assert {path: path.read_text() for path in pages()} == pages(), "Run: tools/dev python tools/reference.py"
    (shown,) = blocks("docs/settings.md", "yaml")
    assert parse_config(shown, "settings.md") == Config()

    def names(settings):
        return {name: names(each) if isinstance(each, dict) else None for name, each in settings.items()}

    assert names(yaml.safe_load(shown)) == names(msgspec.to_builtins(Config()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere_and_commands_in_the_text_exist(page):
    source = page.read_text()
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", source):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else ()
        assert not anchor or anchor in (re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)
    for line in re.findall(r"`darwin-memo ([a-z][^`]*)`", source):
        command = cli
        for word in line.split():
            if word.startswith("--"):
                assert any(word in each.opts for each in command.params), line
            elif isinstance(command, click.Group) and re.fullmatch("[a-z-]+", word):
                command = command.get_command(None, word)
                assert command, line
