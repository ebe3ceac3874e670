"""Which lesson comes at which moment of an agent's work, when the brief had no room for it."""

import pytest

from tests.agents.chat import Chat, shows, taught, without_room
from tests.repo import LESSON, QUERY


@pytest.fixture
def repo(repo):
    without_room(repo)
    return repo


def test_a_prompt_brings_the_lessons_that_fit_it_once_whatever_their_paths_and_cues(repo):
    lesson = taught(repo, "Discounts are applied before tax.", paths=["shop/calc.py"], on_code=["tax"], origin="agent")
    chat = Chat(repo)
    assert not chat.prompt("Rename the helper that doubles")
    told = chat.prompt("Apply discounts before tax")
    assert shows(told, lesson) and LESSON not in told
    assert not chat.prompt("Apply discounts before tax") + chat.read("shop/calc.py")


def test_the_first_read_of_a_file_brings_its_lessons_the_narrowest_first_within_the_budget(repo):
    wide = [repo.memory.add(f"Advice {n} " + "on the shop " * 20, paths=["shop/**"]).id for n in range(9)]
    narrow = taught(repo, "Compile expressions once.", paths=["shop/calc.py"], on_code=["compile"])
    repo.configure(recall={"tokens": 300})
    chat = Chat(repo)
    assert not chat.read("tests/test_calc.py")
    told = chat.read("shop/calc.py")
    assert told.splitlines()[2].startswith(f"[{narrow[:8]}]")
    assert sum(shows(told, lesson) for lesson in wide) == 3
    assert not chat.read("shop/calc.py")


def test_a_file_that_is_edited_unread_brings_its_lessons_before_the_edit(repo):
    lesson = taught(repo, "Totals are in cents.", paths=["shop/**"])
    chat = Chat(repo)
    chat.start()
    new = {"file_path": str(repo.path / "shop/new.py"), "content": ""}
    assert shows(chat.hook("PreToolUse", tool_name="Write", tool_input=new), lesson)
    assert not chat.write("shop/new.py", "")


@pytest.mark.parametrize(
    "command",
    [
        "echo 'y = float(2)' >> \"shop/calc.py\"",
        "python -c \"open('shop/new file.py', 'a').write('y = float(2)')\"",
        "echo 'y = float(2)' >> shop/calc.py && git add shop",
        "echo 'y = float(2)' >> shop/calc.py && git commit -qam Work",
    ],
)
def test_git_says_what_a_command_edited(repo, command):
    lesson = taught(repo, "Convert amounts with to_money.", on_code=[r"\bfloat\("])
    repo.write({"shop/theirs.py": "z = float(3)\n"})
    chat = Chat(repo)
    assert not chat.run("echo 'z = float(4)' > /dev/null")
    told = chat.run(command)
    assert shows(told, lesson) and "float(2)" in told


def test_what_a_merge_brings_is_no_edit(repo):
    taught(repo, "Money is never float.", forbid=[r"\bfloat\("])
    repo.branch("theirs")
    repo.commit({"shop/theirs.py": "z = float(3)\n"})
    repo.switch("main")
    chat = Chat(repo)
    assert not chat.run("git merge -q theirs") + chat.stop()


@pytest.mark.parametrize(
    "prose", ["cat <<'EOF'\nWhy true upgrade is slow.\nEOF", "git commit -q --allow-empty -m 'Explain true upgrade'"]
)
def test_words_about_a_command_do_not_use_up_its_lesson(repo, prose):
    lesson = taught(repo, "Take a backup first.", on_command=["true upgrade"])
    chat = Chat(repo)
    assert not chat.run(prose)
    assert shows(chat.run("true upgrade"), lesson)


def test_an_error_cue_matches_coloured_output(repo):
    lesson = taught(repo, "Run make schema.", on_error=["^error TS2307: Cannot"])
    chat = Chat(repo)
    chat.start()
    error = "Exit code 1\n\x1b[91merror\x1b[0m TS2307: Cannot find it"
    assert shows(chat.hook("PostToolUseFailure", tool_name="Bash", tool_input={"command": "tsc"}, error=error), lesson)


def test_an_error_without_a_cue_brings_nothing(repo):
    taught(repo, "Type this command to preview the handbook, if it is not found.")
    assert not Chat(repo).run("no-such-program")


def test_a_nested_rule_is_left_out_only_where_the_client_has_surely_loaded_it(repo):
    repo.commit({"shop/CLAUDE.md": "- Amounts in this folder are whole cents.\n"})
    repo.memory.import_files()
    reader = Chat(repo, "reads")
    assert not reader.read("shop/calc.py") + reader.write("shop/other.py", "")
    assert "whole cents" in Chat(repo, "writes").write("shop/new.py", "")
    assert "whole cents" in Chat(repo, "prints").run("cat shop/calc.py")


def test_a_lesson_that_arrives_after_quiet_hooks_is_still_met(repo):
    chat = Chat(repo)
    assert not any(chat.run("echo migrate") for _ in range(2))
    lesson = repo.memory.add("The ledger is migrated by hand.", on_command=["migrate"]).id
    assert shows(chat.run("echo migrate"), lesson)


def test_neither_a_list_of_files_nor_a_products_name_is_a_cue(repo):
    taught(repo, "See shop/calc.py, shop/tax.py, shop/cart.py and docs/shop.md.")
    taught(repo, "Sign what goes to GitHub with `sign_body`.")
    plain = taught(repo, "Never cache a PriceList.")
    chat = Chat(repo)
    assert not chat.read("shop/calc.py")
    assert not chat.append("shop/calc.py", "host = 'GitHub'")
    assert shows(chat.append("shop/calc.py", "prices = PriceList()"), plain)


def test_a_rare_name_brings_its_lesson_and_a_common_one_or_a_package_does_not(project):
    repo = project({f"shop/part{n}.py": "from shop import log_line\n" for n in range(9)})
    without_room(repo)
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


@pytest.mark.parametrize(
    ("command", "is_shown"),
    [
        ("sed -n 1,9p shop/probe.py; python -V", False),
        ("python -V && git grep refused | head", False),
        ("python shop/probe.py 2>&1 | tail -5", True),
        ("cat shop/calc.py; python shop/probe.py; exit 1", True),
    ],
)
def test_source_code_that_names_an_error_is_not_that_error(repo, command, is_shown):
    lesson = taught(repo, "Start the database first.", on_error=["connection refused"])
    repo.commit({"shop/probe.py": "print('connection refused')\n"})
    assert shows(Chat(repo).run(command), lesson) == is_shown


def test_a_cue_is_found_at_the_start_of_five_megabytes(repo):
    lesson = taught(repo, "Start the database first.", on_error=["connection refused"])
    assert shows(
        Chat(repo).run("python -c \"print('connection', 'refused'); print('line of output\\n' * 350000)\""), lesson
    )


def test_a_clients_notification_is_no_prompt(repo):
    assert not Chat(repo).prompt(f"<task-notification>\n<summary>{QUERY}</summary>\n</task-notification>")


@pytest.mark.parametrize("form", ["{log}\n\n{ask}", "```\n{log}\n```\n{ask}", "{ask}\n{log}"])
def test_a_question_beside_a_pasted_log_is_found(repo, form):
    log = "\n".join(f"2026-01-05T10:{n}:07Z INFO worker-3 GET /items/a{n}f9c took={n}1ms" for n in range(10, 50))
    assert LESSON in Chat(repo).prompt(form.format(log=log, ask="Why does billing round money wrongly?"))
