from darwin_memo.web.lesson_views import rows


def starving(repo):
    store = repo.memory._store
    with store.transaction() as tx:
        return {row.id for row in rows(store, tx, [], drafts=False) if "starving" in row.attention}


def test_only_lessons_that_will_really_go_are_marked_as_starving(repo):
    memory = repo.memory
    for number in range(12):
        memory.add(f"Service {number} of the shop answers on its own port, which its folder's settings file names.")
    memory.add("Never retry a refund.", forbid=["retry"])
    memory.tick(memory.why(repo.lesson).ticks_left - 3)
    assert starving(repo) == set()
    repo.configure(recall={"brief_tokens": 300})
    marked = starving(repo)
    memory.tick(7)
    assert marked == {lesson.id for lesson in memory.list(all=True) if lesson.status == "removed"}
    assert 0 < len(marked) < 13
