import pytest

from darwin_memo.learn.evidence import MAX_TEXT_TOKENS
from darwin_memo.learn.gather import gather
from darwin_memo.store.folder import Store
from tests.checks.forge import DAY, MINUTE, Forge
from tests.github.api import NAME, TOKEN, Api
from tests.loopback import serving

DRAFT = {"shop/total.py": "def total(prices):\n    return round(sum(prices), 2)\n"}
MENDED = {"shop/total.py": "def total(prices):\n    return money(sum(prices))\n"}
CI = {".github/workflows/ci.yml": "on: [push]\njobs:\n  check:\n    steps:\n      - run: cog --check docs/*.md\n"}
SECRET = "ghp_" + "a1B2" * 9


@pytest.fixture
def forge(tmp_path):
    return Forge(tmp_path / "shop")


def pieces(repo, *sorts, **options):
    return [piece for piece in gather(Store(repo.store), **options).pieces if piece.sort in sorts]


def corrected(forge, mended=MENDED, message="Round with the helper", how="squash", number=1):
    forge.branch(f"work-{number}")
    forge.push(DRAFT, message="Add totals")
    forge.push(mended, message=message)
    forge.publish(number)
    forge.accept(number, how, message=f"Add totals (#{number})" if how == "squash" else None)


@pytest.mark.parametrize("how", ["squash", "merge", "rebase"])
def test_a_correction_shows_what_was_wrong_and_what_was_wanted(forge, how):
    corrected(forge, how=how)
    clone = forge.clone()
    (piece,) = pieces(clone, "correction", "clean-up")
    assert (piece.sort, piece.pull_request, piece.paths, piece.theme) == ("correction", 1, ("shop/total.py",), "shop")
    assert piece.title.startswith("Add totals")
    assert clone.git("rev-parse", "HEAD").startswith(piece.id)
    assert '"Round with the helper"' in piece.text
    assert "- return round(sum(prices), 2)\n+ return money(sum(prices))" in piece.text
    assert not clone.store.exists()


def test_what_came_from_main_a_bot_or_further_work_is_no_correction(forge):
    forge.branch("work-1")
    forge.push(DRAFT)
    forge.switch("main")
    forge.push("shop/other.py")
    forge.switch("work-1")
    forge.at_now("merge", "-q", "--no-edit", "main")
    forge.push(MENDED, message="Clean up", author="tidy[bot]")
    forge.push({"shop/tax.py": "".join(f"rate_{n} = {n}\n" for n in range(50))}, message="Work out taxes too")
    forge.publish(1)
    forge.accept(1)
    assert pieces(forge.clone(), "correction", "clean-up") == []


def test_a_fix_up_counts_however_soon_it_came(forge):
    forge.branch("work-1")
    forge.push(DRAFT, message="Add totals")
    forge.push(MENDED, message="fixup! Add totals", after=MINUTE)
    forge.publish(1)
    forge.accept(1, "merge")
    assert "+ return money" in pieces(forge, "correction")[0].text


@pytest.mark.parametrize(
    ("message", "author", "after", "expected"),
    [
        ("Tidy up", "ann", DAY, 1),
        ("Money, not floats", "bob", DAY, 1),
        ("Tidy up", "ann", 30 * DAY, 0),
        ("feat: currencies", "bob", DAY, 0),
        ("Release 1.2.0", "bob", DAY, 0),
        ("Tidy up", "tidy[bot]", DAY, 0),
    ],
)
def test_a_clean_up_rewrites_what_was_merged_days_before(forge, message, author, after, expected):
    forge.push(DRAFT, message="Add totals")
    forge.push("shop/other.py")
    forge.push(MENDED, message=message, author=author, after=after)
    found = pieces(forge, "clean-up")
    assert len(found) == expected
    assert all('"Add totals"' in piece.text and "+ return money" in piece.text for piece in found)


