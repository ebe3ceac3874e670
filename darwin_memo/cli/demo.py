"""A scripted week in a small real repository."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from darwin_memo.agents import cures
from darwin_memo.agents.clients import DEFAULT, received
from darwin_memo.agents.git_hooks import before_commit
from darwin_memo.agents.hooks import respond
from darwin_memo.base.git import Git, identity
from darwin_memo.cli.measure import figures_in_words
from darwin_memo.impact import impact
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short
from darwin_memo.lessons.draft import draft
from darwin_memo.lessons.inspect import Export
from darwin_memo.memory import Memory
from darwin_memo.rules.live import LiveStore
from darwin_memo.store.personal import set_personal
from darwin_memo.tasks.saving import add_lesson

# JOINED project:
# The demo's project: a small shop, and the changes made to it.

CLIENT = """\
class Client:
    def __init__(self, send, refresh, token):
        self.send, self.refresh, self.token = send, refresh, token

    def get(self, path):
        for _ in range(3):
            status = self.send(path, self.token)
            if status not in (401, 503):
                break
        return status
"""

CLIENT_LOGS_TOKEN = "import logging\n\n\n" + CLIENT.replace(
    "        return status\n",
    "        if status == 401:\n"
    '            logging.warning("%s refused %s", path, self.token)\n'
    "        return status\n",
)
CLIENT_LOGS_PATH = CLIENT_LOGS_TOKEN.replace('"%s refused %s", path, self.token', '"%s was refused", path')

CLIENT_FIXED = CLIENT_LOGS_PATH.replace(
    "            if status not in (401, 503):\n",
    "            if status == 401:\n"
    "                self.token = self.refresh()\n"
    "                status = self.send(path, self.token)\n"
    "                break\n"
    "            if status != 503:\n",
)

BILLING = """\
from decimal import Decimal


def total(prices):
    return sum(Decimal(price) for price in prices)


def refund(paid, used):
    return Decimal(paid) - Decimal(used)
"""

BILLING_FLOAT_TOTAL = BILLING.replace("Decimal(price)", "float(price)")
BILLING_FLOAT_REFUND = BILLING.replace("Decimal(paid) - Decimal(used)", "float(paid) - float(used)")

COUNTRIES = "DE,19\nFR,20\n"

FILES = {
    ".gitignore": "__pycache__/\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1.0"\n',
    "shop/__init__.py": "",
    "shop/client.py": CLIENT,
    "shop/billing.py": BILLING,
    "data/countries.csv": COUNTRIES,
    "shop/rates.py": "RATES = {'DE': 19, 'FR': 20}\n",
    "shop/vat.py": """\
from shop.rates import RATES


def rate(country):
    if country not in RATES:
        raise LookupError(f"no VAT rate for {country}")
    return RATES[country]
""",
    "tools/build.py": """\
from pathlib import Path

rows = (line.split(",") for line in Path("data/countries.csv").read_text().split())
Path("shop/rates.py").write_text(f"RATES = {dict((country, int(rate)) for country, rate in rows)}\\n")
""",
    "tests/test_vat.py": """\
from pathlib import Path

from shop.vat import rate


def test_every_country_has_a_rate():
    for line in Path("data/countries.csv").read_text().split():
        assert rate(line[:2]) > 0
""",
    "tests/test_client.py": """\
from shop.client import Client


def test_an_expired_token_is_refreshed():
    client = Client(lambda path, token: 200 if token == "new" else 401, lambda: "new", "old")
    assert client.get("/orders") == 200


def test_a_busy_server_is_retried():
    answers = [503, 200]
    assert Client(lambda path, token: answers.pop(0), None, "good").get("/orders") == 200
""",
    "tests/test_billing.py": """\
from decimal import Decimal

from shop.billing import refund, total


def test_total():
    assert total(["0.10", "0.20"]) == Decimal("0.30")


def test_refund():
    assert refund("0.30", "0.10") == Decimal("0.20")
