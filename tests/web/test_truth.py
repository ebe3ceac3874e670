"""A screen says only what is true."""

import json
import shlex
import sys

import pytest
from playwright.sync_api import expect

from darwin_memo.ledger.wording import day
from darwin_memo.store.transaction import now
from tests.agents.chat import taught
from tests.aging import as_first_released, backdate, clock_at, rewrite
from tests.optional.anchor.conftest import anchor, node, store
from tests.optional.trials.test_trial import AGENT, history
from tests.repo import ADD, BAD, DOUBLE, GOOD, QUERY, TESTS, Repo

pytestmark = pytest.mark.slow

__all__ = ["anchor", "node", "store"]
expect.set_options(timeout=20_000)


def card(main, title):
    return main.locator(".card").filter(has=main.page.get_by_role("heading", name=title, exact=True))


def test_an_evaluated_task_says_so_and_a_repaired_case_is_not_listed_as_broken(visit, repo):
    ticket = repo.memory.query(QUERY).ticket
    main = visit(repo.path, f"tasks/{ticket}")
    expect(main.locator(".verdict")).to_contain_text("It is not settled yet.")
    head = repo.commit({"shop/calc.py": BAD.replace("2 * a", "3 * a")})
    repo.cli("task", "evaluate", "--no-settle")
    expect(main.locator(".verdict")).to_contain_text(f"at {head[:8]}: it broke 2 cases. It is not settled")
    assert (repo.path / main.locator(".verdict code").inner_text().split()[-1] / "report.json").is_file()
    repo.commit({"shop/calc.py": BAD})
    said = " ".join(repo.cli("task", "evaluate").stdout.split())
    assert f"broke {ADD} repaired {DOUBLE}" in said
    expect(card(main, "Broke").locator("li")).to_have_text([ADD])
    expect(card(main, "Repaired").locator("li")).to_have_text([DOUBLE])
    expect(main.locator(".verdict")).to_contain_text("it broke 2 cases. A later attempt repaired 1 of those")
    assert "repaired 1 in a later attempt" in repo.memory.why(repo.lesson).history[-1].reason

    as_first_released(repo)
    expect(card(main, "Broke")).to_contain_text("failed in one of the attempts")
    expect(card(main, "Evidence")).to_contain_text("Tokens servednot recorded")


def test_a_task_shows_the_change_that_its_lesson_really_had(visit, demo):
    memory = Repo(demo).memory
    lesson = next(each for each in memory.list(all=True) if each.text.startswith("Use float"))
    first, second, third = (step for step in memory.why(lesson.id).history if step.cause == "settled")
    for step in (first, second):
        expect(visit(demo, f"tasks/{step.record}").locator(".loss")).to_have_text(f"−{-step.change:.2f}")
    main = visit(demo, f"tasks/{third.record}")
    expect(main).to_contain_text("it had no more to lose")
    assert (third.change, main.locator(".loss").count()) == (0, 0)


