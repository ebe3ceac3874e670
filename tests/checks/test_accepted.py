"""Finding the changes that a branch accepted, and their drafts."""

import pytest

from darwin_memo import Memory
from darwin_memo.checks.commits import Author
from tests.checks.forge import DAY, HOUR, MINUTE, Forge


@pytest.fixture
def forge(tmp_path):
    return Forge(tmp_path / "forge")


def names(changes):
    return [change.pull_request or change.subject for change in changes]


@pytest.mark.parametrize("how", ["squash", "merge", "rebase"])
def test_a_pull_request_is_one_change_with_its_draft_however_it_was_merged(forge, how):
    forge.branch("work-7")
    forge.push("a")
    forge.push("b", after=20 * MINUTE)
    forge.push("c", after=20 * MINUTE)
    forge.push("d", after=DAY, author="bob")
    forge.publish(7)
    forge.push("direct")
    forge.accept(7, how)
    clone = forge.clone()
    pushed, change = clone.changes()
    assert (pushed.pull_request, pushed.draft, len(pushed.commits)) == (None, None, 1)
    assert (change.name, change.author.name, change.at) == ("#7", "ann", forge.now)
    assert clone.git("diff", "--name-only", *change.span).split() == ["a", "b", "c", "d"]
    assert clone.drafted(change) == ["a", "b"]
    assert [(commit.subject[-1], commit.author.name) for commit in change.commits][2:] == [("c", "ann"), ("d", "bob")]


@pytest.mark.parametrize("how", ["squash", "merge"])
@pytest.mark.parametrize("update", ["merge", "rebase"])
def test_what_a_branch_took_from_main_is_not_in_its_draft(forge, how, update):
    forge.propose(7, "a")
    forge.push("from-main", after=MINUTE)
    forge.switch("work-7")
    forge.now += MINUTE
    forge.at_now(update, "-q", "main")
    forge.push("b", after=MINUTE)
    forge.push("late")
    forge.switch("main")
    forge.push("more-from-main")
    forge.switch("work-7")
    forge.at_now(update, "-q", "main")
    forge.publish(7)
    forge.accept(7, how)
    clone = forge.clone()
    assert clone.drafted(clone.changes()[-1]) == ["a", "b"]


def test_a_late_merge_of_main_is_no_correction(forge):
    forge.propose(7, "a")
    forge.push("from-main", after=DAY)
    forge.switch("work-7")
    forge.at_now("merge", "-q", "main")
    forge.publish(7)
    forge.accept(7)
    assert forge.clone().changes()[-1].draft is None


@pytest.mark.parametrize("how", ["squash", "rebase"])
def test_a_stacked_pull_request_does_not_own_the_commits_below_it(forge, how):
    forge.propose(1, "a")
    forge.propose(2, "b", "c", start="work-1")
    forge.accept(1, how)
    forge.now += HOUR
    if how == "rebase":
        forge.at_now("cherry-pick", "work-1..work-2")
    else:
        forge.accept(2)
    clone = forge.clone()
    assert names(clone.changes()) == [1, 2]
    assert clone.drafted(clone.changes()[1]) == ["b"]


def test_a_backport_is_not_taken_for_the_pull_request_that_it_copies(forge):
    forge.git("branch", "stable")
    forge.propose(1, "a", "b")
    forge.accept(1)
    forge.push("direct")
    for number, commit in ((2, "main~1"), (3, "main")):
        forge.branch(f"work-{number}", "stable")
        forge.now += 5
        forge.at_now("cherry-pick", commit)
        forge.publish(number)
    assert names(forge.clone().changes()) == [1, "Write direct"]


def test_a_number_that_is_an_issue_or_only_quoted_names_no_pull_request(forge):
    forge.propose(5, "a", "b")
    forge.propose(6, "c", author="bob")
    forge.propose(9, "never-merged", author="bob")
    forge.accept(5)
    landed = forge.git("rev-parse", "HEAD")
    forge.push("d", message="Mend the crash (#4)")
    forge.push("e", message="Tidy up (#5)")
    forge.push("f", message="Do it another way (#9)")
    forge.push("g", message='Revert "Some work (#5)"')
    forge.push("h", message="Write c (#6)\n\n(cherry picked from commit 0123abc)")
    clone = forge.clone()
    assert [change.pull_request for change in clone.changes()] == [5, None, None, None, None, None]
    assert not any(change.pull_request or change.draft for change in clone.changes(after=landed))


