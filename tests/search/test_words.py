import pytest

from darwin_memo import MemoError
from darwin_memo.search.ranking import passages
from tests.repo import QUERY

LESSONS = {
    "stem": "Retrying webhooks duplicates the deliveries.",
    "snake": "Call flush_pending_orders before a shutdown.",
    "camel": "The parseHTTPResponse helper drops trailers.",
    "path": "Everything in proto/gen/stubs.py is generated.",
    "error": "StaleDataError means that two writers raced.",
    "accent": "Le café crème est facturé séparément.",
    "chinese": "数据库迁移必须在部署之前完成。",
    "japanese": "タイムゾーンは常に協定世界時で保存します。",
    "korean": "결제는 반드시 멱등키를 사용해야 합니다.",
    "routine": "Run the tests with make check.",
}


@pytest.fixture
def stocked(repo):
    repo.ids = {name: repo.memory.add(text).id for name, text in LESSONS.items()}
    return repo


def served(repo, text, **options):
    return [lesson.id for lesson in repo.memory.query(text, **options).lessons]


def test_each_way_of_writing_a_word_finds_its_lesson_alone(stocked):
    for query, name in {
        "retry a webhook delivery": "stem",
        "flushPendingOrders": "snake",
        "pending orders": "snake",
        "parse_http_response": "camel",
        "edit stubs.py": "path",
        "sqlalchemy.orm.exc.StaleDataError: UPDATE": "error",
        "cafe CREME": "accent",
        "如何做数据库迁移": "chinese",
        "タイムゾーンの保存": "japanese",
        "결제 멱등키": "korean",
        "How do I run the tests?": "routine",
    }.items():
        assert served(stocked, query) == [stocked.ids[name]], query


def test_punctuation_and_operators_are_just_text(stocked):
    for query in ('"webhooks', "webhooks* NOT (deliveries", "terms:webhooks OR", "webhooks'; --", "webhooks\0\ud800"):
        assert served(stocked, query) == [stocked.ids["stem"]]
    assert served(stocked, '*"()-^') == []


def test_boilerplate_around_a_task_serves_nothing_of_its_own(stocked):
    wrap = "You are a careful senior engineer. {} Please make sure that the tests pass. " + "Keep changes small. " * 50
    assert served(stocked, wrap.format("Webhook deliveries arrive twice")) == [stocked.ids["stem"]]
    assert served(stocked, wrap.format("Centre the logo")) == []


def test_one_shared_word_is_found_by_search_and_not_served(stocked):
    query = "the marketing banner needs a shutdown animation, confetti, fireworks and a louder jingle"
    assert stocked.memory.search(query)[0].id == stocked.ids["snake"]
    assert served(stocked, query) == []
    assert "below the floor" in stocked.cli("query", query, "--explain").stdout


def test_paths_choose_between_lessons_and_a_named_file_is_enough(repo):
    api, web = (repo.memory.add("Timeouts are given in seconds.", paths=[f"{each}/**"]).id for each in ("api", "web"))
    assert served(repo, "timeouts", paths=["web/app.py"]) == [web]
    assert served(repo, "timeouts", paths=[str(repo.path / "api/app.py")]) == [api]
    assert served(repo, "tidy up api/client.py") == [api]
    for folder, lesson in (("web", web), ("api", api)):
        repo.write({f"{folder}/app.py": ""})
        first = repo.memory.search("timeouts")[0]
        assert (first.id, first.explanation.scope) == (lesson, f"{folder}/app.py is being changed")
        repo.commit()
    repo.memory.add("Prefer tuples.", paths=["**/*.py"])
    assert served(repo, "centre the logo", paths=["logo.py"]) == []


def test_the_limit_and_the_token_budget_count_what_they_leave_out(repo):
    for number in range(5):
        repo.memory.add(f"Queue {number} drops heartbeats. " + "Details follow. " * 30)
    answer = repo.memory.query("queue heartbeats")
    assert (len(answer.lessons), answer.omitted) == (3, 2)
    repo.configure(recall={"tokens": 60})
    answer = repo.memory.query("queue heartbeats")
    assert (len(answer.lessons), answer.omitted) == (1, 4)
    assert len(answer.lessons[0].text) <= 240


def test_search_filters_and_shows_the_store_as_it_was(repo, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("darwin_memo.store.transaction.now", lambda: "2020-03-01T10:00:00.000Z")
        old = repo.memory.add("Billing runs nightly.", kind="state").id
    repo.memory.remove(old)

    def found(*options):
        return [lesson["id"] for lesson in repo.json("search", "billing", *options)["lessons"]]

    assert found() == found("--status", "all", "--since", "2021-01-01") == [repo.lesson]
    assert found("--status", "removed") == found("--status", "all", "--kind", "state") == [old]
    assert found("--as-of", "2020-03-01") == found("--status", "all", "--until", "2020-03-01") == [old]
    assert found("--as-of", "2020-02-29") == []
    with pytest.raises(MemoError, match="not a date"):
        repo.memory.search(QUERY, as_of="March")


def test_a_page_of_instructions_around_a_task_leaves_the_task():
    task = "Refunds are charged twice after a gateway timeout."
    prompt = (
        f"You are an agent in a payments monorepo.\n\n## Task\n\n{task}\n\n## Rules\n\n"
        "- Run the linter and the type checker.\n- Keep the diff small.\n- Never commit generated files.\n\n"
        "Finish with a short report for the reviewer."
    )
    assert [passage.text for passage in passages(prompt)] == [task]


@pytest.mark.parametrize("about", [[], ["src/**"]])
def test_giving_the_files_involved_does_not_hide_a_lesson(repo, about):
    lesson = repo.memory.add("Invoices are numbered without gaps.", paths=about).id
    for n in range(4):
        repo.memory.add(f"Rule {n} for the sources.", paths=["src/**"])
    repo.memory.add("Invoices are numbered by year.", paths=["web/**"])
    files = ["src/billing/export/csv_writer.py", "tests/billing/test_csv_writer.py", "docs/reporting.md"]
    assert served(repo, "number the invoices", paths=files) == [lesson]
