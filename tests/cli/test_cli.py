import json
import re

import pytest

from darwin_memo.cli.main import GROUPS, HELP_GROUPS, STARTER_COMMANDS, cli
from tests.repo import ADD, BAD, GOOD, LESSON, QUERY, SHOP, Repo


def one_line(done):
    (line,) = done.stderr.splitlines()
    return line


def test_the_whole_loop_for_people_and_for_scripts(tmp_path):
    repo = Repo.bare_project(tmp_path / "shop", SHOP | {"shop/calc.py": BAD, ".gitignore": "*.json\n"})
    assert ".darwin-memo/config.yaml" in repo.json("init", "--profile", "local")["files"]
    lesson = repo.json("add", LESSON, "--when", "Prices", "--kind", "decision", "--path", "shop/*.py")
    assert {"id", "text", "when", "kind", "paths", "source", "status", "energy"} <= lesson.keys()
    name = lesson["id"][:5]
    repo.commit()
    assert f"lessons/{lesson['id']}.json" in repo.git("ls-files")
    assert "Commit .darwin-memo/" in repo.cli("query", QUERY).stdout
    assert "applied" in repo.cli("task", "applied", name).stdout
    assert "bound to" in repo.cli("task", "bind").stdout
    assert "pending" in repo.cli("task", "list").stdout
    repo.commit({"shop/calc.py": GOOD})
    assert ADD in repo.cli("task", "evaluate").stdout
    assert "Ran tick 1" in repo.cli("tick").stdout
    assert "fixed 1 case" in repo.cli("why", name).stdout
    assert {"removed", "merged", "proposed", "conflicts"} <= repo.json("tick").keys()
    for command in ("pin", "unpin", "confirm", "refute", "remove", "restore"):
        assert lesson["id"][:8] in repo.cli(command, name).stdout
    assert LESSON in repo.cli("list").stdout
    assert repo.json("search", "money")["lessons"][0]["id"] == lesson["id"]
    export = json.loads(repo.cli("export").stdout)
    assert export["stats"]["hash"] in repo.cli("stats").stdout
    assert len(export["records"]) == len(repo.records())
    new = repo.json("edit", name, "Round half to even.")["id"]
    assert "--yes" in one_line(repo.cli("forget", new, code=1))
    assert len(repo.json("forget", new, "--yes")["forgotten"]) == 2


def test_every_command_has_help_and_takes_json_and_store():
    import click

    def leaves(command):
        if not isinstance(command, click.Group):
            return [command]
        return [leaf for name in command.list_commands(None) for leaf in leaves(command.get_command(None, name))]

    assert len(leaves(cli)) > 60
    for command in leaves(cli):
        assert command.help
        assert {"--json", "--store"} <= {option for each in command.params for option in each.opts}


def test_the_store_is_found_upward_or_by_name(repo, tmp_path):
    assert Repo(repo.path / "shop").json("stats")["active"] == 1
    assert Repo(tmp_path).json("stats", "--store", repo.store)["active"] == 1
    assert Repo(tmp_path).json("--store", repo.path, "stats")["active"] == 1


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["why", "zzz"], "No lesson has the id"),
        (["why", ""], "No lesson has the id"),
        (["add", " \n"], "text is empty"),
        (["add", "x" * 9000], "the limit is 8,000"),
        (["query", ""], "query is empty"),
        (["import", "nowhere.jsonl"], "Cannot read nowhere.jsonl"),
        (["init"], "never overwrites"),
        (["task", "evaluate"], "no pending ticket"),
        (["task", "evaluate", "--head", "--nope"], "no commit named"),
        (["settle", "pyproject.toml"], "not a valid report"),
        (["export", "--out", "no/where.json"], "Cannot write"),
        (["add", "x", "--store", "mistyped"], "no store at mistyped"),
        (["init", "--store", "mistyped"], "no folder"),
    ],
)
def test_bad_input_gets_one_clear_line_and_changes_nothing(repo, args, words):
    assert words in one_line(repo.cli(*args, code=1))
    assert repo.git("status", "--short", "--ignored") == "!! .darwin-memo/local/"
    assert not (repo.path / "mistyped").exists()


def test_an_ambiguous_id_lists_the_candidates(repo):
    firsts = [repo.memory.add(f"Lesson {number}").id[0] for number in range(17)]
    assert "ambiguous" in one_line(repo.cli("pin", max(firsts, key=firsts.count), code=1))


def test_no_store_no_repository_no_commit_and_a_bad_setting(tmp_path):
    repo = Repo(tmp_path)
    assert "darwin-memo init" in repo.json("list", code=1)["error"]
    assert "not in a git repository" in one_line(repo.cli("init", code=1))
    assert not list(tmp_path.iterdir())
    repo.git("init", "-q")
    repo.cli("init")
    repo.cli("add", LESSON)
    assert "no commit yet" in one_line(repo.cli("query", QUERY, code=1))
    repo.configure(economy={"cap": -1})
    assert "economy.cap" in one_line(repo.cli("list", code=1))
    repo.cli("tick", "--count", "0", code=2)


def test_stored_text_cannot_drive_the_terminal(repo):
    lesson = repo.memory.add("billing \x1b[2J[bold]money[/bold]").id
    for args in (["list"], ["why", lesson], ["query", QUERY]):
        assert "\\x1b[2J[bold]money[/bold]" in repo.cli(*args).stdout


def test_help_is_short_and_help_all_lists_every_command(repo):
    def listed(*args):
        return set(re.findall(r"(?m)^  ([a-z][a-z -]*?)  ", repo.cli(*args).stdout))

    short, everything = listed("--help"), listed("--help-all")
    assert short == {*STARTER_COMMANDS, *HELP_GROUPS, *GROUPS} and len(STARTER_COMMANDS) <= 12
    assert {"lesson pin", "task settle-ci", "anchor keys create", "lesson query", "learn"} <= everything
    assert {name.split()[-1] for name in everything} >= set(cli.list_commands(None))


def test_a_command_works_with_and_without_its_group(repo):
    assert repo.json("lesson", "pin", repo.lesson)["pinned"]
    assert repo.json("lesson", "list") == repo.json("list") == json.loads(repo.cli("--json", "lesson", "list").stdout)
