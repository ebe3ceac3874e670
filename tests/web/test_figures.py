"""Every figure on a screen equals the command line's for the same store."""

import math
import re

import pytest
from playwright.sync_api import expect

from tests.aging import as_first_released
from tests.optional.anchor.conftest import anchor, node, store
from tests.repo import Repo
from tests.web.test_truth import card

pytestmark = pytest.mark.slow

__all__ = ["anchor", "node", "store"]
expect.set_options(timeout=20_000)


def numbers(text):
    """In their order, whole and decimal, with their signs."""
    found = re.findall(r"(?<![\w.])[−+-]?\d[\d,]*(?:\.\d+)?", text)
    return [float(each.replace(",", "").replace("−", "-")) for each in found]


def shown(locator):
    return [numbers(text) for text in locator.all_inner_texts()]


@pytest.fixture
def shop(demo):
    return Repo(demo)


def test_the_demo_catches_learns_and_meets_an_error_through_the_hooks(played, shop):
    narration = (played / "narration.txt").read_text()
    assert "Shown because it forbids this line of shop/client.py" in narration
    assert "Shown because it is about this error" in narration
    assert "still needs a change to news/**" in narration
    assert "Kept in 9 of 10 changes. Caught 2 drafts; last: #24." in narration
    assert "It is out of energy, but it stays while the brief has room" in narration
    found = shop.json("impact")["figures"]
    assert [found[name] for name in ("caught", "errors", "mended", "by_agents")] == [4, 1, 1, 2]
    removed = [lesson for lesson in shop.memory.list(all=True) if lesson.status == "removed"]
    assert [lesson.kind for lesson in removed] == ["correction", "fact", "state", "decision"]
    assert "Kept in 0 of 10 changes" in removed[0].reason
    assert "room" in removed[-1].reason


def test_the_overview(visit, shop):
    main, stats = visit(shop.path), shop.json("stats")
    printed = [numbers(line) for line in shop.cli("impact").stdout.splitlines()[1:6]]
    assert shown(main.locator(".figures .tile")) == printed
    pairs = (("active", "pinned"), ("removed", "merged"), ("tasks", "regressions"), ("pending",))
    assert shown(main.locator(".holdings a")) == [[stats[name] for name in pair] for pair in pairs]
    lessons, outcomes = (
        [numbers(bar.get_attribute("aria-label"))[-3:] for bar in chart.get_by_role("img").all()]
        for chart in main.locator(".bars").all()
    )
    assert lessons[-1] == [stats["active"], stats["held"], stats["removed"]]
    assert (sum(map(sum, outcomes)), sum(each[2] for each in outcomes)) == (stats["tasks"], stats["regressions"])
    waiting = shop.json("review")["lessons"]
    chips = {" ".join(text.split()[:-1]): numbers(text)[0] for text in main.locator(".chip").all_inner_texts()}
    assert chips["Held"] + chips["Proposed"] == sum(each["status"] == "held" for each in waiting)
    assert chips["Contradicting"] == sum(any(f["kind"] == "contradicts" for f in each["flags"]) for each in waiting)
    expect(main.get_by_role("link", name="Pairs to compare")).to_contain_text(str(len(shop.json("review")["pairs"])))
    expect(main).to_contain_text(shop.json("ticks", "--limit", 1)["ticks"][0]["summary"])


def test_each_figure_opens_by_keyboard_what_adds_up_to_it(page, visit, shop):
    found = shop.json("impact")["figures"]
    wanted = {"Mistakes caught": "caught", "Errors met by a lesson": "errors", "Lessons learned": "learned"}
    for label, name in (wanted | {"Tokens served": "tokens", "CI minutes": "local_seconds"}).items():
        main = visit(shop.path)
        main.get_by_role("link", name=label).focus()
        page.keyboard.press("Enter")
        expect(main.locator("h1")).to_have_text(label)
        amounts = [each for (each,) in shown(main.locator(".amounts strong"))]
        assert (main.locator(".deeds li").count() if label in wanted else sum(amounts)) == found[name] > 0
    assert numbers(main.get_by_role("link", name="CI minutes").inner_text()) == [0, math.ceil(sum(amounts) / 6) / 10]
    visit(shop.path, "impact?show=caught").get_by_role("link", name="log-refusals").click()
    expect(page.locator(".rows li", has_text="Keep tokens")).to_contain_text("had a finding during the work")


