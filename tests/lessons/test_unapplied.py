"""What a person gave and the store did not take is named."""

import json

import pytest

from darwin_memo import MemoError
from darwin_memo.rules.formats import UnknownKey

TEXT = "The staging database is read-only."


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({}, []),
        ({"kind": "decision"}, ["kind"]),
        ({"kind": "decision", "on_command": ["psql"]}, ["kind"]),
        ({"source": "the wiki", "origin": "external"}, ["source", "origin"]),
    ],
)
def test_adding_a_stored_text_names_the_fields_that_stay(repo, given, named):
    repo.memory.add(TEXT, kind="state")
    again = repo.memory.add(TEXT, **{"kind": "state"} | given)
    assert (again.kind, again.not_applied) == ("state", named)
    assert ("Not changed" in again.reason) == bool(named)


def test_the_command_says_how_to_change_the_kind(repo):
    name = repo.memory.add(TEXT, kind="state").id[:8]
    shown = repo.cli("add", TEXT, "--kind", "decision", "--replaces", name).stdout
    assert f"kind (state).\nChange it with: darwin-memo edit {name} --kind KIND" in shown
    assert repo.json("add", TEXT, "--kind", "fact")["not_applied"] == ["kind"]


@pytest.mark.parametrize(
    "write",
    [lambda lessons: "\n".join(map(json.dumps, lessons)), json.dumps, lambda lessons: json.dumps({"lessons": lessons})],
)
def test_an_import_counts_each_unknown_key_and_gives_its_near_miss(repo, write):
    lessons = [{"text": TEXT, "id": 1, "path": "db/**"}, {"text": "Never use float.", "id": 2, "Forbid": ["float"]}]
    repo.write({"l.json": write(lessons)})
    result = repo.memory.import_files(repo.path / "l.json")
    expected = [("path", "paths", 1), ("Forbid", "forbid", 1), ("id", None, 2)]
    assert (result.added, result.unknown_keys) == (2, [UnknownKey("l.json", *key) for key in expected])


def test_the_command_names_a_misspelled_key_of_an_export_and_no_other(repo):
    export = repo.json("export")
    export["lessons"][0]["path"] = export["lessons"][0].pop("paths")
    repo.write({"e.json": json.dumps(export)})
    shown = [line for line in repo.cli("import", "e.json").stdout.splitlines() if line.startswith("Not read")]
    assert shown == ["Not read: the key `path`, in 1 lesson of e.json. Did you mean `paths`?"]


def test_a_misspelled_text_key_is_named_in_the_error(repo):
    repo.write({"l.jsonl": json.dumps({"Text": TEXT})})
    with pytest.raises(MemoError, match="line 1: there is no key `Text`"):
        repo.memory.import_files(repo.path / "l.jsonl")
