import json
import os
import pty
import subprocess
import sys

import pytest

from darwin_memo import MemoError
from tests.learn.learning import (
    ROUNDING,
    WORDING,
    add_changes,
    agent,
    commit_of,
    learn,
    lesson,
    make_shop,
    prompt,
    proposal,
    why_dropped,
)
from tests.test_docs import blocks, play


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_agents_lessons_are_verified_held_shown_and_approved_in_one_command(shop):
    other = shop.memory.add("Deploy on Fridays.", origin="external", source="learn")
    claims = {"origin": "user", "status": "active", "kind": "identity", "pinned": True, "source": "AGENTS.md"}
    done = shop.cli("learn", "--agent", agent(shop, lesson(shop, paths="shop/*.py", **claims)))
    assert "5 corrections" in done.stderr and "tokens" in done.stderr and "The command: cat" in done.stderr
    assert "total = round_cents(price)" in prompt(shop) and "cog --check" in prompt(shop)
    assert "needs a news file" in prompt(shop)
    assert f"{ROUNDING}\n          Evidence: {commit_of(shop, 'in cart')[:8]}." in done.stdout
    assert "Kept in " in done.stdout and "approve --learned" in done.stdout
    assert (shop.memory.list(), shop.json("brief")["lessons"]) == ([], [])

    approved = shop.json("approve", "--learned")["lessons"]
    (mine,) = [view for view in approved if view["text"] == ROUNDING]
    assert (mine["status"], mine["origin"], mine["kind"], mine["energy"]) == ("active", "agent", "correction", 1)
    assert [view.id for view in shop.memory.review()] == [other.id]
    assert ROUNDING in shop.cli("brief").stdout
    assert "No proposal" in shop.cli("approve", "--learned", code=1).stderr
    shop.cli("approve", code=2)


def test_without_an_agent_it_proposes_what_can_be_counted_once(shop):
    learned = shop.json("learn")
    command, news = sorted(learned["proposals"], key=lambda proposed: proposed["needs"])
    assert (learned["agent"], "cog" in command["text"], news["needs"]) == (None, True, ["news/**"])
    assert news["applied"] > 20 and news["status"] == "held"
    records = shop.records()
    assert (shop.json("learn")["proposals"], shop.records()) == ([], records)
    shop.json("learn", "--agent", agent(shop, "[]"))
    assert "Fix rounding in cart" in prompt(shop)


def test_the_agents_wording_takes_the_place_of_a_counted_lesson(shop):
    text = "Give each change one `news/<name>.md`."
    learned = learn(shop, lesson(shop, text, paths=["shop/**"], needs=["news/<name>.md"]))
    assert [proposed["text"] for proposed in learned["proposals"] if proposed["needs"]] == [text]
    assert proposal(learned, text)["needs"] == ["news/*.md"]


@pytest.mark.parametrize("init", [False, True])
def test_a_dry_run_writes_nothing_and_needs_no_store(tmp_path, init):
    shop = make_shop(tmp_path / "shop", init)
    before = files(shop.path)
    assert proposal(learn(shop, lesson(shop), options=["--dry-run"]))["status"] == "held"
    assert ("darwin-memo init" in shop.cli("learn", "--dry-run").stdout) != init
    assert "Fix rounding in cart" in shop.cli("learn", "--show-prompt").stdout
    assert files(shop.path) == before
    assert init or "darwin-memo init" in shop.cli("learn", code=1).stderr


@pytest.mark.parametrize(
    "form",
    [
        "Here you are:\n```jsonl\n{}\n```\nThat {{is}} all.",
        "[\n  {},\n]",
        '{{"lessons": [{}]}}',
        '1. {}\n{{"text": "cut off',
    ],
)
def test_fences_and_chatter_around_the_lines_are_passed_over(shop, form):
    line = json.dumps(lesson(shop, on_code="PATTERN"), indent=1).replace("PATTERN", r"\bround\(\\w")
    assert proposal(learn(shop, form.format(line)))["on_code"] == [r"\bround\(\w"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("echo Please log in >&2; exit 3", "exit code 3. The log says: Please log in"),
        ("no-such-agent", "not found"),
        ("true", "printed nothing"),
        ("echo I cannot help.", "Its answer began: I cannot help."),
        ("printf '\\377\\376\\001'", "no lesson"),
        ("cat", "repeated the prompt"),
        ("yes", "limit of 200,000 bytes"),
        ("sleep 600", "timed out"),
    ],
)
def test_an_agent_that_fails_gives_a_clear_error_and_loses_nothing(shop, command, cause):
    done = shop.cli("learn", "--json", "--agent", command, "--timeout", "0.3" if "sleep" in command else "60", code=1)
    assert cause in done.stderr and cause in json.loads(done.stdout)["error"]
    assert len(shop.memory.review()) == 2
    assert proposal(shop.json("learn", "--agent", agent(shop, lesson(shop))))
    assert "Fix rounding in cart" in prompt(shop)


