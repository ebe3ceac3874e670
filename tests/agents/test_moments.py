"""Which lesson comes at which moment of an agent's work."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from darwin_memo.agents.clients import CLIENTS, named
from darwin_memo.store.lock import locked
from tests.agents import payloads
from tests.agents.chat import Chat, shows
from tests.repo import LESSON, QUERY, SHOP, Repo


def taught(repo, text, **fields):
    lesson = repo.memory.add(text, **fields).id
    repo.commit()
    return lesson


def test_an_imported_rule_that_quotes_code_waits_for_that_code_unless_the_prompt_names_it_or_fits_well(repo):
    repo.commit({"GEMINI.md": "- Round discounts on invoice totals with `round_half_even`, before tax.\n"})
    repo.memory.import_files()
    (lesson,) = (each.id for each in repo.memory.list() if each.source)
    prompt = "Show discounts on invoice totals"
    repo.configure(recall={"floor": 2})
    assert shows(Chat(repo, "sure").prompt("Round discounts on invoice totals half even before tax"), lesson)
    assert shows(Chat(repo, "named").prompt(f"{prompt}, in round_half_even"), lesson)
    chat = Chat(repo)
    assert not chat.prompt(prompt)
    assert shows(chat.append("shop/calc.py", "total = round_half_even(1)"), lesson)


def test_neither_a_list_of_files_nor_a_products_name_is_a_cue(repo):
    taught(repo, "See shop/calc.py, shop/tax.py, shop/cart.py and docs/shop.md.")
    taught(repo, "Sign what goes to GitHub with `sign_body`.")
    plain = taught(repo, "Never cache a PriceList.")
    chat = Chat(repo)
    assert not chat.read("shop/calc.py")
    assert not chat.append("shop/calc.py", "host = 'GitHub'")
    assert shows(chat.append("shop/calc.py", "prices = PriceList()"), plain)


def test_a_lesson_with_a_pattern_for_code_waits_for_that_code_and_a_new_version_keeps_its_paths(repo):
    old = taught(repo, "Compile expressions once.", paths=["shop/**"], on_code=["compile"])
    lesson = taught(repo, "Compile expressions at module level.", replaces=old)
    chat = Chat(repo)
    assert not chat.read("shop/calc.py")
    assert not chat.write("other.py", "compile")
    assert shows(chat.append("shop/calc.py", "compile"), lesson)


def test_a_lesson_with_paths_waits_for_its_file_unless_the_prompt_names_it(repo):
    lesson = taught(repo, "Discounts are applied before tax.", paths=["shop/calc.py"])
    chat = Chat(repo)
    assert not chat.prompt("Apply discounts before tax")
    assert not chat.read("tests/test_calc.py")
    told = chat.read("shop/calc.py")
    assert shows(told, lesson)
    assert "Shown because it is about shop/calc.py" in told
    assert not chat.read("shop/calc.py")
    assert "the prompt names shop/calc.py" in Chat(repo, "two").prompt("Apply discounts before tax in shop/calc.py")


def test_nothing_waits_where_only_the_first_releases_hooks_are_connected(repo):
    lesson = taught(repo, "Discounts are applied before tax.", paths=["shop/calc.py"])
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "darwin-memo hook UserPromptSubmit"}]}]}
    repo.write({".claude/settings.json": json.dumps({"hooks": hooks})})
    assert shows(Chat(repo).prompt("Apply discounts before tax"), lesson)


def test_of_many_lessons_about_a_folder_only_those_that_fit_the_task_come(repo):
    for subject in ("Coupons expire at midnight", "Webhooks are signed", "Exports have a header", "Locks are leased"):
        repo.memory.add(f"{subject}.", paths=["shop/**"])
    lesson = taught(repo, "Discounts are applied before tax.", paths=["shop/**"])
    assert not Chat(repo, "aimless").read("shop/calc.py")
    chat = Chat(repo)
    chat.prompt("Apply discounts before tax")
    told = chat.read("shop/calc.py")
    assert shows(told, lesson)
    assert told.count("Shown because") == 1


def test_a_rare_name_brings_its_lesson_and_a_common_one_or_a_package_does_not(project):
    repo = project({f"shop/part{n}.py": "from shop import log_line\n" for n in range(9)})
    rare = taught(repo, "`settle_up` must be idempotent.")
    taught(repo, "`log_line` is slow, and `shop` is a package.")
    chat = Chat(repo)
    assert not chat.append("shop/calc.py", "log_line(shop)")
    told = chat.append("shop/calc.py", "settle_up()")
    assert shows(told, rare)
    assert "your change to shop/calc.py has `settle_up`" in told


@pytest.mark.parametrize(("path", "met"), [("uv.lock", False), ("docs/api.md", False), ("settings.yaml", True)])
def test_a_name_counts_in_settings_but_not_in_prose_or_a_lock_file(repo, path, met):
    taught(repo, "`max_workers` stays under eight.")
    taught(repo, "Give each `name` a meaning.")
    assert Chat(repo).write(path, "name: max_workers\n").count("Shown because") == met


def test_a_name_or_pattern_outside_the_lessons_paths_brings_nothing(repo):
    taught(repo, "`settle_up` must be idempotent.", paths=["api/**"], on_code=["settle"])
    assert not Chat(repo).append("shop/calc.py", "settle_up()")


def test_patterns_meet_added_lines_commands_and_output(repo):
    code = taught(repo, "Clocks are injected.", on_code=[r"\.now\("])
    command = taught(repo, "The ledger is migrated by hand.", on_command=["^echo migrate"])
    error = taught(repo, "Start the database first.", on_error=["^connection refused$"])
    chat = Chat(repo)
    assert not chat.run("echo nothing")
    assert shows(chat.append("shop/calc.py", "at = datetime.now()"), code)
    assert shows(chat.run("echo migrate"), command)
    assert shows(chat.run("python -c \"print('a\\nconnection', 'refused\\nb')\""), error)


def test_an_error_without_a_cue_is_a_query_with_a_high_floor(repo):
    lesson = taught(repo, "KeyError for VAT_REGION means that the regions fixture was not loaded.")
    chat = Chat(repo)
    assert not chat.run("python -c \"raise ValueError('money is negative')\"")
    assert shows(chat.run("python -c \"{}['VAT_REGION']\""), lesson)


def test_a_cue_is_found_at_the_start_of_five_megabytes(repo):
    lesson = taught(repo, "Start the database first.", on_error=["connection refused"])
    assert shows(
        Chat(repo).run("python -c \"print('connection', 'refused'); print('line of output\\n' * 350000)\""), lesson
    )


def test_at_most_two_lessons_come_after_an_edit(repo):
    for number in range(4):
        repo.memory.add(f"Advice number {number}.", on_code=["round"])
    assert Chat(repo).append("shop/calc.py", "round(1)").count("Shown because") == 2


def test_a_rule_that_the_client_has_loaded_is_left_out_at_the_prompt_and_comes_at_the_edit(repo):
    repo.write({"CLAUDE.md": "@AGENTS.md\n", "AGENTS.md": "- Refunds go through `issue_credit_note`, never by hand.\n"})
    repo.cli("import", "AGENTS.md")
    repo.commit()
    chat = Chat(repo)
    assert not chat.prompt("Refunds should issue a credit note")
    assert "never by hand" in chat.append("shop/calc.py", "issue_credit_note()")
    (repo.path / "CLAUDE.md").unlink()
    assert "never by hand" in Chat(repo, "two").prompt("Refunds should issue a credit note")


def test_a_subagent_gets_what_its_parent_has_had(repo):
    lesson = taught(repo, "Discounts are applied before tax.", paths=["shop/calc.py"])
    parent, subagent = Chat(repo), Chat(repo, agent_id="helper")
    assert LESSON in parent.prompt(QUERY)
    assert shows(parent.read("shop/calc.py"), lesson)
    assert LESSON in subagent.hook("SubagentStart")
    assert shows(subagent.read("shop/calc.py"), lesson)


def test_a_clients_notification_is_no_prompt(repo):
    assert not Chat(repo).prompt(f"<task-notification>\n<summary>{QUERY}</summary>\n</task-notification>")


@pytest.mark.parametrize("form", ["{log}\n\n{ask}", "```\n{log}\n```\n{ask}", "{ask}\n{log}"])
def test_a_question_beside_a_pasted_log_is_found(repo, form):
    log = "\n".join(f"2026-01-05T10:{n}:07Z INFO worker-3 GET /items/a{n}f9c took={n}1ms" for n in range(10, 50))
    assert LESSON in Chat(repo).prompt(form.format(log=log, ask="Why does billing round money wrongly?"))


@pytest.mark.parametrize("client", CLIENTS)
def test_each_client_gets_each_lesson_once_and_nothing_is_recorded_that_it_dropped(tmp_path, client):
    repo = Repo.create(tmp_path / "shop", SHOP | {"shop/calc.py": payloads.OLD})
    cued = {
        "read": repo.memory.add("Totals are in cents.", paths=["shop/calc.py"]).id,
        "edit": repo.memory.add("Halves go to even.", on_code=[r"round\("]).id,
        "command": repo.memory.add("The check needs a region.", on_command=["^make check"]).id,
        "failure": repo.memory.add("Load the tax fixture.", on_error=["KeyError: 'vat'"]).id,
        "prompt": repo.lesson,
    }
    repo.commit()
    replies = {}
    for step, (name, payload) in payloads.work(client, repo.path).items():
        if step == "edit":
            repo.write({"shop/calc.py": payloads.NEW})
        feed = json.dumps(payload)
        replies[step] = repo.cli("hook", name, "--client", client, feed=feed, DARWIN_MEMO_HOOK_SECONDS="60").stdout
        assert name in named(client).delivers or not replies[step]
    for step, lesson in cued.items():
        assert sum(shows(each, lesson) for each in replies.values()) == 1, step
    assert shows(replies["edit"], cued["edit"])
    assert "memory_feedback" in replies["stop"]
    assert set(repo.memory.tickets()[0].lessons) == set(cued.values())


def test_an_answer_that_came_too_late_is_not_recorded_and_comes_with_the_next_hook(repo):
    repo.configure(lock_timeout=600)
    command = [sys.executable, "-m", "darwin_memo", "hook", "UserPromptSubmit"]
    sent = json.dumps({"session_id": "one", "prompt": QUERY})
    with locked(repo.store / "local/lock", 1):
        assert subprocess.run(command, cwd=repo.path, input=sent, capture_output=True, text=True).stdout == ""
    chat = Chat(repo)
    told = next(filter(None, (chat.read("pyproject.toml") for _ in range(200))))
    assert LESSON in told
    repo.cli("connect", "claude-code")
    assert "hooks last ran on" in (said := repo.cli("doctor", PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}").stdout)  # fmt: skip
    assert "ran out of time in 1 of" in " ".join(said.split())


def test_a_read_only_checkout_is_served_without_a_ticket(repo):
    shutil.rmtree(repo.store / "local")
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] * (os.getuid() == 0)
    subprocess.run(["chmod", "-R", "a-w", repo.path], check=True)

    def run(*words, feed=""):
        command = [*unprivileged, sys.executable, "-m", "darwin_memo", *words]
        patient = os.environ | {"DARWIN_MEMO_HOOK_SECONDS": "60"}
        return subprocess.run(command, cwd=repo.path, input=feed, capture_output=True, text=True, env=patient).stdout

    try:
        answer = json.loads(run("query", QUERY, "--json"))
        assert (answer["ticket"], answer["lessons"][0]["text"]) == (None, LESSON)
        assert LESSON in run("hook", "UserPromptSubmit", feed=json.dumps({"session_id": "one", "prompt": QUERY}))
    finally:
        subprocess.run(["chmod", "-R", "u+w", repo.path], check=True)


def test_a_lesson_that_arrives_after_quiet_hooks_is_still_met(repo):
    chat = Chat(repo)
    assert not any(chat.run("echo migrate") for _ in range(2))
    lesson = repo.memory.add("The ledger is migrated by hand.", on_command=["migrate"]).id
    assert shows(chat.run("echo migrate"), lesson)
