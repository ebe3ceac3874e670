"""The demo's repository, and the steps that its scenes are made of."""

import os
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from darwin_memo.base.git import Git, identity
from darwin_memo.cli.demo import project
from darwin_memo.ledger.records import short
from darwin_memo.lessons.mirrors.live import LiveStore
from darwin_memo.memory import Memory
from darwin_memo.store.personal import set_personal

_IDENTITY = {
    **identity("darwin-memo demo", "demo@example.invalid"),
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}
_ROUTINE = ("Look again", "Charge upkeep")
_AGE = 40 * 86_400


def _pytest_settings() -> str:
    """The shop needs none of the plugins that happen to be installed, and they can take seconds to load."""
    can_refuse_plugins = tuple(map(int, version("pytest").split(".")[:2])) >= (8, 4)
    return f"[pytest]\naddopts = {'--disable-plugin-autoload' if can_refuse_plugins else ''}\n"


class Stage:
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.folder = folder
        self.say = say
        self.git = Git(folder, _IDENTITY)
        self.git.run("init", "--quiet", "--initial-branch=main")
        self.commit("Start the shop", project.FILES | {"pytest.ini": _pytest_settings()}, at=time.time() - _AGE)
        self.has_shown_a_brief = False
        self._scenes = 0
        self._said: set[str] = set()

    def install(self) -> None:
        self.memory = Memory.init(self.folder)
        self.store = LiveStore.at(self.folder)
        set_personal(self.store, "model", "none")  # A demo should download nothing.

    def scene(self, title: str) -> None:
        self._scenes += 1
        self.say(f"\n{self._scenes}. {title}")

    def git_at(self, moment: float) -> Git:
        date = f"{moment:.0f} +0000"
        return Git(self.folder, _IDENTITY | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date})

    def configure(self, old: str, new: str) -> None:
        file = self.store.root / "config.yaml"
        file.write_text(file.read_text().replace(old, new))

    def commit(self, message: str, files: dict[str, str] | None = None, at: float | None = None) -> None:
        for name, content in (files or {}).items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(content)
        self.git.run("add", "--all")
        self.git_at(at or time.time()).run("commit", "--quiet", "--allow-empty", "--message", message)

    def add(self, text: str, when: str, kind: str = "fact") -> str:
        lesson = self.memory.add(text, when=when, kind=kind)
        self.say(f"   {short(lesson.id)}  {lesson.kind:<8}  {lesson.text}")
        return lesson.id

    def task(
        self, name: str, query: str, files: dict[str, str], *, accepted: bool = True, ends_day: bool = False
    ) -> None:
        """Query, change the code on a branch, evaluate, and land the records. Only accepted code lands."""
        self.git.run("switch", "--quiet", "--create", name)
        answer = self.memory.query(query, task=name)
        best = answer.lessons[0]
        self.say(f'   query     "{query}"')
        self.say(f"   served    {short(best.id)} on ticket {short(answer.ticket or '')}")
        self.memory.applied(best.id, task=name)
        self.commit(query, files)
        self.evaluate(accepted=accepted)
        self.land(name, accepted=accepted, ends_day=ends_day)

    def evaluate(self, *, accepted: bool = True) -> None:
        judgement = self.memory.evaluate(rejected=not accepted, python=sys.executable)
        self.say(f"   {judgement.result:<9} {judgement.reason}")
        for verb, cases in (("fixed", judgement.fixed), ("broke", judgement.broke)):
            for case in cases:
                self.say(f"   {verb:<9} {case}")
        for lesson in judgement.lessons:
            if lesson.share and lesson.standing:
                rest = f", and no upkeep for {lesson.rest} ticks" if lesson.rest else ""
                energy = f"energy {lesson.change:+.2f}, now {lesson.energy:.2f}{rest}"
                self.say(f"   {lesson.standing:<9} {short(lesson.id)}: {energy}")
        self.commit("Record the task")

    def land(self, name: str, *, accepted: bool = True, ends_day: bool = False) -> None:
        self.git.run("switch", "--quiet", "main")
        self.git.run("checkout", "--quiet", name, "--", "." if accepted else ".darwin-memo")
        self.commit(f"Land {name}" if accepted else f"Record {name}")
        if ends_day:
            self.tick()

    def tick(self, count: int = 1) -> None:
        """Says what is new, apart from the routine."""
        for line in self.memory.tick(count).plan:
            if line not in self._said and not line.startswith(_ROUTINE):
                self._said.add(line)
                self.say(f"   tick      {line}")
        self.commit("Tick")