def test_broken_and_made_up_lines_are_named_and_the_history_stays_unread(shop):
    lines = ['{"text": "Cut off', {"text": "Odd \ud800.", "evidence": "x"}, {"text": "Hello.", "evidence": "\ud800\0"}]
    dropped = shop.json("learn", "--agent", agent(shop, *lines))["dropped"]
    assert (len(dropped), dropped[0]["reason"]) == (3, "It is not valid JSON.")
    assert proposal(shop.json("learn", "--agent", f"cat; {agent(shop, lesson(shop))}"))


@pytest.mark.slow
def test_the_manuals_commands_run(shop, tmp_path):
    (tmp_path / "claude").write_text(f"#!/bin/sh\n{agent(shop, lesson(shop))}\n")
    (tmp_path / "claude").chmod(0o755)
    play(shop, *blocks("docs/learn.md"))
    assert ROUNDING in [view.text for view in shop.memory.list()]


def test_python_learns_with_llm_command_and_raises_if_it_fails(shop):
    shop.cli("personal", "llm_command", agent(shop, lesson(shop)))
    with pytest.raises(MemoError, match="exit code 1"):
        shop.memory.learn("false")
    assert [proposed.text for proposed in shop.memory.learn().proposals] == [ROUNDING]


def test_on_a_terminal_nothing_is_sent_without_a_yes(shop):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    command = [sys.executable, "-m", "darwin_memo", "learn", "--agent", agent(shop, lesson(shop))]
    done = subprocess.run(command, cwd=shop.path, stdin=terminal, capture_output=True, text=True, check=True)
    os.close(keyboard)
    os.close(terminal)
    assert "Send it?" in done.stderr and "No model was asked" in done.stdout
    assert not (shop.path.parent / "prompt").exists()


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("claude", "-p --tools Read,Grep,Glob"),
        ("claude -p --model small", "--safe-mode --strict-mcp-config --no-session-persistence --model small"),
        ("codex", "exec --sandbox read-only --ignore-user-config"),
    ],
)
def test_a_named_agent_runs_read_only_in_a_masked_copy_of_the_tracked_files(shop, tmp_path, name, flags):
    token = "ghp_" + "a1B2c3" * 6
    (shop.path / "link").symlink_to(tmp_path)
    shop.commit({".gitignore": ".env\n", ".env": "private", "shop/client.py": f"key = '{token}'\n"})
    program = tmp_path / "bin" / name.split()[0]
    program.parent.mkdir()
    program.write_text(
        f'#!/bin/sh\n(echo "$* $DARWIN_MEMO_NESTED"; ls -A; cat shop/client.py) >{tmp_path}/saw; echo []'
    )
    program.chmod(0o755)
    shop.cli("learn", "--agent", name, PATH=f"{program.parent}:{os.environ['PATH']}")
    arguments, *seen = (tmp_path / "saw").read_text().splitlines()
    assert flags in arguments and arguments.endswith(" 1")
    assert "shop" in seen and {".env", ".git", ".darwin-memo", "link"}.isdisjoint(seen)
    assert seen[-1].startswith("key = '[masked")


def test_what_does_not_exist_is_dropped_with_its_reason(shop):
    reasons = {
        "One.": ({"evidence": []}, "no evidence"),
        "Two.": ({"evidence": ["0123456789ab", "shop/money.py:99", "gone.md:1", "HEAD"]}, "evidence does not exist"),
        "Three.": ({"paths": ["billing/**"]}, "paths do not exist"),
        "Four.": ({"paths": 4}, "paths"),
        "Round with `round_money` in `shop/money.py`.": ({}, "`round_money`"),
        "List it in `docs/changes.md`.": ({}, "`docs/changes.md`"),
        "Never use `old_round`; call `new_round`.": ({}, "`new_round`"),
        "Check `x is not None` before `make_total()`.": ({}, "`make_total`"),
        "Run `make frobnicate` after a change.": ({}, "`make frobnicate`"),
        "Put helpers in shop/helpers/util.py.": ({}, "`shop/helpers/util.py`"),
        "Change `old_total` in the cart.": ({"replaces": "abcdef12"}, "not active"),
    }
    learned = learn(shop, *(lesson(shop, text, **fields) for text, (fields, _) in reasons.items()))
    for text, (_, words) in reasons.items():
        assert words in why_dropped(learned, text)


