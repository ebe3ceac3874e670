import pytest

from tests.repo import QUERY, Repo


@pytest.mark.parametrize(("kind", "lifetime"), [("event", 2), ("state", 14), ("fact", 180), ("decision", 365)])
def test_without_room_an_unused_lesson_lives_exactly_its_lifetime_and_can_be_restored(repo, kind, lifetime):
    repo.configure(recall={"brief_tokens": 50})
    memory = repo.memory
    lesson = memory.add("Nobody needs this.", kind=kind)
    assert lesson.ticks_left == lifetime
    assert lesson.id not in memory.tick(lifetime - 1).removed
    assert memory.why(lesson.id).energy == pytest.approx(1 / lifetime)
    assert lesson.id in memory.tick().removed
    why = memory.why(lesson.id)
    assert "before any task needed it" in why.reason
    assert sum(step.change for step in why.history) == pytest.approx(0)
    assert memory.restore(lesson.id).ticks_left == lifetime


def test_a_preference_pays_nothing_and_at_zero_goes_to_review(repo):
    memory = repo.memory
    lesson = memory.add("Tabs, not spaces.", kind="preference").id
    memory.tick(5)
    assert repo.energy(lesson) == 1
    memory.refute(lesson)
    memory.refute(lesson)
    assert memory.tick().removed == []
    assert [each.id for each in memory.review()] == [lesson]


def test_confirming_pauses_upkeep_for_a_lifetime_and_being_served_does_not(repo):
    memory = repo.memory
    confirmed, served = (memory.add(f"The {name} server is down.", kind="state").id for name in ("build", "mail"))
    memory.confirm(confirmed)
    memory.query("mail server down")
    memory.tick(15)
    assert [repo.energy(confirmed), repo.energy(served)] == pytest.approx([13 / 14, 0])
    assert (memory.why(served).last_confirmed, bool(memory.why(served).last_seen)) == (None, True)


def test_a_pin_or_a_pending_ticket_holds_off_removal_until_it_expires(repo):
    memory = repo.memory
    awaited, pinned = (memory.add(text, kind="event").id for text in ("The import crashed.", "The export hung."))
    memory.pin(pinned)
    ticket = memory.query("import crashed").ticket
    assert memory.tick(29).removed == []
    assert "pending ticket" in memory.why(awaited).reason
    last = memory.tick()
    assert (last.expired, last.removed) == ([ticket], [awaited])
    assert memory.why(pinned).status == "active"


def test_a_new_config_does_not_rewrite_history(repo):
    repo.memory.tick(18)
    repo.configure(economy={"start": 2, "lifetimes": {"fact": 10}})
    assert repo.energy() == pytest.approx(0.9)
    repo.memory.tick()
    assert repo.energy() == pytest.approx(0.8)


def test_a_dry_run_writes_nothing_and_says_what_the_tick_then_does(repo):
    repo.memory.add("Gone soon.", kind="event")
    before = repo.records(), repo.memory.stats()
    plan = repo.memory.tick(2, dry_run=True)
    assert (repo.records(), repo.memory.stats()) == before
    assert plan.removed == repo.memory.tick(2).removed != []


def test_duplicates_from_two_branches_merge_without_pooling_energy(repo):
    twins = []
    for name in ("one", "two"):
        repo.branch(name, "main")
        twins.append(repo.memory.add("Run the migrations first.").id)
        repo.commit()
    repo.git("merge", "--no-edit", "one")
    assert [(merge.lesson, merge.into) for merge in repo.memory.tick().merged] == [(twins[1], twins[0])]
    assert repo.energy(twins[0]) == pytest.approx(179 / 180)
    repo.memory.restore(twins[1])
    assert repo.memory.tick().merged == []


def test_one_tick_is_due_for_each_day_with_a_commit_outside_the_store(repo):
    assert repo.memory.tick(if_due=True).ticks == 0
    repo.commit({"a.txt": "1"}, date="2031-01-01")
    repo.commit({"a.txt": "2"}, date="2031-01-01")
    repo.memory.query(QUERY)
    repo.commit(date="2031-01-02")
    repo.commit({"a.txt": "3"}, date="2031-02-01")
    late = repo.memory.add("Arrived on the last day.", kind="event").id
    repo.commit({"a.txt": "4"}, date="2031-06-01")
    assert repo.memory.tick(if_due=True).ticks == 3
    assert repo.memory.tick(if_due=True).ticks == 0
    assert [repo.energy(), repo.energy(late)] == pytest.approx([177 / 180, 0.5])


def merge(repo, date, command, *words):
    repo.git(command, "-q", "--no-edit", "--no-ff", *words, GIT_COMMITTER_DATE=f"{date}T12:00:00Z")


@pytest.mark.parametrize("how", ["pull --no-rebase origin main", "merge origin/main"])
@pytest.mark.parametrize("behind", ["HEAD", "HEAD^"], ids=["cloned after init", "cloned before init"])
def test_a_git_pull_merge_hides_no_day(repo, tmp_path, how, behind):
    repo.git("clone", "-q", ".", tmp_path / "mate")
    mate = Repo(tmp_path / "mate")
    mate.git("reset", "-q", "--hard", behind)
    repo.commit({"a.txt": "1"}, date="2031-01-01")
    late = repo.memory.add("Arrived on the second day.", kind="state").id
    repo.commit({"a.txt": "2"}, date="2031-01-02")
    mate.commit({"b.txt": "1"}, date="2031-01-03")
    mate.git("fetch", "-q")
    merge(mate, "2031-01-03", *how.split())
    assert mate.memory.tick(if_due=True).ticks == 3
    assert [mate.energy(repo.lesson), mate.energy(late)] == pytest.approx([177 / 180, 12 / 14])


def test_a_feature_or_another_project_counts_on_the_day_it_is_merged(repo, tmp_path):
    repo.branch("feature")
    repo.commit({"a.txt": "1"}, date="2031-01-01")
    repo.switch("main")
    merge(repo, "2031-01-03", "merge", "feature")
    other = Repo.bare_project(tmp_path / "other", {"b.txt": "1"})
    other.commit({"b.txt": "2"}, date="2031-01-02")
    merge(repo, "2031-01-03", "pull", "--no-rebase", "--allow-unrelated-histories", other.path, "main")
    assert repo.memory.tick(if_due=True).ticks == 1


def test_a_tick_is_one_small_file_even_after_a_large_import(repo, tmp_path):
    (tmp_path / "many.jsonl").write_text(
        "".join(f'{{"text": "Service {n} listens on port {n}."}}\n' for n in range(400))
    )
    repo.memory.import_files(tmp_path / "many.jsonl")
    before = repo.records()
    repo.memory.tick()
    (added,) = (content for path, content in repo.records().items() if path not in before)
    assert len(added) < 2048
    assert {round(lesson.energy * 180) for lesson in repo.memory.list()} == {179}
