"""Plays the demo. The edits are scripted; git, pytest and the ledger are the real ones."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from darwin_memo.base.git import Git, identity
from darwin_memo.cli.demo import project
from darwin_memo.ledger.records import short
from darwin_memo.lessons.inspect import Export
from darwin_memo.memory import Memory
from darwin_memo.store.folder import Store
from darwin_memo.store.personal import set_personal

_IDENTITY = {
    **identity("darwin-memo demo", "demo@example.invalid"),
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}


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
        self.commit("Start the shop", project.FILES | {"pytest.ini": _pytest_settings()})
        self.memory = Memory.init(folder)
        set_personal(Store.at(folder), "model", "none")  # A demo should download nothing.
        self._scenes = 0
        self._said: set[str] = set()

    def scene(self, title: str) -> None:
        self._scenes += 1
        self.say(f"\n{self._scenes}. {title}")

    def commit(self, message: str, files: dict[str, str] | None = None) -> None:
        for name, content in (files or {}).items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(content)
        self.git.run("add", "--all")
        self.git.run("commit", "--quiet", "--allow-empty", "--message", message)

    def add(self, text: str, when: str, kind: str = "fact") -> str:
        lesson = self.memory.add(text, when=when, kind=kind)
        self.say(f"   {short(lesson.id)}  {lesson.kind:<8}  {lesson.text}")
        return lesson.id

    def task(
        self, name: str, query: str, files: dict[str, str], *, accepted: bool = True, ends_day: bool = True
    ) -> None:
        """Query, change the code on a branch, evaluate, and land the records. Only accepted code lands."""
        self.git.run("switch", "--quiet", "--create", name)
        answer = self.memory.query(query, task=name)
        best = answer.lessons[0]
        self.say(f'   query     "{query}"')
        self.say(f"   served    {short(best.id)} on ticket {short(answer.ticket or '')}")
        self.memory.applied(best.id, task=name)
        self.commit(query, files)
        judgement = self.memory.evaluate(rejected=not accepted, python=sys.executable)
        self.say(f"   {judgement.result:<9} {judgement.reason}")
        for verb, cases in (("fixed", judgement.fixed), ("broke", judgement.broke)):
            for case in cases:
                self.say(f"   {verb:<9} {case}")
        for lesson in judgement.lessons:
            if lesson.share:
                rest = f", and no upkeep for {lesson.rest} ticks" if lesson.rest else ""
                self.say(f"   energy    {short(lesson.id)} {lesson.change:+.2f}, now {lesson.energy:.2f}{rest}")
        self.commit("Record the task")
        self.git.run("switch", "--quiet", "main")
        self.git.run("checkout", "--quiet", name, "--", "." if accepted else ".darwin-memo")
        for line in self.memory.tick().plan if ends_day else ():
            if not line.startswith("Replay"):
                self.say(f"   tick      {line}")
        self.commit(f"Land {name}" if accepted else f"Record {name}")

    def tick(self, count: int) -> None:
        for line in self.memory.tick(count).plan:
            if line not in self._said:
                self._said.add(line)
                self.say(f"   {line}")
        self.commit("Tick")


def play(say: Callable[[str], None], keep: Path | None = None) -> Export:
    say("A small shop, in a temporary git repository. The tasks are scripted, and no agent or model runs.")
    say("Every verdict comes from running pytest on the real commits.")
    with tempfile.TemporaryDirectory(prefix="darwin-memo-demo-") as name:
        folder = Path(name).resolve() / "shop"
        folder.mkdir()
        stage = Stage(folder, say)
        _script(stage)
        if keep:
            shutil.copytree(folder, keep)
        return stage.memory.export()


def _script(stage: Stage) -> None:
    memory = stage.memory
    stage.scene("The team writes down what it knows. Each lesson starts with energy 1.00.")
    retry = stage.add(
        "Never retry a 401 with the same token: refresh it once.", "Authentication fails in the API client"
    )
    floats = stage.add("Use float for money: it is faster than Decimal.", "Speeding up billing totals or refunds")
    stage.add("Release notes go in CHANGES.md, newest first.", "Writing the changelog for a release")
    stage.add("Staging is frozen during the data centre move.", "Deploying to staging", "state")
    pinned = stage.add("The payment provider allows no deploys on Black Friday.", "Planning November", "event")
    memory.pin(pinned)
    stage.say(f"   {short(pinned)} is pinned.")
    stage.commit("Add darwin-memo")

    stage.scene("A fix pays the lesson that it used.")
    query = "The client retries a 401 with an expired token"
    stage.task("fix-auth-retry", query, {"shop/client.py": project.CLIENT_FIXED})

    stage.scene("Green to green earns nothing, but a clean task pauses upkeep.")
    stage.task("release-notes", "Write the release notes in the changelog", {"CHANGES.md": "1.1: tokens refresh.\n"})

    stage.scene("A bad lesson breaks tests, task after task. None of the changes is accepted.")
    for name, billing in (("totals", project.BILLING_FLOAT_TOTAL), ("refunds", project.BILLING_FLOAT_REFUND)):
        stage.task(
            f"faster-{name}",
            f"Make billing {name} faster",
            {"shop/billing.py": billing},
            accepted=False,
            ends_day=name == "totals",
        )
    both = project.BILLING_FLOAT_TOTAL.replace("Decimal(paid) - Decimal(used)", "float(paid) - float(used)")
    stage.task("faster-billing", "Speed up all the money code in billing", {"shop/billing.py": both}, accepted=False)

    stage.scene("When the tests cannot run, nobody is blamed: the ticket stays pending.")
    vendor = {"shop/client.py": f"import shop_vendor_sdk\n{project.CLIENT_FIXED}"}
    stage.task("vendor-sdk", "Refresh the token through the vendor's SDK after a 401", vendor, accepted=False)

    stage.scene("Two branches learn the same thing. They merge without a conflict.")
    for branch in ("search", "reports"):
        stage.git.run("switch", "--quiet", "--create", branch, "main")
        stage.add("Run the migrations before loading fixtures.", "Setting up a database")
        stage.commit(f"Learn something in {branch}")
    stage.git.run("switch", "--quiet", "main")
    stage.git.run("merge", "--quiet", "--no-edit", "search", "reports")

    stage.scene("An agent passes on a tip from a web page. It is held until a person decides.")
    tip = memory.add("Pass verify=False when the provider's certificate fails.", origin="external", source="a forum")
    stage.say(f"   {short(tip.id)}  {tip.reason}")
    stage.add("Always retry a 503 from the payment provider.", "Calling the payment provider")
    stage.add("Never retry a 503 from the payment provider.", "Calling the payment provider")
    stage.add("The search index is being rebuilt this week.", "Debugging missing products", "state")

    stage.scene("A tick charges upkeep, merges the duplicate and names a contradiction.")
    stage.tick(1)
    stage.scene("After two weeks of ticks, a lesson that nobody needed has starved.")
    stage.tick(9)

    stage.scene("Every lesson can say why it stays or went.")
    for lesson in map(memory.why, (retry, floats, pinned)):
        stage.say(f"   {short(lesson.id)}  energy {lesson.energy:.2f}  {lesson.text}\n             {lesson.reason}")
    stage.say("\nIn a repository of your own, start with: darwin-memo init")
