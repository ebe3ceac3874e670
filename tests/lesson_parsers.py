"""What makes and serves lessons from others' text: the brief, obligations, histories and an agent's answers.

tests/parsers.py takes them in. In their samples, a line of `====` stands between the parts.
"""

import functools
import json
import os
import re
import shlex
import tempfile
from contextlib import closing, suppress
from datetime import date
from pathlib import Path

import msgspec

from darwin_memo import MemoError
from darwin_memo.agents.commands import has_passed, tests_passed
from darwin_memo.agents.events import Event
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import printable
from darwin_memo.checks.accepted import accepted_changes
from darwin_memo.checks.commits import Author, Commit, PullRequests, group_landings
from darwin_memo.checks.findings import judge, needed_runs
from darwin_memo.cues import changes
from darwin_memo.learn.agent import read_answer
from darwin_memo.learn.run import read_history, verify_and_hold
from darwin_memo.ledger.records import Lesson, short
from darwin_memo.lessons.add import new_lesson
from darwin_memo.lessons.draft import make_draft
from darwin_memo.lessons.prompt import BLOCK, block_text, lesson_entry, with_block
from darwin_memo.lessons.views import Viewer
from darwin_memo.serving.brief import brief_text, brief_tokens, choose_brief, count_left_out
from darwin_memo.serving.policy import served
from darwin_memo.store import database
from darwin_memo.store.cache import Cache
from darwin_memo.store.config import Config
from darwin_memo.store.folder import Store
from darwin_memo.store.transaction import Transaction
from darwin_memo.tick.accepted import read_accepted
from darwin_memo.tick.due import due_days
from tests.histories import stamp
from tools.limits_at_work import shop
from tools.odd_history import OddCommit, add_commits, corrected

SCRATCH = tempfile.TemporaryDirectory()
BYTES_PER_TOKEN = 4
COPIES_OF_EACH_LESSON = 40
PYTHON_TALK = re.compile("codec can't|null byte|object at 0x")
NEWS = Lesson(**stamp("7f3a91c2" * 2, 1), text="Announce it.", paths=("shop",), needs=("news",), needs_run=("tidy",))


def parts(data, count):
    return [*data.split(b"\n====\n", count - 1), *[b""] * count][:count]


def number_in(data):
    digits = re.search(rb"-?[0-9]{1,19}", data)
    return int(digits[0]) if digits else 0


def brief(data):
    """A budget, and lessons whose first line is a path. Returns how many of their copies are served and left out."""
    budget, *lessons = data.split(b"\n====\n")[:4]
    tokens = 50 + number_in(budget) % 1950
    drafts = []
    for lesson in lessons:
        path, _, text = lesson.decode(errors="replace").partition("\n")
        with suppress(MemoError):
            drafts += [make_draft(text, paths=[path])] * COPIES_OF_EACH_LESSON
    with closing(database.in_memory()) as db:
        tx = Transaction(Cache(db), Config())
        records = []
        for number, draft in enumerate(drafts):
            records.append(new_lesson(tx, msgspec.structs.replace(draft, text=f"{number:02} {draft.text}")))
        tx.append(*records)
        verdicts = choose_brief(tx, max_tokens=tokens)
        waiting = [Viewer(tx).lesson(verdict.candidate.lesson) for verdict in verdicts if not verdict.view]
    shown, left_out = served(verdicts), count_left_out(verdicts)
    assert sorted(lesson.id for lesson in shown + waiting) == sorted(record.id for record in records)
    assert left_out == len(waiting)
    assert all(brief_tokens([*shown, lesson]) > tokens for lesson in waiting), "There was room for another."

    text = brief_text(shown, left_out)
    assert brief_tokens(shown) <= tokens and len(text.encode()) <= BYTES_PER_TOKEN * tokens
    assert re.findall(r"(?m)^\[(\w+)\]", text) == [short(lesson.id) for lesson in shown]
    assert text == printable(text) and all(lesson_entry(lesson) in text for lesson in shown)
    closing_line = text.rpartition("\n")[2]
    assert not shown or (f"no room for {left_out} more" if left_out else "is complete") in closing_line

    block = block_text(shown, left_out, None)
    file = with_block("# Rules\n", block, "CLAUDE.md")
    assert BLOCK.findall(file) == [block] and with_block(file, block, "CLAUDE.md") == file
    return len(shown), left_out


