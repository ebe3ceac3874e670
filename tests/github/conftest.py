import pytest

from darwin_memo.base.text import days_ago
from tests.github.api import NAME, TOKEN
from tests.github.hub import FIX, Hub
from tests.repo import BAD, SHOP


@pytest.fixture
def new_hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    with hub.online():
        for name, value in {"API_URL": hub.api.url, "REPOSITORY": NAME, "TOKEN": TOKEN}.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        monkeypatch.setattr("darwin_memo.github.api._BACKOFF_FACTOR", 0)
        yield hub


@pytest.fixture
def hub(new_hub):
    """The shop, with `test_add` failing on main."""
    return new_hub.found(SHOP | {"shop/calc.py": BAD}, install_from="./vendor/memo.whl")


@pytest.fixture(scope="session")
def played(tmp_path_factory):
    """Plays a story on the first hub, and gives later ones a copy. Ticks count days, so a copy is kept for one."""
    saved = {}

    def play(story, hub):
        if (key := (story, days_ago(0)[:10])) in saved:
            saved[key](hub)
        else:
            story(hub)
            saved[key] = hub.save(tmp_path_factory.mktemp("story"))
        return hub

    return play


def squash_a_fix(hub):
    hub.merge(hub.propose("billing", FIX), "squash")


@pytest.fixture
def merged(hub, played):
    return played(squash_a_fix, hub)
