import sqlite3
import time

import pytest

from darwin_memo.search import ranking
from darwin_memo.search.meaning import Model
from tests.loopback import serving
from tests.repo import QUERY

pytestmark = pytest.mark.slow

LESSON = "Write CSV with utf-8-sig so that Excel opens it."
PARAPHRASE = "accented letters look garbled in the exported spreadsheet"


@pytest.fixture
def embedded(monkeypatch):
    texts, embed = [], Model.embed
    monkeypatch.setattr(Model, "embed", lambda self, text: texts.append(text) or embed(self, text))
    return texts


def test_a_paraphrase_is_served_by_meaning_alone_and_an_unrelated_task_is_not(repo, monkeypatch, model_folder):
    lesson = repo.memory.add(LESSON).id
    repo.memory.add("数据库迁移必须在部署之前完成。")
    assert not repo.memory.query(PARAPHRASE).lessons
    monkeypatch.setenv("DARWIN_MEMO_MODEL", model_folder)
    (found,) = repo.memory.query(PARAPHRASE).lessons
    assert (found.id, found.explanation.matched) == (lesson, [])
    assert not repo.memory.query("centre the logo in the navigation bar").lessons
    assert not repo.memory.query("今天天气怎么样").lessons


def test_vectors_are_made_once_and_outlive_the_index(repo, meaning, embedded):
    repo.memory.add(LESSON)
    before = repo.memory.search(PARAPHRASE)
    (repo.store / "local/cache.sqlite").unlink()
    assert repo.memory.search(PARAPHRASE) == before
    assert embedded.count(LESSON) == 1
    (repo.store / "local/vectors.sqlite").write_bytes(b"damaged")
    assert repo.memory.index().embedded == 2


def test_a_query_with_no_time_for_vectors_goes_by_words_and_leaves_them_to_the_background(repo, meaning, monkeypatch):
    monkeypatch.setattr("darwin_memo.search.embed.Meaning", lambda model, path, _: ranking.Meaning(model, path, -1))
    assert repo.memory.query(QUERY).lessons[0].explanation.meaning is None
    assert "needed a new vector" in finished_log(repo, "needed")
    assert sqlite3.connect(repo.store / "local/vectors.sqlite").execute("SELECT count(*) FROM vectors").fetchone() == (
        1,
    )


def finished_log(repo, words):
    log = repo.store / "local/logs/index.log"
    for _ in range(1200):
        if words in log.read_text():
            break
        time.sleep(0.1)
    return log.read_text()


def test_without_the_model_words_work_and_say_so_once(repo, tmp_path):
    with serving(lambda request: (404, {})) as address:
        hub = {"DARWIN_MEMO_MODEL": "team/absent", "HF_HOME": str(tmp_path / "hub"), "HF_ENDPOINT": address}
        first, second = (repo.cli("query", QUERY, **hub) for _ in range(2))
        assert "could not be downloaded" in finished_log(repo, "could not be downloaded")
    assert "Round money" in first.stdout
    assert ("words alone" in first.stderr, second.stderr) == (True, "")
    assert "needs tokenizer.json" in repo.cli("query", QUERY, DARWIN_MEMO_MODEL=str(tmp_path)).stderr


def test_the_model_is_a_personal_setting_that_no_commit_can_make(repo, monkeypatch):
    monkeypatch.delenv("DARWIN_MEMO_MODEL")
    assert repo.json("personal", "model", "none")["model"] == "none"
    assert repo.git("status", "--porcelain") == ""
    repo.configure(recall={"model": "someone/else"})
    assert "no setting recall.model" in repo.cli("query", QUERY).stderr
    assert repo.json("personal")["model"] == "none"


def test_a_word_shared_by_chance_does_not_outrank_a_paraphrase(repo, meaning):
    lesson = repo.memory.add(LESSON).id
    repo.memory.add("Dunning letters go out on Mondays.")
    assert repo.memory.search(f"{PARAPHRASE} for our French accountants")[0].id == lesson


def test_a_name_that_the_query_and_a_lesson_share_outranks_a_lesson_on_the_same_subject(repo, meaning):
    repo.memory.add("Database connection errors usually mean that the pool is exhausted.")
    lesson = repo.memory.add("QX4471 goes away once the sidecar is restarted.").id
    assert repo.memory.search("postgres fails with QX4471")[0].id == lesson


def test_a_pasted_log_does_not_drown_the_meaning_of_the_question(repo, meaning):
    lesson = repo.memory.add(LESSON).id
    log = "\n".join(f"2026-01-05T10:{n}:07Z INFO worker-3 GET /items/a{n}f9c took={n}1ms" for n in range(10, 20))
    assert [each.id for each in repo.memory.query(f"{log}\n{PARAPHRASE}").lessons] == [lesson]
