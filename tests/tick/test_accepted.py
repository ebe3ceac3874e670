import itertools

import pytest

from darwin_memo.ledger.records import Tick
from darwin_memo.store.folder import Store
from tests.repo import Repo

NUMBERS = itertools.count()


def forbid(repo, **more):
    lesson = repo.memory.add("Money is Decimal, never float.", paths=["billing/**"], forbid=[r"float\("], **more).id
    repo.commit()
    return lesson


def obligation(repo):
    lesson = repo.memory.add("Give a change a news file.", paths=["billing/**"], needs=["news/*"]).id
    repo.commit()
    return lesson


def change(line="1", news=False):
    number = next(NUMBERS)
    return {f"billing/part{number}.py": f"x = {line}\n"} | ({f"news/{number}.md": "Mended.\n"} if news else {})


def merge(repo, number, draft, correction):
    """A pull request whose correction comes hours after its draft."""
    repo.branch(f"pull{number}")
    for files, hour in ((draft, 9), (correction, 15)):
        repo.write(files)
        repo.git("add", "-A")
        repo.git("commit", "-qm", "Work", GIT_AUTHOR_DATE=f"2026-03-02T{hour:02}:00:00Z")
    repo.switch("main")
    repo.git("merge", "-q", "--no-ff", "-m", f"Merge pull request #{number} from team/pull{number}", f"pull{number}")


def record(repo, lesson):
    checks = repo.memory.why(lesson).checks
    return checks.applied, checks.caught, checks.overruled


def test_every_accepted_change_is_settled_once_without_a_ticket_and_in_one_record(repo):
    lesson = obligation(repo)
    repo.commit(change(news=True))
    repo.commit({"README.md": "Elsewhere.\n"})
    merge(repo, 212, change(), {"news/212.md": "Mended.\n"})
    before = len(repo.records())
    assert "Kept in 2 of 2 changes. Caught 1 draft; last: #212." in repo.cli("tick").stdout
    assert len(repo.records()) == before + 1
    repo.commit()
    assert repo.memory.tick(3).changes == 0
    assert "Kept in 2 of 2 changes. Caught 1 draft; last: #212." in repo.cli("why", lesson).stdout
    assert repo.energy(lesson) == 1


def test_a_check_judges_neither_the_change_that_brings_it_nor_those_before_its_approval(repo):
    repo.commit(change("float(1)"))
    repo.write(change("float(2)"))
    lesson, held = forbid(repo), repo.memory.add("No eval.", forbid=[r"eval\("], origin="external").id
    repo.commit()
    repo.commit(change("eval(text)"))
    repo.memory.approve(held)
    repo.commit()
    repo.commit(change())
    repo.memory.tick()
    assert (record(repo, lesson), record(repo, held)) == ((2, 0, 0), (1, 0, 0))


def test_a_forbid_that_people_keep_accepting_goes_and_can_be_restored(repo):
    lesson = forbid(repo)
    for _ in range(4):
        repo.commit(change())
        repo.commit(change("float(1)"))
    assert repo.memory.tick().removed == [lesson]
    assert "Kept in 4 of 8 changes. Overruled 4 times" in repo.memory.why(lesson).reason
    repo.memory.restore(lesson)
    repo.commit()
    repo.commit(change("float(1)"))
    repo.memory.tick()
    assert (repo.memory.why(lesson).status, repo.memory.why(lesson).checks.reminds) == ("active", False)


def test_an_obligation_that_is_mostly_met_stays_while_its_noisy_check_only_reminds(repo):
    lesson = obligation(repo)
    for news in [True, True, False] * 4:
        repo.commit(change(news=news))
    assert repo.memory.tick().removed == []
    repo.commit()
    repo.write(change())
    assert repo.memory.check().findings == []
    assert [flag.kind for flag in repo.memory.why(lesson).flags] == ["overruled"]
    repo.memory.confirm(lesson)
    assert [finding.lesson for finding in repo.memory.check().findings] == [lesson]


def test_why_says_that_the_rest_is_not_for_the_overruling(repo):
    lesson = forbid(repo)
    repo.commit(change())
    repo.commit(change("float(1)"))
    repo.memory.tick()
    said = repo.cli("why", lesson).stdout
    assert ":1 unmended. For the changes that were merged without a finding, it pays no upkeep for" in said


def test_a_pin_keeps_the_lesson_and_its_findings(repo):
    lesson = forbid(repo)
    repo.memory.pin(lesson)
    for _ in range(5):
        repo.commit(change("float(1)"))
    repo.memory.tick()
    why = repo.memory.why(lesson)
    assert (why.status, why.checks.overruled, why.checks.reminds) == ("active", 5, False)


@pytest.mark.parametrize("order", [("one", "two"), ("two", "one")])
def test_ticks_on_two_branches_count_a_change_once_and_leave_out_unaccepted_work(repo, order):
    lesson = forbid(repo)
    repo.commit(change("float(1)"))
    for name in order:
        repo.branch(name, "main")
        repo.commit(change("float(2)"))
        repo.memory.tick()
        repo.commit()
    repo.switch("main")
    repo.git("merge", "-q", "--no-edit", "one", "two")
    assert record(repo, lesson) == (1, 0, 1)


