"""The commands and flags of the manual, where no other test passes them on the command line."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from darwin_memo import __version__
from darwin_memo.cli.main import cli
from tests.released import shop as shops
from tests.repo import BAD, QUERY, Repo

NAMED = (Path(__file__).parent / "0.2.0/commands.txt").read_text().splitlines()
# Every setting, with a value that is not its default.
CHANGED = """\
format: 1
repository: shop
default_branch: trunk
lock_timeout: 61.5
strict: true
gate: true
evaluation: {root: shop, paths: [checks], args: [-q], command: make test, junit: out.xml, shards: 2, python: py,
  setup: make, env: {MODE: quick}, timeout: 1.5, reruns: 3}
economy: {start: 1.5, cap: 6.5, stake: 0.5, served_share: 0.5, clean_tasks: 6, full_blame: true, repeat_weight: 2.5,
  spared_after: 4, rest: 0.5, refute_cost: 0.5, ticket_expiry: 31, credit_reproductions: true, reproduction_weight: 0.25,
  lifetimes: {fact: 1, decision: 2, correction: 3, state: null, event: 5, preference: 6, identity: 7}}
recall: {limit: 4, floor: 0.5, tokens: 1000, brief_tokens: 400, questions: false}
replay: {preset: ops, cap: 0.3, batch: 50, repeats: 4}
holdout: {share: 0.1, seed: 1}
anchor: {network: mainnet, days: 8, signer: "11111111111111111111111111111111"}
"""


def run(repo, line, **options):
    return repo.json(*shlex.split(line), **options)


@pytest.mark.parametrize("line", NAMED, ids=lambda line: line.partition(" --")[0])
def test_a_command_of_the_manual_still_takes_its_flags(line):
    command = cli
    for word in line.split():
        if word.startswith("--"):
            assert any(word in parameter.opts for parameter in command.params), word
        else:
            command = command.get_command(None, word)
            assert command, word


def test_the_program_ends_with_the_exit_codes_of_the_manual(shop):
    assert __version__ in shop.process("--version").stdout
    assert json.loads(shop.process("why", "f" * 16, "--json", code=1).stdout)["error"]
    assert "No such option" in shop.cli("stats", "--no-such-flag", code=2).stderr


def test_every_setting_of_the_manual_is_still_read(repo):
    (repo.store / "config.yaml").write_text(CHANGED)
    done = repo.cli("export")
    in_force = json.loads(done.stdout)["config"]
    assert done.stderr == ""
    for name, value in yaml.safe_load(CHANGED).items():
        if isinstance(value, dict):
            assert value.items() <= in_force[name].items()
        else:
            assert value == in_force[name]


def test_init_writes_its_flags_into_the_settings(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop")
    run(repo, "init --test-command 'make test' --junit out.xml --setup make --test-path tests --credit-reproductions")
    config = repo.json("export")["config"]
    given = {"command": "make test", "junit": "out.xml", "setup": "make", "paths": ["tests"]}
    assert given.items() <= config["evaluation"].items()
    assert config["economy"]["credit_reproductions"]


def test_a_lesson_is_replaced_edited_and_rendered_within_a_limit(repo):
    added = run(repo, f"add 'Round money half up.' --replaces {repo.lesson}")
    edited = run(repo, f"edit {added['id']} --text 'Round money half to even.'")
    assert repo.json("why", edited["id"])["versions"] == [repo.lesson, added["id"]]
    assert run(repo, "render RULES.md --max-bytes 2000")["lessons"] == [edited["id"]]
    assert "half to even" in (repo.path / "RULES.md").read_text()


def test_a_tick_if_due_runs_once_a_day(shop):
    shop.commit({"shop/notes.txt": ""})
    assert [run(shop, "tick --if-due")["ticks"] for _ in range(2)] == [1, 0]


def test_a_trial_takes_its_limits_and_its_report_is_found_by_id(shop):
    limits = "--budget 100 --max-runs 50 --max-minutes 60 --agent-timeout 600 --seed 1 --depth 50"
    tried = run(shop, f"trial --agent {shlex.quote(shops.AGENT)} --tasks 2 --repeats 1 --include-later {limits}")
    assert tried["id"] in shop.cli("report", "--trial", tried["id"], "--json").stdout


def test_a_rejected_change_is_blamed_for_what_broke_and_earns_nothing_for_its_fix(shop):
    ticket = shop.memory.query(QUERY, task="work").ticket
    run(shop, "task bind --task work --base HEAD --path tests --tests HEAD")
    shop.commit(shops.FIX_AND_BREAK)
    run(shop, f"task evaluate --ticket {ticket} --head HEAD --output ../report --no-settle --timeout 600")
    settled = run(shop, "settle ../report --rejected")
    assert (settled["result"], len(settled["fixed"]), len(settled["broke"])) == ("settled", 1, 1)
    assert shop.energy(shop.ids["lesson"]) < 1


def test_a_settlement_from_junit_files_keeps_its_run(shop):
    ticket = shop.memory.query(QUERY, task="ci").ticket
    shop.commit({"shop/notes.txt": ""})
    base, head = shops.reports(shop)
    settled = run(shop, f"settle-ci --ticket {ticket} --base-xml {base} --head-xml {head} --run https://ci.example/2")
    (record,) = shop.store.glob(f"events/*/{settled['settlement']}.json")
    assert json.loads(record.read_text())["run"] == "https://ci.example/2"


@pytest.mark.slow
def test_an_evaluation_runs_the_setup_that_is_named(shop):
    shop.memory.query(QUERY)
    shop.commit({"shop/notes.txt": ""})
    assert "exit code 7" in run(shop, "task evaluate --setup 'exit 7'", code=3)["reason"]


def test_an_evaluation_uses_the_interpreter_that_is_named(repo, tmp_path):
    repo.memory.query(QUERY)
    repo.commit({"shop/calc.py": BAD})
    assert "no-python" in repo.cli("task", "evaluate", "--python", tmp_path / "no-python", code=3).stdout


def test_a_day_of_history_is_forgotten(repo):
    repo.json("history", "ingest", shops.transcript(repo))
    assert run(repo, f"history day {shops.DAY}")["sittings"]
    run(repo, f"history forget --day {shops.DAY}")
    assert run(repo, f"history day {shops.DAY}")["sittings"] == []
