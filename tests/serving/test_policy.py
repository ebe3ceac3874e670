"""One policy decides what is served, and says why."""

import pytest

from darwin_memo.cues.index import Candidate
from darwin_memo.serving.policy import Budget, Listener, decide_on_candidates
from darwin_memo.store.folder import Store
from tests.agents.chat import Chat, call, shows, taught, without_room
from tests.repo import QUERY

RULE = "Install the toolchain with `make bootstrap`."


def test_each_candidate_gets_a_verdict_and_a_reason(repo):
    names = ["served", "known", "reminded", "loaded", "irrelevant", "inactive", "no room"]
    ids = {name: repo.memory.add(f"Advice that is {name}.").id for name in names}
    repo.memory.remove(ids["inactive"])
    special = {"reminded": {"reminder": "again"}, "irrelevant": {"relevance": 0.9}}
    candidates = [Candidate(ids[name], "words", **special.get(name, {})) for name in names]
    listener = Listener({ids["known"], ids["reminded"]}, lambda lesson: lesson.id == ids["loaded"])
    store = Store.at(repo.path)
    with store.transaction() as tx:
        verdicts = decide_on_candidates(tx, candidates, Budget(1000, lessons=2), listener)
    assert [verdict.outcome for verdict in verdicts] == [name.replace("reminded", "served") for name in names]
    assert len({verdict.reason for verdict in verdicts}) == len(names) - 1


def test_a_query_explains_what_it_served_and_what_it_passed_over(repo):
    other = repo.memory.add("The billing address is optional, and so are the phone and the second name.").id
    served, _, passed_over = repo.cli("query", QUERY, "--explain").stdout.partition("not served:")
    assert "It is served: its relevance reaches the floor" in served
    assert other[:8] in passed_over and "below the floor" in passed_over


def test_one_agents_word_mutes_no_lesson(repo):
    lesson = taught(repo, "Coupons expire at midnight UTC.", paths=["shop/calc.py"], origin="agent")
    relevance = repo.memory.query("When do coupons expire?").lessons[0].relevance
    repo.memory.applied(unrelated=[lesson])
    repo.commit({"shop/new.py": ""})
    assert repo.memory.evaluate().standings[lesson] == "unrelated"
    call(repo, "memory_feedback", disputed=[lesson])
    assert "An agent disputed it." in Chat(repo).start()
    without_room(repo)
    assert shows(Chat(repo, "two").read("shop/calc.py"), lesson)
    assert repo.memory.query("When do coupons expire?").lessons[0].relevance == relevance
    assert lesson in [waiting.id for waiting in repo.memory.review()]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Use `./setup.sh`: `make bootstrap` is gone.", "correction"),
        ("GEMINI.md is out of date: `make bootstrap` is gone.", "fact"),
    ],
)
def test_a_rule_never_comes_without_the_lesson_that_corrects_it(repo, text, kind):
    repo.commit({"GEMINI.md": f"- {RULE}\n"})
    repo.memory.import_files()
    correction = taught(repo, text, kind=kind, origin="agent", on_command=["make bootstrap"])
    bystander = taught(repo, "`make bootstrap` takes ten minutes.")
    answer = repo.memory.query("Install the toolchain", limit=1).text()
    assert RULE in answer and shows(answer, correction) and not shows(answer, bystander)
    for budget in range(50, 160, 5):
        repo.configure(recall={"brief_tokens": budget})
        brief = repo.memory.brief().text
        assert RULE not in brief or shows(brief, correction)
    assert RULE in brief


def test_why_says_that_a_rule_has_left_its_file(repo):
    repo.commit({"GEMINI.md": f"- {RULE}\n"})
    repo.memory.import_files()
    (rule,) = (lesson.id for lesson in repo.memory.list() if lesson.source)
    repo.write({"GEMINI.md": "- Install nothing by hand, ever.\n"})
    assert "no longer a rule of GEMINI.md" in repo.memory.why(rule).reason
    assert RULE not in repo.memory.brief().text
