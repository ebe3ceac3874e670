"""Screenshots of every view of the demo: light and dark, wide and at phone width.

python -m tools.screenshots FOLDER [STORE]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from darwin_memo import Memory
from tests.browser import chromium, dashboard, views

_MEMO = (sys.executable, "-m", "darwin_memo")


def photograph(store: Path, folder: Path, home: Path) -> None:
    with dashboard(store) as address, chromium(home) as browser:
        for theme, width in (("light", 1280), ("dark", 1280), ("light", 390), ("dark", 390)):
            page = browser.new_page(color_scheme=theme, viewport={"width": width, "height": 760})
            page.goto(address["url"])
            for name, path in views(Memory.open(store)).items():
                page.goto(f"{address['url'].partition('#')[0]}#/{path}")
                page.wait_for_timeout(200)
                page.wait_for_selector("main:has(h1):not(:has(.loading))")
                page.screenshot(path=folder / f"{name}-{theme}-{width}.png", full_page=True)


def main(folder: str, store: str | None = None) -> None:
    Path(folder).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        if store is None:
            subprocess.run(
                [*_MEMO, "demo", "--keep", store := f"{scratch}/shop"], check=True, stdout=subprocess.DEVNULL
            )
        photograph(Path(store), Path(folder), Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
