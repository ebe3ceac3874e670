import functools

import pytest

from tests.optional.anchor.conftest import node
from tests.released import shop as shops

__all__ = ["node"]


@functools.cache
def furnished(folder):
    """Once, yet inside a test, where git has its isolated environment."""
    return shops.furnish(folder / "released/shop")


@pytest.fixture
def shop(tmp_path, tmp_path_factory):
    original, ids = furnished(tmp_path_factory.getbasetemp())
    repo = original.copy(tmp_path / "shop")
    repo.ids = dict(ids)
    return repo
