import json
import os
import subprocess
import sys
from itertools import takewhile

import pytest
import requests

from tests.released import shop as shops
from tests.released.terminal import answer

TOKEN = "a-token-that-the-user-chose"
PAST = "as_of=2020-01-01"
# Each list, with parameters that must leave nothing of it.
EMPTIED = {
    "lessons": ("q=sourdough", "kind=identity", "origin=external", "status=merged&q=billing", PAST),
    "search": ("q=sourdough", f"q=billing&{PAST}"),
    "tasks": ("q=sourdough", "status=abandoned&q=rounding", PAST),
    "ticks": (PAST,),
}
CHOICES = {
    "lessons?status": "active held removed merged superseded all",
    "lessons?need": "held proposed contradicts disputed stale overwrote empty starving",
    "lessons?sort": "energy ticks_left tasks broke created changed",
    "lessons?order": "asc desc",
    "tasks?status": "pending abstained settled expired abandoned all",
}


@pytest.fixture
def served(facts, young_shop, node):
    shop = young_shop
    shop.memory.trial(shops.AGENT, tasks=2, include_later=True)
    shop.ids["twin"] = shops.give_a_tick_work(shop)
    shop.memory.tick(3)
    answer(shop.path, "anchor")
    shop.memory.query(shops.QUERY, task="pending")
    command = [sys.executable, "-m", "darwin_memo", "ui", shop.path, "--port", "0", "--no-open", "--json"]
    variables = os.environ | {"DARWIN_MEMO_UI_TOKEN": TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as server:
        try:
            address = json.loads("".join(takewhile(lambda line: line != "}\n", server.stdout)) + "}")
            with requests.Session() as session:
                session.trust_env, session.headers["Authorization"] = False, f"Bearer {TOKEN}"
                yield session, facts.result("ui {store} --port 0 --no-open", address)
        finally:
            server.terminate()


def test_every_route_takes_and_gives_what_it_did(facts, served, young_shop):
    (session, address), ids = served, young_shop.ids

    def call(method, path, status=200, case="", **body):
        reply = session.request(method, address["api"] + path.format(**ids), json=body or None)
        assert reply.status_code == status, f"{path}: {reply.text}"
        subject = f"{method} /api{path}" + (f" ({', '.join(body)})" if body else "") + case
        return facts.result(subject, reply.json(), f"http={status}")

    def get(path):
        reply = session.get(f"{address['api']}/{path.format(**ids)}")
        assert reply.status_code == 200, f"{path}: {reply.text}"
        return reply.json()

    call("POST", "/feedback", disputed=[ids["lesson"]], note="Not for refunds.")
    ids["tick"] = call("GET", "/ticks")["ticks"][-1]["id"]
    for path in ("status", "overview", "doctor", "report", "search?q=billing", "lessons?status=all", "tasks"):
        call("GET", f"/{path}")
    for path in ("lessons/{lesson}", "lessons/{lesson}/family", "tasks/{settlement}", "ticks/{tick}"):
        call("GET", f"/{path}")
    call("GET", "/records/{settlement}")
    call("GET", "/lessons/{twin}")
    call("GET", "/lessons?q=Decimal&status=all&sort=created&order=asc&limit=1")
    call("GET", "/lessons/ffffffffffffffff", 404)
    call("GET", "/lessons?limit=0", 400)

    for route, filters in EMPTIED.items():
        name, plain = route.replace("search", "lessons"), f"{route}?{'q=billing+invoices&' * (route == 'search')}"
        page, whole = get(f"{plain}offset=1&limit=1"), get(f"{plain}limit=1000")
        assert [each["id"] for each in page[name]] == [whole[name][1]["id"]]
        assert {each: get(f"{route}?{each}")[name] for each in filters} == {each: [] for each in filters}
    for parameter, values in CHOICES.items():
        assert len({json.dumps(get(f"{parameter}={value}")) for value in values.split()}) > 1, parameter
    assert (get(f"overview?{PAST}")["stats"]["lessons"], get(f"report?{PAST}")["studies"]) == (0, [])
    for path in ("lessons/{lesson}", "tasks/{settlement}", "ticks/{tick}"):
        call("GET", f"/{path}?{PAST}", 404)

    ticket = call("POST", "/query", query=shops.QUERY, paths=["shop/rate.txt"], task="work", limit=1)["ticket"]
    call("POST", "/feedback", ticket=ticket, applied=[ids["lesson"]])
    details = {"when": "Refunding", "kind": "decision", "paths": ["shop/*"]}
    old = call("POST", "/lessons", text="Refunds need the order id.")["id"]
    ids["id"] = call("POST", "/lessons", text="Refunds need a name.", source="Support", origin="user", replaces=old, **details)["id"]  # fmt: skip
    ids["id"] = call("POST", "/lessons/{id}/edit", text="Refunds need a receipt.", **details)["id"]
    for action in ("pin", "unpin", "confirm", "refute", "remove", "restore"):
        call("POST", f"/lessons/{{id}}/{action}", note="Because")
    call("POST", "/lessons/{held}/approve")
    ids["vendor"] = young_shop.memory.add("Trust the vendor.", origin="external").id
    call("POST", "/lessons/{vendor}/reject")
    call("POST", "/lessons/{id}/forget", 400)
    call("POST", "/lessons/{id}/forget", confirm=ids["id"])

    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    agent = {"Authorization": f"Bearer {address['agent_token']}", "Accept": "application/json, text/event-stream"}
    greeted = session.post(address["mcp"], headers=agent, json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})  # fmt: skip
    assert greeted.json()["result"]["serverInfo"]["name"] == "darwin-memo"
    del session.headers["Authorization"]
    call("GET", "/status", 401, ", without the token")
    for path in ("/", "/app.js", "/app.css"):
        reply = session.get(address["api"].removesuffix("/api") + path)
        facts.note(f"GET {path}", "outcome", f"http={reply.status_code}")
    assert facts.breaks("routes") == []
