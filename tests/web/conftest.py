import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
import requests

from tests.browser import chromium, dashboard

COMMAND = (sys.executable, "-m", "darwin_memo")


class Served:
    def __init__(self, address):
        self.__dict__.update(address)

    def call(self, method, path, status=200, headers=None, **options):
        with requests.Session() as session:
            session.trust_env = False
            sent = {"Authorization": f"Bearer {self.token}"} | (headers or {})
            reply = session.request(method, self.api.removesuffix("/api") + path, headers=sent, **options)
        assert reply.status_code == status, reply.text
        return reply

    def get(self, path, code=200, **parameters):
        return self.call("GET", f"/api{path}", code, params=parameters).json()

    def post(self, path, status=200, **body):
        return self.call("POST", f"/api{path}", status, json=body).json()


@pytest.fixture
def serve(tmp_path):
    """Starts `darwin-memo ui`, and fails the test if the server logs a traceback."""
    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "server.log").open("w"))
        yield lambda target: Served(stack.enter_context(dashboard(target, log)))
    assert "Traceback" not in (tmp_path / "server.log").read_text()


@pytest.fixture(scope="session")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    command = [*COMMAND, "demo", "--out", "demo.json", "--keep", "shop"]
    with (folder / "narration.txt").open("w") as narration:
        subprocess.run(command, cwd=folder, check=True, stdout=narration)
    return folder


@pytest.fixture
def demo(played, tmp_path):
    """A copy of the demo's repository."""
    return shutil.copytree(played / "shop", tmp_path / "demo")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def page(browser, serve):
    """Closes before the servers do. Fails the test on a console error, and on any request that leaves loopback."""
    page, troubles = browser.new_page(), []
    page.troubles = troubles
    page.set_default_timeout(20_000)
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on(
        "request",
        lambda sent: sent.url.startswith(("http://127.0.0.1:", "file:", "data:")) or troubles.append(sent.url),
    )
    yield page
    page.context.close()
    assert troubles == []


@pytest.fixture
def visit(page, serve):
    """Opens a view of a store or an export, and gives the page's main part once it has loaded."""
    homes = {}

    def open_view(target, path=""):
        if target not in homes:
            page.goto(url := serve(target).url)
            page.wait_for_selector("main h1")
            homes[target] = url.partition("#")[0]
        page.goto(f"{homes[target]}#/{path}")
        page.reload()
        page.wait_for_selector("main:has(h1):not(:has(.loading))")
        return page.locator("main")

    return open_view
