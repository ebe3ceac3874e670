"""No command causes a merge conflict, and the state does not depend on how or in what order branches land."""

import random
import shutil

import pytest

from tests.repo import BAD, SHOP, Repo

TOPICS = ["billing", "search", "uploads", "emails", "reports"]


def work(repo, chance, name, step):
    memory = repo.memory
    active = memory.list()
    lesson = chance.choice(active) if active else None
    action = chance.choice(
        ["add", "add", "query", "query", "settle", "edit", "edit", "forget", "tick", "tick", "pin", "remove"]
    )
    if action == "add" or lesson is None:
        memory.add(f"Mind the {chance.choice(TOPICS)} code.", kind=chance.choice(["fact", "event"]))
    elif action == "query":
        memory.query(lesson.text)
    elif action == "settle":
        ticket = memory.query(lesson.text).ticket
        repo.commit({f"shop/{name}_{step}.py": "", "shop/calc.py": BAD})
        assert memory.evaluate(ticket=ticket).result == "settled"
        repo.write({"shop/calc.py": SHOP["shop/calc.py"]})
    elif action == "edit":
        memory.edit(lesson.id, f"{lesson.text} Said {name} at step {step}.")
    elif action == "tick":
        memory.tick(chance.randint(1, 3))
    elif action == "forget":
        return memory.forget(lesson.id).forgotten
    elif not lesson.pinned:
        getattr(memory, action)(lesson.id)
    return []


def land(repo, branch, how):
    if how == "merge":
        repo.git("merge", "--no-edit", branch)
    elif how == "squash":
        repo.git("merge", "--squash", branch)
        repo.commit(message=f"Squash {branch}")
    else:
        repo.git("rebase", "main", branch)
        repo.switch("main")
        repo.git("merge", "--ff-only", branch)
    repo.memory.search("code")  # The cache lives through every landing.


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_branches_land_in_any_order_and_any_way_with_no_conflict_and_one_state(tmp_path, seed):
    chance = random.Random(seed)
    origin = Repo.create(tmp_path / "origin", config={"evaluation": {"reruns": 1}})
    for topic in TOPICS:
        origin.memory.add(f"The {topic} module has a cache.")
    origin.commit()
    branches = [f"b{n}" for n in range(4)]
    forgotten = set()
    for name in branches:
        origin.branch(name, "main")
        for step in range(6):
            forgotten.update(work(origin, chance, name, step))
            origin.commit()
    origin.switch("main")

    states = []
    for number in range(3):
        repo = Repo(shutil.copytree(origin.path, tmp_path / f"copy{number}"))
        for branch in chance.sample(branches, len(branches)):
            land(repo, branch, chance.choice(["merge", "squash", "rebase"]))
        states.append((repo.memory.stats(), repo.memory.list(all=True), repo.memory.tickets(all=True)))
        shutil.rmtree(repo.store / "local")
        assert repo.memory.list(all=True) == states[-1][1]
    assert states[0] == states[1] == states[2]
    assert not states[0][0].faults
    assert forgotten.isdisjoint(lesson.id for lesson in states[0][1])


def test_a_forgotten_text_that_a_merge_brings_back_is_not_served_and_is_erased_again(repo):
    repo.branch("work")
    secret = repo.memory.add("The walrus password is in the drawer.").id
    repo.commit()
    repo.switch("main")
    land(repo, "work", "squash")
    repo.memory.forget(secret)
    repo.commit()
    land(repo, "work", "merge")
    path = repo.store / f"lessons/{secret}.json"
    assert b"walrus" in path.read_bytes()
    assert not repo.memory.search("walrus")
    repo.memory.tick()
    assert path.read_bytes() == b"{}\n"


def test_forget_leaves_valid_json_unless_that_could_conflict_with_a_squashed_branch(repo):
    repo.branch("work")
    twin = repo.memory.add("Added on a branch.").id
    repo.commit()
    repo.switch("main")
    land(repo, "work", "squash")
    assert repo.cli("forget", repo.lesson, "--yes").stderr == ""
    assert "could conflict with work" in repo.cli("forget", twin, "--yes").stderr
    shared, squashed = (repo.store / f"lessons/{each}.json" for each in (repo.lesson, twin))
    assert (shared.read_text(), squashed.read_text()) == ("{}\n", "")
    repo.git("branch", "-D", "work")
    repo.memory.upgrade()
    assert squashed.read_text() == "{}\n"
