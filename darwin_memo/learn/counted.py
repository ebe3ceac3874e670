"""Lessons that need no model, since they can be counted.

There are two sorts: commands of CI that people keep forgetting to run, and obligations between folders that recent
changes keep, such as a news file for each change to the code.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from darwin_memo.base.errors import MemoError
from darwin_memo.base.globs import is_glob, is_within
from darwin_memo.base.secrets import mask
from darwin_memo.base.text import one_line
from darwin_memo.cues.index import file_ending, is_code, is_prose
from darwin_memo.learn.ci_steps import CiStep, Target, Targets, expand_targets
from darwin_memo.learn.corrections import CHECKERS, CODE_CHECKERS, forgotten_tools, tool_names
from darwin_memo.learn.edits import MAX_FILES_OF_WORK, CommitEdit, PastChange
from darwin_memo.learn.evidence import parent_folders
from darwin_memo.learn.gather import GatheredHistory
from darwin_memo.ledger.wording import count
from darwin_memo.lessons.draft import Draft, make_draft

# Forgotten commands.
_MIN_TIMES_FORGOTTEN = 3
_MAX_CITED_REPAIRS = 6
_MAX_GLOBS = 4
_MAX_COMMAND_LENGTH = 300
_YEAR_SECONDS = 365 * 86400
_SAYS_IT_RAN = re.compile(r"(?i)\b((re)?r[au]n|regenerated?|appl(y|ied))\b")
_ONLY_CHECKS = re.compile(r"--(check|diff|list-different)\b")

# Obligations.
_MAX_FOLDER_DEPTH = 3
_MIN_TIMES_KEPT = 12
_HALF_LIFE_CHANGES = 40
_LATEST_CHANGES = 10
_MAX_CITED_CHANGES = 5
_MAX_OBLIGATIONS_PER_KIND = 3
_NEARLY_ALL = 0.9
TESTS = re.compile(r"(?i)(^|/)(_*(unit_?)?tests?_*|testing|specs?|e2e)/")
_NEWS_FOLDERS = "news|changes|changelogs?|[.]changeset|(news|change)?fragments|releasenotes|unreleased"
_ASKS_FOR = r"(?i)\b(add|create|include|write|update|provide|need|with)\w*\b[^.\n]{0,50}\b"
_ASKS_FOR_NEWS = rf"{_ASKS_FOR}(change.?log|changeset|news|release note|(?-i:CHANGES))|towncrier check|changeset status"


class _ForgottenRun(NamedTuple):
    """A `change` for which a `tool` was not run, though its `paths` called for that.

    A commit with this `subject` repaired it, and landed in the commit `repaired_in`.
    """

    change: PastChange
    subject: str
    repaired_in: str
    tool: str
    paths: list[str]


class _ObligationKind(NamedTuple):
    """A kind of file, at a `place`, that follows code. It is an obligation if this `share` of changes touches it.

    `asked_share` is enough if the project's own docs or CI ask for it, in words that match `request`.
    """

    place: re.Pattern[str]
    wording: str
    share: float
    request: str = "(?!)"  # Matches nothing.
    asked_share: float = 1


class _Obligation(NamedTuple):
    """It `applied_to` the changes to code in the folder `source`, and was `kept_by` those that touched `place` too."""

    source: str
    place: str
    applied_to: list[PastChange]
    kept_by: list[PastChange]


# Counting cannot tell which of two folders follows the other, so only these are taken to follow.
_OBLIGATION_KINDS = (
    _ObligationKind(
        re.compile(rf"(?i)(^|/)({_NEWS_FOLDERS})(\.d)?/(?!.*\.(py|[jt]sx?|go|rs|java|rb|php|html)$)"),
        "When a change to {source} matters to users, add a news file to {place}.",
        share=0.65,
        request=_ASKS_FOR_NEWS,
        asked_share=0.35,
    ),
    _ObligationKind(
        re.compile(r"(?i)^(docs?/([^/]+/)?)?(change(s|log)|history|news|release.notes)(\.(md|rst|txt))?$"),
        "When a change to {source} matters to users, add an entry to {place}.",
        share=0.65,
        request=_ASKS_FOR_NEWS,
        asked_share=0.35,
    ),
    _ObligationKind(
        TESTS,
        "When you change behaviour in {source}, add or update a test in {place}.",
        share=0.75,
        request=rf"{_ASKS_FOR}tests?\b",
        asked_share=0.7,
    ),
    _ObligationKind(
        re.compile(r"(?i)^(docs?|documentation)/"),
        "When you change behaviour in {source}, update the docs in {place}.",
        share=0.85,
    ),
    _ObligationKind(
        re.compile(r"(?i)(^|/)(dist|gen|_*generated_*|migrations)/"),
        "When you change {source}, bring {place} up to date in the same change.",
        share=0.9,
    ),
)


def counted_drafts(evidence: GatheredHistory) -> list[Draft]:
    """The lessons that counting finds. Each has its figures in `source`, as a sentence to show beside it.

    The figures stay out of the text, so that a later run words the same lesson in the same way.
    """
    project = evidence.repository.project
    files = [path.removeprefix(project) for path in evidence.repository.files if path.startswith(project)]
    return _command_lessons(evidence, files) + _obligation_lessons(evidence, files)


def _command_lessons(evidence: GatheredHistory, files: Sequence[str]) -> list[Draft]:
    """A lesson for each command that people keep forgetting. The most forgotten comes first."""
    steps = [step for step in evidence.steps if _can_be_typed(step.command)]
    # For each command, one forgotten run for each change, by the change's id.
    forgotten: dict[str, dict[str, _ForgottenRun]] = {step.command: {} for step in steps}
    for run in _forgotten_runs(evidence.recent, evidence.ci_tools):
        if step := _best_step_for(run.tool, steps):
            forgotten[step.command][run.change.id] = run

    lessons = []
    for step in sorted(steps, key=lambda step: -len(forgotten[step.command])):
        runs = list(forgotten[step.command].values())
        if not runs or not _is_habit(runs, now=evidence.recent[-1].accepted.at):
            continue
        if globs := _common_globs(runs, files):
            with suppress(MemoError):  # A name that no lesson can hold.
                lessons.append(_command_lesson(step, runs, globs, evidence))
    return lessons


def _can_be_typed(command: str) -> bool:
    """Whether a person could run it: it is short, needs none of CI's variables, and holds no secret."""
    return not re.search(r"[$`]", command) and len(command) <= _MAX_COMMAND_LENGTH and mask(command) == command