def test_a_squash_whose_number_was_taken_out_is_found_by_its_files(forge):
    forge.propose(5, "a", "b")
    forge.accept(5, message="No number")
    clone = forge.clone()
    assert [(change.name, clone.drafted(change)) for change in clone.changes()] == [("#5", ["a"])]


def test_a_fast_forwarded_pull_request_is_one_change(forge):
    forge.push("direct", author="bob")
    forge.propose(5, "a", "b")
    forge.git("merge", "-q", "--ff-only", "work-5")
    assert [len(change.commits) for change in forge.clone().changes()] == [1, 2]


def test_commits_of_one_rebase_are_one_change_without_any_ref(forge):
    forge.propose(5, "a", "b", "c")
    forge.git("update-ref", "-d", "refs/pull/5/head")
    forge.push("direct")
    forge.accept(5, "rebase")
    forge.push("pushed", after=0)
    forge.push("pushed-too", after=0)
    clone = forge.clone()
    assert [len(change.commits) for change in clone.changes()] == [1, 3, 1, 1]
    assert clone.drafted(clone.changes()[1]) == ["a"]


def test_gitlabs_merge_requests_are_read_too(forge):
    forge.branch("work-3")
    forge.push("a")
    forge.push("b")
    forge.publish(3, "merge-requests")
    forge.accept(3, "rebase")
    forge.branch("work-4")
    forge.push("c")
    forge.switch("main")
    forge.accept(4, "merge", "Merge branch 'work-4' into 'main'\n\nSee merge request shop/shop!4")
    assert names(forge.clone().changes()) == [3, 4]


def test_a_pull_merge_is_no_change_and_hides_none(forge, monkeypatch):
    clone = forge.clone()
    forge.propose(1, "a", "b")
    forge.accept(1)
    first = forge.git("rev-parse", "HEAD")
    forge.propose(2, "c", "d")
    forge.accept(2, "merge")
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{forge.now + DAY} +0000")
    clone.commit({"mine": "mine\n"}, "Mine")
    clone.git("pull", "-q", "--no-rebase", "--no-edit")
    clone.commit({"later": "later\n"}, "Later")
    assert names(clone.changes()) == ["Mine", 1, 2, "Later"]
    assert names(clone.changes(after=first)) == ["Mine", 2, "Later"]
    assert names(clone.changes(until=forge.now)) == [1, 2]
    assert [len(change.commits) for change in clone.changes()] == [1, 2, 2, 1]
    assert clone.drafted(clone.changes()[2]) == ["c"]


def test_a_forks_merge_of_its_upstream_is_one_change(forge):
    clone = forge.clone()
    Memory.init(clone.path)
    clone.commit(message="Add darwin-memo")
    forge.push("a")
    forge.push("b")
    clone.git("pull", "-q", "--no-rebase", "--no-edit")
    assert [len(change.commits) for change in clone.changes()] == [1, 2]


def test_limits_count_changes_and_cut_none_in_two(forge):
    forge.push("early")
    start = forge.now
    for number in (1, 2):
        forge.propose(number, *(f"{number}-{letter}" for letter in "abc"))
        forge.accept(number, "rebase")
    end = forge.now
    forge.push("late")
    clone = forge.clone()
    assert [len(change.commits) for change in clone.changes(last=3)] == [3, 3, 1]
    assert clone.changes(last=3) == clone.changes()[1:]
    assert names(clone.changes(since=start + 1, until=end)) == [1, 2]
    assert clone.changes(last=0) == clone.changes(after="HEAD") == []


