"""Replays a repository's commits through the hooks, and counts the lessons that they serve.

The rule files of the last commit are imported. Each commit is then a conversation of Claude Code's on its parent: the
subject is the prompt, and each file is read and edited. The baseline is one `query` with the subject.

--sheet writes every commit with what was served, for a reader to label. --labels takes the answer as JSON: under
"served", each commit with the keys of the pertinent lessons on the sheet, and under "all", a sample of commits with
the keys of every pertinent lesson, served or not.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from darwin_memo import Memory
from darwin_memo.base.git import Git
from darwin_memo.base.globs import matcher
from darwin_memo.cues.changes import Commit, last_commits
from darwin_memo.ledger.records import short
from darwin_memo.lessons.views import LessonView
from darwin_memo.store.folder import Store

_FILES, _SHEET_FILES = 40, 12
_SERVED = re.compile(r"^\[([0-9a-f]{8})\].*?(?:^    Shown because (.*?)$|(?=^\[|^</))", re.MULTILINE | re.DOTALL)


class Replayed(NamedTuple):
    """`hooks` maps each lesson to what brought it."""

    commit: Commit
    hooks: dict[str, str]
    query: list[str]


def hook(folder: Path, conversation: str, event: str, **fields: Any) -> dict[str, str]:
    sent = json.dumps({"session_id": conversation, "cwd": str(folder), **fields})
    command = [sys.executable, "-m", "darwin_memo", "hook", event]
    reply = subprocess.run(command, cwd=folder, input=sent, capture_output=True, text=True, check=True)
    if reply.stderr:
        sys.exit(reply.stderr)
    return dict(
        _SERVED.findall(json.loads(reply.stdout)["hookSpecificOutput"]["additionalContext"] if reply.stdout else "")
    )


def replay(folder: Path, number: int) -> Iterator[Replayed]:
    git, memory = Git(folder), Memory.open(folder)
    for commit in list(last_commits(Store.at(folder), number)):
        git.run("checkout", "--quiet", "--force", "--detach", f"{commit.id}^")
        served = hook(folder, commit.id, "UserPromptSubmit", prompt=commit.subject)
        kept = git.tree(commit.id)  # An agent deletes a file through the shell.
        for file in [each for each in commit.files if each.path in kept and (each.added or each.removed)][:_FILES]:
            given = {"file_path": str(folder / file.path)}
            if (folder / file.path).is_file():
                served |= hook(folder, commit.id, "PostToolUse", tool_name="Read", tool_input=given)
            lines = [*(f"-{each}" for each in file.removed), *(f"+{each}" for each in file.added.values())]
            patch = {"structuredPatch": [{"lines": lines}]}
            served |= hook(folder, commit.id, "PostToolUse", tool_name="Edit", tool_input=given, tool_response=patch)
        hook(folder, commit.id, "SessionEnd")
        asked = memory.query(commit.subject, task=commit.id).lessons
        for ticket in memory.tickets():
            memory.abandon(ticket.id)
        yield Replayed(commit, served, [short(each.id) for each in asked])


def prepare(repository: Path, revision: str, folder: Path, without: list[str]) -> dict[str, LessonView]:
    commit = Git(repository).resolve(revision)
    Git(folder.parent).run("clone", "--quiet", "--shared", "--no-checkout", str(repository), str(folder))
    Git(folder).run("sparse-checkout", "set", "--no-cone", "/*", *(f"!{each}" for each in without))
    Git(folder).run("checkout", "--quiet", "--detach", commit)
    (folder / ".git/info/exclude").write_text(".darwin-memo\n")
    memory = Memory.init(folder)
    # As copies: mirrors would not be served on the older commits, whose files lack them.
    rules = folder.parent / "rules.json"
    rules.write_bytes(msgspec.json.encode(memory.import_files(dry_run=True).preview))
    memory.import_files(rules)
    subprocess.run([sys.executable, "-m", "darwin_memo", "index"], cwd=folder, check=True, capture_output=True)
    return {short(each.id): each for each in memory.list()}


def key(lesson: LessonView) -> str:
    """The same in every run, which an id is not."""
    return f"{zlib.crc32(f'{lesson.source} {lesson.text}'.encode()):08x}"


def describe(runs: list[Replayed], lessons: dict[str, LessonView]) -> None:
    print(f"{len(lessons)} lessons, {len(runs)} commits")
    for way in ("query", "hooks"):
        served = [(run.commit, lessons[each]) for run in runs for each in getattr(run, way)]
        scoped = [(commit, lesson) for commit, lesson in served if lesson.paths]
        astray = sum(not any(matcher(each.paths)(file.path) for file in commit.files) for commit, each in scoped)
        print(
            f"{way}: {len(served)} served, {len(served) / len(runs):.2f} a commit; "
            f"{astray} of the {len(scoped)} with paths are about files that the commit never touched"
        )
    print("brought by:", dict(Counter(" ".join(why.split()[:2]) for run in runs for why in run.hooks.values())))


def sheet(runs: list[Replayed], lessons: dict[str, LessonView]) -> Iterator[str]:
    """It does not say which way served a lesson."""
    for commit, hooks, query in runs:
        yield f"## {short(commit.id)} {commit.subject}\n"
        for file in commit.files[:_SHEET_FILES]:
            yield f"    {file.path} (+{len(file.added)} -{len(file.removed)})"
        yield "\nLessons:\n"
        for lesson in sorted(map(lessons.__getitem__, {*hooks, *query}), key=key):
            yield f"- [{key(lesson)}] ({lesson.source}) {' '.join(lesson.text.split())}"
        yield ""


def score(runs: list[Replayed], lessons: dict[str, LessonView], labels: dict[str, dict[str, list[str]]]) -> None:
    for way in ("query", "hooks"):
        served = {short(run.commit.id): {key(lessons[each]) for each in getattr(run, way)} for run in runs}
        right = sum(len(keys.intersection(labels["served"].get(commit, ()))) for commit, keys in served.items())
        total, wanted = sum(map(len, served.values())), sum(map(len, labels["all"].values()))
        missed = sum(len(set(keys) - served[commit]) for commit, keys in labels["all"].items())
        print(
            f"{way}: {right} of {total} pertinent ({right / max(1, total):.0%}); "
            f"in {len(labels['all'])} commits, {missed} of {wanted} pertinent lessons were missed"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--revision", default="HEAD")
    parser.add_argument("--commits", type=int, default=60)
    parser.add_argument("--without", action="append", default=[], metavar="GLOB", help="files not to check out")
    parser.add_argument("--sheet", type=Path, metavar="DIR", help="write commits.md, lessons.md and served.json here")
    parser.add_argument("--labels", type=Path, metavar="FILE")
    options = parser.parse_args()
    os.environ["DARWIN_MEMO_HOOK_SECONDS"] = "60"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve() / "project"
        lessons = prepare(options.repository.resolve(), options.revision, folder, options.without)
        runs = list(replay(folder, options.commits))
    describe(runs, lessons)
    if options.sheet:
        options.sheet.mkdir(parents=True, exist_ok=True)
        (options.sheet / "commits.md").write_text("\n".join(sheet(runs, lessons)))
        every = (f"[{key(each)}] ({each.source}) {' '.join(each.text.split())}\n" for each in lessons.values())
        (options.sheet / "lessons.md").write_text("".join(sorted(every, key=lambda line: line[11:])))
        served = {short(run.commit.id): {key(lessons[each]): why for each, why in run.hooks.items()} for run in runs}
        (options.sheet / "served.json").write_text(json.dumps(served, indent=1))
    if options.labels:
        score(runs, lessons, json.loads(options.labels.read_bytes()))


if __name__ == "__main__":
    main()
