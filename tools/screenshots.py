"""Screenshots of every view of a store, or of the demo: light and dark, wide and at a small phone's width.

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
        for theme, width in (("light", 1280), ("dark", 1280), ("light", 320), ("dark", 320)):
            page = browser.new_page(color_scheme=theme, viewport={"width": width, "height": 760})
            page.goto(address["url"])
            for name, path in views(Memory.open(store)).items():
                page.goto(f"{address['url'].partition('#')[0]}#/{path}")
                page.reload()
                page.wait_for_selector("main:has(h1):not(:has(.loading))")
                page.screenshot(path=folder / f"{name}-{theme}-{width}.png", full_page=True)
                if page.evaluate("document.documentElement.scrollWidth") > width:
                    print(f"{name} is wider than {width} pixels")
        page = browser.new_page(viewport={"width": 1280, "height": 836})
        page.goto(address["url"])
        page.wait_for_selector("main:has(h1):not(:has(.loading))")
        page.screenshot(path=folder / "readme.png")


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