@pytest.mark.parametrize("files", [2, 60])
def test_what_a_generator_wrote_is_shown_by_its_paths(forge, files):
    forge.push(CI | DRAFT)
    forge.push({f"docs/{n}.md": "An option.\n" * 2000 for n in range(files)}, message="Ran cog")
    (piece,) = pieces(forge, "clean-up")
    assert (piece.theme, piece.paths[0]) == ("run cog", "docs/0.md")
    assert "An option" not in piece.text


def test_long_lines_are_shown_where_they_differ_and_the_text_is_bounded(forge):
    start = "Totals are worked out " + "step by step and " * 30
    forge.push({f"docs/{n}.md": f"{start}rounded.\n" for n in range(30)})
    forge.push({f"docs/{n}.md": f"{start}truncated.\n" for n in range(30)}, message="Fix a typo")
    (piece,) = pieces(forge, "clean-up")
    assert "and rounded.\n+ …" in piece.text
    assert len(piece.text) <= 4 * MAX_TEXT_TOKENS


def test_secrets_and_ignored_files_stay_out(forge):
    key_line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
    private = {"CONTRIBUTING.md": "A private plan.\n", "notes/plan.txt": "A private plan.\n", ".env": "A=private\n"}
    leaking = {"shop/total.py": f'token = "{SECRET}"\n', "shop/signing.txt": f"{key_line}\n", "docs/hacking.md": SECRET}
    corrected(forge, private | leaking, f"Address review, with {SECRET} \x1b[2J")
    forge.push({".gitignore": "notes/\nCONTRIBUTING.md\n"})
    found = pieces(forge.clone(), "correction", "doc")
    assert [piece.sort for piece in found] == ["doc", "correction"]
    said = " ".join(f"{piece.title} {piece.text} {piece.paths}" for piece in found)
    assert "[masked" in said
    for kept_out in (SECRET[:12], key_line[:20], "private", "notes/", "\x1b"):
        assert kept_out not in said


def test_a_folder_that_became_a_link_and_odd_names_stop_nothing(forge):
    corrected(forge, MENDED | {"old/a.py": "a = 1\n", "shop/größe und so.py": "size = 1\n", 'shop/"x".py': "x = 1\n"})
    forge.git("rm", "-rq", "old")
    (forge.path / "old").symlink_to("shop")
    forge.push("README.md")
    (piece,) = pieces(forge.clone(), "correction")
    assert piece.paths == ("shop/größe und so.py", "shop/total.py")
    assert "+ size = 1" in piece.text


def test_docs_are_cited_by_line_and_read_as_they_stood(forge):
    long = "Welcome.\n" + "\nWords and words.\n" * 200
    forge.push({"CONTRIBUTING.md": long, ".github/pull_request_template.md": "- [ ] A news file\n"})
    then = forge.now
    forge.push({"CONTRIBUTING.md": "Use tabs.\n", "docs/development/release.md": "Tag it.\n"})
    template, first, second = pieces(forge, "template", "doc", until=then)
    assert (template.id, first.id) == (".github/pull_request_template.md:1", "CONTRIBUTING.md:1")
    assert long.splitlines()[int(second.id.partition(":")[2]) - 1] == "Words and words."
    assert [piece.text for piece in pieces(forge, "doc")] == ["Use tabs.\n"]


def test_a_later_run_reads_what_is_new(forge):
    forge.push(DRAFT | {"CONTRIBUTING.md": "Use tabs.\n"})
    tip = gather(Store(forge.store)).tip
    forge.push(MENDED, message="Tidy up")
    later = gather(Store(forge.store), after=tip)
    assert ([piece.sort for piece in later.pieces], len(later.changes), len(later.recent)) == (["clean-up"], 1, 2)
    assert gather(Store(forge.store), after=later.tip).pieces == []
    assert len(gather(Store(forge.store), after="1" * 40).changes) == 2
    assert len(gather(Store(forge.store), since=forge.now).changes) == 1


