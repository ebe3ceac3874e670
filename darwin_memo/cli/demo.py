"""The story that `darwin-memo demo` plays: a week in a small shop's repository.

The edits are scripted; git, pytest, the hooks and the ledger are the real ones.
"""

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
from darwin_memo.agents.clients import DEFAULT_CLIENT, read_hook_call
from darwin_memo.agents.git_hooks import before_commit
from darwin_memo.agents.hooks import respond
from darwin_memo.base.git import Git, identity
from darwin_memo.cli.measure import figures_in_words
from darwin_memo.cli.tables import short_ids
from darwin_memo.impact import impact
from darwin_memo.ledger.records import short
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.draft import make_draft
from darwin_memo.lessons.inspect import Export
from darwin_memo.memory import Memory
from darwin_memo.rules.live import LiveStore
from darwin_memo.store.personal import set_personal
from darwin_memo.tasks.saving import add_lesson

_GIT_ENVIRONMENT = {
    **identity("darwin-memo demo", "demo@example.invalid"),
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
}
_HOUR = 3600
_DAY = 86_400
_HOOK_SECONDS = 60
_LINE_WIDTH = 110
_FINAL_BRIEF_TOKENS = 400
_ROUTINE_TICK_LINES = ("Look again", "Charge upkeep")
_BRIEF_ENTRY_START = "\n["
_GOODS = "tea rice soap oil jam salt figs nuts oats milk eggs flour cocoa honey beans".split()
_LATER_GOODS = "pasta sugar lemons pears plums dates leeks bread cheese coffee".split()
# When a pull request gets its news file.
News = Literal["at once", "after review", "never"]

# The shop's files, and the versions of them that the scenes write.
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

OFFERS_TEST = "from shop.offers import OFFERS\n\n\ndef test_offers():\n    assert len(OFFERS) == {}\n"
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


class Stage:
    """The demo's repository, and the steps that its scenes are made of."""

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.folder = folder
        self.say = say
        self.git = Git(folder, _GIT_ENVIRONMENT)
        self.git.run("init", "--quiet", "--initial-branch=main")
        self.commit("Start the shop", FILES | {"pytest.ini": _pytest_settings()}, at=time.time() - 40 * _DAY)
        self.has_shown_a_brief = False
        self._scenes = 0
        self._shown_tick_lines: set[str] = set()

    def init_memory(self) -> None:
        self.memory = Memory.init(self.folder)
        self.store = LiveStore.at(self.folder)
        set_personal(self.store, "model", "none")  # A demo should download nothing.

    def scene(self, title: str) -> None:
        self._scenes += 1
        self.say(f"\n{self._scenes}. {title}")

    def git_at(self, moment: float) -> Git:
        date = f"{moment:.0f} +0000"
        return Git(self.folder, _GIT_ENVIRONMENT | {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date})

    def edit_config(self, old: str, new: str) -> None:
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

    def task(self, name: str, query: str, files: dict[str, str], *, accepted: bool = True) -> None:
        """Query, change the code on a branch, evaluate, and land the records. Only accepted code lands."""
        self.git.run("switch", "--quiet", "--create", name)
        answer = self.memory.query(query, task=name)
        best = answer.lessons[0]
        self.say(f'   query     "{query}"')
        self.say(f"   served    {short(best.id)} on ticket {short(answer.ticket or '')}")
        self.memory.applied(best.id, task=name)
        self.commit(query, files)
        self.evaluate(accepted=accepted)
        self.land(name, accepted=accepted)

    def evaluate(self, *, accepted: bool = True) -> None:
        judgement = self.memory.evaluate(rejected=not accepted, python=sys.executable)
        self.say(f"   {judgement.result:<9} {judgement.reason}")
        for verb, cases in (("fixed", judgement.fixed), ("broke", judgement.broke)):
            for case in cases:
                self.say(f"   {verb:<9} {case}")
        for lesson in judgement.lessons:
            if lesson.share and lesson.standing:
                energy = f"energy {lesson.change:+.2f}, now {lesson.energy:.2f}"
                if lesson.rest:
                    energy += f", and no upkeep for {lesson.rest} ticks"
                self.say(f"   {lesson.standing:<9} {short(lesson.id)}: {energy}")
        self.commit("Record the task")

    def land(self, name: str, *, accepted: bool = True) -> None:
        """Bring a branch to main. Of rejected work, bring only the store's records."""
        self.git.run("switch", "--quiet", "main")
        if accepted:
            self.git.run("checkout", "--quiet", name, "--", ".")
            self.commit(f"Land {name}")
        else:
            self.git.run("checkout", "--quiet", name, "--", ".darwin-memo")
            self.commit(f"Record {name}")

    def tick(self, count: int = 1) -> None:
        """Run ticks, and print the lines of their plan that are neither routine nor printed before."""
        for line in self.memory.tick(count).plan:
            if line not in self._shown_tick_lines and not line.startswith(_ROUTINE_TICK_LINES):
                self._shown_tick_lines.add(line)
                self.say(f"   tick      {line}")
        self.commit("Tick")


