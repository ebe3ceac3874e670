"""`doctor` finds the private text that release 0.2.0 stored, and its advice erases it."""

import json
import re

import pytest

from darwin_memo.ledger.records import Abstention, Consultation, Decision, Settlement, Ticket
from darwin_memo.setup.doctor.checkup import diagnose
from darwin_memo.store.folder import Store
from tests.repo import ADD, BAD, QUERY

KEY = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
COMMENT = "https://example.invalid/o/r/pull/1#issuecomment-7"
MIRROR = {"via": ".", "text": "0" * 8, "when": "0" * 8, "paths": "0" * 8}
LEAKS = {
    "ignored file": {"text": "My sandbox is Quince.", "source": "own/me.md", "rule": MIRROR},
    "mail": {"text": "Keep cents.\n\n-- \nSam Roe, 12 Quince Lane", "source": COMMENT},
    "error": {"origin": "agent", "format": 2, "on_error": ["ValueError: no consent for Jane Quince .* today"]},
    "paths": {"origin": "agent", "paths": ["shop/Quince.py"]},
    "password": {"text": "Use mysql -u app -pQuince7"},
    "netrc": {"text": "machine files login ci password Quince7"},
    "cookie": {"text": "Send Cookie: login=Quince77x"},
}


def leaks(repo):
    findings = diagnose(Store.above(repo.path), run_programs=False).findings
    return [finding for finding in findings if finding.check in ("secrets", "privacy") and finding.level != "ok"]


def rewrite(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields, indent=2) + "\n")


def plant(repo, fields):
    repo.write({".gitignore": "own/\n__pycache__/\n"})
    rewrite(repo.store / f"lessons/{repo.lesson}.json", **{"release": None} | fields)
    repo.commit()


def follow_advice(repo, secret):
    (finding,) = leaks(repo)
    assert secret not in finding.message + finding.remedy
    assert "history keeps" in finding.remedy
    repo.cli(*re.search(r"`darwin-memo (forget [^`]+)`", finding.remedy)[1].split(), "--yes")
    assert leaks(repo) == []
    assert [path for path in repo.store.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()] == []


def event_file(repo, kind):
    with Store.above(repo.path).transaction() as tx:
        (event,) = tx.every(kind)
    return next(repo.store.glob(f"events/*/{event.id}.json"))


@pytest.mark.parametrize("fields", LEAKS.values(), ids=LEAKS)
def test_a_leak_in_a_lesson_is_found_and_the_advice_erases_it(repo, fields):
    plant(repo, fields)
    follow_advice(repo, "Quince")


@pytest.mark.parametrize("kind", ["ignored file", "mail", "error", "paths"])
def test_a_lesson_that_a_person_confirms_is_not_named_again(repo, kind):
    plant(repo, LEAKS[kind])
    repo.memory.confirm(repo.lesson)
    assert leaks(repo) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"source": "own/me.md", "rule": MIRROR | {"via": "own/me.md"}},
        {"text": "Keep cents.\n\nNever floats.", "source": COMMENT},
        {"origin": "agent", "paths": ["shop/billing.py"]},
        LEAKS["error"] | {"release": "0.3.0"},
        {"origin": "agent", "paths": ["shop/**/*.py"], "format": 2, "on_error": [r"Invalid(Operation|Amount)"]},
    ],
)
def test_what_its_writer_chose_is_not_named(repo, fields):
    plant(repo, fields)
    assert leaks(repo) == []


@pytest.fixture
def settled(repo, monkeypatch):
    """A committed settlement with a secret variable's value in the id of the test that broke."""
    repo.task({"shop/calc.py": BAD})
    rewrite(event_file(repo, Settlement), broke={"count": 1, "ids": [f"{ADD}[{KEY}]"]}, later_field=1)
    repo.commit()
    monkeypatch.setenv("PAYMENT_API_KEY", KEY)
    return repo


def test_a_settlement_loses_its_test_names_and_keeps_its_amounts(settled):
    energy, file = settled.energy(), event_file(settled, Settlement)
    assert "$PAYMENT_API_KEY" in leaks(settled)[0].message
    assert "--yes" in settled.cli("forget", file.stem, code=1).stderr
    settled.branch("erase")
    follow_advice(settled, KEY)
    assert settled.energy() == energy < 1
    assert json.loads(file.read_text())["later_field"] == 1
    assert "broke 1 case." in settled.cli("why", settled.lesson).stdout
    assert settled.json("verify")["ok"]
    rewrite(file, broke={"count": 0, "ids": []})
    assert "the event was edited" in settled.cli("verify", "--json", code=1).stdout


def test_branches_that_both_erase_a_settlement_merge_and_a_clone_drops_it_from_its_cache(settled):
    event = event_file(settled, Settlement).stem
    for branch in ("one", "two"):
        settled.branch(branch, "main")
        settled.memory.forget(event)
        settled.commit()
    settled.switch("main")
    assert leaks(settled)
    settled.git("merge", "one")
    settled.git("merge", "two", "-m", "Merge")
    assert leaks(settled) == []
    assert not any(KEY.encode() in path.read_bytes() for path in settled.store.glob("local/cache*"))


@pytest.mark.parametrize(("kind", "field"), [(Decision, "note"), (Ticket, "task"), (Abstention, "reason")])
def test_a_password_in_another_event_can_be_erased(repo, kind, field):
    repo.memory.confirm(repo.lesson)
    ticket = repo.memory.query(QUERY).ticket
    with Store.above(repo.path).transaction() as tx:
        tx.append(Abstention(**tx.stamp(), tickets=(ticket,), by="operator", reason="No test ran."))
    rewrite(event_file(repo, kind), **{field: "redis-cli -a Quince7"})
    follow_advice(repo, "Quince")


def test_forget_names_every_event_with_the_place_of_a_finding_and_erases_the_names_of_files(repo):
    lesson = repo.memory.add("Money is never a float.", forbid=[r"float\("]).id
    repo.commit()
    repo.branch("work")
    repo.write({"shop/Quince.py": "x = float(1)\n"})
    repo.cli("check", code=1)
    repo.commit({"shop/Quince.py": "x = 1\n"})
    repo.memory.evaluate()
    settlement = event_file(repo, Settlement)
    (entry,) = json.loads(settlement.read_text())["entries"]
    rewrite(settlement, entries=[entry | {"later_field": 1}])
    repo.commit()
    with Store.above(repo.path).transaction() as tx:
        (ticket,) = tx.every(Ticket)
        tx.append(Consultation(**tx.stamp(), ticket=ticket.id, served=(), places={lesson: "shop/Quince.py:2"}))
    repo.commit()
    repo.branch("erase")
    events = [left.id for left in repo.memory.forget(lesson).derived if left.kind == "event"]
    assert len(events) == 3
    repo.memory.forget(*events)
    assert [path for path, content in repo.records().items() if b"Quince" in content] == []
    assert json.loads(settlement.read_text())["entries"] == [entry | {"where": "[forgotten]", "later_field": 1}]
    assert repo.json("verify", "--base", "work")["ok"]
