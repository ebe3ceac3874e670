"""Plays the demo. The edits are scripted; git, pytest, the hooks and the ledger are the real ones."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from darwin_memo.cli.demo import project
from darwin_memo.cli.demo.agent import Agent
from darwin_memo.cli.demo.stage import Stage
from darwin_memo.cli.impact import figures_in_words
from darwin_memo.ledger.records import short
from darwin_memo.lessons.inspect import Export
from darwin_memo.trials.impact import impact


def play(say: Callable[[str], None], keep: Path | None = None) -> Export:
    say("A small shop, in a temporary git repository. The tasks are scripted, and no agent or model runs.")
    say("Every verdict comes from running pytest on the real commits, and every hook's answer from the real hooks.")
    with tempfile.TemporaryDirectory(prefix="darwin-memo-demo-") as name:
        folder = Path(name).resolve() / "shop"
        folder.mkdir()
        stage = Stage(folder, say)
        _lessons_live_and_go(stage)
        _a_mistake_is_caught(stage)
        _a_lesson_is_learned(stage)
        stage.scene("`darwin-memo impact` counts what memory did, and what that cost.")
        for line in figures_in_words(impact(stage.store).figures):
            say(f"   {line}")
        say("\nIn a repository of your own, start with: darwin-memo init")
        if keep:
            shutil.copytree(folder, keep)
        return stage.memory.export()


def _lessons_live_and_go(stage: Stage) -> None:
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


def _a_mistake_is_caught(stage: Stage) -> None:
    stage.scene("A lesson with a cue arrives at the edit that breaks it. No test would have noticed.")
    text = "Keep tokens out of the logs: an outside service stores them."
    lesson = stage.memory.add(text, paths=["shop/**"], forbid=[r"logging\..*token"])
    stage.say(f"   {short(lesson.id)}  {lesson.text}  (forbid: {lesson.forbid[0]})")
    stage.commit("Add a check")
    agent = Agent(stage, "log-refusals", "Warn when a request is refused")
    agent.write("shop/client.py", project.CLIENT_LOGS_TOKEN, 'logging.warning("%s refused %s", path, self.token)')
    agent.write("shop/client.py", project.CLIENT_LOGS_PATH, 'logging.warning("%s was refused", path)')
    agent.stop()
    agent.finish()


def _a_lesson_is_learned(stage: Stage) -> None:
    stage.scene("An agent works out why a test failed. When it passes, the hook asks it to save the cure.")
    agent = Agent(stage, "ship-to-portugal", "Ship to Portugal")
    agent.write("data/countries.csv", f"{project.COUNTRIES}PT,23\n", "PT,23")
    agent.run("-m pytest -q", "tools/build.py", "-m pytest -q")
    cure = "`shop/rates.py` is generated. After a change to the countries, run `python tools/build.py`."
    agent.save(cure, on_error="LookupError: no VAT rate for")
    agent.stop()
    agent.finish()

    stage.scene("The next conversation starts with that lesson, and the same error brings it again.")
    agent = Agent(stage, "ship-to-spain", "Ship to Spain")
    agent.write("data/countries.csv", f"{project.COUNTRIES}PT,23\nES,21\n", "ES,21")
    agent.run("-m pytest -q", "tools/build.py", "-m pytest -q")
    agent.stop()
    agent.finish()
