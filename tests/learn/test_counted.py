import subprocess

import pytest

from darwin_memo.base.globs import matcher
from darwin_memo.base.patterns import compile_pattern
from darwin_memo.learn.counted import counted_drafts
from darwin_memo.learn.gather import gather
from darwin_memo.store.folder import Store
from tests.repo import Repo

CI = """\
on: [push]
jobs:
  check:
    steps:
      - run: cog --check docs/*.md
      - run: cog -r docs/*.md
      - run: black --check . && flake8 shop
      - run: yarn json -f package.json
      - run: towncrier check --compare-with origin/$BASE
"""
START = {".github/workflows/ci.yml": CI, "justfile": "cog:\n  cog -r docs/*.md\nfix: cog\n  black .\n"}
PLAIN = {"README.md": "A shop.\n"}


def history(folder, *changes, start=START):
    """Each change is a subject and its files, and comes a day after the last. A bot writes those marked as one's."""
    script = ""
    for day, (subject, paths) in enumerate([("Start", start), *changes]):
        who = "chores[bot]" if "[bot]" in subject else "ann"
        message = subject.replace("[bot]", "")
        script += f"commit refs/heads/main\ncommitter {who} <a@example.invalid> {1_700_000_000 + day * 86400} +0000\n"
        script += f"data {len(message)}\n{message}\n"
        files = paths if isinstance(paths, dict) else dict.fromkeys(paths.split(), f"day = {day}\n")
        for path, content in files.items():
            script += f"D {path}\n" if content is None else f"M 644 inline {path}\ndata {len(content)}\n{content}\n"
    Repo(folder).git("init", "-q", "-b", "main")
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=script.encode(), check=True)
    store = Store(folder / ".darwin-memo")
    return counted_drafts(gather(store))


def work(paths, times=1):
    return [("Improve the shop", paths)] * times


def test_a_forgotten_generator_is_named_with_its_command_and_what_calls_for_it(tmp_path):
    lapse = work("shop/cli.py tests/test_cli.py")
    repairs = [("Ran cog", "docs/help.md"), ("Ran cog[bot]", "docs/help.md"), ("Fix for Cog, refs #3", "docs/help.md")]
    (lesson,) = history(tmp_path, *lapse, repairs[0], *lapse, repairs[1], *lapse, repairs[2])
    assert lesson.text == "Before you finish a change to `shop/`, run `just cog` (or `cog -r docs/*.md`)."
    assert lesson.source == 'CI runs it. 3 of the last 6 changes needed a commit such as "Ran cog".'
    assert lesson.evidence[:2] == (".github/workflows/ci.yml:6", Repo(tmp_path).git("rev-parse", "main")[:12])
    assert matcher(lesson.paths)("shop/cli.py")

    def is_met(command):
        return any(compile_pattern(pattern).search(command.encode()) for pattern in lesson.needs_run)

    assert all(map(is_met, ["cog -r docs/*.md", "uv run --frozen cog -r x", ".venv/bin/cog -r x", "just fix"]))
    assert not any(map(is_met, ["cat cog.yml", "ls recognise", "black .", "just test"]))


def test_a_checker_is_tied_to_the_files_that_were_repaired(tmp_path):
    (lesson,) = history(tmp_path, *[*work("shop/a.py docs/a.md"), ("style: formatting", "shop/a.py")] * 3)
    assert (
        lesson.text
        == "Before you finish a change to `shop/`, run `black --check .`, and without `--check` to mend what it reports."
    )


def test_a_bots_repairs_count_for_the_target_that_runs_the_hooks(tmp_path):
    start = {
        ".github/workflows/ci.yml": "on: [push]\njobs:\n  check:\n    steps:\n      - run: tox -e style\n",
        "tox.ini": "[testenv:style]\ncommands = pre-commit run --all-files\n",
        ".pre-commit-config.yaml": "repos:\n- hooks:\n  - id: black\n",
    }
    repair = ("[pre-commit.ci] auto fixes from pre-commit.com hooks[bot]", "shop/a.py")
    (lesson,) = history(tmp_path, *[*work("shop/a.py"), repair] * 3, start=start)
    assert lesson.text == "Before you finish a change to `shop/`, run `tox -e style`."


