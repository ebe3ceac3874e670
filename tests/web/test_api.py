import asyncio
import json
import socket

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from darwin_memo import Memory
from tests.mcp.test_server import call
from tests.repo import QUERY


def test_a_script_adds_queries_pages_and_decides(serve, repo):
    api = serve(repo.path)
    added = [api.post("/lessons", text=f"Rule number {number}.", kind="state")["id"] for number in range(3)]
    answer = api.post("/query", query=QUERY, task="script", limit=10**30)
    assert api.post("/feedback", ticket=answer["ticket"], applied=[repo.lesson])["applied"] == [repo.lesson]
    first = api.get("/lessons", kind="state", sort="created", order="asc", limit=2)
    rest = api.get("/lessons", kind="state", sort="created", order="asc", offset=first["next"])
    assert ([row["id"] for row in first["lessons"] + rest["lessons"]], first["total"], rest["next"]) == (added, 3, None)
    assert api.get("/search", q="rounding", offset=0)["lessons"][0]["id"] == repo.lesson
    assert api.post(f"/lessons/{added[0]}/remove", note="Done.")["status"] == "removed"
    assert [task["name"] for task in api.get("/tasks", status="pending")["tasks"]] == ["script"]

    assert "cannot be undone" in api.post(f"/lessons/{added[0]}/forget", 400)["error"]
    assert "unknown field `txet`" in api.post("/lessons", 400, txet="A typo.")["error"]
    assert "limit" in api.get("/lessons", 400, limit=0)["error"]
    assert "not a date" in api.get("/overview", 400, as_of="soon")["error"]
    assert "in the future" in api.get("/status", 400, as_of="2999-01-01")["error"]
    assert "No lesson" in api.get("/lessons/zzz", 404)["error"]
    assert "no route" in api.get("/nothing", 404)["error"]
    assert "nested" in api.call("POST", "/api/lessons", 400, data="[" * 5000).text
    assert repo.memory.stats().lessons == 4


def test_a_script_decides_in_bulk_resolves_and_undoes(serve, repo):
    api = serve(repo.path)
    ids = [api.post("/lessons", text=f"{word} retry the upload on 401.")["id"] for word in ("Always", "Never")]
    decisions = api.post("/decisions", action="remove", lessons=ids)["decisions"]
    assert [api.get(path, q="upload")["left_out"] for path in ("/lessons", "/search")] == [2, 2]
    assert api.post("/undo", decisions=decisions)["undone"] == dict.fromkeys(ids, "remove")
    assert "undone already" in api.post("/undo", 404, decisions=decisions)["error"]
    (pair,) = api.get("/pairs")["pairs"]
    assert (pair["relation"], [pair["older"]["id"], pair["newer"]["id"]]) == ("contradiction", ids)
    assert api.get("/pairs", lesson=repo.lesson)["total"] == 0
    api.post("/resolve", lessons=ids, keep="both")
    assert api.get("/pairs")["total"] == 0
    assert "at least one" in api.post("/decisions", 400, action="pin", lessons=[])["error"]
    assert "action" in api.post("/decisions", 400, action="forget", lessons=ids)["error"]
    assert "leave no trace" in api.post("/cues/try", 400, on_error=["boom"])["error"]


def test_nothing_passes_without_the_token_the_host_and_the_origin(serve, repo):
    api = serve(repo.path)
    for method, path in (("GET", "/api/lessons"), ("POST", "/api/lessons"), ("POST", "/mcp")):
        for token in ("", "Bearer wrong", "Bearer \xe9", f"Basic {api.token}"):
            api.call(method, path, 401, {"Authorization": token})
        api.call(method, path, 403, {"Host": "rebound.example"})
        api.call(method, path, 403, {"Origin": "https://elsewhere.example"})
    api.call("POST", f"/api/lessons/{repo.lesson}/pin", 401, {"Authorization": f"Bearer {api.agent_token}"})
    api.call("POST", "/api/lessons", 413, json={"text": "x" * (2 << 20)})
    api.call("POST", "/api/lessons", 411, data=iter([b"{}"]))
    policy = api.call("GET", "/", headers={"Authorization": ""}).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert len(repo.records()) == 1


def test_mcp_over_http_has_an_agents_rights(serve, repo):
    api = serve(repo.path)

    async def talk():
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {api.agent_token}"}, trust_env=False)
        async with http, mcp.Client(streamable_http_client(api.mcp, http_client=http)) as client:
            assert len((await client.list_tools()).tools) == 5
            assert (await call(client, "memory_query", query=QUERY))["lessons"][0]["id"] == repo.lesson
            assert (await call(client, "memory_add", text="I like tabs.", kind="preference"))["status"] == "held"

    asyncio.run(talk())


@pytest.mark.slow
def test_the_ticks_add_up_to_the_upkeep_that_lessons_paid(serve, demo):
    api, memory = serve(demo), Memory.open(demo)
    steps = [step for lesson in memory.list(all=True) for step in memory.why(lesson.id).history]
    ticks, overview = api.get("/ticks")["ticks"], api.get("/overview")
    paid = -sum(step.change for step in steps if step.cause == "upkeep")
    assert sum(tick["upkeep"] for tick in ticks) == pytest.approx(paid, abs=1e-4)
    removed = [lesson for lesson in memory.list(all=True) if lesson.status == "removed"]
    assert paid > 0 and sum(len(tick["removed"]) for tick in ticks) == len(removed) == 4
    course = overview["course"]
    assert (course[0]["active"], course[-1]["active"]) == (1, memory.stats().active)
    assert [sum(point[name] for point in course) for name in ("fixed", "clean", "broke")] == [1, 3, 3]
    assert [group["need"] for group in overview["waiting"]] == ["held", "proposed", "contradicts"]


@pytest.mark.slow
def test_an_export_has_the_same_hash_and_takes_no_write(serve, played):
    api = serve(played / "demo.json")
    assert api.get("/overview")["stats"] == json.loads((played / "demo.json").read_text())["stats"]
    assert "read-only" in api.post("/lessons", 403, text="New.")["error"]
    api.call("POST", "/mcp", 404)


def test_a_busy_port_and_a_wrong_file_get_clear_messages(repo):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "it is in use" in repo.cli("ui", "--no-open", "--port", taken.getsockname()[1], code=1).stderr
    assert "is not an export" in repo.cli("ui", "pyproject.toml", code=1).stderr


def test_an_export_of_a_damaged_store_still_names_the_damage(serve, repo, tmp_path):
    (repo.store / f"lessons/{repo.lesson}.json").write_text("{")
    repo.cli("export", "--out", tmp_path / "export.json")
    assert list(serve(tmp_path / "export.json").get("/overview")["stats"]["faults"]) == [f"lessons/{repo.lesson}.json"]