def _pytest_settings() -> str:
    """The shop's pytest.ini. It turns off the plugins that happen to be installed, which can take seconds to load."""
    major, minor = version("pytest").split(".")[:2]
    if (int(major), int(minor)) >= (8, 4):
        return "[pytest]\naddopts = --disable-plugin-autoload\n"
    return "[pytest]\naddopts = \n"


class Agent:
    """A scripted agent's conversation, on a branch of its own.

    It really edits and runs things, and reports each step to the hooks as Claude Code would.
    """

    def __init__(self, stage: Stage, name: str, prompt: str) -> None:
        self._stage = stage
        self._name = name
        self._prompt = prompt
        stage.git.run("switch", "--quiet", "--create", name)
        self._call_hook("SessionStart", source="startup")
        stage.say(f'   prompt    "{prompt}"')
        self._call_hook("UserPromptSubmit", prompt=prompt)

    def write(self, path: str, contents: str, new_line: str) -> None:
        file = self._stage.folder / path
        file.write_text(contents)
        self._stage.say(f"   edit      {path}: {new_line}")
        self._call_hook("PostToolUse", tool_name="Write", tool_input={"file_path": str(file), "content": contents})

    def write_news(self, news: str) -> None:
        self.write(f"news/{self._name}.md", f"{news}\n", news)

    def run_python(self, arguments: str) -> None:
        inherited_settings = ("PYTEST_", "PYTHONSAFEPATH")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(inherited_settings)}
        process = subprocess.run(
            [sys.executable, "-B", *arguments.split()],
            cwd=self._stage.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        output = process.stdout + process.stderr
        tool_input = {"command": f"python {arguments}"}
        if process.returncode:
            self._stage.say(f"   run       python {arguments}: {cures.error_line(output)}")
            failure = f"Exit code {process.returncode}\n{output}"
            self._call_hook("PostToolUseFailure", tool_name="Bash", tool_input=tool_input, error=failure)
        else:
            self._stage.say(f"   run       python {arguments}: ok")
            self._call_hook("PostToolUse", tool_name="Bash", tool_input=tool_input, tool_response={"stdout": output})

    def stop(self) -> None:
        self._call_hook("Stop")

    def save(self, text: str, on_error: str) -> None:
        lesson = add_lesson(self._stage.store, make_draft(text, origin="agent", on_error=[on_error]))
        self._stage.say(f"   saved     {short(lesson.id)}  {text}")
        self._stage.say(f"             It will come at an error that matches: {', '.join(lesson.on_error)}")

    def finish(self) -> None:
        """Commit, evaluate and land the work. If no lesson was served, there is no ticket to evaluate."""
        stage = self._stage
        stage.git.run("add", "--all")
        before_commit(stage.store)
        stage.commit(self._prompt)
        if any(ticket.task == self._name for ticket in stage.memory.tickets()):
            stage.evaluate()
        self._call_hook("SessionEnd")
        stage.land(self._name)

    def _call_hook(self, name: str, **fields: object) -> None:
        payload = {"session_id": self._name, "cwd": str(self._stage.folder), "hook_event_name": name, **fields}
        self._is_starting = name == "SessionStart"
        client, event = read_hook_call(name, payload, DEFAULT_CLIENT)
        if event:
            deadline = time.monotonic() + _HOOK_SECONDS
            respond(str(self._stage.store.root), client, event, self._show_hook_answer, self._stage.say, deadline)

    def _show_hook_answer(self, answer: str) -> bool:
        """Print what a hook tells the agent, but only the first brief in full. True says that it was delivered."""
        if self._is_starting and self._stage.has_shown_a_brief:
            self._stage.say(f"   start     The brief has {count(answer.count(_BRIEF_ENTRY_START), 'lesson')}.")
            return True
        self._stage.has_shown_a_brief = True
        label = "hook"
        for paragraph in answer.splitlines():
            for line in textwrap.wrap(paragraph, _LINE_WIDTH):
                self._stage.say(f"   {label:<7} | {line}")
                label = ""
        return True


class Team:
    """The shop's people, who merge one pull request after another. Each adds a special offer."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._offers: list[str] = []

    def work_before_memory(self) -> None:
        for number, goods in enumerate(_GOODS, start=1):
            news: News = "after review" if number in (4, 9, 13) else "at once"
            days_ago = 2 * (len(_GOODS) + 1 - number)
            self._merge(goods, news, has_docs=True, at=time.time() - days_ago * _DAY)

    def work_on(self) -> None:
        """Merge ten more pull requests, which no longer keep the page of offers up to date."""
        lapses: dict[str, News] = {"lemons": "after review", "plums": "never", "cheese": "after review"}
        for goods in _LATER_GOODS:
            self._merge(goods, lapses.get(goods, "at once"), has_docs=False, at=time.time())

    def _merge(self, goods: str, news: News, *, has_docs: bool, at: float) -> None:
        self._offers.append(goods)
        stage = self._stage
        number = len(self._offers)
        title = f"Put {goods} on offer"
        files = {"shop/offers.py": f"OFFERS = {self._offers}\n", "tests/test_offers.py": OFFERS_TEST.format(number)}
        if has_docs:
            files["docs/offers.md"] = f"On offer: {', '.join(self._offers)}.\n"
        news_file = {f"news/{goods}.md": f"{title}.\n"}
        if news == "after review":
            stage.git.run("switch", "--quiet", "--create", goods)
            stage.commit(title, files, at=at - 2 * _HOUR)
            stage.commit("Add the news file", news_file, at=at)
            stage.git.run("switch", "--quiet", "main")
            stage.git_at(at).run("merge", "--quiet", "--no-ff", "--message", f"{title} (#{number})", goods)
        elif news == "never":
            stage.commit(f"{title} (#{number})", files, at=at)
        else:
            stage.commit(f"{title} (#{number})", files | news_file, at=at)


def play(say: Callable[[str], None], keep: Path | None) -> Export:
    """Play every scene, and return the finished store. A copy of the repository is left at `keep`."""
    say("A small shop, in a temporary git repository. The tasks are scripted, and no agent or model runs.")
    say("Every verdict comes from running pytest on the real commits, and every hook's answer from the real hooks.")
    with tempfile.TemporaryDirectory(prefix="darwin-memo-demo-") as name:
        folder = Path(name).resolve() / "shop"
        folder.mkdir()
        stage = Stage(folder, say)
        team = Team(stage)
        team.work_before_memory()
        stage.init_memory()
        _history_teaches(stage)
        _accepted_changes_judge(stage, team)
        _an_agent_is_checked(stage)
        _tests_judge(stage)
        _an_agent_saves_a_cure(stage)
        _people_decide(stage)
        _lessons_run_out(stage)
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
    stage.say(f"   A person approves {short_ids(approved, ' and ')}, and leaves the other for later.")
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
    agent.write_news("A refused request is logged.")
    agent.finish()


def _tests_judge(stage: Stage) -> None:
    stage.scene("The tests judge lessons too. A fix pays the lesson that it used.")
    stage.add("Never retry a 401 with the same token: refresh it once.", "Authentication fails in the API client")
    stage.add("Use float for money: it is faster than Decimal.", "Speeding up billing totals or refunds")
    stage.commit("Write down what the team knows")
    fix = {"shop/client.py": CLIENT_FIXED, "news/tokens.md": "An expired token is refreshed.\n"}
    stage.task("fix-auth-retry", "The client retries a 401 with an expired token", fix)
    stage.tick()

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
    agent = _add_country(stage, "Portugal", f"{COUNTRIES}PT,23\n")
    cure = "`shop/rates.py` is generated. After a change to the countries, run `python tools/build.py`."
    agent.save(cure, on_error="LookupError: no VAT rate for")
    agent.stop()
    agent.finish()

    stage.scene("The next conversation starts with that lesson, and the same error brings it again.")
    agent = _add_country(stage, "Spain", f"{COUNTRIES}PT,23\nES,21\n")
    agent.stop()
    agent.finish()


def _add_country(stage: Stage, country: str, countries: str) -> Agent:
    """Have an agent add the last row of `countries`. A test then fails until it rebuilds the rates."""
    agent = Agent(stage, f"ship-to-{country.lower()}", f"Ship to {country}")
    agent.write("data/countries.csv", countries, countries.splitlines()[-1])
    agent.write_news(f"We ship to {country}.")
    agent.run_python("-m pytest -q")
    agent.run_python("tools/build.py")
    agent.run_python("-m pytest -q")
    return agent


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


def _lessons_run_out(stage: Stage) -> None:
    stage.scene("Lessons that nobody needs run out. A state then goes, and a decision stays while the brief has room.")
    stage.edit_config("decision: 365", "decision: 10")
    stage.say("   To be quick, a decision lasts 10 ticks here, and not 365.")
    stage.add("Staging is frozen during the data centre move.", "Deploying to staging", "state")
    spare = stage.add("Write product names in sentence case.", "Adding to the catalogue", "decision")
    stage.add("Send the newsletter from the marketing account.", "Mailing customers", "decision")
    stage.tick(15)
    stage.say(f"   why       {short(spare)}: {stage.memory.why(spare).reason}")

    tight = stage.memory.brief().tokens - 5
    stage.scene(f"The brief is cut to {tight} tokens. Now room is needed, and one of the two gives it up.")
    stage.edit_config("brief_tokens: 2000", f"brief_tokens: {tight}")
    stage.tick()
    stage.edit_config(f"brief_tokens: {tight}", f"brief_tokens: {_FINAL_BRIEF_TOKENS}")
    stage.commit("Give the brief more room")
    brief = stage.memory.brief()
    lessons = len(brief.lessons)
    stage.say(f"   The team settles on {brief.budget} tokens, of which {lessons} lessons take {brief.tokens}.")
