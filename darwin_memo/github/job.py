"""How a step talks with GitHub Actions: the event that started it, and its outputs, summaries and annotations.

Test names and lesson texts are escaped, so that they stay plain text in a summary or an annotation.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from darwin_memo.base.errors import MemoError
from darwin_memo.base.git import Git
from darwin_memo.base.text import one_line, printable, read_text
from darwin_memo.checks.check import Checked
from darwin_memo.cues.lines import EXCUSE, Finding
from darwin_memo.evaluation.comparison import failing_on_head
from darwin_memo.github.api import PullRequest
from darwin_memo.ledger.records import Commit, short
from darwin_memo.ledger.wording import count
from darwin_memo.tasks.settle import Judgement

_MAX_EVENT_BYTES = 32 << 20
# GitHub drops a summary of over 1 MiB. The report in the artifact lists everything.
_MAX_LISTED = 50


class Trigger(NamedTuple):
    """What the running workflow was started for.

    `target` is the tip that the change is meant for, or None where there is nothing to compare with.
    `requested_pull` is the number of the pull request that a dispatch was given.
    """

    event: str
    head: str
    target: str | None
    pull_request: PullRequest | None = None
    requested_pull: int | None = None


class _Payload(msgspec.Struct):
    pull_request: PullRequest | None = None
    before: Commit | None = None
    inputs: dict[str, object] | None = None


def read_trigger(git: Git, default_branch: str) -> Trigger:
    event = os.environ.get("GITHUB_EVENT_NAME")
    path = os.environ.get("GITHUB_EVENT_PATH")
    if not event or not path:
        raise MemoError("This command runs inside GitHub Actions. By hand, use `darwin-memo task evaluate`.")
    try:
        payload = msgspec.json.decode(read_text(Path(path), _MAX_EVENT_BYTES), type=_Payload)
    except msgspec.DecodeError as error:
        raise MemoError(f"The event in {path} was not understood: {error}.") from None

    pull = payload.pull_request
    if pull:
        return Trigger(event, pull.head.sha, _target_of_pull(git, pull), pull)
    head = git.resolve()
    if event == "push":
        # What a force-push replaced is no target, and the job that runs the tests has no token to fetch it.
        if payload.before and git.obtain(payload.before):
            return Trigger(event, head, git.merge_base(payload.before, head))
        return Trigger(event, head, None)
    requested_pull = _requested_pull(payload)
    if runs_on(default_branch):
        return Trigger(event, head, git.commit("HEAD^1"), requested_pull=requested_pull)
    if requested_pull:
        raise MemoError(f"The input pull_request is for one that is merged. Run the workflow on {default_branch}.")
    return Trigger(event, head, git.commit(f"refs/remotes/origin/{default_branch}"))


def _target_of_pull(git: Git, pull: PullRequest) -> str | None:
    # The checkout is GitHub's trial merge, whose first parent is the target as it was when the run began.
    # In a stack it is the stack's base instead, which would make the layers below part of this change.
    if git.commit("HEAD^2") == pull.head.sha and pull.destination.ref == pull.base.ref:
        return git.commit("HEAD^1")
    return pull.base.sha


def _requested_pull(payload: _Payload) -> int | None:
    inputs = payload.inputs or {}
    value = str(inputs.get("pull_request") or "").strip()
    if not value:
        return None
    if not re.fullmatch(r"#?[1-9][0-9]{0,9}", value):
        raise MemoError(f"The input pull_request must be a pull request's number, not {value[:40]!r}.")
    return int(value.lstrip("#"))


def runs_on(branch: str) -> bool:
    return os.environ.get("GITHUB_REF") == f"refs/heads/{branch}"


def run_url() -> str | None:
    server = os.environ.get("GITHUB_SERVER_URL")
    repository = os.environ.get("GITHUB_REPOSITORY")
    run_id = os.environ.get("GITHUB_RUN_ID")
    if server and repository and run_id:
        return f"{server}/{repository}/actions/runs/{run_id}"
    return None


def write_output(name: str, value: str) -> None:
    _append_to_file_in("GITHUB_OUTPUT", f"{name}={value}\n")


def write_summary(markdown: str) -> None:
    _append_to_file_in("GITHUB_STEP_SUMMARY", markdown)


def _append_to_file_in(variable: str, content: str) -> None:
    """Append to the file that this environment variable names, if it is set."""
    path = os.environ.get(variable)
    if path:
        with open(path, "a", encoding="utf-8") as file:
            file.write(content)


def skipped_summary(reason: str) -> str:
    return f"## darwin-memo: nothing to evaluate\n\n{reason}\n\nNo test was run: this job is not a test gate.\n"


def new_lessons_summary(number: int, store_name: str) -> str:
    folder = _code(f"{store_name}/lessons")
    return (
        f"\nThis change adds {count(number, 'lesson')} in {folder}, which agents will be shown. "
        "Review that like code.\n\n"
    )


def disputes_summary(lesson_ids: list[str]) -> str:
    return (
        f"\nThis change disputes {count(len(lesson_ids), 'lesson')}: {_short_ids(lesson_ids)}. "
        "Hooks hold back what only an agent stands behind, until you decide with `darwin-memo review`.\n\n"
    )


def sweep_summary(outcome: str, tick_steps: list[str], learning: str | None) -> str:
    lines = ["## darwin-memo: the sweep", "", outcome, ""]
    lines += _bullets(tick_steps, rest_is_in="the job's log")
    if learning:
        lines += ["", learning]
    return "\n".join(lines) + "\n"


def attempt_summary(judgement: Judgement, shard: int, shards: int, pull_request: bool) -> str:
    """The summary of one attempt: how the tests went, and what that would do to the lessons."""
    title = _attempt_title(judgement)
    scope = "this attempt"
    if shards > 1:
        title += f" (shard {shard} of {shards})"
        scope = "this shard"
    if judgement.result == "abstained":
        reason = _code(judgement.reason, 1000)
        closing = "No energy moves, and the ticket stays pending."
    else:
        reason = judgement.reason
        closing = (
            "A lesson's energy is how long it will be kept, and its share is its part in this task's credit or blame. "
            f"These changes come from {scope} alone, and count only once the pull request is merged or closed."
        )
    paragraphs = [
        f"## darwin-memo: {title}",
        reason,
        f"Base `{short(judgement.base)}`, head `{short(judgement.head)}`, evaluation `{short(judgement.fingerprint)}`.",
        "### Lessons consulted",
        _lesson_table(judgement),
        *_lesson_notes(judgement),
        *_case_lists(judgement, pull_request),
        f"{closing} This job is not a test gate.",
    ]
    return "\n\n".join(paragraphs) + "\n"


def _attempt_title(judgement: Judgement) -> str:
    title = f"{len(judgement.fixed)} fixed, {len(judgement.broke)} broke"
    if judgement.result == "abstained":
        title = "abstained"
    if judgement.broke and not _broke_unexcused(judgement):
        title += ", all of them tests that this change updates"
    if judgement.reproduced:
        new_tests = count(len(judgement.reproduced), "new or edited test")
        title = f"{new_tests} would fail without this change. Existing tests: {title}"
    if failing_on_head(judgement.left_out):
        title += ", but head is not green"
    return title


def _broke_unexcused(judgement: Judgement) -> list[str]:
    """The cases that broke, other than those that the change updates on purpose."""
    excused = {*judgement.waivable, *judgement.waived}
    return [case for case in judgement.broke if case not in excused]


def _awaits_waiver(judgement: Judgement) -> bool:
    """Whether some cases count as broken only until the change is merged."""
    return bool(judgement.waivable and not judgement.waived)


def _lesson_table(judgement: Judgement) -> str:
    change_heading = "Change if not merged" if _awaits_waiver(judgement) else "Provisional change"
    rows = [f"| Lesson | Text | Share | {change_heading} | Energy after | Standing |", "|---|---|--:|--:|--:|---|"]
    for lesson in judgement.lessons[:_MAX_LISTED]:
        standing: str = lesson.standing or ""
        if lesson.where:
            standing += f" at {_cell(lesson.where)}"
        numbers = f"{lesson.share:g} | {lesson.change:+.2f} | {lesson.energy:.2f}"
        rows.append(f"| `{short(lesson.id)}` | {_cell(lesson.text)} | {numbers} | {standing} |")
    return "\n".join(rows)


def _lesson_notes(judgement: Judgement) -> list[str]:
    """The paragraphs under the table of lessons."""
    notes = []
    for shown, successor in list(judgement.successors.items())[:_MAX_LISTED]:
        notes.append(f"The agent was shown `{short(shown)}`, which `{short(successor)}` has replaced since.")
    if _awaits_waiver(judgement):
        notes.append("Once this is merged, the tests that it updates on purpose cost nothing.")
    lessons = judgement.lessons[:_MAX_LISTED]
    resting = _short_ids([lesson.id for lesson in lessons if lesson.rest])
    if resting:
        notes.append(f"Only a fixed test adds energy. But once this is merged, these stop losing it: {resting}.")
    check_records = [f"- `{short(lesson.id)}`: {_code(lesson.findings)}" for lesson in lessons if lesson.findings]
    if check_records:
        notes += ["Their checks so far:", "\n".join(check_records)]
    return notes


def _case_lists(judgement: Judgement, pull_request: bool) -> list[str]:
    """A heading and a list for each kind of case that the attempt had."""
    failing = failing_on_head(judgement.left_out)
    not_counted = [f"{case}: {why}" for case, why in failing.items()]
    left_out = [f"{case}: {why}" for case, why in judgement.left_out.items() if case not in failing]
    if judgement.waived:
        waived = "Waived"
    elif pull_request:
        waived = "Waived if this is merged"
    else:
        waived = "Waived once this is on the default branch"
    cases_by_heading = {
        "Fixed": judgement.fixed,
        "Broke": _broke_unexcused(judgement),
        f"{waived}, since head's own tests pass or drop them": judgement.waivable or judgement.waived,
        "Failing on head, and not counted": not_counted,
        "Flaky": judgement.flaky,
        "Reproduced: new or edited tests that fail on base and pass on head": judgement.reproduced,
        "Left out": left_out,
    }
    paragraphs = []
    for heading, cases in cases_by_heading.items():
        if cases:
            paragraphs.append(f"### {heading} ({len(cases):,})")
            paragraphs.append("\n".join(_bullets(cases, rest_is_in="the artifact's report")))
    return paragraphs


def check_summary(checked: Checked, gate: bool) -> str:
    """The summary of what the lessons' checks found. `gate` says that a finding fails the job."""
    paragraphs = [f"## darwin-memo: {count(len(checked.findings), 'finding')}"]
    findings = [*checked.findings, *checked.excused, *checked.reminders]
    if findings:
        rows = ["| Where | Finding | Lesson | Its record | Counts |", "|---|---|---|---|---|"]
        rows += [_finding_row(finding, checked) for finding in findings[:_MAX_LISTED]]
        paragraphs.append("\n".join(rows))
    if len(findings) > _MAX_LISTED:
        paragraphs.append(f"`darwin-memo check` lists the other {len(findings) - _MAX_LISTED:,}.")
    missing_files = [finding for finding in checked.findings if finding.is_obligation]
    if missing_files:
        paragraphs.append(f"To go without a file, {_how_to_excuse(missing_files[0])}.")
    if checked.unread:
        files = ", ".join(f"{_code(file.path)} ({file.reason})" for file in checked.unread[:_MAX_LISTED])
        paragraphs.append(f"{count(len(checked.unread), 'file')} not read: {files}.")
    if checked.unjudged:
        lessons = _short_ids([finding.lesson for finding in checked.unjudged])
        paragraphs.append(f"Not judged, since only an agent's hooks see what was run: {lessons}.")
    effect = "This repository makes findings a gate." if gate else "Findings are advice, and leave this job green."
    paragraphs.append(f"{effect} A finding that is merged, excused or not, overrules its check.")
    return "\n\n".join(paragraphs) + "\n"