def _forgotten_runs(changes: Sequence[PastChange], ci_tools: set[str]) -> Iterator[_ForgottenRun]:
    """Find the commits that only ran a tool. A bot's counts too: it shows just as well that the author forgot."""
    previous = None
    for change in changes:
        if forgotten_tools(change.title, ci_tools):  # The whole change repairs the one before it.
            repaired = previous
            repairs = change.edits
        else:
            repaired = change
            repairs = change.edits[1:]
            previous = change
        if repaired is None or not repaired.is_work:
            continue
        for repair in repairs:
            subject = repair.commit.subject
            for tool in sorted(forgotten_tools(subject, ci_tools)):
                if paths := _paths_calling_for(tool, repair, repaired):
                    yield _ForgottenRun(repaired, subject, change.id, tool, paths)


def _paths_calling_for(tool: str, repair: CommitEdit, repaired: PastChange) -> list[str]:
    """The files because of which the tool had to be run.

    For a checker, they are the files that it repaired. For a generator, they are those of the change itself.
    """
    content_paths = []
    for path in repair.paths:
        if is_code(path) or (is_prose(path) and tool not in CODE_CHECKERS):
            content_paths.append(path)
    if not content_paths:  # The commit only mends the tool's settings.
        return []
    if tool not in CHECKERS:
        return [path for path in repaired.paths if not TESTS.search(path)]
    if len(repair.paths) > MAX_FILES_OF_WORK:  # The project is only now taking the tool up.
        return []
    return content_paths


def _best_step_for(tool: str, steps: Sequence[CiStep]) -> CiStep | None:
    """A step that runs the tool. One that mends comes before one that only checks, then the one that runs least."""

    def drawbacks(step: CiStep) -> tuple[bool, int]:
        return bool(_ONLY_CHECKS.search(step.command)), len(step.expanded)

    running_it = [step for step in steps if tool in tool_names(step.expanded)]
    return min(running_it, key=drawbacks, default=None)


