"""The shop's people, who merge one pull request after another. Each adds a special offer."""

import time
from typing import Literal

from darwin_memo.cli.demo.stage import Stage

_HOUR, _DAY = 3600, 86_400
_GOODS = "tea rice soap oil jam salt figs nuts oats milk eggs flour cocoa honey beans".split()
_LATER_GOODS = "pasta sugar lemons pears plums dates leeks bread cheese coffee".split()
_TEST = "from shop.offers import OFFERS\n\n\ndef test_offers():\n    assert len(OFFERS) == {}\n"
# When a pull request gets its news file.
News = Literal["at once", "after review", "never"]


class Team:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._offers: list[str] = []

    def work_before_memory(self) -> None:
        for number, goods in enumerate(_GOODS, start=1):
            news: News = "after review" if number in (4, 9, 13) else "at once"
            self._merge(goods, news, has_docs=True, at=time.time() - (len(_GOODS) + 1 - number) * 2 * _DAY)

    def work_on(self) -> None:
        """They no longer keep the page of offers up to date."""
        lapses: dict[str, News] = {"lemons": "after review", "plums": "never", "cheese": "after review"}
        for goods in _LATER_GOODS:
            self._merge(goods, lapses.get(goods, "at once"), has_docs=False, at=time.time())

    def _merge(self, goods: str, news: News, *, has_docs: bool, at: float) -> None:
        self._offers.append(goods)
        stage, number, title = self._stage, len(self._offers), f"Put {goods} on offer"
        files = {"shop/offers.py": f"OFFERS = {self._offers}\n", "tests/test_offers.py": _TEST.format(number)}
        if has_docs:
            files["docs/offers.md"] = f"On offer: {', '.join(self._offers)}.\n"
        news_file = {f"news/{goods}.md": f"{title}.\n"}
        if news == "after review":
            stage.git.run("switch", "--quiet", "--create", goods)
            stage.commit(title, files, at=at - 2 * _HOUR)
            stage.commit("Add the news file", news_file, at=at)
            stage.git.run("switch", "--quiet", "main")
            stage.git_at(at).run("merge", "--quiet", "--no-ff", "--message", f"{title} (#{number})", goods)
        else:
            stage.commit(f"{title} (#{number})", files if news == "never" else files | news_file, at=at)