def _finding_row(finding: Finding, checked: Checked) -> str:
    counts = "Yes"
    if finding.excuse:
        counts = f"Excused: {_cell(finding.excuse)}"
    elif finding in checked.reminders:
        counts = "No, its check only reminds"
    record = ""
    if finding.lesson in checked.records:
        record = _cell(checked.records[finding.lesson])
    lesson = f"`{short(finding.lesson)}` {_cell(finding.text)}"
    return f"| {_cell(finding.where())} | {_cell(finding.code)} | {lesson} | {record} | {counts} |"


def _how_to_excuse(finding: Finding) -> str:
    return f"put `{EXCUSE} {short(finding.lesson)} REASON` in a comment or a commit message"


def _bullets(items: Sequence[str], rest_is_in: str) -> list[str]:
    lines = [f"- {_code(item)}" for item in items[:_MAX_LISTED]]
    if len(items) > _MAX_LISTED:
        lines.append(f"- and {len(items) - _MAX_LISTED:,} more, in {rest_is_in}")
    return lines


def _short_ids(ids: Sequence[str]) -> str:
    return ", ".join(f"`{short(identifier)}`" for identifier in ids[:_MAX_LISTED])


def _code(text: str, width: int = 300) -> str:
    """The text as a code span, in which GitHub reads no markup and makes no link, mention or emoji."""
    line = printable(one_line(text, width))
    longest_run = max(re.findall("`+", line), key=len, default="")
    fence = longest_run + "`"
    return f"{fence} {line} {fence}"


