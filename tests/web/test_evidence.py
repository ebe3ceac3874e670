"""The evidence behind a figure can be reached, on the dashboard, in the exported page and on the command line."""

import pytest
from playwright.sync_api import expect

from tests.agents.chat import Chat, taught
from tests.repo import ADD, BAD, GOOD, QUERY, SHOP, Repo
from tests.web.test_truth import card

pytestmark = pytest.mark.slow

expect.set_options(timeout=20_000)
HOME = "https://code.example/shop/shop"


def test_a_catch_by_the_hooks_names_its_file_and_line(visit, repo):
    taught(repo, "Never print in the shop.", forbid=[r"print\("])
    repo.branch("quiet")
    chat = Chat(repo)
    chat.append("shop/calc.py", "print(1)")
    chat.write("shop/calc.py", f"{GOOD}# Quiet.\n")
    repo.commit()
    assert "caught at shop/calc.py:7" in repo.cli("task", "evaluate").stdout
    assert "caught at shop/calc.py:7" in repo.cli("impact").stdout
    main = visit(repo.path, "impact")
    expect(main.locator(".deeds li")).to_contain_text("It had a finding at shop/calc.py:7 in quiet")
    main.get_by_role("link", name="quiet").click()
    expect(card(main, "Lessons")).to_contain_text("Finding at shop/calc.py:7")


def test_tasks_are_filtered_by_outcome_and_found_by_ticket(page, visit, demo, tmp_path):
    repo = Repo(demo)
    taught(repo, "Never shout in the changelog.", forbid=["LOUD"])
    repo.branch("shout")
    repo.task({"CHANGES.md": "LOUD\n"}, "shout in the changelog")
    repo.cli("export", "--html", tmp_path / "page.html")
    exported = (tmp_path / "page.html").as_uri()
    for show in (lambda: visit(demo, "tasks"), lambda: page.goto(f"{exported}#/tasks")):
        show()
        titles = page.locator(".rows .title")
        for outcome in ("caught", "overruled", "broke", "fixed"):
            tickets = repo.json("task", "list", "--outcome", outcome)["tickets"]
            page.get_by_label("Outcome").select_option(outcome)
            expect(titles).to_have_text([ticket["task"] for ticket in reversed(tickets)])
            assert 0 < len(tickets) < 5
        page.get_by_label("Outcome").select_option("any")
        page.get_by_role("searchbox").fill(tickets[0]["id"][:8])
        expect(titles).to_have_text([tickets[0]["task"]])
    page.goto(f"{exported}#/tasks/{tickets[0]['id']}")
    expect(page.locator("h1")).to_have_text(tickets[0]["task"])


def test_an_unsettled_attempt_names_its_broken_cases(visit, repo):
    (ticket,) = repo.task({"shop/calc.py": BAD}, settle=False).tickets
    expect(card(visit(repo.path, f"tasks/{ticket}"), "Broke").locator("li")).to_have_text([ADD])
    assert f"broke {ADD}" in " ".join(repo.cli("task", "show", ticket).stdout.split())


def test_tasks_on_the_default_branch_have_names_that_tell_them_apart(visit, repo):
    tickets = []
    for number, subject in enumerate(("Explain sums", "Tidy", "Tidy")):
        tickets.append(repo.memory.query(QUERY).ticket[:8])
        repo.commit({"shop/calc.py": f"{GOOD}# {number}\n"}, subject)
        repo.memory.evaluate()
        repo.commit(message="Settle")
    names = [f"main: Tidy (ticket {tickets[2]})", f"main: Tidy (ticket {tickets[1]})", "main: Explain sums"]
    expect(visit(repo.path, "tasks").locator(".rows .title")).to_have_text(names)
    assert [cost["name"] for cost in repo.json("impact")["costs"]] == names
    assert all(name in repo.cli("task", "list", "--all").stdout for name in names)