def _is_habit(runs: Sequence[_ForgottenRun], now: int) -> bool:
    """Whether a command was forgotten in three changes, one of them in the last year.

    Of a tool that we do not know, someone must have said that they ran it: "Fix json" is not about the program `json`.
    """
    is_a_tool = any(run.tool in CHECKERS or _SAYS_IT_RAN.search(run.subject) for run in runs)
    is_recent = runs[-1].change.accepted.at >= now - _YEAR_SECONDS
    return is_a_tool and is_recent and len(runs) >= _MIN_TIMES_FORGOTTEN


def _common_globs(runs: Sequence[_ForgottenRun], files: Sequence[str]) -> list[str]:
    """The kinds of file that called for a quarter of the forgotten runs, and that the project still has."""
    runs_of_glob: Counter[str] = Counter()
    for run in runs:
        runs_of_glob.update(sorted(_globs_by_folder_and_ending(run.paths)))
    existing = _globs_by_folder_and_ending(files)
    min_runs = max(2, len(runs) / 4)
    common = []
    for glob, times in runs_of_glob.most_common():
        if times >= min_runs and glob in existing and not glob.startswith("."):
            common.append(glob)
    return common[:_MAX_GLOBS]


def _globs_by_folder_and_ending(paths: Sequence[str]) -> set[str]:
    """`src/**/*.py` for `src/shop/cart.py`. A file at the top stands for itself."""
    globs = set()
    for path in paths:
        folder, slash, _ = path.partition("/")
        if slash:
            globs.add(f"{folder}/**/*{file_ending(path)}")
        else:
            globs.add(path)
    return globs


def _command_lesson(step: CiStep, runs: Sequence[_ForgottenRun], globs: list[str], evidence: GatheredHistory) -> Draft:
    quoted_places = [f"`{glob.partition('**')[0]}`" for glob in globs]
    places = " or ".join(dict.fromkeys(quoted_places))
    tools = {run.tool for run in runs}
    latest_repairs = [run.repaired_in for run in reversed(runs[-_MAX_CITED_REPAIRS:])]

    usual_subject, _ = Counter(run.subject for run in runs).most_common(1)[0]
    changes = count(len(evidence.recent), "change")
    figures = f'{len(runs)} of the last {changes} needed a commit such as "{one_line(usual_subject, 60)}".'
    if step.is_in_ci:
        figures = f"CI runs it. {figures}"
    return make_draft(
        f"Before you finish a change to {places}, run {_describe_command(step, tools, evidence.targets)}.",
        paths=globs,
        needs_run=_run_patterns(step, tools, evidence.targets),
        evidence=[step.place, *latest_repairs],
        source=figures,
    )


def _describe_command(step: CiStep, tools: set[str], targets: Targets) -> str:
    """The words that follow "run". A target of make or just that is named after the tool comes first."""
    description = f"`{step.command}`"
    for runner in ("make", "just"):
        target = Target(runner, min(tools))
        if target in targets and _tools_of_target(target, targets) == tools and runner not in step.command:
            description = f"`{runner} {target.name}` (or {description})"
    if step.place.startswith("../"):
        description += " at the top of the repository"
    if "--check" in step.command.split() and "(or " not in description:
        description += ", and without `--check` to mend what it reports"
    return description


def _run_patterns(step: CiStep, tools: set[str], targets: Targets) -> list[str]:
    """Patterns for the tools themselves, for the project's own targets that run them, and for the step's command."""
    if "pre-commit" in tools:
        tools = {"pre-commit"}
    patterns = []
    for tool in sorted(tools):
        as_typed = tool.replace("ruff-format", "ruff format")
        patterns.append(f"(^|[ /]){_escape(as_typed)}( |$)")

    names_by_runner: dict[str, list[str]] = {}
    for target in targets:
        if tools & _tools_of_target(target, targets):
            names_by_runner.setdefault(target.runner, []).append(_escape(target.name or "run"))
    for runner, names in names_by_runner.items():
        any_runner = "(npm|pnpm|yarn|bun)" if runner == "npm" else runner
        any_name = "|".join(names[:10])
        patterns.append(rf"\b{any_runner}\b.*[ ,]({any_name})([ ,]|$)")

    if not any(re.search(pattern, step.command) for pattern in patterns):
        patterns.append(_escape(step.command))
    return patterns


