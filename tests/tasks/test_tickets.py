import pytest

from darwin_memo import MemoError
from tests.repo import QUERY


def test_a_query_that_serves_nothing_or_nothing_new_writes_nothing(repo):
    assert repo.memory.query("sourdough bread").ticket is None
    assert len(repo.records()) == 1
    ticket = repo.memory.query(QUERY).ticket
    before = repo.records()
    assert repo.memory.query("money in billing").ticket == ticket
    assert repo.records() == before


def test_a_ticket_is_bound_at_once_and_holds_no_text(repo):
    repo.memory.query(f"{QUERY} walrus")
    (ticket,) = repo.memory.tickets()
    assert (ticket.base, ticket.paths, ticket.lessons) == (repo.git("rev-parse", "HEAD"), ("tests",), (repo.lesson,))
    events = b"".join(content for path, content in repo.records().items() if "events" in path.parts)
    assert not any(word in events for word in (b"walrus", b"Decimal", str(repo.path).encode()))


def test_a_ticket_is_joined_across_a_new_branch_until_it_lands_or_leaves_the_tree(repo):
    other = repo.memory.add("Invoices are numbered without gaps.").id
    repo.commit()
    ticket = repo.memory.query(QUERY).ticket
    repo.branch("work")
    repo.commit()
    assert repo.memory.query("invoices numbered").ticket == ticket
    assert repo.memory.tickets()[0].lessons == (repo.lesson, other)
    repo.commit()
    repo.branch("elsewhere", "main")
    assert repo.memory.query(QUERY).ticket != ticket
    repo.commit()
    repo.switch("work")
    assert repo.memory.query(QUERY).ticket == ticket
    repo.switch("main")
    repo.git("merge", "work")
    assert repo.memory.query(QUERY).ticket != ticket


def test_named_tasks_have_their_own_tickets_and_an_abandoned_one_is_not_joined(repo):
    one, two = (repo.memory.query(QUERY, task=name).ticket for name in ("one", "two"))
    assert one != two == repo.memory.query(QUERY, task="two").ticket
    with pytest.raises(MemoError, match="Several tickets"):
        repo.memory.abandon()
    assert repo.memory.abandon(task="two").id == two
    assert repo.memory.query(QUERY, task="two").ticket != two
    repo.commit()
    with pytest.raises(MemoError, match="abandoned"):
        repo.memory.evaluate(ticket=two)


def test_only_a_served_lesson_can_be_applied(repo):
    second = repo.memory.add("Money in billing reports is shown with two decimals.").id
    unserved = repo.memory.add("Invoices are numbered without gaps.").id
    repo.memory.query(QUERY)
    with pytest.raises(MemoError, match="was not served"):
        repo.memory.applied(unserved)
    repo.memory.applied(second[:6])
    assert repo.memory.tickets()[0].shares == {repo.lesson: 0, second: 1}


def test_energy_breaks_ties_and_nothing_else(repo):
    weak, strong = (repo.memory.add(f"Cache the {word} lookups.").id for word in ("alpha", "gamma"))
    repo.memory.refute(strong)
    assert [lesson.id for lesson in repo.memory.search("cache lookups")] == [weak, strong]
    repo.memory.refute(weak)
    repo.memory.refute(weak)
    assert [lesson.id for lesson in repo.memory.search("cache lookups")] == [strong, weak]
    assert repo.memory.search("cache alpha lookups")[0].id == weak


def test_what_was_applied_can_be_corrected(repo):
    second = repo.memory.add("Money in billing reports is rounded to two decimals.").id
    repo.memory.query(QUERY)
    repo.memory.applied(second)
    assert repo.memory.applied(repo.lesson).applied == (second, repo.lesson)
    assert repo.json("task", "applied", second, "--only")["applied"] == [second]
    assert repo.json("task", "applied", "--none")["applied"] == []


def test_the_last_word_on_a_lesson_counts_and_repeating_it_writes_nothing(repo):
    repo.memory.query(QUERY)
    repo.memory.applied(repo.lesson)
    said = repo.json("task", "applied", "--ignored", repo.lesson)
    assert (said["applied"], said["ignored"], said["unrelated"]) == ([], [repo.lesson], [])
    before = repo.records()
    assert repo.memory.applied(ignored=[repo.lesson]).ignored == (repo.lesson,)
    assert repo.records() == before
    said = repo.memory.applied(unrelated=[repo.lesson])
    assert (said.ignored, said.unrelated) == ((), (repo.lesson,))
    with pytest.raises(MemoError, match="not two of them"):
        repo.memory.applied(repo.lesson, ignored=[repo.lesson])