def obligation(data):
    """Paths, each after `+` if it is added and `-` if it is deleted, and a commit message. Returns what is open."""
    listing, message = map(os.fsdecode, parts(data, 2))
    is_deleted = {line[1:]: line[0] == "-" for line in listing.split("\n") if line[1:]}
    files = [changes.ChangedFile(path, {}, [], deleted=deleted) for path, deleted in is_deleted.items()]
    obliges = any(path.split("/")[0] == "shop" for path in is_deleted)
    is_met = any(path.split("/")[0] == "news" and not deleted for path, deleted in is_deleted.items())

    findings = judge([NEWS], files, [message]).findings
    runs = needed_runs([NEWS], files, [message])
    assert len(findings) == (obliges and not is_met)
    msgspec.json.encode([findings, runs])
    is_excused = obliges and not runs
    assert not is_excused or ("darwin-memo: allow" in message and NEWS.id[:4] in message)
    assert all(bool(finding.excuse) == is_excused for finding in findings)
    assert not needed_runs([NEWS], files, [f"{message}\ndarwin-memo: allow {short(NEWS.id)} only a typo"])
    return [(finding.check, finding.path) for finding in findings + runs if not finding.excuse]


def command(data):
    """A command and its output. Returns whether it meets `ruff format`, and whether it is a passing run of tests."""
    script, output = (part.decode(errors="replace") for part in parts(data, 2))

    def ran(script, **fields):
        event = Event("PostToolUse", "/nowhere")
        for name, value in {"command": script, "output": output, "failed": False, **fields}.items():
            setattr(event, name, value)
        return has_passed("ruff format", event), tests_passed(event)

    assert ran(script, interrupted=True) == (False, False)
    assert ran(f"echo {shlex.quote(script)}") == (False, False), "What is only mentioned has not run."
    assert ran(f"cat <<'END_OF_NOTE'\n{script.replace('END_OF_NOTE', '')}\nEND_OF_NOTE") == (False, False)
    assert not ran(script)[0] or "ruff" in script.replace("\\\n", "")
    return ran(script)


def lines_of(said):
    """A refusal goes on from "it", so it is made a sentence as `learn` does."""
    try:
        return read_answer(said)
    except MemoError as error:
        raise MemoError(f"The agent gave no lessons: {str(error).rstrip('.')}.") from None


def answer(data):
    """As the text of a lesson amid chatter, the same words must come back whole. Returns the texts that it holds."""
    said = data.decode(errors="replace")
    lesson = {"text": re.sub("[\b\f]", "", said), "evidence": ["a"]}  # `\b` is taken for a pattern's.
    if "Now print" not in said:
        assert read_answer(f"Here you are:\n```json\n[{json.dumps(lesson)}]\n```\nDone.") == [lesson]
    return [line if isinstance(line, str) else line.get("text") for line in lines_of(said)]


@functools.cache
def project(name):
    """A store with checks, and its tip."""
    folder = Path(SCRATCH.name, name)
    folder.mkdir()
    (folder / "AGENTS.md").write_text("- Indent with tabs.\n")
    store = Store(shop(folder).path)
    add_commits(folder, corrected())
    return store, store.git.resolve()


@functools.cache
def reading():
    return read_history(project("answers")[0])


def verified_answer(data):
    """Each line of an answer is proposed or dropped with a reason, and nothing unverified is proposed."""
    lines = lines_of(data.decode(errors="replace"))[:40]
    learned = verify_and_hold(project("answers")[0], reading(), lines, dry_run=True)
    msgspec.json.encode(learned)
    outcomes = [learned.proposals, learned.removals, learned.rule_changes, learned.dropped]
    assert sum(map(len, outcomes)) == len(lines)
    for proposal in learned.proposals:
        assert (proposal.status, proposal.origin, proposal.energy) == ("held", "agent", 0)
        assert proposal.evidence and mask(proposal.text) == proposal.text
    for dropped in learned.dropped:
        assert dropped.reason == printable(dropped.reason) and len(dropped.reason) < 600
        assert not PYTHON_TALK.search(dropped.reason) or PYTHON_TALK.search(os.fsdecode(data))
    return [len(outcome) for outcome in outcomes]