def test_refs_are_fetched_once_and_leave_no_trace(forge):
    forge.propose(1, "a", "b")
    forge.git("tag", "on-the-branch", "work-1")
    forge.accept(1)
    forge.propose(2, "open")
    clone = forge.clone()
    clone.git("config", "--add", "remote.origin.fetch", "+refs/pull/*/head:refs/remotes/origin/pr/*")

    def visible():
        return clone.git("for-each-ref"), clone.git("reflog", "--all"), clone.git("status", "--short", "--ignored")

    before = visible()
    assert clone.changes(fetch=False)[0].is_draft_unseen
    assert clone.notices == []
    (change,) = clone.changes()
    assert clone.notices == ["Fetching 1 pull request from origin, to see their drafts."]
    assert visible() == before
    assert not (clone.path / ".git/FETCH_HEAD").exists()
    forge.path.rename(forge.path.with_name("gone"))
    assert clone.changes() == clone.changes(fetch=False) == [change]
    assert len(clone.notices) == 1


def test_refs_are_fetched_again_after_git_dropped_them_or_more_was_merged(forge):
    forge.propose(1, "a", "b")
    forge.accept(1)
    clone = forge.clone()
    clone.changes()
    clone.git("gc", "-q", "--prune=now")
    assert clone.changes()[0].draft
    forge.propose(2, "c", "d")
    forge.accept(2)
    clone.git("pull", "-q")
    assert clone.changes()[1].draft


def test_merges_need_nothing_from_origin(forge):
    forge.propose(1, "a", "b")
    forge.accept(1, "merge")
    clone = forge.clone()
    forge.path.rename(forge.path.with_name("gone"))
    assert clone.changes()[0].draft
    assert clone.notices == []


@pytest.mark.parametrize("trouble", ["unreachable", "no origin", "hidden refs"])
def test_without_refs_changes_still_count_and_unseen_drafts_are_named(forge, trouble):
    forge.propose(1, "a", "b")
    forge.accept(1)
    clone = forge.clone()
    if trouble == "unreachable":
        forge.path.rename(forge.path.with_name("gone"))
    elif trouble == "no origin":
        clone.git("remote", "remove", "origin")
    else:
        forge.git("config", "uploadpack.hideRefs", "refs/pull")
    assert [(change.name, change.draft) for change in clone.changes()] == [("#1", None)]
    assert "The drafts of 1 pull request were not seen" in clone.notices[-1]
    assert ("could not be fetched" in clone.notices[0]) == (trouble == "unreachable")


def test_a_shallow_clone_counts_no_boundary_and_stays_shallow(forge):
    forge.propose(1, "a", "b", "c", "d")
    forge.propose(2, "e", "f")
    forge.push("direct")
    forge.accept(1, "merge")
    forge.accept(2)
    clone = forge.clone("--depth=3")
    objects = clone.git("count-objects", "-v")
    assert [(change.name, change.draft) for change in clone.changes()] == [("#1", None), ("#2", None)]
    assert "git fetch --unshallow" in clone.notices[0]
    assert "2 pull requests were not seen" in clone.notices[1]
    assert clone.git("count-objects", "-v") == objects


@pytest.mark.parametrize(
    ("name", "email", "is_bot"),
    [
        ("dependabot[bot]", "1+dependabot[bot]@users.noreply.github.com", True),
        ("Renovate Bot", "bot@example.invalid", True),
        ("github-actions", "actions@example.invalid", True),
        ("copilot-swe-agent[bot]", "1+Copilot@users.noreply.github.com", False),
        ("claude[bot]", "1+claude[bot]@users.noreply.github.com", False),
        ("Talbot", "abbot@example.invalid", False),
    ],
)
def test_a_bot_does_chores_and_a_coding_agent_is_none(name, email, is_bot):
    assert Author(name, email).is_bot == is_bot


def test_releases_and_reverts_are_routine(forge):
    routine = ["Release 0.32", "Bump shop to 4.0.7, update changelog", "v1.2.0", "chore(main): release 1.2.0 (#4)"]
    routine.append('Revert "Add a cart"')
    work = ["Release the lock on errors", "Fix a crash on Python 3.12", "3.12 needs no shim", "Reverting is slow"]
    for number, subject in enumerate(routine + work):
        forge.push(str(number), message=subject)
    assert [change.subject for change in forge.clone().changes() if change.is_routine] == routine
