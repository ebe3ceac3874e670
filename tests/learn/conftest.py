import functools

import pytest

from tests.learn.learning import make_shop

template = functools.cache(make_shop)


@pytest.fixture
def shop(tmp_path, tmp_path_factory):
    return template(tmp_path_factory.getbasetemp() / "template/learning").copy(tmp_path / "shop")
