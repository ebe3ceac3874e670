"""A project whose store has been through everything, so that results have something in every list."""

import json

from darwin_memo import Memory
from tests.repo import Repo

QUERY = "billing money rounding"
DAY = "2026-03-02"
NOTES = ("The staging database is reset every night.", "staging database gets reset every night, so seed it")
# A runner in shell keeps evaluations cheap. Each file tests/*.case is one case.
RUNNER = """\
echo "${DARWIN_MEMO_SHARD:?} of ${DARWIN_MEMO_SHARDS:?}"
{
  echo '<testsuite name="shop">'
  for case in tests/*.case; do
    sh "$case" >/dev/null 2>&1 && failure= || failure='<failure/>'
    echo "<testcase classname='shop' name='$(basename "$case" .case)'>$failure</testcase>"
  done
  echo '</testsuite>'
} >junit.xml
"""
FILES = {
    ".gitignore": "junit.xml\n",
    "tests/run.sh": RUNNER,
    "tests/rate.case": "grep good shop/rate.txt\n",
    "tests/tax.case": "grep good shop/tax.txt\n",
    "shop/rate.txt": "bad\n",
    "shop/tax.txt": "good\n",
    "shop/old.txt": "This file will be renamed.\n",
    "shop/doomed.txt": "And this one deleted.\n",
}
# The stored store of 0.2.0 has imported these.
RULES = {"AGENTS.md": "# Build\n\n- Run the linter before a commit.\n- Keep the changelog newest first.\n"}
FIX_AND_BREAK = {"shop/rate.txt": "good\n", "shop/tax.txt": "bad\n"}
AGENT = """case "${DARWIN_MEMO_PROMPT:?}" in *rice*) echo good >shop/price.txt;; esac
echo '{"total_cost_usd": 0.5, "usage": {"input_tokens": 90, "output_tokens": 10}}'"""


def found(path, **options):
    repo = Repo.bare_project(path, FILES)
    Memory.init(repo.path, test_command="sh tests/run.sh", junit="junit.xml", test_paths=("tests",), **options)
    repo.configure(evaluation={"reruns": 1})
    context = {"when": "Changing the billing", "paths": ["shop/rate.txt", "shop/old.txt", "shop/doomed.txt"]}
    repo.lesson = repo.memory.add("Round money with Decimal in the billing code.", source="A review", **context).id
    repo.commit(message="Add darwin-memo")
    return repo


def reports(repo):
    """JUnit XML for base and head, in which one case is fixed and one breaks."""
    for name, failing in (("base", "rate"), ("head", "tax")):
        cases = (f'<testcase classname="shop" name="{each}">{"<failure/>" * (each == failing)}</testcase>' for each in ("rate", "tax"))  # fmt: skip
        (repo.path.parent / f"{name}.xml").write_text(f"<testsuite>{''.join(cases)}</testsuite>")
    return repo.path.parent / "base.xml", repo.path.parent / "head.xml"


def transcript(repo):
    said = {"user": "How do we deploy the shop?", "assistant": "We deploy with the release script."}
    lines = ({"conversation": "one", "role": role, "at": f"{DAY}T10:00:00Z", "text": said[role]} for role in said)
    (path := repo.path.parent / "talk.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def give_a_tick_work(repo):
    """The next three ticks find a copy, a contradiction, a refinement, an empty lesson, and files that moved or went."""
    memory = repo.memory
    twin = memory.add("Retry the upload when the server times out.").id
    for text in (
        "Please retry the upload when the server times out.",
        "Always cache the catalogue.",
        "Never cache the catalogue.",
        "Run the migrations before the deploy.",
        "Run the migrations before the deploy, and take a backup first.",
    ):
        memory.add(text)
    memory.add("The office is closed today.", kind="event")
    for text in NOTES:
        memory.history.note(text)
    memory.bind(task="left to expire")
    repo.configure(economy={"ticket_expiry": 1})
    repo.git("mv", "shop/old.txt", "shop/new.txt")
    repo.commit({"shop/doomed.txt": None})
    return twin


def furnish(path):
    """All but the tick. Returns the project, and the ids of what it made."""
    repo = found(path)
    memory = repo.memory
    first = repo.lesson
    lesson = memory.edit(first, "Round money half to even with Decimal in the billing code.").id
    other = memory.add("Invoices are numbered without gaps.", kind="decision", origin="agent").id
    held = memory.add("Webhooks are signed with the shared key.", origin="external").id
    memory.pin(memory.add("Prefer short names.", kind="preference").id, "Agreed by all.")
    memory.remove(memory.add("Coupons expire at midnight.").id)
    memory.forget(memory.add("The door opens with a knock.").id)
    memory.add("Every price is a good whole number of cents.")
    memory.confirm(lesson)
    repo.commit(message="Add lessons")
    for name in ("price", "discount"):
        files = {f"shop/{name}.txt": "good\n", f"tests/{name}.case": f"grep good shop/{name}.txt\n"}
        repo.commit(files, f"Make every {name} a good whole number of cents")

    settled = memory.query(QUERY, task="rounding").ticket
    memory.query("how invoices are numbered", task="rounding")
    memory.bind(task="rounding", paths=["tests"], tests="HEAD")
    memory.applied(lesson, task="rounding")
    repo.commit({"shop/notes.txt": "Rounded.\n"})
    settlement = memory.settle_ci(settled, *reports(repo), run="https://ci.example/1").settlement
    memory.abandon(memory.query(QUERY, task="given up").ticket)
    abstained = memory.query(QUERY, task="unreadable").ticket
    repo.commit({"shop/notes.txt": "Rounded again.\n"})
    (empty := path.parent / "empty.xml").write_text("<testsuite/>")
    assert memory.settle_ci(abstained, empty, empty).result == "abstained"
    repo.commit()
    return repo, {"first": first, "lesson": lesson, "other": other, "held": held, "settlement": settlement}
