"""How long the dashboard takes to answer in Chromium, with a large store.

python -m tools.benchmark_dashboard [LESSONS]
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tests.browser import chromium, dashboard
from tools.scratch import scratch_memory, synthetic_lessons


def main(size: str = "10000") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        memory = scratch_memory(Path(scratch, "store"), synthetic_lessons(int(size)))
        memory.tick(30)
        with dashboard(memory.path) as address, chromium(scratch) as browser:
            page = browser.new_page()

            def timed(act: Callable[[], object], until: str) -> float:
                started = time.monotonic()
                act()
                page.wait_for_function("text => document.body.innerText.includes(text)", arg=until)
                return time.monotonic() - started

            def search(number: int) -> float:
                return timed(lambda: page.get_by_role("searchbox").fill(wanted[number].id), wanted[number].text[:60])

            wanted = memory.list()[-10:]
            page.goto(address["url"])
            page.wait_for_selector("main:has(h1):not(:has(.loading))")
            listing = timed(page.get_by_role("link", name="Lessons", exact=True).click, "1 to 50 of")
            print(f"Open the list: {listing:.2f} s")
            print(f"Search, median of 10: {statistics.median(map(search, range(10))):.2f} s")
            memory.pin(wanted[-1].id)
            print(f"Show a change made elsewhere: {timed(lambda: None, 'because it is pinned'):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