def _escape(text: str) -> str:
    """Like `re.escape`, but hyphens and spaces stay plain, so that a person can still read the pattern."""
    return re.escape(text).replace(r"\-", "-").replace(r"\ ", " ")


def _tools_of_target(target: Target, targets: Targets) -> set[str]:
    # Expanding replaces pre-commit by its hooks, though it counts as a tool itself.
    pre_commit_runs = [command for command in targets[target] if "pre-commit run" in command]
    return tool_names(pre_commit_runs + expand_targets(f"{target.runner} run {target.name}", targets))


def _obligation_lessons(evidence: GatheredHistory, files: Sequence[str]) -> list[Draft]:
    existing = set(files)
    for path in files:
        existing.update(parent_folders(path, _MAX_FOLDER_DEPTH))
    changes_by_source = _changes_by_source_folder(evidence.recent, existing)
    step_pieces = [step.piece() for step in evidence.steps]
    docs_and_ci = evidence.guides + step_pieces

    lessons = []
    # Where there are news files, the changelog is built from them, whatever a quiet folder's last changes did.
    announced_folders: list[str] = []
    for kind in _OBLIGATION_KINDS:
        requests = [piece.id for piece in docs_and_ci if re.search(kind.request, piece.text)]
        obligations = _find_obligations(kind, changes_by_source, existing, is_asked_for=bool(requests))
        if kind.request == _ASKS_FOR_NEWS:
            obligations = [found for found in obligations if not _is_in_any(found.source, announced_folders)]
            announced_folders += [found.source for found in obligations]
        for obligation in _without_repeats(obligations)[:_MAX_OBLIGATIONS_PER_KIND]:
            with suppress(MemoError):  # A name that no lesson can hold.
                lessons.append(_obligation_lesson(kind, obligation, requests[:1]))
    return lessons


def _is_in_any(path: str, folders: list[str]) -> bool:
    return any(is_within(path, folder) for folder in folders)


def _changes_by_source_folder(changes: Sequence[PastChange], existing: set[str]) -> dict[str, list[PastChange]]:
    """For each folder of source code that still exists, the changes that worked on it."""
    changes_by_source: dict[str, list[PastChange]] = {}
    for change in changes:
        if not change.is_work:
            continue
        folders: set[str] = set()
        for path in change.paths:
            if _is_source(path):
                folders.update(parent_folders(path, _MAX_FOLDER_DEPTH))
        for folder in sorted(folders & existing):
            if not is_glob(folder):
                changes_by_source.setdefault(folder, []).append(change)
    return changes_by_source


def _is_source(path: str) -> bool:
    return is_code(path) and not path.startswith(".") and _kind_of(path) is None


def _kind_of(path: str) -> _ObligationKind | None:
    for kind in _OBLIGATION_KINDS:
        if kind.place.search(path):
            return kind
    return None


def _find_obligations(
    kind: _ObligationKind, changes_by_source: dict[str, list[PastChange]], existing: set[str], is_asked_for: bool
) -> list[_Obligation]:
    """At most one for each source folder, with the narrowest place that nearly all of those who kept it used."""
    obligations = []
    for source, changes in changes_by_source.items():
        # The lower share is only for a whole top folder: among many subfolders, one would reach it by chance.
        top_folder = source.partition("/")[0]
        is_nearly_top_folder = len(changes) >= _NEARLY_ALL * len(changes_by_source.get(top_folder, changes))
        share = kind.asked_share if is_asked_for and is_nearly_top_folder else kind.share

        changes_by_place = _changes_by_place(kind, changes, existing)
        most_changes = max((len(kept_by) for kept_by in changes_by_place.values()), default=0)
        for place in sorted(changes_by_place, key=len, reverse=True):
            obligation = _Obligation(source, place, changes, changes_by_place[place])
            is_usual_place = len(obligation.kept_by) >= _NEARLY_ALL * most_changes
            if is_usual_place and not is_glob(place) and _is_kept(obligation, share):
                obligations.append(obligation)
                break
    return obligations


