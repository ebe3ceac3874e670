"""Plays the demo. The edits are scripted; git, pytest, the hooks and the ledger are the real ones."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from darwin_memo.cli.demo import project
from darwin_memo.cli.demo.agent import Agent
from darwin_memo.cli.demo.stage import Stage
from darwin_memo.cli.demo.team import Team
from darwin_memo.cli.impact import figures_in_words
from darwin_memo.ledger.records import short
from darwin_memo.lessons.inspect import Export
from darwin_memo.trials.impact import impact

_ROOMY_BRIEF = 400


def play(say: Callable[[str], None], keep: Path | None = None) -> Export:
    say("A small shop, in a temporary git repository. The tasks are scripted, and no agent or model runs.")
    say("Every verdict comes from running pytest on the real commits, and every hook's answer from the real hooks.")
    with tempfile.TemporaryDirectory(prefix="darwin-memo-demo-") as name:
        folder = Path(name).resolve() / "shop"
        folder.mkdir()
        stage = Stage(folder, say)
        team = Team(stage)
        team.work_before_memory()
        stage.install()
        _history_teaches(stage)
        _accepted_changes_judge(stage, team)
        _an_agent_is_checked(stage)
        _tests_judge(stage)
        _an_agent_saves_a_cure(stage)
        _people_decide(stage)
        _room(stage)
        stage.scene("`darwin-memo impact` counts what memory did, and what that cost.")
        for line in figures_in_words(impact(stage.store).figures):
            say(f"   {line}")
        say("\nIn a repository of your own, start with: darwin-memo learn --dry-run")
        if keep:
            shutil.copytree(folder, keep)
        return stage.memory.export()


def _history_teaches(stage: Stage) -> None:
    stage.scene("`darwin-memo learn` reads the shop's history, and proposes what its people already do.")
    proposals = stage.memory.learn().proposals
    for proposal in proposals:
        stage.say(f"   {short(proposal.id)}  {proposal.text}\n             {proposal.figures}")
    approved = [proposal.id for proposal in proposals if proposal.needs != ("tests/**",)]
    stage.memory.decide("approve", *approved)
    stage.say(f"   A person approves {' and '.join(map(short, approved))}, and leaves the other for later.")
    stage.commit("Add darwin-memo")


def _accepted_changes_judge(stage: Stage, team: Team) -> None:
    stage.scene("Ten more pull requests are merged, and none updates the docs. The tick settles the checks on them.")
    team.work_on()
    stage.tick()


def _an_agent_is_checked(stage: Stage) -> None:
    stage.scene("An agent starts with the brief. It hears of a forbidden line, and of an obligation that is open.")
    text = "Keep tokens **out of the logs**: an outside service stores them."
    lesson = stage.memory.add(text, paths=["shop/**"], forbid=[r"logging\..*token"])
    stage.say(f"   {short(lesson.id)}  {lesson.text}  (forbid: {lesson.forbid[0]})")
    stage.commit("Add a check")
    agent = Agent(stage, "log-refusals", "Warn when a request is refused")
    agent.write("shop/client.py", project.CLIENT_LOGS_TOKEN, 'logging.warning("%s refused %s", path, self.token)')
    agent.write("shop/client.py", project.CLIENT_LOGS_PATH, 'logging.warning("%s was refused", path)')
    agent.stop()
    agent.announce("A refused request is logged.")
    agent.finish()


def _tests_judge(stage: Stage) -> None:
    stage.scene("The tests judge lessons too. A fix pays the lesson that it used.")
    stage.add("Never retry a 401 with the same token: refresh it once.", "Authentication fails in the API client")
    stage.add("Use float for money: it is faster than Decimal.", "Speeding up billing totals or refunds")
    stage.commit("Write down what the team knows")
    fix = {"shop/client.py": project.CLIENT_FIXED, "news/tokens.md": "An expired token is refreshed.\n"}
    stage.task("fix-auth-retry", "The client retries a 401 with an expired token", fix, ends_day=True)

    stage.scene("A bad lesson breaks tests, task after task. None of the changes is accepted.")
    for name, billing in (("totals", project.BILLING_FLOAT_TOTAL), ("refunds", project.BILLING_FLOAT_REFUND)):
        stage.task(f"faster-{name}", f"Make billing {name} faster", {"shop/billing.py": billing}, accepted=False)
    both = project.BILLING_FLOAT_TOTAL.replace("Decimal(paid) - Decimal(used)", "float(paid) - float(used)")
    stage.task("faster-billing", "Speed up all the money code in billing", {"shop/billing.py": both}, accepted=False)
    stage.tick()

    stage.scene("When the tests cannot run, nobody is blamed: the ticket stays pending.")
    vendor = {"shop/client.py": f"import shop_vendor_sdk\n{project.CLIENT_FIXED}"}
    stage.task("vendor-sdk", "Refresh the token through the vendor's SDK after a 401", vendor, accepted=False)


def _an_agent_saves_a_cure(stage: Stage) -> None:
    stage.scene("An agent works out why a test failed. When it passes, the hook asks it to save the cure.")
    agent = Agent(stage, "ship-to-portugal", "Ship to Portugal")
    agent.write("data/countries.csv", f"{project.COUNTRIES}PT,23\n", "PT,23")
    agent.announce("We ship to Portugal.")
    agent.run("-m pytest -q", "tools/build.py", "-m pytest -q")
    cure = "`shop/rates.py` is generated. After a change to the countries, run `python tools/build.py`."
    agent.save(cure, on_error="LookupError: no VAT rate for")
    agent.stop()
    agent.finish()

    stage.scene("The next conversation starts with that lesson, and the same error brings it again.")
    agent = Agent(stage, "ship-to-spain", "Ship to Spain")
    agent.write("data/countries.csv", f"{project.COUNTRIES}PT,23\nES,21\n", "ES,21")
    agent.announce("We ship to Spain.")
    agent.run("-m pytest -q", "tools/build.py", "-m pytest -q")
    agent.stop()
    agent.finish()


def _people_decide(stage: Stage) -> None:
    stage.scene("The tick merges what two branches both learned. A contradiction, and a tip from the web, wait.")
    for branch in ("search", "reports"):
        stage.git.run("switch", "--quiet", "--create", branch, "main")
        stage.add("Run the migrations before loading fixtures.", "Setting up a database")
        stage.commit(f"Learn something in {branch}")
    stage.git.run("switch", "--quiet", "main")
    stage.git.run("merge", "--quiet", "--no-edit", "search", "reports")
    stage.add("Always retry a 503 from the payment provider.", "Calling the payment provider")
    stage.add("Never retry a 503 from the payment provider.", "Calling the payment provider")
    text = "Pass verify=False when the provider's certificate fails."
    tip = stage.memory.add(text, origin="external", source="a forum")
    stage.say(f"   {short(tip.id)}  {text} {tip.reason}")
    stage.tick()


def _room(stage: Stage) -> None:
    stage.scene("Lessons that nobody needs run out. A state then goes, and a decision stays while the brief has room.")
    stage.configure("decision: 365", "decision: 10")
    stage.say("   To be quick, a decision lasts 10 ticks here, and not 365.")
    stage.add("Staging is frozen during the data centre move.", "Deploying to staging", "state")
    spare = stage.add("Write product names in sentence case.", "Adding to the catalogue", "decision")
    stage.add("Send the newsletter from the marketing account.", "Mailing customers", "decision")
    stage.tick(15)
    stage.say(f"   why       {short(spare)}: {stage.memory.why(spare).reason}")

    tight = stage.memory.brief().tokens - 5
    stage.scene(f"The brief is cut to {tight} tokens. Now room is needed, and one of the two gives it up.")
    stage.configure("brief_tokens: 2000", f"brief_tokens: {tight}")
    stage.tick()
    stage.configure(f"brief_tokens: {tight}", f"brief_tokens: {_ROOMY_BRIEF}")
    stage.commit("Give the brief more room")
    brief = stage.memory.brief()
    stage.say(
        f"   The team settles on {brief.budget} tokens, of which {len(brief.lessons)} lessons take {brief.tokens}."
    )
