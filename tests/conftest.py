import functools
import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from darwin_memo.store.personal import Personal
from tests.repo import SHOP, Repo, make_venv

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
REAL_ENVIRONMENT = dict(os.environ)
# A test that asks for one of these needs a browser, the model or a package registry, so it is slow without a mark.
SLOW_FIXTURES = {"browser", "model_folder", "installer_environment"}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Run the slow tests too. With `-m slow`, run only those.")


def pytest_ignore_collect(collection_path, config):
    """Leaves a file that is slow as a whole unimported, since what it imports may not be installed."""
    if config.getoption("--slow") or not collection_path.match("test_*.py"):
        return None
    if "pytestmark = pytest.mark.slow" in collection_path.read_text(encoding="utf-8").splitlines():
        return True
    return None


@pytest.hookimpl(tryfirst=True)  # Before `-m` reads the marks.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session")
def project_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project-venv")
    make_venv(folder)
    return folder


@pytest.fixture(scope="session")
def installer_environment():
    """The variables as they were, with which pip reaches its registry."""
    return REAL_ENVIRONMENT


@pytest.fixture(autouse=True)
def isolated(tmp_path_factory, monkeypatch, project_venv):
    """Every test gets an empty home folder, and fails if anything is left in it."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(("GIT_", "GITHUB_", "GH_", "XDG_", "CLAUDE_", "DARWIN_MEMO_")):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PIP_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "pip-cache"))
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path_factory.getbasetemp() / "rustup"))  # pip asks rustc its version.
    monkeypatch.setenv("VIRTUAL_ENV", str(project_venv))
    monkeypatch.setenv("DARWIN_MEMO_MODEL", "none")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    # Git would start one more process after every commit and fetch, to see whether it should tidy up.
    for name, value in {"COUNT": "1", "KEY_0": "maintenance.auto", "VALUE_0": "false"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    yield
    assert not list(home.iterdir())


@functools.cache
def template_shop(folder):
    """Made once, yet inside a test, where git has its isolated environment."""
    return Repo.create(folder / "template/shop", config={"evaluation": {"reruns": 1}})


@pytest.fixture
def repo(tmp_path, tmp_path_factory):
    return template_shop(tmp_path_factory.getbasetemp()).copy(tmp_path / "shop")


@pytest.fixture
def project(tmp_path):
    """Makes the shop with some files changed. One rerun is enough for cases that are steady."""

    def make(files=None, *, instead=None, **config):
        config["evaluation"] = {"reruns": 1} | config.get("evaluation", {})
        return Repo.create(tmp_path / "shop", (instead or SHOP) | (files or {}), config=config)

    return make


@pytest.fixture(scope="session")
def model_folder():
    """The default model, from the hub or its cache."""
    script = "from darwin_memo.search import model_files; print(model_files.download(__import__('sys').argv[1]).tokenizer.parent)"
    command = [sys.executable, "-c", script, Personal().model]
    return subprocess.run(command, env=REAL_ENVIRONMENT, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@pytest.fixture
def meaning(model_folder, monkeypatch):
    monkeypatch.setenv("DARWIN_MEMO_MODEL", model_folder)