def test_a_trial_shows_as_of_its_day_in_an_export_and_on_a_small_phone(page, visit, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    repo = history(tmp_path / "shop", 1)
    repo.memory.trial(shlex.join([sys.executable, str(tmp_path / "agent.py"), str(tmp_path / "seen")]) + " {prompt}")
    (study,) = repo.json("report", "--as-of", "today")["studies"]
    repo.cli("export", "--out", export := tmp_path / "export.json")
    assert "agent.py" not in export.read_text()
    page.set_viewport_size({"width": 320, "height": 640})
    for target, path in ((repo.path, f"report?as_of={now()[:10]}"), (export, "report")):
        main = visit(target, path)
        expect(main.locator(".verdict")).to_have_text(study["comparison"]["summary"])
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
    for arm, shown in zip(study["comparison"]["arms"], main.locator(".facts").all(), strict=False):
        expect(shown).to_contain_text(f"Success{arm['success']['value']:.0%}")
        expect(shown).to_contain_text(f"Tokens served{arm['served']:.0f}Tokens used{arm['tokens']:.0f}")
    expect(visit(repo.path, "report?as_of=2020-01-01")).to_contain_text("Nothing had been measured by that day.")

    older = tmp_path / "older.json"
    older.write_text(json.dumps({key: each for key, each in json.loads(export.read_text()).items() if key != "trials"}))
    expect(visit(older, "report")).to_contain_text("a release that left trials out")


def test_an_old_export_counts_the_days_before_it_was_made(visit, repo, tmp_path):
    backdate(repo, "2025-03-01")
    export = repo.json("export") | {"exported": "2025-03-10T12:00:00Z"}
    (tmp_path / "export.json").write_text(json.dumps(export))
    main = visit(tmp_path / "export.json")
    expect(main).to_contain_text("9 Feb 2025 to 10 Mar 2025")
    expect(main.get_by_role("link", name="Lessons learned").locator("strong")).to_have_text("1")


def test_todays_figures_go_while_a_past_day_loads(page, visit, repo):
    main, held = visit(repo.path), []
    page.route("**/api/overview?as_of=*", lambda route: held.append(route))
    with page.expect_request("**/api/overview?as_of=*"):
        page.get_by_label("As of").fill("2020-01-01")
    expect(main).to_contain_text("The store as it was")
    expect(main.locator(".loading")).to_be_visible()
    assert "active lesson" not in main.inner_text()
    held[0].continue_()
    expect(main.locator("h1")).to_have_text("The store had no lessons then")


def test_a_tick_that_catches_up_has_one_date_everywhere(visit, repo):
    lesson = repo.memory.add("The sale is on.", kind="event").id
    repo.commit({"a.txt": "1"}, date="2025-01-01")
    repo.commit({"a.txt": "2"}, date="2025-01-02")
    assert repo.memory.tick(if_due=True).ticks == 2
    main = visit(repo.path, f"lessons/{lesson}")
    ran = main.locator(".steps time").first.inner_text()
    assert day(now()) in repo.memory.why(lesson).reason
    expect(visit(repo.path, "ticks").locator(".what p").first).to_contain_text(
        f"{ran} · It caught up for 2 January 2025."
    )
    expect(visit(repo.path).locator(".span").first).to_contain_text(f"Tick 2, {ran}")


def test_a_followed_rename_is_not_flagged_and_a_lost_file_is(visit, repo):
    for path in ("shop/calc.py", "pyproject.toml"):
        repo.memory.add(f"Keep floats out of {path}.", paths=[path])
    repo.git("mv", "shop/calc.py", "shop/sums.py")
    repo.commit({"pyproject.toml": None})
    repo.memory.tick()
    expect(visit(repo.path, "ticks").locator(".badge")).to_have_text(["1 flagged", "1 followed a moved file"])
    (tick,) = repo.json("ticks")["ticks"]
    assert ["calc" in tick[sort][0]["text"] for sort in ("moved", "flagged")] == [True, False]


def test_forgetting_leaves_what_past_ticks_did(visit, demo):
    repo = Repo(demo)
    before = visit(demo, "ticks").inner_text()
    assert all(deed in before for deed in ("1 removed", "1 merged", "2 flagged", "1 proposed"))
    for words in ("Staging", "migrations", "Always retry", "Changes to"):
        repo.memory.forget(next(each.id for each in repo.memory.list(all=True) if words in each.text))
    assert visit(demo, "ticks").inner_text() == before


def test_a_tick_that_did_not_record_its_upkeep_says_what_forgetting_took_from_it(repo):
    other = repo.memory.add("The sale is on.", kind="state").id
    repo.memory.tick()
    (recorded,) = repo.json("ticks")["ticks"]
    as_first_released(repo)
    assert repo.json("ticks")["ticks"] == [recorded]
    repo.memory.forget(other)
    assert "to 1 lesson. Any that were forgotten since are left out." in repo.cli("ticks").stdout


def test_the_pending_count_opens_as_many_tasks(page, visit, demo, tmp_path):
    repo = Repo(demo)
    repo.memory.query("Run the migrations for a new database", task="notes")
    repo.cli("export", "--html", tmp_path / "page.html")
    for show in (lambda: visit(demo), lambda: page.goto((tmp_path / "page.html").as_uri())):
        show()
        page.get_by_role("link", name="2 pending tickets").click()
        expect(page.locator(".rows .title")).to_have_text(["notes", "vendor-sdk"])


def test_two_branches_ticks_with_one_number_are_explained(page, visit, repo):
    for branch in ("one", "two"):
        repo.branch(branch, "main")
        repo.memory.tick()
        repo.commit()
    repo.git("merge", "one")
    second, first = repo.json("ticks")["ticks"]
    assert (first["upkeep"], second["upkeep"]) == (pytest.approx(1 - repo.energy(), abs=1e-6), 0)
    main = visit(repo.path, f"ticks/{second['id']}")
    expect(main).to_contain_text(
        "2 branches each ran a tick 1, whose upkeep is charged once. This one charged nothing."
    )
    page.get_by_role("link", name="Another branch's tick 1").click()
    expect(main).to_contain_text("Charged 0.006 energy")


def test_a_record_altered_after_an_anchor_heads_the_overview_and_fails_doctor(visit, repo, anchor):
    repo.memory.pin(repo.lesson)
    anchor()
    main = visit(repo.path)
    assert main.get_by_role("alert").count() == 0
    (path,) = (path for path, content in repo.records().items() if b'"pin"' in content)
    path.write_text(path.read_text().replace('"pin"', '"unpin"'))
    expect(main.locator(".stack > *").first).to_contain_text("1 record was altered after the anchor")
    expect(card(main, "Doctor").locator("li").first).to_contain_text(path.stem)
    path.unlink()
    assert "1 record was dropped after the anchor" in repo.cli("doctor", code=1).stdout


@pytest.mark.parametrize(
    ("cases", "verdict"),
    [
        ({}, "it fixed no case and broke none. 2 cases could"),
        ({"flaky": 1}, "broke none. 1 case was flaky, and not counted."),
        ({"fixed": 2, "broke": 1, "waived": 2}, "it fixed 2 cases and broke 1 case. 2 cases were changed on purpose"),
        ({"reproduced": 1}, "It added 1 case that the base fails."),
    ],
)
def test_a_verdict_is_a_sentence(visit, repo, cases, verdict):
    task = repo.task({"shop/calc.py": f"{GOOD}# Work.\n"}).settlement
    counts = {sort: {"count": number, "ids": [f"{sort}{n}" for n in range(number)]} for sort, number in cases.items()}
    rewrite(repo, lambda record: record["id"] == task and record.update(counts))
    expect(visit(repo.path, f"tasks/{task}").locator(".verdict")).to_contain_text(verdict)
    assert verdict in repo.cli("task", "show", task[:8]).stdout


def test_a_past_day_after_a_forget_raises_no_alarm_and_says_what_it_lacks(visit, repo, anchor):
    with clock_at("2025-03-01"):
        repo.memory.add("Invoices have no gaps.")
        going = repo.memory.add("Invoice B is a sample.").id
        anchor()
    repo.memory.forget(going)
    main = visit(repo.path, "?as_of=2025-03-02")
    expect(main).to_contain_text("1 lesson has been forgotten since.")
    expect(card(main, "The last anchor").locator(".badge")).to_have_text(["0 added", "1 forgotten"])
    assert main.get_by_role("alert").count() == 0


def test_a_past_day_warns_of_damaged_records_and_a_future_day_is_refused(page, visit, repo):
    (repo.store / f"lessons/{repo.lesson}.json").write_text("<<<<<<< ours")
    expect(visit(repo.path, f"?as_of={now()[:10]}")).to_contain_text(f"lessons/{repo.lesson}.json (it holds merge")
    page.get_by_label("As of").fill("2999-01-01")
    expect(page.get_by_role("alert")).to_contain_text("2999-01-01 is in the future.")
    page.close()  # Several requests are refused, and one may still be under way.
    assert all("400" in trouble for trouble in page.troubles)
    page.troubles.clear()
    for command in (["impact"], ["report"], ["search", "money"]):
        assert "is in the future" in repo.cli(*command, "--as-of", "2999-01-01", code=1).stderr


def test_the_one_case_that_is_still_broken_is_named_among_many_repaired(visit, repo):
    cases = "import pytest\nfrom shop.calc import WRONG\n@pytest.mark.parametrize('n', range(100, 230))\n"
    cases += "def test_many(n):\n    assert n not in WRONG\n"
    repo.commit({"tests/test_many.py": cases, "shop/calc.py": f"{GOOD}WRONG = []\n"})
    repo.task({"shop/calc.py": f"{GOOD}WRONG = range(999)\n"}, settle=False)
    task = repo.task({"shop/calc.py": f"{GOOD}WRONG = [229]\n"}).settlement
    main = visit(repo.path, f"tasks/{task}")
    expect(card(main, "Broke").locator("li")).to_have_text(["tests/test_many.py::test_many[229]"])
    expect(card(main, "Repaired").locator("li").last).to_have_text("The report names 29 more.")
    broken = [
        line.split()[1] for line in repo.cli("task", "show", task).stdout.splitlines() if line.startswith("  broke")
    ]
    assert broken == ["tests/test_many.py::test_many[229]"]
    repo.memory.forget(task)
    assert not any(b"test_many[" in content for content in repo.records().values())


def test_a_waiver_leaves_an_old_task_in_its_month_and_at_its_address(page, visit, repo, tmp_path):
    with clock_at("2025-03-01"):
        taught(repo, "Never print in the shop.", forbid=[r"print\("])
        repo.task({"shop/calc.py": f"{GOOD}print(1)\n"}, settle=False)
        first = repo.task({"shop/calc.py": BAD, "tests/test_calc.py": TESTS.replace("== 3", "== -1")})
    assert repo.memory.evaluate(ticket=first.tickets[0], waive=True).amends == first.settlement
    today, then = (repo.json("impact", *options)["figures"] for options in ([], ["--days", 36_500]))
    assert (today["caught"], today["tasks"], today["local_seconds"]) == (0, 0, 0)
    assert then["caught"] == 1
    assert then["local_seconds"] == repo.json("impact", "--as-of", "2025-03-01")["figures"]["local_seconds"] > 0
    repo.cli("export", "--html", tmp_path / "page.html")
    address = f"tasks/{first.settlement}"
    for show in (
        lambda: visit(repo.path, address),
        lambda: page.goto(f"{(tmp_path / 'page.html').as_uri()}#/{address}"),
    ):
        show()
        expect(page.locator(".verdict")).to_contain_text(f"It was waived on {day(now())}")
        expect(page.locator(".facts")).to_contain_text("Date1 Mar 2025")
    assert "1 March 2025" in repo.cli("task", "show", first.settlement).stdout


def test_a_tick_tells_of_the_rules_that_it_followed(visit, repo):
    kept = "- Keep every invoice for ten years in the archive.\n"
    repo.commit({"AGENTS.md": f"{kept}- Never deploy on a Friday.\n"})
    repo.memory.import_files(repo.path / "AGENTS.md")
    repo.commit({"AGENTS.md": f"{kept.replace('ten', 'twelve')}- Write dates as ISO 8601.\n"})
    repo.memory.tick(2)
    second, first = repo.json("ticks")["ticks"]
    assert "1 rule reworded, 1 rule removed, 1 rule added." in first["summary"]
    assert "rule" not in second["summary"]
    expect(visit(repo.path, "ticks").locator(".what p").last).to_contain_text(first["summary"])
    expect(card(visit(repo.path, f"ticks/{first['id']}"), "What it did").locator("li")).to_contain_text(
        ["rule rewordedKeep every invoice for twelve", "rule removedNever deploy", "rule addedWrite dates"]
    )