def _cell(text: str) -> str:
    """The text as a table's cell. Pipes are replaced: they split a cell even in code, and an escape can be undone."""
    return _code(text).replace("|", "¦")


def finding_annotation(level: str, finding: Finding, project_folder: str) -> str:
    """The command that shows a finding on its line of the pull request."""
    place = {"file": os.path.normpath(f"{project_folder}/{finding.path}")}
    if finding.is_obligation:
        remedy = f"This {finding.code}. To go without, {_how_to_excuse(finding)}."
    else:
        place["line"] = str(finding.line)
        remedy = f"Change {finding.cell or 'this line'}, or add the comment `{EXCUSE} REASON`."
    message = f"{printable(one_line(finding.text, 1000))}\n{remedy}"
    return annotation(level, message, **place, title=f"darwin-memo lesson {short(finding.lesson)}")


def annotation(level: str, message: str, **properties: str) -> str:
    """A line that the runner turns into an annotation. It is escaped, so that no text can start another command."""
    pairs = ",".join(f"{name}={_escape(value, also=':,')}" for name, value in properties.items())
    return f"::{level} {pairs}::{_escape(message)}"


def _escape(text: str, also: str = "") -> str:
    for character in "%\r\n" + also:  # The percent sign comes first, since the other escapes add some.
        text = text.replace(character, f"%{ord(character):02X}")
    return text