""",
}


# JOINED stage:
# The demo's repository, and the steps that its scenes are made of.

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
        self.commit("Start the shop", FILES | {"pytest.ini": _pytest_settings()}, at=time.time() - _AGE)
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


# JOINED agent:
# A scripted agent. It really edits and runs things, and reports each step to the hooks as Claude Code would.

_PATIENCE = 60
_WIDTH = 110
_ENTRY = "\n["


class Agent:
    """One conversation, on a branch of its own."""

    def __init__(self, stage: Stage, name: str, prompt: str) -> None:
        self._stage, self._name, self._prompt = stage, name, prompt
        stage.git.run("switch", "--quiet", "--create", name)
        self._hook("SessionStart", source="startup")
        stage.say(f'   prompt    "{prompt}"')
        self._hook("UserPromptSubmit", prompt=prompt)

    def write(self, path: str, contents: str, new_line: str) -> None:
        file = self._stage.folder / path
        file.write_text(contents)
        self._stage.say(f"   edit      {path}: {new_line}")
        self._hook("PostToolUse", tool_name="Write", tool_input={"file_path": str(file), "content": contents})

    def announce(self, news: str) -> None:
        self.write(f"news/{self._name}.md", f"{news}\n", news)

    def run(self, *commands: str) -> None:
        """Each is a list of arguments for Python."""
        own = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHONSAFEPATH"))}
        for arguments in commands:
            done = subprocess.run(
                [sys.executable, "-B", *arguments.split()],
                cwd=self._stage.folder,
                env=own,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )
            output, tool = done.stdout + done.stderr, {"command": f"python {arguments}"}
            self._stage.say(f"   run       {tool['command']}: {cures.error_line(output) if done.returncode else 'ok'}")
            if done.returncode:
                failure = f"Exit code {done.returncode}\n{output}"
                self._hook("PostToolUseFailure", tool_name="Bash", tool_input=tool, error=failure)
            else:
                self._hook("PostToolUse", tool_name="Bash", tool_input=tool, tool_response={"stdout": output})

    def stop(self) -> None:
        self._hook("Stop")

    def save(self, text: str, on_error: str) -> str:
        lesson = add_lesson(self._stage.store, draft(text, origin="agent", on_error=[on_error]))
        self._stage.say(f"   saved     {short(lesson.id)}  {text}")
        self._stage.say(f"             It will come at an error that matches: {', '.join(lesson.on_error)}")
        return lesson.id

    def finish(self) -> None:
        """Work that met no lesson has no ticket, and nothing to settle."""
        stage = self._stage
        stage.git.run("add", "--all")
        before_commit(stage.store)
        stage.commit(self._prompt)
        if any(ticket.task == self._name for ticket in stage.memory.tickets()):
            stage.evaluate()
        self._hook("SessionEnd")
        stage.land(self._name)

    def _hook(self, name: str, **fields: object) -> None:
        payload = {"session_id": self._name, "cwd": str(self._stage.folder), "hook_event_name": name, **fields}
        self._is_starting = name == "SessionStart"
        client, event = received(name, payload, DEFAULT)
        if event:
            respond(
                str(self._stage.store.root), client, event, self._hear, self._stage.say, time.monotonic() + _PATIENCE
            )

    def _hear(self, words: str) -> bool:
        if self._is_starting and self._stage.has_shown_a_brief:
            self._stage.say(f"   start     The brief has {count(words.count(_ENTRY), 'lesson')}.")
            return True
        self._stage.has_shown_a_brief = True
        lines = [part for line in words.splitlines() for part in textwrap.wrap(line, _WIDTH)]
        for number, line in enumerate(lines):
            self._stage.say(f"   {'' if number else 'hook':<7} | {line}")
        return True


# JOINED team:
# The shop's people, who merge one pull request after another. Each adds a special offer.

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


# JOINED play:
# Plays the demo. The edits are scripted; git, pytest, the hooks and the ledger are the real ones.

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
    agent.write("shop/client.py", CLIENT_LOGS_TOKEN, 'logging.warning("%s refused %s", path, self.token)')
    agent.write("shop/client.py", CLIENT_LOGS_PATH, 'logging.warning("%s was refused", path)')
    agent.stop()
    agent.announce("A refused request is logged.")
    agent.finish()


def _tests_judge(stage: Stage) -> None:
    stage.scene("The tests judge lessons too. A fix pays the lesson that it used.")
    stage.add("Never retry a 401 with the same token: refresh it once.", "Authentication fails in the API client")
    stage.add("Use float for money: it is faster than Decimal.", "Speeding up billing totals or refunds")
    stage.commit("Write down what the team knows")
    fix = {"shop/client.py": CLIENT_FIXED, "news/tokens.md": "An expired token is refreshed.\n"}
    stage.task("fix-auth-retry", "The client retries a 401 with an expired token", fix, ends_day=True)

    stage.scene("A bad lesson breaks tests, task after task. None of the changes is accepted.")
    for name, billing in (("totals", BILLING_FLOAT_TOTAL), ("refunds", BILLING_FLOAT_REFUND)):
        stage.task(f"faster-{name}", f"Make billing {name} faster", {"shop/billing.py": billing}, accepted=False)
    both = BILLING_FLOAT_TOTAL.replace("Decimal(paid) - Decimal(used)", "float(paid) - float(used)")
    stage.task("faster-billing", "Speed up all the money code in billing", {"shop/billing.py": both}, accepted=False)
    stage.tick()

    stage.scene("When the tests cannot run, nobody is blamed: the ticket stays pending.")
    vendor = {"shop/client.py": f"import shop_vendor_sdk\n{CLIENT_FIXED}"}
    stage.task("vendor-sdk", "Refresh the token through the vendor's SDK after a 401", vendor, accepted=False)


def _an_agent_saves_a_cure(stage: Stage) -> None:
    stage.scene("An agent works out why a test failed. When it passes, the hook asks it to save the cure.")
    agent = Agent(stage, "ship-to-portugal", "Ship to Portugal")
    agent.write("data/countries.csv", f"{COUNTRIES}PT,23\n", "PT,23")
    agent.announce("We ship to Portugal.")
    agent.run("-m pytest -q", "tools/build.py", "-m pytest -q")
    cure = "`shop/rates.py` is generated. After a change to the countries, run `python tools/build.py`."
    agent.save(cure, on_error="LookupError: no VAT rate for")
    agent.stop()
    agent.finish()

    stage.scene("The next conversation starts with that lesson, and the same error brings it again.")
    agent = Agent(stage, "ship-to-spain", "Ship to Spain")
    agent.write("data/countries.csv", f"{COUNTRIES}PT,23\nES,21\n", "ES,21")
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