def test_costs_that_were_not_recorded_are_not_shown_as_zero(visit, shop):
    as_first_released(shop)
    tiles = visit(shop.path).locator(".figures .cost .tile")
    expect(tiles.locator("strong")).to_have_text(["–", "–"])
    expect(tiles).to_contain_text(["not recorded for 8 tasks"] * 2)
    expect(visit(shop.path, "impact?show=tokens").locator(".amounts strong")).to_have_text(["not recorded"] * 8)


def test_the_lessons(visit, shop):
    listed = sorted(shop.json("list")["lessons"], key=lambda each: -each["energy"])
    figures = [[round(each["energy"], 2), *filter(None, [each["ticks_left"]])] for each in listed]
    assert shown(visit(shop.path, "lessons").locator(".energy")) == figures
    for lesson in (each for each in shop.json("list", "--all")["lessons"] if each["tasks"]):
        why, main = shop.json("why", lesson["id"]), visit(shop.path, f"lessons/{lesson['id']}")
        assert shown(main.locator(".tile"))[0] == [round(why["energy"], 2), why["tasks"]]
        assert shown(main.locator(".steps strong")) == [[round(step["energy"], 2)] for step in why["history"][::-1]]
        changes = [step["change"] for step in why["history"][::-1]]
        assert [sum(each) for each in shown(main.locator(".steps li > span"))] == pytest.approx(changes, abs=0.005)
        expect(main).to_contain_text(f"With this lesson: {why['broke']} of {why['tasks']}")


def test_the_tasks(visit, shop):
    tickets = shop.json("task", "list", "--all")["tickets"]
    expect(visit(shop.path, "tasks").locator(".rows li")).to_have_count(len(tickets))
    for ticket in tickets:
        task, main = shop.json("task", "show", ticket["id"]), visit(shop.path, f"tasks/{ticket['id']}")
        expect(main.locator(".verdict")).to_have_text(task["summary"].replace("`", ""))
        badges = set(main.locator(".badges .badge").all_inner_texts())
        assert badges >= {f"{cases['count']} {sort}" for sort, cases in task["cases"].items() if cases["count"]}
        changes = [[round(each["change"], 2)] for each in task["lessons"] if each["change"]]
        assert shown(main.locator(".gain, .loss")) == changes
        cost = task["cost"]
        expect(main.locator(".facts")).to_contain_text(f"served{cost['tokens']}Evaluation{cost['seconds']['local']} s")


def test_the_audit(page, visit, repo, tmp_path):
    rules = (
        "Call `legacy_total` before each refund.",
        "Always give `round_money` a Decimal.",
        "Never give `round_money` a Decimal.",
        *(f"Be {manner} in reviews." for manner in ("kind", "brief", "exact", "prompt", "fair", "<b>bold</b>")),
    )
    repo.commit({"shop/old.py": "def legacy_total():\n    pass\n"})
    repo.commit({"AGENTS.md": "".join(f"- {rule}\n" for rule in rules)})
    repo.commit({"shop/old.py": None, "shop/money.py": "def round_money():\n    pass\n"})
    found, main = repo.json("audit"), visit(repo.path, "audit")
    stale, met = ([each for each in found["lessons"] if each[field]] for field in ("stale", "met"))
    bare = [each for each in found["lessons"] if not each["cues"]]
    assert stale and met and found["pairs"]
    assert shown(main.locator(".tile")) == [[len(rules), 1], [len(stale)], [len(met), found["commits"]], [len(bare)]]
    assert shown(main.locator(".amount strong")) == [[each["tokens"]] for each in found["clients"]]
    expect(main).to_contain_text(f"AGENTS.md:1 · legacy_total went in {stale[0]['gone'][0]['commit'][:8]}")
    expect(main.locator(".badge").first).to_have_text("seem to contradict")
    main.get_by_role("button", name=f"Show all {len(bare)}").press("Enter")
    expect(main).to_contain_text("Be <b>bold</b> in reviews.")
    assert repo.git("status", "--porcelain") == ""
    repo.cli("export", "--out", tmp_path / "export.json")
    for target, path in ((repo.path, "audit?as_of=2020-01-01"), (tmp_path / "export.json", "audit")):
        expect(visit(target, path)).to_contain_text("An audit needs the repository as it is today")