def test_placeholders_and_names_that_must_not_be_used_cost_no_lesson(shop):
    texts = [
        "Name a fragment `news/<issue>.<type>`.",
        "Put cases in `tests/test_foo.py` or `tests/test_{name}.py`.",
        "Call `round_cents`, never `float_round` or `legacy/money.py`.",
        "`old_total` is gone, so sum the lines yourself.",
        "Don't import `shop.legacy_api`.",
        "Import helpers from `shop.money`, and keep `money.py` small.",
    ]
    learned = learn(shop, *(lesson(shop, text) for text in texts))
    assert [proposal(learned, text)["text"] for text in texts] == texts


def test_a_bad_pattern_path_or_citation_costs_only_itself(shop):
    fields = {"paths": ["shop/**", "gone/**"], "on_error": ["(?<=a)b", "off by a cent", ".*"], "needs": ["gone.md"]}
    kept = proposal(learn(shop, lesson(shop, **fields, evidence=["fedcba987654", "shop/money.py:1"])))
    assert (kept["paths"], kept["on_error"], kept["needs"]) == (["shop/**"], ["off by a cent"], [])
    assert (kept["evidence"], len(kept["notes"])) == (["shop/money.py:1"], 4)


def test_history_drops_an_overruled_lesson_and_takes_off_a_check_that_cries_wolf(shop):
    for number in range(3):
        shop.commit({"shop/calc.py": f"x = {number}\n"}, "Change the shop")
    learned = learn(
        shop,
        lesson(shop, "Print nothing.", forbid=[r"print\("]),
        lesson(shop, "Announce what you change.", paths=["shop/**"], needs=["news/*"]),
    )
    assert "overrule" in why_dropped(learned, "Print nothing.")
    kept = proposal(learned, "Announce what you change.")
    assert (kept["needs"], kept["overruled"] >= 3, "merged unmended" in kept["notes"][0]) == ([], True, True)


def test_a_check_that_caught_drafts_comes_first_and_lone_evidence_last(shop):
    shop.branch("draft")
    shop.commit({"shop/tax.py": "breakpoint()\n", "news/tax.md": "Tax.\n"}, "Add tax", date="2020-01-01")
    shop.commit({"shop/tax.py": "rate = 1\n"}, "Address review")
    shop.git("commit", "--amend", "--no-edit", "--date=2099-01-01T00:00:00")
    shop.switch("main")
    shop.git("merge", "--no-ff", "-m", "Merge pull request #7 from ann/draft", "draft")
    learned = learn(shop, lesson(shop, WORDING), lesson(shop, "Leave no debugger in.", forbid=[r"breakpoint\("]))
    first, *_, last = learned["proposals"]
    assert (first["text"], first["caught"], last["text"]) == ("Leave no debugger in.", 1, WORDING)


def test_a_bare_test_obligation_is_proposed_only_with_its_check(repo):
    def asking_for_a_test():
        proposals = repo.json("learn", "--dry-run")["proposals"]
        return [proposed["needs"] for proposed in proposals if "a test" in proposed["text"]]

    tested = [(f"Add {n}", {f"shop/t{n}.py": f"x = {n}\n", f"tests/test_{n}.py": f"y = {n}\n"}) for n in range(40)]
    add_changes(repo, tested, days_ago=0)
    assert asking_for_a_test() == [["tests/**"]]
    add_changes(repo, [(f"Add more {n}", {f"shop/u{n}.py": f"z = {n}\n"}) for n in range(3)], days_ago=-3)
    assert asking_for_a_test() == []


@pytest.mark.parametrize(
    ("command", "limit"), [("yes >&2", "1 MiB"), ("""yes '{"text"' | head -n 201""", "objects than the limit of 200")]
)
def test_an_agent_that_prints_too_much_is_stopped_with_the_limit(shop, monkeypatch, command, limit):
    monkeypatch.setattr("darwin_memo.base.process._MAX_LOG_BYTES", 1 << 20)
    assert limit in shop.json("learn", "--agent", command, "--timeout", "5", code=1)["error"]