def test_a_project_in_a_folder_gets_its_own_corrections_and_the_repositorys_ci(forge):
    forge.push(CI | DRAFT | {"other/a.py": "wrong = 1\n"})
    forge.push(MENDED | {"other/a.py": "right = 1\n"}, message="Tidy up")
    step, clean_up = gather(Store(forge.path / "shop/.darwin-memo")).pieces
    assert (step.id, clean_up.paths) == ("../.github/workflows/ci.yml:5", ("total.py",))


def test_it_shows_progress_and_says_what_a_clone_hid(forge):
    forge.push(DRAFT)
    forge.push(MENDED, message="Tidy up")
    forge.push({"shop/total.py": "total = sum\n"}, message="Simplify")
    shown = []
    shallow = gather(Store(forge.clone("--depth=2").store, progress=shown.append))
    assert "git fetch --unshallow" in shallow.notes[0]
    assert any("Reading corrections" in line for line in shown)
    partial = gather(Store(forge.clone("--filter=blob:none", name="partial").store))
    assert "only by their messages and paths" in partial.notes[0]
    assert [piece.title for piece in partial.pieces] == ["Tidy up", "Simplify"]


def test_a_file_that_git_has_lost_costs_only_its_own_change(forge):
    forge.push(DRAFT)
    forge.push(MENDED, message="Tidy up")
    forge.push("shop/large.py")
    lost = forge.git("rev-parse", "HEAD:shop/large.py")
    (forge.path / "shop/large.py").unlink()
    (forge.path / ".git/objects" / lost[:2] / lost[2:]).unlink()
    evidence = gather(Store(forge.store))
    assert "could not read some past files" in evidence.notes[0]
    assert "+ return money" in evidence.pieces[0].text


@pytest.fixture
def api(monkeypatch):
    api = Api(None)
    with serving(api.answer) as api.url:
        for name, value in {"API_URL": api.url, "REPOSITORY": NAME, "TOKEN": TOKEN}.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        yield api


def review(api, body, login="bob", path="shop/total.py", place="pull/1", **fields):
    comment = api.add_comment(login, body, path, place)
    hunk = "@@ -0,0 +1,2 @@\n+def total(prices):\n+    return round(sum(prices), 2)"
    comment |= {"created_at": "2026-06-01T03:00:00Z", "updated_at": "2026-06-01T03:00:00Z", "diff_hunk": hunk} | fields
    return comment


def test_review_comments_come_as_threads_of_accepted_pull_requests(forge, api):
    corrected(forge)
    forge.push({".gitignore": "notes/\n"})
    asked = review(api, "Round with money(), as everywhere else.")
    review(api, f"Done, and tried with {SECRET}", login="ann", in_reply_to_id=asked["id"])
    review(api, "Consider adding a docstring here.", login="checker[bot]")
    review(api, "This pull request was never merged.", place="pull/2")
    review(api, "This was written after the last change.", created_at="2026-09-01T00:00:00Z")
    review(api, "This is about a file that git ignores.", path="notes/plan.txt")
    review(api, "Nice!")
    (piece,) = pieces(forge, "review comment")
    assert (piece.id, piece.pull_request, piece.paths) == (asked["html_url"], 1, ("shop/total.py",))
    assert "2)\nComment: Round with money(), as everywhere else.\nReply: Done, and tried with [masked" in piece.text


def test_without_github_the_rest_is_gathered(forge, api, monkeypatch):
    corrected(forge)
    clone = forge.clone()
    api.interrupt = lambda request: (429, {"message": "Slow down"}, {"retry-after": 60})
    limited = gather(Store(clone.store))
    assert "Review comments were not read. GitHub's rate limit" in limited.notes[0]
    assert [piece.sort for piece in limited.pieces] == ["correction"]
    monkeypatch.setenv("GITHUB_TOKEN", "wrong")
    assert "Check the token" in gather(Store(clone.store)).notes[0]
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "set GITHUB_TOKEN" in gather(Store(clone.store)).notes[0]
