"""A repository on the stand-in for GitHub whose reviewers have commented, for the stress and limit tools."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.github.api import NAME, TOKEN
from tests.github.hub import Hub
from tests.repo import SHOP

SWEEP = (sys.executable, "-m", "darwin_memo", "github", "sweep")


@contextmanager
def commented(folder: Path, bodies: Iterable[str]) -> Iterator[Hub]:
    folder.mkdir()
    identity = {f"GIT_{role}_{part}": "reviewer" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    with (
        Hub(folder).online() as hub,
        patch.dict(os.environ, identity, GITHUB_API_URL=hub.api.url, GITHUB_REPOSITORY=NAME, GITHUB_TOKEN=TOKEN),
    ):
        hub.found(SHOP, install_from="./vendor/memo.whl")
        hub.api.permissions = {"reviewer": "write"}
        for body in bodies:
            hub.api.add_comment("reviewer", body)
        yield hub