@pytest.mark.parametrize(
    ("repair", "times"),
    [
        (("Ran black", "shop/a.py"), 2),
        (("Upgrade black", "shop/a.py"), 5),
        (("Make the logo black", "shop/a.py"), 5),
        (("Fix black", "pyproject.toml"), 5),
        (("Fix lint", "docs/a.md"), 5),
        (("Fix mypy", "shop/a.py"), 5),
        (("Fix json", "shop/a.py"), 5),
        (("Run yarn", "shop/a.py"), 5),
        (("Fix towncrier", "news/1.md"), 5),
    ],
)
def test_a_doubtful_command_is_not_proposed(tmp_path, repair, times):
    assert history(tmp_path, *[*work("shop/a.py"), repair] * times) == []


def test_a_command_that_is_no_longer_forgotten_is_not_proposed(tmp_path):
    assert history(tmp_path, *[*work("shop/a.py"), ("Ran black", "shop/a.py")] * 3, *work("README.md", 370)) == []


def test_an_obligation_has_one_direction_and_its_figures(tmp_path):
    (lesson,) = history(tmp_path, *work("src/shop/a.py", 1), *work("src/shop/a.py doc/news/1.bugfix", 19), start=PLAIN)
    assert lesson.text == "When a change to `src/shop/` matters to users, add a news file to `doc/news/`."
    assert (lesson.paths, lesson.needs) == (("src/shop/**/*.py",), ("doc/news/**",))
    assert lesson.source == "Kept in 19 of the last 20 such changes."


def test_a_subfolder_is_named_if_its_tests_have_a_place_of_their_own(tmp_path):
    changes = [*work("shop/tax/a.py tests/rates/a.csv"), *work("shop/cart/a.py tests/test_cart.py")] * 15
    lessons = history(tmp_path, *changes, start=PLAIN)
    assert [(lesson.paths, lesson.needs) for lesson in lessons] == [
        (("shop/**/*.py",), ("tests/**",)),
        (("shop/tax/**/*.py",), ("tests/rates/**",)),
    ]


def test_a_quiet_folder_is_not_sent_to_the_changelog_once_there_are_news_files(tmp_path):
    changes = work("shop/tax/a.py CHANGELOG.md", 15) + work("shop/cart/a.py news/1.bugfix", 80)
    assert [lesson.needs for lesson in history(tmp_path, *changes, start=PLAIN)] == [("news/**",)]


KEPT, NOT_KEPT = work("shop/a.py CHANGELOG.md"), work("shop/a.py")
ASKING = {".github/pull_request_template.md": "- [ ] Add an entry to the changelog\n"}


@pytest.mark.parametrize(
    ("changes", "start", "expected"),
    [
        pytest.param(NOT_KEPT * 100 + KEPT * 70, PLAIN, 1, id="taken up"),
        pytest.param(KEPT * 150 + NOT_KEPT * 10, PLAIN, 0, id="given up"),
        pytest.param(KEPT * 5, PLAIN, 0, id="too few"),
        pytest.param((KEPT + NOT_KEPT) * 20, PLAIN, 0, id="by half"),
        pytest.param((KEPT + NOT_KEPT) * 20, ASKING, 1, id="by half, and asked for"),
        pytest.param((NOT_KEPT + [("Release 1.2", "shop/a.py CHANGELOG.md")] * 2) * 20, ASKING, 0, id="at releases"),
        pytest.param([*KEPT * 20, ("Drop it", {"CHANGELOG.md": None})], PLAIN, 0, id="gone"),
        pytest.param(work("shop/a.py till/a.py", 30), PLAIN, 0, id="no direction"),
        pytest.param(work("shop/a.py shop/news/views.py", 30), PLAIN, 0, id="code that is named news"),
    ],
)
def test_only_an_obligation_that_recent_changes_keep_is_proposed(tmp_path, changes, start, expected):
    assert len(history(tmp_path, *changes, start=start)) == expected


def test_a_later_run_counts_the_earlier_changes_too(tmp_path):
    first = history(tmp_path, *KEPT * 20, start=PLAIN)
    store = Store(tmp_path / ".darwin-memo")
    assert counted_drafts(gather(store, after="main~1")) == first != []