def test_a_link_to_a_test_has_the_projects_folder_and_the_evaluations_root(page, visit, tmp_path):
    top = Repo.bare_project(tmp_path / "top", {f"apps/web/server/{name}": text for name, text in SHOP.items()})
    top.git("remote", "add", "origin", HOME)
    repo = Repo(top.path / "apps/web")
    repo.cli("init", "--store", repo.path)
    repo.configure(evaluation={"root": "server"})
    taught(repo, "Round money with Decimal in the billing code.")
    task = repo.task({"server/shop/calc.py": BAD})
    repo.configure(evaluation={"root": "."})
    repo.cli("export", "--out", tmp_path / "export.json")
    repo.cli("export", "--html", tmp_path / "page.html")
    address = f"{HOME}/blob/{task.base}/apps/web/server/tests/test_calc.py"
    for target in (repo.path, tmp_path / "export.json"):
        expect(visit(target, f"tasks/{task.settlement}").get_by_role("link", name=ADD)).to_have_attribute(
            "href", address
        )
    page.goto(f"{(tmp_path / 'page.html').as_uri()}#/tasks/{task.settlement}")
    expect(page.get_by_role("link", name=ADD)).to_have_attribute("href", address)


def test_a_task_says_that_a_break_outside_a_lessons_paths_is_not_its_blame(visit, repo):
    taught(repo, "Write the billing manual's money in cents.", paths=["docs"])
    task = repo.task({"shop/calc.py": BAD, "docs/money.md": "Cents.\n"}, "billing manual money cents")
    row = card(visit(repo.path, f"tasks/{task.settlement}"), "Lessons").locator("li", has_text="in cents")
    expect(row).to_contain_text("not blamed for what a file outside its paths broke")
    assert "broke outside its paths" in repo.cli("task", "show", task.settlement).stdout


def test_a_tick_shows_the_changes_on_which_it_settled_checks(page, visit, repo, tmp_path):
    repo.git("remote", "add", "origin", HOME)
    printing = taught(repo, "Never print in the shop.", forbid=[r"print\("])
    taught(repo, "Never sleep in the shop.", forbid=[r"sleep\("])
    repo.branch("nap")
    repo.commit({"shop/nap.py": "sleep(1)\n"}, date="2025-01-01")
    repo.git("commit", "--amend", "--no-edit", "--date=1 day ago")
    repo.commit({"shop/nap.py": "wait(1)\n"})
    repo.switch("main")
    repo.git("merge", "--no-ff", "nap", "-m", "Merge pull request #7 from shop/nap")
    merge = repo.git("rev-parse", "HEAD")
    loud = [repo.commit({f"shop/loud{number}.py": "print(1)\n"}) for number in range(4)]
    repo.git("config", "remote.origin.url", str(tmp_path / "nowhere"))
    repo.memory.tick()
    repo.git("config", "remote.origin.url", HOME)

    (tick,) = repo.json("ticks")["ticks"]
    assert "Settled checks on 5 accepted changes: 5 kept, 1 caught, 4 overruled." in tick["summary"]
    said = " ".join(repo.cli("ticks").stdout.split())
    assert f"In {merge[:8]} (#7)," in said and "caught a mistake at shop/nap.py:1" in said
    assert f"Removed {printing[:8]}: accepted changes kept overruling it." in said
    expect(visit(repo.path, "ticks").locator(".badge")).to_have_text(["1 removed"])
    main = visit(repo.path, f"ticks/{tick['id']}")
    expect(card(main, "What it did")).to_contain_text(tick["summary"])
    expect(card(main, "What it did").locator("li")).to_contain_text("Accepted changes kept overruling it.")
    links = {"#7": "pull/7", merge[:8]: f"commit/{merge}", "shop/loud0.py:1": f"blob/{loud[0]}/shop/loud0.py#L1"}
    for name, address in links.items():
        expect(main.get_by_role("link", name=name)).to_have_attribute("href", f"{HOME}/{address}")

    main = visit(repo.path, "impact")
    expect(main.get_by_role("link", name="Mistakes caught")).to_contain_text("14 more overruled")
    expect(main.locator(".deeds li")).to_contain_text(
        f"at shop/nap.py:1, which was mended before the change was accepted as #7, {merge[:8]}."
    )
    assert f"caught at shop/nap.py:1 {merge[:8]} #7" in " ".join(repo.cli("impact").stdout.split())
