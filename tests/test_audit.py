import pytest

from darwin_memo.lessons.decide import resolve
from darwin_memo.store.folder import Store
from tests.repo import SHOP, Repo

RULES = """\
# Shop

- Round with `round_money`.
- Sign each request with `sign_body`.
- Write kind commit messages.
- Always squash commits before merging.
- Never squash commits before merging.
"""


@pytest.fixture
def project(tmp_path):
    files = {"AGENTS.md": RULES, "CLAUDE.md": "@AGENTS.md\n", ".cursorrules": "Write kind commit messages.\n"}
    repo = Repo.bare_project(tmp_path / "shop", SHOP | files | {"shop/money.py": "def round_money(): ...\n"})
    repo.gone = repo.commit({"shop/money.py": "def to_cents(): ...\n"})
    repo.commit({"shop/api.py": "def sign_body(): ...\n"})
    repo.commit({"shop/api.py": "def sign_body(body): print(body)\n"})
    return repo


def everything(repo):
    return {path: path.stat().st_mtime_ns for path in repo.path.rglob("*")}


def test_before_init_it_finds_cost_stale_names_repeats_and_cues_and_writes_nothing(project):
    before, audit = everything(project), project.json("audit", "--commits", 2)
    said = project.cli("audit").stdout
    assert everything(project) == before
    rules = {each["text"].split()[0]: each for each in audit["lessons"]}
    costs = {each["client"]: (each["tokens"], each["files"]) for each in audit["clients"]}
    assert costs["codex"] == ((len(RULES) + 3) // 4, ["AGENTS.md"])
    assert (costs["claude-code"][1], costs["gemini"]) == (["AGENTS.md", "CLAUDE.md"], (0, []))
    assert (rules["Round"]["stale"], rules["Round"]["gone"][0]["commit"]) == (["round_money"], project.gone)
    assert (audit["commits"], rules["Round"]["met"], rules["Sign"]["met"], rules["Sign"]["line"]) == (2, 0, 2, 4)
    assert (rules["Write"]["cues"], rules["Write"]["also"]) == ([], ["AGENTS.md:5"])
    assert audit["pairs"] == [
        {"one": rules["Always"]["id"], "other": rules["Never"]["id"], "relation": "contradiction"}
    ]
    assert "Without a cue: 3. A rule without a cue cannot be judged this way." in said
    assert f"round_money went in {project.gone[:8]}" in said


def test_with_a_store_it_tries_the_lessons_own_cues_and_touches_no_cache(project):
    project.cli("init")
    project.memory.import_files()
    rule = next(each for each in project.memory.list() if "kind" in each.text)
    rule = project.memory.edit(rule.id, on_command=["git commit"]).id
    check = project.memory.add("Never print.", forbid=[r"print\("]).id
    project.write({"AGENTS.md": RULES.replace("each request", "every request")})
    before = everything(project)
    audit, said = {each["id"]: each for each in project.json("audit")["lessons"]}, project.cli("audit").stdout
    assert everything(project) == before
    assert (audit[check]["met"], audit[check]["findings"], audit[rule]["cues"]) == (1, 1, ["on_command"])
    assert [each["text"] for each in audit.values() if not each["stored"]] == ["Sign every request with `sign_body`."]
    assert len(audit) == 6
    assert "leave no trace in git: 1." in said


def test_without_rules_commits_or_a_repository_it_says_so(tmp_path):
    repo = Repo(tmp_path)
    assert "not in a git repository" in repo.cli("audit", code=1, GIT_CEILING_DIRECTORIES=str(tmp_path.parent)).stderr
    assert "no folder" in repo.cli("audit", "--store", "missing", code=1).stderr
    repo.git("init", "-q")
    assert "nothing to audit" in repo.cli("audit").stdout
    repo.write({"AGENTS.md": RULES})
    assert (repo.json("audit")["commits"], len(repo.json("audit")["lessons"])) == (0, 5)


def test_rules_under_one_lead_in_are_listed_by_their_own_words(project):
    lead = "These rules guide future changes to the way that the shop handles money, and old code may not conform:"
    items = ["Round each total with `round_money` before it is shown to a customer.", "Keep all prices in cents. " * 3]
    project.write({"AGENTS.md": "\n- ".join([lead, *items])})
    assert "AGENTS.md:2  Round each total" in project.cli("audit").stdout
    project.write({"AGENTS.md": f"{lead}\n- {items[0]}", ".cursorrules": f"{lead}\n- {items[1]}"})
    assert "  These rules guide" in project.cli("audit").stdout


def stale(repo):
    return sorted(name for rule in repo.json("audit")["lessons"] for name in rule["stale"])


@pytest.mark.parametrize("action", ["edit", "remove", "forget"])
def test_the_files_are_judged_whatever_became_of_their_lessons(project, action):
    def findings():
        rules = project.json("audit")["lessons"]
        return [(rule["text"], rule["line"], rule["stale"], rule["also"]) for rule in rules]

    before = findings()
    project.cli("init")
    project.memory.import_files()
    assert findings() == before
    rule = next(lesson for lesson in project.memory.list() if "round_money" in lesson.text)
    getattr(project.memory, action)(rule.id, *(["Round with `to_cents`."] if action == "edit" else []))
    assert findings() == before


def test_a_pair_that_a_person_has_settled_is_not_offered_again(project):
    project.cli("init")
    project.memory.import_files()
    (pair,) = project.json("audit")["pairs"]
    resolve(Store.at(project.path), pair["one"], pair["other"], "both")
    assert project.json("audit")["pairs"] == []


def test_a_function_is_missed_even_if_its_file_was_the_last_of_its_type(project):
    project.commit({"AGENTS.md": "- Ship with `ship_it`.\n", "tools/ship.rb": "def ship_it\nend\n"})
    project.commit({"tools/ship.rb": None})
    assert stale(project) == ["ship_it"]


def test_a_broken_file_is_named_and_the_others_are_judged(project):
    project.write({".cursorrules": "<<<<<<< ours\nA.\n=======\nB.\n>>>>>>> theirs\n"})
    assert ".cursorrules (it holds merge conflict markers)" in project.cli("audit").stdout
    assert stale(project) == ["round_money"]


MAKE = ".PHONY: lint test\nlint:\n\truff check\ntest:\n\tpytest\n"
EXTRAS = '[project]\nname = "shop"\n[project.optional-dependencies]\ndocs = []\ntest = []\n'
SCRIPTS = '{"scripts": {"lint": "eslint"}}'


@pytest.mark.parametrize(
    ("command", "file", "before", "after", "gone"),
    [
        ("make test lint", "Makefile", MAKE, ".PHONY: lint test\ntest:\n\tpytest\n", ["make lint"]),
        ("make lint", "Makefile", MAKE, None, ["make lint"]),
        ("make lint", "Makefile", MAKE, "check lint: test\n", []),
        ("make lint", "Makefile", MAKE, "include shared/rules.mk\n", []),
        ("make lint", "Makefile", MAKE, "TOOLS = lint fmt\n$(TOOLS):\n\t./run $@\n", []),
        ("make html", "Makefile", MAKE, "test:\n", []),
        ("just lint --fix", "justfile", "lint *args:\n  ruff\n", "check:\n  ruff\n", ["just lint"]),
        ("just lint", "justfile", "lint:\n  ruff\n", "alias lint := check\ncheck:\n  ruff\n", []),
        ("pnpm lint", "web/package.json", SCRIPTS, '{"scripts": {}}', ["npm run lint"]),
        ("npm run lint", "package.json", SCRIPTS, '{"scripts": {', []),
        ("tox -e py311,docs", "tox.ini", "[testenv:docs]\n", "[testenv]\n", ["tox -e docs"]),
        ("tox -e docs", "tox.ini", "[testenv:docs]\n", "[testenv:{lint,docs}]\n", []),
        ("nox -s docs", "noxfile.py", "def docs(session): ...\n", "def site(session): ...\n", ["nox -s docs"]),
        ("pip install -e '.[test,docs]'", "pyproject.toml", EXTRAS, EXTRAS.replace("docs", "site"), [".[docs]"]),
        ("uv sync --extra docs", "pyproject.toml", EXTRAS, "[dependency-groups]\ndocs = []\n", [".[docs]"]),
        ("pip install other[docs]", "pyproject.toml", EXTRAS, "[project]\n", []),
        ("seed --all", "pyproject.toml", '[project.scripts]\nseed = "a:b"\n', "[project]\n", ["seed"]),
        ("uv run seed", "pyproject.toml", '[project.scripts]\nseed = "a:b"\n', "[project]\n", ["run seed"]),
        ("touch CHANGES/1654.bugfix.rst", "CHANGES/1654.bugfix.rst", "Fixed it.\n", None, []),
        ("./bootstrap", "bootstrap", "#!/bin/sh\n", None, ["bootstrap"]),
    ],
)
def test_a_command_that_the_project_has_stopped_defining_is_stale(tmp_path, command, file, before, after, gone):
    rules = f"- Before you push, run `{command}`.\n- Always make lint errors go away.\n"
    repo = Repo.bare_project(tmp_path / "shop", {"AGENTS.md": rules, file: before})
    repo.commit({file: after})
    assert stale(repo) == gone
