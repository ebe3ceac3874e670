"""A shop with a history to learn from, and an agent that answers as it is told."""

import json
import shlex
import subprocess
import time

from darwin_memo import Memory
from tests.repo import SHOP, Repo

CI = "on: [push]\njobs:\n  check:\n    steps:\n      - run: cog --check docs/*.md\n"
START = SHOP | {
    ".github/workflows/ci.yml": CI,
    "CONTRIBUTING.md": "Every change to the shop needs a news file. Run the tests before you commit.\n",
    "shop/money.py": "def round_cents(amount):\n    return amount\n",
    "news/README": "One file for each change.\n",
    "docs/help.md": "Help.\n",
}
ROUNDING = "Round every amount with `round_cents` from `shop/money.py`."
WORDING = "Write messages for customers as whole sentences."


def add_changes(repo, changes, days_ago):
    """Each is a message and its files, and comes an hour after the last."""
    script = ""
    for hour, (message, files) in enumerate(changes):
        moment = int(time.time()) - days_ago * 86400 + hour * 3600
        script += f"commit refs/heads/main\ncommitter ann <a@example.invalid> {moment} +0000\n"
        script += f"data {len(message.encode())}\n{message}\n"
        if hour == 0 and repo.git("branch", "--list", "main"):
            script += "from refs/heads/main^0\n"
        for path, content in files.items():
            script += f"M 644 inline {path}\ndata {len(content.encode())}\n{content}\n"
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo.path, input=script.encode(), check=True)
    repo.git("reset", "-q", "--hard")


def work(name):
    return f"Add {name}", {f"shop/{name}.py": f"total = round(price)\nprint('{name}')\n", f"news/{name}.md": "New.\n"}


def corrected(name, body="", line="total = round_cents(price)"):
    """A change, and its clean-up."""
    return [work(name), (f"Fix rounding in {name}\n\n{body}", {f"shop/{name}.py": f"{line}\nprint('{name}')\n"})]


def make_shop(path, init=True):
    repo = Repo(path)
    path.mkdir(parents=True)
    repo.git("init", "-q", "-b", "main")
    changes = [("Start", START), *corrected("cart"), *corrected("refund")]
    for number in range(24):
        changes.append(work(f"part{number}"))
        if number % 8 == 7:
            changes.append(("Ran cog", {"docs/help.md": f"Help {number}.\n"}))
    add_changes(repo, changes, days_ago=20)
    repo.lesson = None
    if init:
        Memory.init(path)
        repo.commit(message="Add darwin-memo")
    return repo


def commit_of(repo, words):
    return repo.git("log", "-1", "--format=%H", f"--grep={words}")


def agent(repo, *lessons):
    """A command that prints these lessons, or lines, and keeps its prompt."""
    answer = repo.path.parent / "answer"
    answer.write_text("\n".join(lesson if isinstance(lesson, str) else json.dumps(lesson) for lesson in lessons))
    return f"cat > {shlex.quote(str(repo.path.parent / 'prompt'))}; cat {shlex.quote(str(answer))}"


def prompt(repo):
    return (repo.path.parent / "prompt").read_text()


def learn(repo, *lessons, options=()):
    """Reads the whole history, whatever earlier runs did."""
    return repo.json("learn", "--since", "2000-01-01", "--agent", agent(repo, *lessons), *options)


def lesson(repo, text=ROUNDING, cites="in cart", **fields):
    return {"text": text, "evidence": [commit_of(repo, cites)]} | fields


def proposal(learned, text=ROUNDING):
    (found,) = [proposed for proposed in learned["proposals"] if proposed["text"] == text]
    return found


def why_dropped(learned, text=ROUNDING):
    assert text not in [proposed["text"] for proposed in learned["proposals"]]
    (reason,) = [dropped["reason"] for dropped in learned["dropped"] if dropped["text"] == text]
    return reason
