"""Counts the commands that CI runs and that people keep forgetting."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.cues.file_types import ending, is_code, is_prose
from darwin_memo.learn.ci_steps import Step, comes_down_to
from darwin_memo.learn.edits import BULK_FILES, Edit, Story
from darwin_memo.learn.obligations import TESTS
from darwin_memo.learn.repairs import CHECKERS, CODE_CHECKERS, forgotten_tools, tools_of
from darwin_memo.learn.targets import Target, Targets
from darwin_memo.ledger.reasons import count
from darwin_memo.lessons.draft import Draft, draft

_TIMES, _CITED, _PLACES, _LONGEST = 3, 6, 4, 300
_YEAR = 365 * 86400
_RAN = re.compile(r"(?i)\b((re)?r[au]n|regenerated?|appl(y|ied))\b")
_ONLY_CHECKS = re.compile(r"--(check|diff|list-different)\b")


class Lapse(NamedTuple):
    """A change that had to be repaired by a commit with this `subject`, which landed in the commit `cited`.

    `paths` are the files that called for the `tool`.
    """

    story: Story
    subject: str
    cited: str
    tool: str
    paths: list[str]


def forgotten_commands(
    stories: Sequence[Story], steps: Sequence[Step], targets: Targets, files: Sequence[str]
) -> Iterator[Draft]:
    """Those forgotten in three changes, one of them in the last year. The most forgotten comes first."""
    usable = [step for step in steps if _can_be_typed(step.command)]
    lapses: dict[str, dict[str, Lapse]] = {}
    for lapse in _lapses(stories, steps):
        if step := _step_for(lapse.tool, usable):
            lapses.setdefault(step.command, {})[lapse.story.id] = lapse
    for step in sorted(usable, key=lambda step: -len(lapses.get(step.command, ()))):
        own = list(lapses.get(step.command, {}).values())
        if own and _is_habit(own, stories[-1].change.at) and (globs := _globs(own, files)):
            with suppress(MemoError):  # A name that no lesson can hold.
                yield _lesson(step, own, globs, targets, len(stories))


def _is_habit(lapses: Sequence[Lapse], now: int) -> bool:
    """Someone must have said that they ran a tool that we do not know: "Fix json" is not about the program `json`."""
    is_a_tool = any(lapse.tool in CHECKERS or _RAN.search(lapse.subject) for lapse in lapses)
    return is_a_tool and len(lapses) >= _TIMES and lapses[-1].story.change.at >= now - _YEAR


def _can_be_typed(command: str) -> bool:
    """Not if it needs CI's variables, or holds a secret."""
    return not re.search(r"[$`]", command) and len(command) <= _LONGEST and mask(command) == command


def _lapses(stories: Sequence[Story], steps: Sequence[Step]) -> Iterator[Lapse]:
    """A bot's repair counts too: it shows as well as a person's that the author forgot."""
    previous = None
    for story in stories:
        is_only_repair = bool(forgotten_tools(story.title, steps))
        repaired = previous if is_only_repair else story
        for edit in story.edits if is_only_repair else story.edits[1:]:
            for tool in sorted(forgotten_tools(edit.commit.subject, steps)):
                if repaired and repaired.is_work and (paths := _calling_for(tool, edit, repaired)):
                    yield Lapse(repaired, edit.commit.subject, story.id, tool, paths)
        if not is_only_repair:
            previous = story


def _calling_for(tool: str, repair: Edit, repaired: Story) -> list[str]:
    """A checker objects to the files that were repaired. What a generator writes follows from the change's code.

    A commit that changes only settings mends the tool, and one that sweeps through the project takes it up.
    """
    content = [path for path in repair.paths if is_code(path) or (is_prose(path) and tool not in CODE_CHECKERS)]
    if tool in CHECKERS:
        return content if len(repair.paths) <= BULK_FILES else []
    return [path for path in repaired.paths if not TESTS.search(path)] if content else []


def _step_for(tool: str, steps: Sequence[Step]) -> Step | None:
    """One that mends comes before one that only checks, and then the one that runs least else."""
    fitting = [step for step in steps if tool in tools_of(step.inner)]
    return min(fitting, key=lambda step: (bool(_ONLY_CHECKS.search(step.command)), len(step.inner)), default=None)


def _globs(lapses: Sequence[Lapse], files: Sequence[str]) -> list[str]:
    """The kinds of file, by top folder and ending, that a quarter of the lapses had."""
    kinds = Counter(glob for lapse in lapses for glob in sorted(set(map(_kind, lapse.paths))))
    existing = set(map(_kind, files))
    common = [glob for glob, times in kinds.most_common() if times >= max(2, len(lapses) / 4) and glob in existing]
    return [glob for glob in common if not glob.startswith(".")][:_PLACES]


def _kind(path: str) -> str:
    folder, slash, _ = path.partition("/")
    return f"{folder}/**/*{ending(path)}" if slash else path


def _lesson(step: Step, lapses: Sequence[Lapse], globs: list[str], targets: Targets, changes: int) -> Draft:
    places = " or ".join(dict.fromkeys(f"`{glob.partition('**')[0]}`" for glob in globs))
    tools = {lapse.tool for lapse in lapses}
    usual, _ = Counter(lapse.subject for lapse in lapses).most_common(1)[0]
    figures = f'{len(lapses)} of the last {count(changes, "change")} needed a commit such as "{one_line(usual, 60)}".'
    command = f"`{step.command}`"
    for target in (Target(runner, min(tools)) for runner in ("make", "just")):
        if target in targets and _tools_reached(target, targets) == tools and target.runner not in step.command:
            command = f"`{target.runner} {target.name}` (or {command})"
    if step.place.startswith("../"):
        command += " at the top of the repository"
    if "--check" in step.command.split() and "(or " not in command:
        command += ", and without `--check` to mend what it reports"
    return draft(
        f"Before you finish a change to {places}, run {command}.",
        paths=globs,
        needs_run=_ways_to_run(step, tools, targets),
        evidence=[step.place, *(lapse.cited for lapse in lapses[::-1][:_CITED])],
        source=f"CI runs it. {figures}" if step.is_in_ci else figures,
    )


def _ways_to_run(step: Step, tools: set[str], targets: Targets) -> list[str]:
    """Patterns for the command, for its tools themselves, and for the project's own targets that run them."""
    if "pre-commit" in tools:
        tools = {"pre-commit"}
    patterns = [f"(^|[ /]){_literal(tool.replace('ruff-format', 'ruff format'))}( |$)" for tool in sorted(tools)]
    aliases: dict[str, list[str]] = {}
    for target in targets:
        if tools & _tools_reached(target, targets):
            aliases.setdefault(target.runner, []).append(_literal(target.name or "run"))
    for runner, words in aliases.items():
        launcher = "(npm|pnpm|yarn|bun)" if runner == "npm" else runner
        patterns.append(rf"\b{launcher}\b.*[ ,]({'|'.join(words[:10])})([ ,]|$)")
    if not any(re.search(pattern, step.command) for pattern in patterns):
        patterns.append(_literal(step.command))
    return patterns


def _literal(text: str) -> str:
    """A pattern for it that a person can still read."""
    return re.escape(text).replace(r"\-", "-").replace(r"\ ", " ")


def _tools_reached(target: Target, targets: Targets) -> set[str]:
    hooks = [command for command in targets[target] if "pre-commit run" in command]
    return tools_of(hooks + comes_down_to(f"{target.runner} run {target.name}", targets))
