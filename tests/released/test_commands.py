"""Every command that needs no outside service, run for its --json."""

import json
import sys

from tests.released import shop as shops
from tests.released.terminal import Terminal, answer
from tests.repo import BAD, GOOD, SHOP, TESTS, Repo


def test_setting_up(facts, tmp_path):
    repo = Repo.bare_project(tmp_path / "shop", SHOP | {"AGENTS.md": "# Rules\n\n- Run the linter before a commit.\n"})
    cli = Terminal(facts, repo.path)
    cli("stats # no store yet", code=1)
    cli("init --dry-run --profile github-junit --install-from ./memo.whl --test-command 'make test' --junit out.xml --setup make")  # fmt: skip
    cli("init --credit-reproductions --test-path tests")
    repo.commit()
    cli("doctor")
    cli("import --dry-run")
    cli("import AGENTS.md")
    cli("import AGENTS.md --external")
    for client in ("claude-code", "cursor", "vscode", "codex"):
        cli(f"connect {client}")
    cli("connect claude-code --no-hooks --dry-run")
    cli("render --dry-run --max-bytes 2000")
    cli("render RULES.md")
    cli("index")
    cli("personal")
    cli("personal llm_calls 3")
    for shell in ("bash", "zsh", "fish"):
        cli(f"completion {shell}")
    cli("query 'run the linter'")
    cli("hook pre-commit")
    cli("hook install")
    cli("hook uninstall")
    (repo.store / "lessons/0123456789abcdef.json").write_text("{")
    cli("doctor # a damaged record", code=1)
    cli("stats # a damaged record")
    assert facts.breaks("setting-up") == []


def test_the_demo(facts, tmp_path):
    Terminal(facts, tmp_path)("demo --out demo.json --keep shop")
    assert json.loads((tmp_path / "demo.json").read_text())["lessons"]
    assert (tmp_path / "shop/.darwin-memo").is_dir()
    assert facts.breaks("demo") == []


def test_looking_and_curating(facts, cli, shop):
    cli.values["keeper"] = shop.memory.why(shop.ids["twin"]).successor or shop.ids["twin"]
    for line in ("list", "list --all", "review", "stats", "why {lesson}", "why {keeper}", "export", "task list --all"):
        cli(line)
    cli("export --out ../export.json")
    cli("export --html")
    cli("export --html ../page.html")
    cli("search {query} --path shop/rate.txt --limit 1 --kind fact --status all --since 2020-01-01 --until 2999-01-01 --as-of 2999-01-01 --explain")  # fmt: skip
    cli("query {query} --path shop/rate.txt --task new --limit 1 --explain")
    cli("query sourdough")
    cli("why ffffffffffffffff", code=1)
    added = cli("add 'Refunds need the order id.' --when Refunding --kind decision --path 'shop/*' --source Support --origin agent")  # fmt: skip
    cli("add 'Refunds need the order id.' --path 'shop/*' # again")
    added = cli("add 'Refunds need the receipt.' --replaces {id}", id=added["id"])
    added = cli("edit {id} 'Refunds need a receipt.' --when Always --kind state --path 'tests/*'", id=added["id"])
    added = cli("edit {id} --text 'Refunds need two receipts.'", id=added["id"])
    for action in ("pin", "unpin", "confirm", "refute", "remove", "restore"):
        cli(f"{action} {{id}} --note Because", id=added["id"])
    cli("approve {held} --note Because")
    cli("reject {id} --note Because", id=shop.memory.add("Trust the vendor.", origin="external").id)
    cli("forget {id}", code=1, id=added["id"])
    cli("forget {id} --yes", id=added["id"])
    assert facts.breaks("lessons") == []


def test_ticks_trials_and_reports(facts, young_shop):
    cli = Terminal(facts, young_shop.path, agent=shops.AGENT, **young_shop.ids)
    cli("report # nothing measured")
    cli("trial --dry-run --tasks 2 --depth 50")
    tried = cli("trial --agent {agent} --tasks 2 --repeats 1 --include-later --budget 100 --max-runs 50 --max-minutes 60 --agent-timeout 600 --seed 1")  # fmt: skip
    cli("report --trial {id}", id=tried["id"])
    shops.give_a_tick_work(young_shop)
    cli("tick --count 3 --dry-run")
    cli("tick --count 3")
    cli("tick --if-due --dry-run")
    young_shop.write({"../other.yaml": "economy: {stake: 0.1, lifetimes: {fact: 1}}\n"})
    cli("report --what-if ../other.yaml")
    assert facts.breaks("evidence") == []


