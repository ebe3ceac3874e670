"""Git's hooks put the ticket into the commit that holds its work, and into no other."""

import os
import subprocess
import sys
import threading
import time

import pytest

from darwin_memo.agents import git_hooks
from darwin_memo.store.folder import Store
from tests.agents.chat import Chat, call, hear, taught, without_room
from tests.repo import BAD, GOOD, QUERY


@pytest.fixture
def chat(repo):
    repo.about_the_shop = taught(repo, "Totals are in cents.", paths=["shop/**"])
    repo.about_the_docs = taught(repo, "Headings are in sentence case.", paths=["docs/**"])
    repo.cli("hook", "install")
    repo.branch("work")
    chat = Chat(repo)
    chat.start()
    return chat


def ours(repo, branch="HEAD"):
    """Our files that a branch has gained."""
    return repo.git("diff", "--name-only", f"main...{branch}", "--", ".darwin-memo").split()


def test_a_chat_leaves_nothing_of_ours_until_its_work_is_committed(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    for command in ("git log --grep commit", "git commit --dry-run", "git commit -m Nothing"):
        chat.run(command)
    assert not chat.stop()
    assert repo.git("status", "--porcelain") == "M shop/calc.py"
    assert repo.git("rev-parse", "HEAD") == repo.git("rev-parse", "main")


@pytest.mark.parametrize("how", ["-a", "shop/calc.py", "--no-verify -a", "--no-verify shop/calc.py"])
def test_the_ticket_is_in_the_commit_however_a_person_makes_it(repo, chat, how):
    chat.append("shop/calc.py", "x = 1")
    chat.hook("SessionEnd")
    repo.git("commit", "-m", "Work\n\n# Not a comment", *how.split())
    (ticket,) = repo.memory.tickets()
    assert (ticket.base, set(ticket.lessons)) == (repo.git("rev-parse", "main"), {repo.lesson, repo.about_the_shop})
    assert (len(ours(repo)), repo.git("status", "--porcelain")) == (1, "")
    assert repo.git("log", "--format=%B", "main..") == "Work\n\n# Not a comment"


def test_what_else_is_staged_stays_out_of_a_commit_that_skipped_the_hook(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    repo.write({"later.txt": ""})
    repo.git("add", "later.txt")
    repo.git("commit", "--no-verify", "-m", "Work", "shop/calc.py")
    assert (len(ours(repo)), repo.git("status", "--porcelain")) == (1, "A  later.txt")


ANOTHER_COMMIT = "env -u GIT_INDEX_FILE git -c core.hooksPath=/dev/null commit -qm Theirs theirs.txt"


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("moment", ["while Python starts", "while the commit is amended"])
def test_another_agents_commit_in_the_meantime_stays_whole_and_the_ticket_waits(repo, chat, moment):
    chat.append("shop/calc.py", "x = 1")
    repo.write({"theirs.txt": ""})
    repo.git("add", "theirs.txt")
    hooks = repo.path / ".git/hooks"
    if moment == "while Python starts":
        write_script(hooks / "slow-start", f'{ANOTHER_COMMIT}; exec "$@"')
        script = (hooks / "post-commit").read_text()
        (hooks / "post-commit").write_text(script.replace(sys.executable, f"{hooks}/slow-start {sys.executable}"))
    else:  # Git runs this hook when we fill our temporary index.
        write_script(
            hooks / "post-index-change", f'case "$GIT_INDEX_FILE" in ""|*.git/*) ;; *) {ANOTHER_COMMIT};; esac'
        )
    repo.git("commit", "--no-verify", "-m", "Work", "shop/calc.py")
    assert repo.git("log", "--format=%s", "--name-only", "main..").split() == [
        "Theirs",
        "theirs.txt",
        "Work",
        "shop/calc.py",
    ]
    assert repo.git("status", "--porcelain").startswith("A  .darwin-memo/events/")


def test_the_hook_waits_for_another_agents_lock_on_the_index(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    repo.git("-c", "core.hooksPath=/dev/null", "commit", "-am", "Work")
    lock = repo.path / ".git/index.lock"
    lock.touch()
    threading.Timer(1, lock.unlink).start()
    assert git_hooks.after_commit(Store(repo.store)) == ours(repo) != []
    assert repo.git("status", "--porcelain") == ""


def test_a_ticket_that_is_staged_for_another_agent_still_takes_in_this_ones_lessons(repo, chat):
    repo.switch("main")
    chat.append("shop/calc.py", "x = 1")
    repo.git("add", "shop")
    repo.cli("hook", "pre-commit")
    other = Chat(repo, "two")
    other.start()
    other.write("docs/help.md", "Help.")
    repo.commit()
    (ticket,) = repo.memory.tickets()
    assert {repo.about_the_shop, repo.about_the_docs} <= set(ticket.lessons)
    assert repo.git("status", "--porcelain") == ""


def test_an_amended_commit_keeps_its_author_its_date_and_its_encoding(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    details = ("--author=Ann <ann@example.invalid>", "--date=2020-02-02T10:00:00+0530", "--message=Caf\udce9")
    repo.git("-c", "i18n.commitEncoding=ISO-8859-1", "commit", "--quiet", "--no-verify", "--all", *details)
    assert ours(repo)
    assert repo.git("log", "-1", "--format=%an %aI %e %s") == "Ann 2020-02-02T10:00:00+05:30 ISO-8859-1 Café"


def test_an_amended_commit_is_signed_again(repo, chat, tmp_path):
    write_script(tmp_path / "sign", "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo signature")
    repo.git("config", "gpg.program", tmp_path / "sign")
    chat.append("shop/calc.py", "x = 1")
    repo.git("commit", "--no-verify", "--gpg-sign", "-am", "Work")
    assert ours(repo) and "gpgsig signature" in repo.git("cat-file", "commit", "HEAD")


def test_one_command_may_both_edit_and_commit(repo, chat):
    chat.run("echo 'x = 1' >> shop/calc.py && git commit -qam Work")
    assert len(ours(repo)) == 1


def test_a_commit_in_which_no_agent_took_part_gets_no_ticket(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    repo.write({"NOTES.md": ""})
    repo.git("add", "NOTES.md")
    repo.git("commit", "-m", "Notes")
    assert not ours(repo)


@pytest.mark.parametrize("by_command", [False, True])
def test_an_edit_that_was_discarded_gives_no_ticket_to_a_later_change_of_its_file(repo, chat, by_command):
    if by_command:
        chat.run("echo 'total = price + tax' >> shop/calc.py")
    else:
        chat.append("shop/calc.py", "total = price + tax")
    repo.git("checkout", ".")
    repo.commit({"shop/calc.py": f"{GOOD}greeting = 'Hello'\n"})
    assert not ours(repo)


def test_an_edit_that_a_person_has_reformatted_and_corrected_still_gives_the_ticket(repo, chat):
    chat.append("shop/calc.py", "total = round(price + tax, 3)")
    repo.commit({"shop/calc.py": f"{GOOD}total = round(\n    price + tax,\n    2,\n)\n"})
    assert len(ours(repo)) == 1


def test_an_edit_in_a_file_that_a_person_then_renames_still_gives_the_ticket(repo, chat):
    chat.append("shop/calc.py", "total = price + tax")
    repo.git("mv", "shop/calc.py", "shop/sums.py")
    repo.commit()
    assert len(ours(repo)) == 1


def test_edits_that_are_split_over_two_branches_give_each_a_ticket(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    chat.write("docs/index.md", "# Sums\n")
    repo.git("commit", "-m", "Code", "shop/calc.py")
    repo.branch("docs", "main")
    repo.commit()
    (ticket,) = repo.memory.tickets()
    assert (ticket.task, set(ticket.lessons)) == ("docs", {repo.lesson, repo.about_the_docs})
    assert len(ours(repo, "work")) == len(ours(repo, "docs")) == 1


def test_edits_that_are_split_over_two_commits_of_a_branch_share_one_ticket(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    chat.write("docs/index.md", "# Sums\n")
    repo.git("commit", "-m", "Code", "shop/calc.py")
    repo.commit()
    assert len(ours(repo)) == 1


def test_a_branch_gains_one_file_and_each_lesson_counts_whose_paths_any_commit_touched(repo, chat):
    chat.write("shop/calc.py", BAD)
    repo.commit()
    second = Chat(repo, "two")
    second.write("docs/index.md", "# Sums\n")
    repo.commit()
    assert len(ours(repo)) == 1
    shares = {lesson.id: lesson.share for lesson in repo.memory.evaluate().lessons}
    assert shares == {repo.about_the_shop: 0.25, repo.about_the_docs: 0.25}
    assert repo.energy() == 1


def test_a_query_and_the_brief_share_one_file_and_the_querys_lesson_leads(repo, chat):
    call(repo, "memory_query", query=QUERY)
    chat.append("shop/calc.py", "x = 1")
    repo.git("commit", "-am", "Work")
    assert len(ours(repo)) == 1
    assert repo.memory.tickets()[0].shares == {repo.lesson: 1, repo.about_the_shop: 0.25}


def test_lessons_follow_uncommitted_work_to_a_new_branch_and_through_a_rebase(repo):
    without_room(repo)
    repo.cli("hook", "install")
    chat = Chat(repo)
    chat.prompt(QUERY)
    chat.append("shop/calc.py", "x = 1")
    repo.branch("fresh")
    repo.git("commit", "-am", "Work")
    repo.switch("main")
    repo.commit({"shop/other.py": ""})
    repo.git("rebase", "main", "fresh")
    assert [(ticket.task, ticket.lessons) for ticket in repo.memory.tickets()] == [("fresh", (repo.lesson,))]
    assert len(ours(repo)) == 1


@pytest.mark.parametrize("options", ["", "--no-verify"])
def test_a_ticket_stays_with_stashed_work_even_if_the_hotfix_adds_everything(repo, chat, options):
    ticket = repo.memory.query(QUERY).ticket
    chat.append("shop/calc.py", "x = 1")
    chat.run("git stash -q; git switch -qc hotfix main")
    repo.write({"shop/hotfix.py": ""})
    repo.git("add", "-A")
    repo.git("commit", "-m", "Hotfix", *options.split())
    assert not ours(repo, "hotfix")
    assert "no pending ticket" in repo.cli("task", "evaluate", code=1).stderr
    chat.run("git switch -q work; git stash pop -q; git commit -qam Work")
    assert [ticket in path for path in ours(repo, "work")] == [True]


def test_a_stacked_branch_gets_a_ticket_of_its_own(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    repo.commit()
    repo.branch("stacked")
    chat.append("shop/calc.py", "y = 1")
    repo.commit()
    assert [ticket.task for ticket in repo.memory.tickets()] == ["work", "stacked"]


@pytest.mark.parametrize("how", ["-am", "-m"])
def test_a_refused_commit_loses_no_lesson(repo, chat, how):
    chat.append("shop/calc.py", "x = 1")
    saved = repo.memory.add("Refunds need an idempotency key.", origin="agent").id
    refusal = repo.path / ".git/hooks/commit-msg"
    refusal.write_text("#!/bin/sh\nexit 1\n")
    refusal.chmod(0o755)
    repo.git("add", "shop")
    repo.git("commit", how, "Work", check=False)
    repo.git("reset", "--hard")
    assert repo.memory.why(saved).status == "active"


def test_what_an_agent_saved_or_disputed_goes_into_its_commit_and_stays_on_its_branch(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    call(repo, "memory_add", text="Refunds need an idempotency key.")
    call(repo, "memory_feedback", disputed=[repo.lesson])
    assert len(chat.commit()) == 3
    repo.switch("main")
    assert len(repo.memory.list()) == 3
    assert not repo.git("status", "--porcelain")


def test_without_gits_hooks_evaluating_still_finds_the_work(repo):
    lesson = taught(repo, "Totals are in cents.", paths=["shop/**"])
    repo.branch("work")
    Chat(repo).append("shop/calc.py", "x = 1")
    repo.commit()
    assert repo.memory.evaluate().standings == {lesson: "served"}


def test_a_stash_that_is_applied_on_another_branch_brings_its_ticket(repo, chat):
    chat.append("shop/calc.py", "x = 1")
    chat.run("git stash -q; git switch -qc other main; git stash apply -q")
    repo.git("commit", "-am", "Work")
    assert len(ours(repo)) == 1


@pytest.mark.parametrize("is_given_up", [True, False])
def test_the_ticket_of_a_refused_commit_follows_only_its_work_to_another_branch(repo, chat, is_given_up):
    chat.append("shop/calc.py", "x = 1")
    repo.git("commit", "-a", check=False, GIT_EDITOR="false")
    assert repo.memory.tickets()
    repo.branch("other")
    if is_given_up:
        repo.git("reset", "--hard")
        repo.write({"NOTES.md": ""})
    repo.commit()
    assert len(ours(repo)) == (0 if is_given_up else 1)


def run_in_gemini(repo, command):
    """Its shell switches git's hooks off."""
    call = {"session_id": "gemini", "cwd": str(repo.path), "tool_name": "run_shell_command"}
    call["tool_input"] = {"command": command}
    hear("SessionStart", call | {"source": "resume"}, "gemini")
    time.sleep(0.011)  # A step of the file system's clock.
    hear("PreToolUse", call, "gemini")
    without_hooks = {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_1": "core.hooksPath", "GIT_CONFIG_VALUE_1": ""}
    subprocess.run(["sh", "-c", command], cwd=repo.path, env=os.environ | without_hooks, check=True)
    hear("PostToolUse", call | {"tool_response": {"llmContent": "Output: (empty)"}}, "gemini")


def test_a_client_that_switches_gits_hooks_off_gets_the_ticket_after_the_command(repo, chat):
    run_in_gemini(repo, "echo 'x = 1' >> shop/calc.py; git commit -qam One; git commit -q --allow-empty -m Two")
    assert (len(ours(repo)), repo.git("status", "--porcelain")) == (1, "")
    assert repo.git("log", "--format=%s", "main..") == "Two\nOne"


@pytest.mark.parametrize("sharing", ["git tag v1", "git push -q ../elsewhere work"])
def test_there_a_commit_that_others_may_have_is_not_amended(repo, chat, sharing):
    repo.git("init", "-q", "--bare", "../elsewhere")
    run_in_gemini(repo, f"echo 'x = 1' >> shop/calc.py; git commit -qam Work; {sharing}")
    assert not ours(repo)
    run_in_gemini(repo, "echo 'x = 1' >> shop/__init__.py; git commit -qam More")
    assert len(ours(repo)) == 1


def test_nor_is_a_commit_that_was_there_before_the_command(repo, chat):
    run_in_gemini(repo, "true")
    head = repo.commit({"NOTES.md": ""})
    repo.memory.query(QUERY)
    call = {"session_id": "gemini", "cwd": str(repo.path), "tool_name": "run_shell_command"}
    for event in ("PreToolUse", "PostToolUse"):
        hear(event, call | {"tool_input": {"command": "ls"}}, "gemini")
    assert repo.git("rev-parse", "HEAD") == head
