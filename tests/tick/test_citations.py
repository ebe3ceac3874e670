import pytest

from tests.repo import GOOD

TEXT = "Keep the arithmetic free of floats."


@pytest.mark.parametrize(
    ("cited", "move", "followed"),
    [
        ("shop/calc.py", ("shop/calc.py", "shop/süms 2.py"), "shop/süms 2.py"),
        ("shop/**/*.py", ("shop", "store"), "store/**/*.py"),
        ("shop", ("shop", "store"), "store"),
    ],
)
def test_a_lesson_follows_its_files_without_its_own_file_changing(repo, cited, move, followed):
    lesson = repo.memory.add(TEXT, paths=[cited]).id
    repo.git("mv", *move)
    repo.commit()
    before = repo.records()
    assert repo.memory.tick().moved == [lesson]
    assert before.items() <= repo.records().items()
    why = repo.memory.why(lesson)
    assert (why.paths, why.flags) == ((followed,), [])
    named = followed if followed.startswith("shop/") else "store/calc.py"
    assert [each.id for each in repo.memory.query("tidy up", paths=[named]).lessons] == [lesson]
    assert repo.memory.tick().moved == []


def test_a_path_in_the_text_is_followed_through_two_renames(repo):
    repo.memory.add("Keep floats out of shop/calc.py.")
    for old, new in (("calc", "sums"), ("sums", "maths")):
        repo.git("mv", f"shop/{old}.py", f"shop/{new}.py")
        repo.commit()
    repo.memory.tick()
    assert "shop/maths.py" in repo.cli("query", "keep floats out of calc").stdout


def test_a_lesson_whose_file_is_gone_is_flagged_until_it_is_back_or_confirmed(repo):
    lesson = repo.memory.add(TEXT, paths=["shop/calc.py"]).id
    repo.memory.add("Put new rates here.", paths=["shop/planned.py"])
    repo.commit({"shop/calc.py": None})
    assert repo.memory.tick().stale == [lesson]
    assert "shop/calc.py is gone" in repo.cli("query", "arithmetic with floats").stdout
    assert [each.id for each in repo.memory.review()] == [lesson]

    repo.commit({"shop/calc.py": GOOD})
    repo.memory.tick()
    assert repo.memory.review() == []

    repo.commit({"shop/calc.py": None})
    repo.memory.tick()
    repo.memory.confirm(lesson)
    repo.memory.tick()
    assert repo.memory.review() == []


def test_a_path_that_git_never_knew_is_left_alone(repo):
    repo.memory.add("Rates will go in shop/rates.py.", paths=["shop/planned/**"])
    ticked = repo.memory.tick()
    assert (ticked.moved, ticked.stale) == ([], [])
