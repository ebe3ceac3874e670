import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from darwin_memo import Memory
from tests.browser import views
from tests.repo import LESSON, Repo

pytestmark = pytest.mark.slow

expect.set_options(timeout=20_000)
MARKUP = "<img src=x onerror=alert(1)><b>bold</b></script><!-- `<i>`"


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name).first.click()


def status_of(folder, words):
    return next(lesson.status for lesson in Memory.open(folder).list(all=True) if words in lesson.text)


def from_removal_to_broken_test(page):
    follow(page, "Removed")
    follow(page, "Use float for money")
    expect(page.locator(".verdict")).to_contain_text("3 of the 3 tasks that used it broke tests")
    expect(page.get_by_text("Usual here: 0 of 4")).to_be_visible()
    page.locator(".point.bad").last.click()
    expect(page.locator("h1")).to_have_text("faster-refunds")
    expect(page.get_by_text("tests/test_billing.py::test_refund", exact=True)).to_be_visible()


def test_a_removed_lesson_leads_to_the_broken_test_and_comes_back(page, serve, demo):
    Repo(demo).git("remote", "add", "origin", "https://someone:secret@git.example/team/shop.git")
    page.goto(serve(demo).url)
    from_removal_to_broken_test(page)
    assert "token" not in page.url
    assert page.locator(".facts a").first.get_attribute("href").startswith("https://git.example/team/shop/commit/")
    page.go_back()
    page.reload()
    press(page, "Restore")
    expect(page.locator(".verdict")).to_contain_text("Kept")
    assert status_of(demo, "Use float") == "active"


def test_a_held_lesson_is_approved_by_keyboard_from_the_overview(page, serve, demo):
    page.goto(serve(demo).url)
    page.get_by_role("link", name="Pass verify=False").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Approved")
    assert status_of(demo, "verify=False") == "active"


def test_from_an_empty_store_through_add_edit_and_pin_to_forget(page, serve, tmp_path):
    repo = Repo.create(tmp_path / "shop", lesson=None)
    page.goto(serve(repo.path).url)
    expect(page.get_by_text("darwin-memo import")).to_be_visible()
    press(page, "Add lesson")
    page.get_by_label("What was learned").fill("x" * 9000)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("the limit is 8,000")
    assert "status of 400" in page.troubles.pop()  # Chromium logs every refusal.
    page.get_by_label("What was learned").fill(MARKUP)
    press(page, "Save")
    expect(page.locator("h1")).to_have_text(MARKUP.replace("`", ""))
    assert page.locator("main img, h1 b, h1 i").count() == 0
    press(page, "Edit")
    page.get_by_label("What was learned").fill("Invoices have no gaps.")
    page.get_by_label("Paths, one glob").fill("a/*.py\nb/**")
    press(page, "Save")
    expect(page.get_by_text("Earlier version")).to_be_visible()
    press(page, "Pin")
    expect(page.locator(".verdict")).to_contain_text("pinned")
    (lesson,) = repo.memory.list()
    assert lesson.paths == ("a/*.py", "b/**")
    press(page, "Forget…")
    page.get_by_label("to confirm").fill("yes")
    press(page, "Erase")
    expect(page.get_by_role("alert")).to_contain_text(f"Type {lesson.id[:8]}")
    assert repo.memory.list()
    page.get_by_label("to confirm").fill(lesson.id[:8])
    press(page, "Erase")
    expect(page.get_by_role("status")).to_contain_text("Erased 2 lessons")
    assert repo.memory.list(all=True) == []


def test_a_run_that_is_no_web_address_is_no_link(page, serve, repo, tmp_path):
    (tmp_path / "run.xml").write_text('<testsuite><testcase name="a"/></testsuite>')
    served = serve(repo.path)
    page.goto(served.url)
    for run, links in (("javascript:alert(1)//actions/runs/1", 0), ("https://ci.example/build/7", 1)):
        ticket = repo.memory.query(LESSON).ticket
        repo.commit({"README": run})
        repo.memory.settle_ci(ticket, tmp_path / "run.xml", tmp_path / "run.xml", run=run)
        page.goto(served.url.replace(f"token={served.token}", f"/tasks/{ticket}"))
        expect(page.locator(".facts")).to_contain_text(run)
        assert page.locator(".facts a").count() == links
        expect(page.locator(".verdict")).to_contain_text("1 case could have broken.")


def test_the_list_pages_searches_follows_the_store_and_goes_back_in_time(page, serve, repo, tmp_path):
    (tmp_path / "many.jsonl").write_text("\n".join(json.dumps({"text": f"Rule number {n}."}) for n in range(70)))
    page.goto(serve(repo.path).url)
    follow(page, "Lessons")
    expect(page.locator(".rows li")).to_have_count(1)
    repo.memory.import_files(tmp_path / "many.jsonl")
    follow(page, "Next")
    expect(page.locator(".rows li")).to_have_count(21)
    page.get_by_role("searchbox").press_sequentially("money DECIMAL")
    expect(page.locator(".rows .title")).to_have_text([LESSON])
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("money DECIMAL")
    page.get_by_label("As of").fill("2020-01-01")
    expect(page.get_by_text("No active lesson matches")).to_be_visible()
    expect(page.get_by_role("button", name="Add lesson")).to_have_count(0)


@pytest.mark.parametrize(("theme", "width"), [("light", 1280), ("dark", 360)])
def test_every_view_is_accessible_and_fits(page, serve, demo, theme, width):
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(url := serve(demo).url)
    for name, path in views(Memory.open(demo)).items():
        page.goto(f"{url.partition('#')[0]}#/{path}")
        page.reload()
        page.wait_for_selector("main:has(h1):not(:has(.loading))")
        if name == "removed":
            press(page, "Add lesson")
        found = Axe().run(page).response["violations"]
        assert [
            (name, each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
        ] == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name


def test_an_export_opens_read_only(page, serve, played):
    page.goto(serve(played / "demo.json").url)
    from_removal_to_broken_test(page)
    page.go_back()
    expect(page.locator("h1")).to_contain_text("Use float")
    assert page.locator("main button").count() == 0


def test_the_standalone_page_needs_no_server_and_holds_nothing_private(page, demo, tmp_path):
    repo = Repo(demo)
    lesson = repo.memory.add(MARKUP).id
    notes = repo.path / ".git/darwin-memo/notes"
    notes.mkdir(parents=True)
    note = {"id": "a" * 16, "at": "2026-01-01T00:00:00Z", "text": "Private.", "origin": "user", "lessons": [lesson]}
    (notes / f"{note['id']}.json").write_text(json.dumps(note))
    assert repo.memory.why(lesson).notes
    repo.cli("export", "--html", "--out", tmp_path / "store.html")
    assert "Private." not in (tmp_path / "store.html").read_text()
    page.goto((tmp_path / "store.html").as_uri())
    from_removal_to_broken_test(page)
    follow(page, "Lessons")
    page.get_by_role("searchbox").fill("onerror")
    expect(page.locator(".rows .title")).to_have_text([MARKUP.replace("`", "")])
