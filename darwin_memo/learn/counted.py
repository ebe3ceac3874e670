"""Lessons that need no model, since they can be counted."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import is_glob, is_within
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.cues.index import ending, is_code, is_prose
from darwin_memo.learn.ci_steps import Step, Target, Targets, ci_steps, comes_down_to, read_targets
from darwin_memo.learn.corrections import CHECKERS, CODE_CHECKERS, forgotten_tools, tools_of
from darwin_memo.learn.edits import BULK_FILES, Edit, Story, read_stories
from darwin_memo.learn.evidence import Evidence, Piece, Tracked
from darwin_memo.learn.gather import guides
from darwin_memo.ledger.reasons import count
from darwin_memo.lessons.draft import Draft, draft
from darwin_memo.store.folder import Store

# JOINED obligations:
# Counts the obligations between folders that recent changes keep.


class Duty(NamedTuple):
    """A kind of file that follows code. It is an obligation if this `share` of changes keeps it.

    `asked_share` is enough if the project's own docs or CI ask for it, in words that match `request`.
    """

    place: re.Pattern[str]
    wording: str
    share: float
    request: str = "(?!)"
    asked_share: float = 1


TESTS = re.compile(r"(?i)(^|/)(_*(unit_?)?tests?_*|testing|specs?|e2e)/")
_NEWS_FOLDERS = "news|changes|changelogs?|[.]changeset|(news|change)?fragments|releasenotes|unreleased"
_ASKS_FOR = r"(?i)\b(add|create|include|write|update|provide|need|with)\w*\b[^.\n]{0,50}\b"
_ASKS_FOR_NEWS = rf"{_ASKS_FOR}(change.?log|changeset|news|release note|(?-i:CHANGES))|towncrier check|changeset status"
# Counting cannot tell which of two folders follows the other, so only these are taken to follow.
_DUTIES = (
    Duty(
        re.compile(rf"(?i)(^|/)({_NEWS_FOLDERS})(\.d)?/(?!.*\.(py|[jt]sx?|go|rs|java|rb|php|html)$)"),
        "When a change to {source} matters to users, add a news file to {place}.",
        share=0.65,
        request=_ASKS_FOR_NEWS,
        asked_share=0.35,
    ),
    Duty(
        re.compile(r"(?i)^(docs?/([^/]+/)?)?(change(s|log)|history|news|release.notes)(\.(md|rst|txt))?$"),
        "When a change to {source} matters to users, add an entry to {place}.",
        share=0.65,
        request=_ASKS_FOR_NEWS,
        asked_share=0.35,
    ),
    Duty(
        TESTS,
        "When you change behaviour in {source}, add or update a test in {place}.",
        share=0.75,
        request=rf"{_ASKS_FOR}tests?\b",
        asked_share=0.7,
    ),
    Duty(
        re.compile(r"(?i)^(docs?|documentation)/"),
        "When you change behaviour in {source}, update the docs in {place}.",
        share=0.85,
    ),
    Duty(
        re.compile(r"(?i)(^|/)(dist|gen|_*generated_*|migrations)/"),
        "When you change {source}, bring {place} up to date in the same change.",
        share=0.9,
    ),
)
_DEPTH, _FEWEST, _HALF_LIFE, _LATEST, _CITED_OBLIGATIONS, _OF_A_DUTY = 3, 12, 40, 10, 5, 3
_NEARLY = 0.9


class Obligation(NamedTuple):
    """The changes that `applied` touched code in the folder `source`, and those `kept` touched `place` too."""

    source: str
    place: str
    applied: list[Story]
    kept: list[Story]


def obligations(stories: Sequence[Story], files: Sequence[str], written: Sequence[Piece]) -> Iterator[Draft]:
    """`written` are the project's contributor docs, template and CI steps."""
    work = [story for story in stories if story.is_work]
    existing = {folder for path in files for folder in (path, *_folders(path))}
    sources: dict[str, list[Story]] = {}
    for story in work:
        for folder in sorted({folder for path in filter(_is_source, story.paths) for folder in _folders(path)}):
            if folder in existing and not is_glob(folder):
                sources.setdefault(folder, []).append(story)
    for duty in _DUTIES:
        requests = [piece.id for piece in written if re.search(duty.request, piece.text)]
        found = []
        for source, applied in sources.items():
            # Among many subfolders, one would reach the lower share by chance.
            is_whole = len(applied) >= _NEARLY * len(sources.get(source.partition("/")[0], applied))
            share = duty.asked_share if requests and is_whole else duty.share
            if obligation := _obligation(duty, share, source, applied, existing):
                found.append(obligation)
        for obligation in _widest(found)[:_OF_A_DUTY]:
            with suppress(MemoError):  # A name that no lesson can hold.
                yield _lesson_obligations(duty, obligation, requests[:1])