def test_the_ticks_and_the_report(visit, shop):
    rows = visit(shop.path, "ticks").locator(".rows > li").all()
    for row, tick in zip(rows, shop.json("ticks")["ticks"], strict=True):
        assert numbers(row.locator(".what p").inner_text())[-2:] == [round(tick["upkeep"], 3), tick["payers"]]
        counts = [[len(tick[sort])] for sort in ("removed", "merged", "proposed", "flagged") if tick[sort]]
        assert shown(row.locator(".badge")) == counts
        shares = []
        if replay := tick["replay"]:
            shares.append([replay["batch"], replay["episodes"], replay["cap"] * 100, round(replay["sharp"] * 100)])
        assert shown(row.locator(".replay")) == shares
    report, main = shop.json("report"), visit(shop.path, "report")
    expect(main.locator(".chip")).to_have_text([f"{name} {times}" for name, times in report["standings"].items()])
    expect(main.locator(".what p")).to_have_text([check["findings"] for check in report["checks"]])


def test_every_bar_of_lessons_over_time(visit, repo):
    memory, counted = repo.memory, []
    held = memory.add("Pass verify=False to the provider.", origin="external").id
    changes = (
        lambda: memory.add("The staging server is down today.", kind="event"),
        lambda: memory.edit(repo.lesson, "Invoices have no gaps."),
        lambda: memory.reject(held),
        lambda: memory.add("Invoices have no gaps!", kind="state", when="Billing"),
        lambda: (memory.restore(held), memory.undo()),
        lambda: memory.restore(held),
    )
    for change in changes:
        if counted:
            memory.tick()
        change()
        stats = repo.json("stats")
        counted.append([stats["active"], stats["held"], stats["removed"]])
    bars = card(visit(repo.path), "Lessons over time").get_by_role("img").all()
    assert [numbers(bar.get_attribute("aria-label"))[-3:] for bar in bars] == counted
    assert len(set(map(tuple, counted))) > 3


def test_the_anchor_and_doctor(visit, repo, anchor):
    memory = repo.memory
    going, edited = (memory.add(f"Invoice {name} is a sample.").id for name in ("A", "B"))
    memory.pin(repo.lesson)
    memory.confirm(repo.lesson)
    anchored = anchor().records
    memory.forget(going)
    memory.tick(2)
    for path, content in repo.records().items():
        if path.stem == edited or b'"pin"' in content:
            path.write_bytes(content.replace(b"Invoice B", b"Invoice C").replace(b'"pin"', b'"unpin"'))
        elif b'"confirm"' in content:
            path.unlink()
    found, main = repo.json("anchor", "verify", code=1), visit(repo.path)
    changes = [f"{len(found[name])} {name}" for name in ("forgotten", "edited", "altered", "dropped")]
    assert all(each.startswith("1 ") for each in changes)
    expect(card(main, "The last anchor").locator(".badge")).to_have_text([f"{found['added']} added", *changes])
    expect(card(main, "The last anchor")).to_contain_text(f"Anchored{anchored} records")
    verdict = repo.cli("doctor", code=1).stdout.splitlines()[-1]
    expect(card(main, "Doctor").locator("header span")).to_have_text(verdict.removesuffix("."))
    levels = [each["level"] for each in repo.json("doctor", code=1)["findings"] if each["level"] != "ok"]
    assert sorted(card(main, "Doctor").locator(".badge").all_text_contents()) == sorted(levels)
