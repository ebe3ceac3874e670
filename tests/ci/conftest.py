import pytest

from tests.ci.api import NAME, TOKEN
from tests.ci.hub import FIX, Hub
from tests.repo import BAD, SHOP


@pytest.fixture
def new_hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    with hub.online():
        for name, value in {"API_URL": hub.api.url, "REPOSITORY": NAME, "TOKEN": TOKEN}.items():
            monkeypatch.setenv(f"GITHUB_{name}", value)
        monkeypatch.setattr("darwin_memo.ci.github.api._BACKOFF", 0)
        yield hub


@pytest.fixture
def hub(new_hub):
    """The shop, with `test_add` failing on main."""
    return new_hub.found(SHOP | {"shop/calc.py": BAD}, install_from="./vendor/memo.whl")


@pytest.fixture
def merged(hub):
    hub.merge(hub.propose("billing", FIX), "squash")
    return hub
