"""The command `learn`, and how it prints its proposals."""

import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

import click

from darwin_memo.base.text import estimate_tokens, one_line, reveal_invisible
from darwin_memo.cli.context import REFUSED, Context, command, say
from darwin_memo.learn import run
from darwin_memo.learn.agent import DEFAULT_SECONDS
from darwin_memo.learn.run import Learned, Proposal
from darwin_memo.ledger.records import cues_of, short
from darwin_memo.ledger.wording import count, first_few
from darwin_memo.store.folder import Store

_INDENT = " " * 10
_CUE_LABELS = {
    "forbid": "Forbids",
    "needs": "Needs a change to",
    "needs_run": "Needs a run of",
    "on_code": "At code",
    "on_command": "At the command",
    "on_error": "At the error",
}


@command("learn")
@click.option("--agent", metavar="COMMAND", help="Who words the lessons: claude, codex, or a command that reads stdin.")
@click.option("--since", metavar="DATE", help="From this day on, even if an earlier run has read it.")
@click.option("--until", metavar="DATE", help="Up to the end of this day, with the files as they were then.")
@click.option("--dry-run", is_flag=True, help="Write nothing. It works before `init`, and still asks the agent.")
@click.option("--show-prompt", is_flag=True, help="Print what the agent would be sent, and stop.")
@click.option("--yes", is_flag=True, help="Do not ask before sending.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    help=f"How long the agent may take. The default is llm_timeout if you changed that, and else {DEFAULT_SECONDS}.",
)
def learn(
    context: Context,
    agent: str | None,
    since: str | None,
    until: str | None,
    dry_run: bool,
    show_prompt: bool,
    yes: bool,
    timeout: float | None,
) -> None:
    """Propose lessons from the corrections in this repository's history.

    Without --agent or your llm_command, no model starts, and it proposes what can be counted.
    Every proposal is verified, and held until you approve it.
    """
    store = context.store_or_project() if dry_run or show_prompt else context.store
    if show_prompt:
        prompt = run.read_history(store, since, until).prompt()
        context.report({"prompt": prompt, "tokens": estimate_tokens(prompt)}, prompt)
        return

    def consent() -> bool:
        if yes or not sys.stdin.isatty():
            return True
        return click.confirm("Send it?", default=True, err=True)

    def print_report(learned: Learned) -> None:
        lines = [reveal_invisible(line) for line in _report_lines(store, learned)]
        say(*lines)

    learned = run.learn(store, agent, since=since, until=until, dry_run=dry_run, timeout=timeout, consent=consent)
    context.show(learned, print_report)
    if learned.error:
        context.notice(f"darwin-memo: {learned.error}")
        sys.exit(REFUSED)


def _report_lines(store: Store, learned: Learned) -> Iterator[str]:
    yield f"Read {count(learned.changes, 'accepted change')}, with {count(learned.corrections, 'correction')}."
    yield from learned.notes
    for number, proposal in enumerate(learned.proposals, start=1):
        yield ""
        label = f"{number}." if learned.dry_run else short(proposal.id)
        yield from _wrapped(label, proposal.text)
        for line in _proposal_details(proposal):
            yield _INDENT + line
    for removal in learned.removals:
        yield ""
        yield from _wrapped("Remove?", removal.text)
        yield from _wrapped("", f"{removal.reason} Evidence: {_format_evidence(removal.evidence)}.")
        name = short(removal.id)
        yield f"{_INDENT}Agree with `darwin-memo remove {name}`, or keep it with `darwin-memo confirm {name}`."
    for change in learned.rule_changes:
        yield ""
        yield from _wrapped(
            "Correct?", f"{change.file}: {change.reason} Evidence: {_format_evidence(change.evidence)}."
        )
    if learned.patch:
        yield ""
        yield learned.patch.removesuffix("\n")
        yield ""
    if learned.patch_file:
        yield f"No rule file was changed. To make these changes: git apply {shlex.quote(learned.patch_file)}"
    if learned.dropped:
        yield ""
        yield f"Dropped {count(len(learned.dropped), 'suggestion')}:"
    for dropped in learned.dropped:
        yield f"  {one_line(dropped.text, 100)}"
        yield f"    {one_line(dropped.reason, 300)}"
    yield ""
    yield from _next_steps(store, learned)


def _wrapped(label: str, text: str) -> list[str]:
    """The text in an indented block, with the label in the margin. Only for a terminal is it broken into lines."""
    width = sys.maxsize
    if sys.stdout.isatty():
        width = min(shutil.get_terminal_size().columns, 120)
    margin = label.ljust(len(_INDENT))
    return textwrap.wrap(
        text, width, initial_indent=margin, subsequent_indent=_INDENT, break_long_words=False, break_on_hyphens=False
    )


def _proposal_details(proposal: Proposal) -> Iterator[str]:
    """Its evidence, and all that an agent would be served, since approving it may be the next command."""
    yield f"{proposal.figures} Evidence: {_format_evidence(proposal.evidence)}.".lstrip()
    for old_id, text in proposal.instead_of.items():
        yield f"In place of {short(old_id)}: {one_line(text, 200)}"
    if proposal.when:
        yield f"When: {' '.join(proposal.when.split())}"
    if proposal.paths:
        paths = ", ".join(proposal.paths)
        yield f"For: {' '.join(paths.split())}"
    cues = cues_of(proposal)
    for cue, label in _CUE_LABELS.items():
        if cue in cues:
            patterns = ", ".join(f"`{pattern}`" for pattern in cues[cue])
            yield f"{label}: {patterns}"
    yield from proposal.notes


def _format_evidence(evidence: Sequence[str]) -> str:
    """The first few citations, with commits cut to eight digits."""
    shortened = [re.sub(r"^([0-9a-f]{8})[0-9a-f]+$", r"\1", citation) for citation in evidence]
    return first_few(shortened)


def _next_steps(store: Store, learned: Learned) -> Iterator[str]:
    if not learned.proposals:
        yield "There is no new lesson to propose."
    elif not learned.dry_run:
        yield f"Held until you decide: {count(len(learned.proposals), 'lesson')}."
        yield "  All:   darwin-memo approve --learned"
        first_ids = " ".join(short(proposal.id) for proposal in learned.proposals[:2])
        yield f"  Some:  darwin-memo approve {first_ids}"
        yield "  What you turn down with `darwin-memo reject ID...` is not proposed again."
    elif (store.root / "config.yaml").exists():
        yield "Nothing was written. To hold these for your approval, leave out --dry-run."
    else:
        yield "Nothing was written. To hold these for your approval: darwin-memo init, then learn."
    if learned.corrections and not learned.agent:
        yield "No model was asked. To have your agent word lessons from the corrections, add --agent claude (or codex)."