def test_a_change_that_is_rebased_after_its_tick_is_not_counted_again(repo):
    lesson = forbid(repo)
    repo.branch("upstream")
    repo.commit(change())
    repo.switch("main")
    repo.commit(change("float(1)"))
    repo.memory.tick()
    repo.commit()
    repo.git("rebase", "-q", "upstream")
    repo.memory.tick()
    assert record(repo, lesson) == (2, 0, 1)


def test_each_due_day_takes_its_own_changes(repo):
    lesson = forbid(repo)
    for day in ("2099-01-01", "2099-01-02", "2099-01-02"):
        repo.commit(change(), date=day)
    repo.memory.tick(if_due=True)
    ticks = [each for each in repo.json("export")["records"] if each["type"] == "tick"]
    assert [(tick["day"], len(tick["accepted"])) for tick in ticks if "accepted" in tick] == [
        ("2099-01-01", 1),
        ("2099-01-02", 2),
    ]
    assert record(repo, lesson) == (3, 0, 0)


def test_a_tick_in_a_shallow_clone_loses_no_change_for_later_ones(repo, tmp_path):
    lesson = forbid(repo)
    for _ in range(4):
        repo.commit(change())
    repo.git("clone", "-q", "--depth=2", f"file://{repo.path}", tmp_path / "shallow")
    clone = Repo(tmp_path / "shallow")
    assert clone.memory.tick().changes == 1
    clone.git("fetch", "-q", "--unshallow")
    clone.memory.tick()
    assert record(clone, lesson) == (4, 0, 0)


def test_a_finding_that_check_showed_and_that_was_mended_is_a_catch(repo):
    lesson = forbid(repo)
    repo.branch("work")
    repo.write({"billing/rate.py": "name = 'rate'\nunit = 'percent'\nrate = float(text)\n"})
    repo.cli("check", code=1)
    repo.commit({"billing/rate.py": "name = 'rate'\nunit = 'percent'\nrate = Decimal(text)\n"})
    repo.switch("main")
    repo.git("merge", "-q", "--squash", "work")
    repo.commit()
    repo.memory.tick()
    assert record(repo, lesson) == (1, 1, 0)


def test_excuses_turn_a_check_into_a_reminder_and_leave_its_lesson(repo):
    lesson = forbid(repo)
    for _ in range(5):
        repo.commit(change("float(1)  # darwin-memo: allow a ratio, not money"))
    assert repo.memory.tick().removed == []
    assert repo.memory.why(lesson).checks.reminds
    assert repo.json("backtest")["lessons"][0]["verdict"] == "reminds"


def test_a_direct_commit_is_completed_by_its_authors_next_one_but_not_by_one_of_another_day(repo):
    lesson = obligation(repo)
    for number, day in enumerate(("2099-01-01", "2099-01-02")):
        repo.commit(change(), date="2099-01-01")
        repo.commit({f"news/late{number}.md": "Mended.\n"}, date=day)
    repo.memory.tick()
    assert record(repo, lesson) == (2, 0, 1)


def excused_changes(repo):
    repo.memory.tick()
    with Store.above(repo.path).transaction() as tx:
        (tick,) = tx.every(Tick)
    return [bool(accepted.excused) for accepted in tick.accepted]


@pytest.mark.parametrize("teach", [obligation, forbid])
def test_an_excuse_outlasts_every_rewording(repo, teach):
    lesson = teach(repo)
    files = change(f"float(1)  # darwin-memo: allow {lesson[:8]} only a typo")
    for text in ("Mind the rule.", "Mind this rule.", "Mind that rule."):
        lesson = repo.memory.edit(lesson, text).id
    repo.commit()
    repo.write(files)
    checked = repo.memory.check()
    assert (checked.findings, [finding.excuse for finding in checked.excused]) == ([], ["only a typo"])
    repo.commit()
    assert excused_changes(repo) == [True]


def test_an_excuse_outlasts_the_merge_of_its_lesson_into_a_copy(repo):
    copies = []
    for branch in ("one", "two"):
        repo.branch(branch, "main")
        copies.append(obligation(repo))
    repo.git("merge", "-q", "--no-edit", "one")
    assert repo.memory.tick().merged
    for lesson in copies:
        repo.write({"billing/a.py": f"# darwin-memo: allow {lesson[:8]} only a typo\n"})
        assert repo.memory.check().findings == []


@pytest.mark.parametrize("landing", ["--ff-only", "--no-ff"])
def test_the_tick_reads_an_excuse_in_a_commit_message_for_that_change_alone(repo, landing):
    lesson = obligation(repo)
    repo.branch("work")
    repo.commit(change(), message=f"Typo\n\ndarwin-memo: allow {lesson[:8]} only a typo")
    repo.switch("main")
    repo.git("merge", "-q", "--no-edit", landing, "work")
    repo.commit(change())
    assert excused_changes(repo) == [True, False]


@pytest.mark.parametrize(
    "command", [("mv", "news/old.md", "news/new.md"), ("update-index", "--chmod=+x", "news/old.md")]
)
def test_moving_an_old_file_or_changing_its_mode_meets_no_obligation(repo, command):
    repo.write({"news/old.md": "Old news.\n"})
    lesson = obligation(repo)
    repo.branch("work")
    repo.commit(change())
    repo.git(*command)
    repo.git("commit", "-qm", "Tidy")
    repo.git("checkout", "--", ".")
    assert [finding.lesson for finding in repo.memory.check().findings] == [lesson]