def _folders(path: str) -> list[str]:
    parts = path.split("/")[:-1]
    return ["/".join(parts[:depth]) for depth in range(1, min(len(parts), _DEPTH) + 1)]


def _duty_of(path: str) -> Duty | None:
    return next((duty for duty in _DUTIES if duty.place.search(path)), None)


def _is_source(path: str) -> bool:
    return is_code(path) and not path.startswith(".") and _duty_of(path) is None


def _obligation(duty: Duty, share: float, source: str, applied: list[Story], existing: set[str]) -> Obligation | None:
    """With the narrowest place that nearly all of those who kept the duty used."""
    places: dict[str, list[Story]] = {}
    for story in applied:
        paths = [path for path in story.paths if _duty_of(path) is duty]
        for place in sorted({place for path in paths for place in _places(duty, path)} & existing):
            places.setdefault(place, []).append(story)
    most = max(map(len, places.values()), default=0)
    for place in sorted(places, key=len, reverse=True):
        obligation = Obligation(source, place, applied, places[place])
        if len(obligation.kept) >= _NEARLY * most and not is_glob(place) and _is_kept(obligation, share):
            return obligation
    return None


def _places(duty: Duty, path: str) -> list[str]:
    return [folder for folder in _folders(path) if duty.place.search(f"{folder}/")] or [path]


def _is_kept(obligation: Obligation, share: float) -> bool:
    """Often enough, with a weight that halves every 40 changes back, and still of late."""
    kept = {story.id for story in obligation.kept}
    keeps = [story.id in kept for story in reversed(obligation.applied)]
    weights = [0.5 ** (age / _HALF_LIFE) for age in range(len(keeps))]
    weighted = sum(weight for weight, keep in zip(weights, keeps, strict=True) if keep) / sum(weights)
    return len(kept) >= _FEWEST and weighted >= share and sum(keeps[:_LATEST]) >= share * _LATEST * 2 / 3


def _widest(found: list[Obligation]) -> list[Obligation]:
    """The most used first. That of a subfolder stays only if it names a narrower place."""
    chosen: list[Obligation] = []
    for obligation in sorted(found, key=lambda one: (-len(one.applied), -len(one.source))):
        if not any(_repeats(obligation, other) for other in chosen):
            chosen.append(obligation)
    return chosen


def _repeats(obligation: Obligation, other: Obligation) -> bool:
    overlaps = is_within(obligation.source, other.source) or is_within(other.source, obligation.source)
    return overlaps and is_within(other.place, obligation.place)


def _lesson_obligations(duty: Duty, obligation: Obligation, requests: list[str]) -> Draft:
    source, place = obligation.source, obligation.place
    is_file = any(place in story.paths for story in obligation.kept)
    changed = [path for story in obligation.applied for path in story.paths if is_within(path, source)]
    endings = Counter(map(ending, filter(_is_source, changed)))
    return draft(
        duty.wording.format(source=f"`{source}/`", place=f"`{place}`" if is_file else f"`{place}/`"),
        paths=[f"{source}/**/*{suffix}" for suffix, times in endings.most_common(4) if 20 * times >= endings.total()],
        needs=[place if is_file else f"{place}/**"],
        evidence=[*requests, *(story.id for story in obligation.kept[::-1][:_CITED_OBLIGATIONS])],
        source=_figures(obligation),
    )


def _figures(obligation: Obligation) -> str:
    latest = obligation.applied[-_HALF_LIFE:]
    kept = {story.id for story in obligation.kept}
    figures = f"Kept in {sum(story.id in kept for story in latest)} of the last {len(latest)} such changes"
    if len(latest) < len(obligation.applied):
        figures += f", and in {len(kept)} of {len(obligation.applied)} in all"
    return f"{figures}."


# JOINED forgotten:
# Counts the commands that CI runs and that people keep forgetting.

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


# JOINED counted:
# Lessons that need no model, since they can be counted.


def counted_drafts(store: Store, evidence: Evidence) -> list[Draft]:
    """Each has its `evidence`, and in `source` its figures: a sentence to show beside it.

    The figures stay out of the text, so that a later run words the same lesson in the same way.
    """
    store.progress("Counting obligations and forgotten commands")
    stories = read_stories(store, evidence.recent)
    tracked = Tracked.whole(store.git, evidence.tip)
    files = [path.removeprefix(tracked.project) for path in tracked.files if path.startswith(tracked.project)]
    steps = ci_steps(tracked, [])
    commands = forgotten_commands(stories, steps, read_targets(tracked), files)
    written = guides(tracked) + [step.piece() for step in steps]
    return [*commands, *obligations(stories, files, written)]