def landings(data):
    """Each line is a commit: its time, author and subject. Every commit lands exactly once, in its order."""
    commits = []
    for number, line in enumerate(data.split(b"\n")[:40]):
        at, author, subject = [*os.fsdecode(line).split(" ", 2), "", ""][:3]
        parents = (str(number - 1), "branch") if subject.startswith("Merge") else (str(number - 1),)
        fields = {"subject": subject, "body": subject, "parents": parents, "tree": at, "committer_email": author}
        written = number_in(os.fsencode(at))
        commits.append(Commit(str(number), written, Author(author, author), committed_at=written | 63, **fields))
    # Every third commit was also the head of a pull request, before a rebase or a squash.
    originals = {number: commit._replace(id=f"old {number}") for number, commit in enumerate(commits[::3], start=1)}
    heads = {number: commit.id for number, commit in originals.items()}
    pull_requests = PullRequests(heads, heads, {commit.id: commit for commit in originals.values()})
    landed = group_landings(commits, pull_requests, earlier=[])
    assert [commit for landing in landed for commit in landing.commits] == commits
    assert all(len(landing.commits) == 1 for landing in landed if any(commit.is_merge for commit in landing.commits))
    return [(len(landing.commits), landing.pull_request) for landing in landed]


def file_in_shop(name):
    """Git takes any name without a zero byte, except for a few that mean something to it."""
    return b"shop/f" + name.replace(b"\0", b"").replace(b"/", b"/f")[:200]


def on_fresh_branch(commits):
    store, start = project("histories")
    store.git.run("update-ref", "refs/heads/main", start)
    add_commits(store.project, commits)
    return store, start


def commit(data):
    """A time, an author, a file's name, its text and a message go through real git, and must be read back."""
    at, author, name, content, message = parts(data, 5)
    path, content = file_in_shop(name), content.replace(b"\0", b"")
    store, start = on_fresh_branch([OddCommit(message, {path: content}, author, number_in(at))])
    (change,) = accepted_changes(store, "main", after=start, fetch=False)
    date.fromisoformat(change.day)
    (file,) = changes.between(store, *change.span)
    assert os.fsencode(file.path) == path
    lines = content.removesuffix(b"\n").split(b"\n") if content else []
    assert [os.fsencode(line) for line in file.added.values()] == [line.removesuffix(b"\r") for line in lines]
    return change.day, change.author.name, file.path, change.subject


def history(data):
    """The same parts make a change and its clean-up, which `learn` and the tick must read and be able to store."""
    at, author, name, _, message = parts(data, 5)
    store, _ = on_fresh_branch(corrected(file_in_shop(name), message, author=author, at=number_in(at)))
    read = read_history(store)
    prompt = read.prompt()
    assert prompt == printable(prompt) and len(prompt) < 20_000
    msgspec.json.encode(verify_and_hold(store, read, dry_run=True))
    accepted = read_accepted(store)
    msgspec.json.encode(accepted)
    assert accepted.through == store.git.resolve() and len(accepted.changes) >= 2
    with store.transaction() as tx:
        for day in due_days(store, tx):
            date.fromisoformat(day.date)
    return len(read.evidence.changes), len(accepted.changes)


ANSWER = (
    b'Sure:\n```json\n{"text": "Use `round_cents`.", "paths": ["shop/<name>.py"], "forbid": ["\\bint\\("], '
    b'"needs_run": "make", "evidence": ["CONTRIBUTING.md:1"]}\n{"text": "Cut\n'
    b'{"file": "AGENTS.md", "old": "tabs", "new": "spaces", "text": "Why.", "evidence": "shop/money.py"}\n'
    b'{"remove": "0000", "text": "Gone.", "when": "x", "evidence": ["0123456789ab", "#1"]}\n```'
)
COMMIT = b'1800000000\n====\nAnn\n====\ncaf\xc3\xa9 "a".py\n====\na\n++ b\r\n====\nRound it (#7)\n\nBody.'
LESSON_PARSERS = {
    "brief": (brief, [b"450\n====\n\nUse it\n====\nshop/**\nOne\n[00000000] <!-- darwin-memo:end -->\x1b @a \xe8\xaa\x9e", b"1900\n====\n\nOk"]),
    "obligation": (obligation, [b"+shop/a.py\n-news/a\n====\nWork", b"-shop/a.py\n====\ndarwin-memo: allow 7f3a a typo", b"+shop/a\n+news/a"]),
    "command": (command, [b"cd a && CI=1 uv run ruff format . 2>&1 | tail; pytest -q\n====\n2 passed in 0.01s", b'git commit -m "ruff format" <<EOF\npytest\nEOF']),
    "answer": (answer, [ANSWER, b"[]"]),
    "verified-answer": (verified_answer, [ANSWER]),
    "landings": (landings, [b"1 ann One\n2 ann Two (#2)\n3 bob Merge pull request #9 from a\n200 ann Three\n260 ann Four\n270 ann Five"]),
    "commit": (commit, [COMMIT]),
    "history": (history, [COMMIT]),
}  # fmt: skip
