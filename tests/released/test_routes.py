"""The HTTP routes and parameters of the manual, where no other test calls them without a browser."""

import pytest

from tests.released import shop as shops
from tests.web.conftest import serve

__all__ = ["serve"]
TOKEN = "a-token-that-the-user-chose"
PAST = {"as_of": "2020-01-01"}
# Each list, with parameters that must leave nothing of it.
EMPTIED = {
    "lessons": ({"q": "sourdough"}, {"kind": "identity"}, {"origin": "external"}, PAST),
    "tasks": ({"q": "sourdough"}, {"status": "abandoned", "q": "rounding"}, PAST),
    "ticks": (PAST,),
}


@pytest.fixture
def served(shop, serve, monkeypatch):
    shops.give_a_tick_work(shop)
    shop.memory.tick(3)
    monkeypatch.setenv("DARWIN_MEMO_UI_TOKEN", TOKEN)
    return serve(shop.path)


def test_every_list_is_filtered_sorted_and_paged(served):
    for name, filters in EMPTIED.items():
        whole, page = served.get(f"/{name}", limit=1000), served.get(f"/{name}", offset=1, limit=1)
        assert (page[name], page["total"]) == ([whole[name][1]], len(whole[name]))
        for parameters in filters:
            assert served.get(f"/{name}", **parameters)[name] == [], parameters
    for sort in ("energy", "ticks_left", "tasks", "broke", "created", "changed"):
        rising, falling = (served.get("/lessons", sort=sort, order=order)["lessons"] for order in ("asc", "desc"))
        assert rising[0] != falling[0], sort
    assert [lesson["status"] for lesson in served.get("/lessons", status="all", need="held")["lessons"]] == ["held"]
    assert served.get("/lessons", 400, limit=0)["error"]


def test_every_route_answers_for_what_it_names(served, shop):
    lesson, settlement = shop.ids["lesson"], shop.ids["settlement"]
    tick = served.get("/ticks")["ticks"][-1]["id"]
    assert served.token == TOKEN
    for route, named in (("lessons", lesson), ("tasks", settlement), ("ticks", tick)):
        assert named in str(served.get(f"/{route}/{named}"))
        assert served.get(f"/{route}/{named}", 404, **PAST)["error"]
    assert settlement in str(served.get(f"/records/{settlement}"))
    assert shop.ids["first"] in str(served.get(f"/lessons/{lesson}/family"))
    assert served.get("/search", q="billing")["lessons"][0]["id"] == lesson
    assert served.get("/overview")["stats"]["hash"] == shop.memory.stats().hash
    assert "store" in [finding["check"] for finding in served.get("/doctor")["findings"]]
    for route in ("report", "impact"):
        assert served.get(f"/{route}").keys() >= shop.json(route).keys()

    edition = served.get("/status")["edition"]
    edited = served.post(f"/lessons/{lesson}/edit", text="Round money down.", when="Billing", kind="state", paths=[])
    assert (edited["text"], edited["when"], edited["kind"]) == ("Round money down.", "Billing", "state")
    for action in ("pin", "unpin", "confirm", "refute", "remove", "restore"):
        served.post(f"/lessons/{edited['id']}/{action}", note="Because")
        assert shop.memory.why(edited["id"]).history[-1].cause == action
    assert served.post(f"/lessons/{shop.ids['held']}/approve")["status"] == "active"
    assert served.get("/status")["edition"] != edition