def _changes_by_place(
    kind: _ObligationKind, changes: list[PastChange], existing: set[str]
) -> dict[str, list[PastChange]]:
    """For each existing place of this kind, the changes that touched it. A place is a folder, or else a single file."""
    changes_by_place: dict[str, list[PastChange]] = {}
    for change in changes:
        places: set[str] = set()
        for path in change.paths:
            if _kind_of(path) is kind:
                parents = parent_folders(path, _MAX_FOLDER_DEPTH)
                folders = [folder for folder in parents if kind.place.search(f"{folder}/")]
                places.update(folders or [path])
        for place in sorted(places & existing):
            changes_by_place.setdefault(place, []).append(change)
    return changes_by_place


def _is_kept(obligation: _Obligation, share: float) -> bool:
    """Whether it was kept often enough, with a weight that halves every 40 changes back, and still is of late."""
    kept_ids = {change.id for change in obligation.kept_by}
    all_weights = []
    kept_weights = []
    for age, change in enumerate(reversed(obligation.applied_to)):
        weight = 0.5 ** (age / _HALF_LIFE_CHANGES)
        all_weights.append(weight)
        if change.id in kept_ids:
            kept_weights.append(weight)
    weighted_share = sum(kept_weights) / sum(all_weights)
    is_kept_of_late = _times_kept_in_last(obligation, _LATEST_CHANGES) >= share * _LATEST_CHANGES * 2 / 3
    return len(kept_ids) >= _MIN_TIMES_KEPT and weighted_share >= share and is_kept_of_late


def _times_kept_in_last(obligation: _Obligation, number_of_changes: int) -> int:
    kept_ids = {change.id for change in obligation.kept_by}
    return sum(change.id in kept_ids for change in obligation.applied_to[-number_of_changes:])


def _without_repeats(obligations: list[_Obligation]) -> list[_Obligation]:
    """The most used come first. That of a subfolder stays only if it names a narrower place."""

    def use_and_depth(obligation: _Obligation) -> tuple[int, int]:
        return len(obligation.applied_to), len(obligation.source)

    chosen: list[_Obligation] = []
    for obligation in sorted(obligations, key=use_and_depth, reverse=True):
        if not any(_repeats(obligation, other) for other in chosen):
            chosen.append(obligation)
    return chosen


def _repeats(obligation: _Obligation, other: _Obligation) -> bool:
    sources_overlap = is_within(obligation.source, other.source) or is_within(other.source, obligation.source)
    return sources_overlap and is_within(other.place, obligation.place)


def _obligation_lesson(kind: _ObligationKind, obligation: _Obligation, requests: list[str]) -> Draft:
    place = obligation.place
    place_is_file = any(place in change.paths for change in obligation.kept_by)
    if place_is_file:
        quoted_place = f"`{place}`"
        needed_glob = place
    else:
        quoted_place = f"`{place}/`"
        needed_glob = f"{place}/**"
    latest_ids = [change.id for change in reversed(obligation.kept_by[-_MAX_CITED_CHANGES:])]
    return make_draft(
        kind.wording.format(source=f"`{obligation.source}/`", place=quoted_place),
        paths=_source_globs(obligation),
        needs=[needed_glob],
        evidence=requests + latest_ids,
        source=_obligation_figures(obligation),
    )


def _source_globs(obligation: _Obligation) -> list[str]:
    """A glob for each of the commonest endings that at least one in twenty of the changed source files had."""
    endings: Counter[str] = Counter()
    for change in obligation.applied_to:
        for path in change.paths:
            if is_within(path, obligation.source) and _is_source(path):
                endings[file_ending(path)] += 1
    globs = []
    for suffix, times in endings.most_common(4):
        if 20 * times >= endings.total():
            globs.append(f"{obligation.source}/**/*{suffix}")
    return globs


def _obligation_figures(obligation: _Obligation) -> str:
    total = len(obligation.applied_to)
    latest = min(total, _HALF_LIFE_CHANGES)
    figures = f"Kept in {_times_kept_in_last(obligation, latest)} of the last {latest} such changes"
    if latest < total:
        figures += f", and in {len(obligation.kept_by)} of {total} in all"
    return f"{figures}."