def test_tasks(facts, cli, shop):
    ticket = shop.memory.query(shops.QUERY, task="work").ticket
    cli("task applied --none --task work")
    cli("task applied {lesson} --only --ticket {id}", id=ticket)
    cli("task bind --task work --base HEAD --path tests --tests HEAD")
    cli("task list")
    shop.commit(shops.FIX_AND_BREAK)
    cli("task evaluate --ticket {id} --head HEAD --output ../report --no-settle --timeout 600", id=ticket)
    cli("settle ../report --rejected --waive")
    cli("task abandon {id}", id=shop.memory.query(shops.QUERY, task="one").ticket)
    shop.memory.query(shops.QUERY, task="two")
    cli("task abandon --task two")
    cli.values["id"] = shop.memory.query(shops.QUERY, task="ci").ticket
    shop.commit({"shop/notes.txt": "", "../empty.xml": "<testsuite/>"})
    shops.reports(shop)
    cli("settle-ci --ticket {id} --base-xml ../empty.xml --head-xml ../empty.xml", code=3)
    cli("settle-ci --ticket {id} --base-xml ../base.xml --head-xml ../head.xml --no-settle --rejected")
    cli("settle-ci --ticket {id} --base-xml ../base.xml --head-xml ../head.xml --head HEAD --run https://ci.example/2")
    shop.configure(holdout={"share": 1})
    shop.commit()
    cli("query {query} --task withheld")
    cli("task abandon --task withheld")
    assert facts.breaks("tasks") == []


def test_an_evaluation_with_pytest(facts, project, project_venv):
    repo = project({"shop/calc.py": BAD}, economy={"credit_reproductions": True})
    repo.memory.query(shops.QUERY)
    tests = TESTS.replace("== 4", "== 6") + "\n\ndef test_more():\n    assert add(2, 2) == 4\n"
    repo.commit({"shop/calc.py": GOOD.replace("2 * a", "3 * a"), "tests/test_calc.py": tests})
    cli = Terminal(facts, repo.path, python=project_venv / "bin/python")
    cli("task evaluate --no-settle --output ../report --python {python}")
    cli("settle ../report --waive")
    assert facts.breaks("pytest") == []


def test_history(facts, young_shop):
    cli = Terminal(facts, young_shop.path, file=shops.transcript(young_shop), day=shops.DAY)
    cli("history on")
    cli("history off")
    cli("history ingest {file}")
    answer(young_shop.path, "personal", "llm_command", "echo They spoke of the deploy.")
    cli("history digest")
    note = cli("history note 'Ask about the deploy key.'")
    cli("history search deploy --since {day} --until {day} --limit 5")
    sitting = cli("history day {day}")["sittings"][0]
    cli("history day {today}", today=note["at"][:10])
    cli("history show {id}", id=sitting["conversation"])
    cli("history forget {id}", id=note["id"])
    cli("history forget --day {day}")
    cli("history forget --all --yes")
    assert facts.breaks("history") == []


def test_the_hooks_of_an_agent(facts, young_shop, tmp_path):
    # The first hook's worker is held up beyond the usual patience, so only the variable lets it answer.
    young_shop.write({"../slow/sitecustomize.py": "import os, time\nos.register_at_fork(after_in_child=lambda: time.sleep(2))\n"})  # fmt: skip
    events = {"UserPromptSubmit": {"prompt": f"{shops.QUERY} in shop/rate.txt"}, "SessionStart": {"source": "startup"}}
    for event in (*events, "PreCompact", "SessionEnd"):
        sent = {"session_id": "one", "cwd": str(young_shop.path), "hook_event_name": event} | events.get(event, {})
        slow = {"PYTHONPATH": f"{tmp_path / 'slow'}:{':'.join(sys.path)}"} if event == "UserPromptSubmit" else {}
        done = young_shop.cli("hook", event, feed=json.dumps(sent), DARWIN_MEMO_HOOK_SECONDS="60", **slow)
        assert done.stderr == ""
        reply = json.loads(done.stdout or "{}")
        assert event not in events or reply["hookSpecificOutput"]["hookEventName"] == event
        facts.result(f"hook {event}", reply, "exit=0")
    assert young_shop.cli("hook", "UserPromptSubmit", feed="{").stdout == ""
    assert facts.breaks("hooks") == []
