"""audit."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import click
from msgspec.structs import replace

from darwin_memo.base.text import one_line
from darwin_memo.checks.past import COMMITS
from darwin_memo.cli.context import Context, command, say
from darwin_memo.ledger.reasons import count, some
from darwin_memo.ledger.records import short
from darwin_memo.lessons.mirrors.pairing import lead_ins, without_lead_in
from darwin_memo.store.sparse import refuse_left_out
from darwin_memo.trials import audit as auditing
from darwin_memo.trials.audit import Audit, Audited

_LISTED, _WIDTH = 10, 116
_RELATIONS = {"contradiction": "Seem to contradict", "duplicate": "Say the same", "alike": "Look alike"}


@command("audit")
@click.option(
    "--commits",
    type=click.IntRange(1, auditing.COMMITS_LIMIT),
    default=COMMITS,
    metavar="N",
    help=f"How many past commits to try the cues on. The default is {COMMITS}.",
)
@click.option("--all", "everything", is_flag=True, help=f"List every rule, not only the first {_LISTED} of a kind.")
def audit(context: Context, commits: int, everything: bool) -> None:
    """Say what the rule files cost, and which rules are stale, repeated or unused.

    It writes nothing, and works before `init`. The store's other lessons are audited along with the rules.
    """
    if context.place and (context.place / "config.yaml").exists():
        store = context.store
    else:
        store = auditing.store_or_project(context.place or Path.cwd(), context.notice, context.progress)
    refuse_left_out(store.project, [store.root / "config.yaml"])
    store = store.offline("Files outside the checkout were not read, so a name may seem rarer than it is.")
    limit = None if everything else _LISTED
    context.show(auditing.audit(store, commits), lambda result: say(*_lines(result, limit)))


def _lines(result: Audit, limit: int | None) -> Iterator[str]:
    if not _has_rule_files(result) and not result.lessons:
        yield "There is nothing to audit: no rule file, such as AGENTS.md or .cursorrules, and no lesson."
        return
    result = replace(result, lessons=list(_in_own_words(result.lessons)))
    rules = [each for each in result.lessons if each.file]
    others = len(result.lessons) - len(rules)
    files = len({*(each.file for each in result.files), *(each.file for each in rules)})
    yield f"{count(len(rules), 'rule')} in {count(files, 'file')}" + (
        f", and {count(others, 'other lesson')}." if others else "."
    )
    for section in (_cost, _stale, _pairs, _cues):
        yield from section(result, limit)
    if rules and not any(each.stored for each in rules):
        yield ""
        yield "Nothing was written. To have rules served when the work meets them: darwin-memo init, then import."


def _has_rule_files(result: Audit) -> bool:
    """Also those above the project's folder, which only the clients' costs name."""
    return bool(result.files or result.unread) or any(client.files for client in result.clients)


def _in_own_words(lessons: Sequence[Audited]) -> Iterator[Audited]:
    for _, group in groupby(lessons, lambda each: each.file):
        rules = list(group)
        shared = lead_ins([each.text for each in rules], [])
        yield from (replace(each, text=without_lead_in(each.text, shared)) for each in rules)


def _listed(items: Sequence[list[str]], limit: int | None) -> Iterator[str]:
    yield from (line for item in items[:limit] for line in item)
    if limit and items[limit:]:
        yield f"  ... and {len(items) - limit:,} more, which --all lists."


def _named(lesson: Audited, before: str = "  ") -> str:
    place = f"{lesson.file}:{lesson.line}" if lesson.file else None
    start = f"{before}{' '.join(filter(None, (short(lesson.id) * lesson.stored, place)))}  "
    return start + one_line(lesson.text, max(60, _WIDTH - len(start)))


def _cost(result: Audit, limit: int | None) -> Iterator[str]:
    if not _has_rule_files(result):
        return
    yield from ("", "Tokens in every conversation, at about four characters a token")
    by_files = sorted(result.clients, key=lambda each: (-each.tokens, each.files))
    for (tokens, files), alike in groupby(by_files, lambda each: (each.tokens, each.files)):
        titles = ", ".join(each.title for each in alike)
        yield f"  {tokens:>7,}  {titles}: {some(files) or 'none of these files, by default'}"
    for client in result.clients:
        if client.cut_at:
            yield f"{client.title} reads only the first {client.cut_at:,} bytes of its files, and drops the rest."
    always = {file for client in result.clients for file in client.files}
    if rest := [each for each in result.files if each.file not in always]:
        yield f"The other files hold {sum(each.tokens for each in rest):,} tokens. These clients load none at the start"
        yield from _listed([[f"  {each.tokens:>7,}  {each.file}"] for each in rest], limit)
    if unread := [f"{each.file} ({each.reason})" for each in result.unread if "look like" not in each.reason]:
        yield f"Not read: {', '.join(unread)}."


def _stale(result: Audit, limit: int | None) -> Iterator[str]:
    stale = [each for each in result.lessons if each.gone]
    doubt = " This clone is shallow, so what went earlier cannot be seen." * result.shallow
    yield ""
    yield f"Naming a file, identifier or command that git once had, and has no more: {len(stale) or 'none'}.{doubt}"
    yield from _listed([[_named(each), *map(_fate, each.gone)] for each in stale], limit)


def _fate(gone: auditing.Gone) -> str:
    fate = f"became {gone.now}" if gone.now else "went"
    return f"      {gone.name} {fate} in {short(gone.commit)}, on {gone.day}"


def _pairs(result: Audit, limit: int | None) -> Iterator[str]:
    lessons = {each.id: each for each in result.lessons}
    copied = [[_named(each), f"      again at {some(each.also)}"] for each in result.lessons if each.also]
    if not copied and not result.pairs:
        yield from ("", "No two rules were found to repeat or contradict each other.")
    if copied:
        yield from ("", f"Repeated word for word: {count(len(copied), 'rule')}", *_listed(copied, limit))
    for relation, title in _RELATIONS.items():
        if pairs := [each for each in result.pairs if each.relation == relation]:
            advice = ", for you to judge" * (relation != "duplicate")
            yield from ("", f"{title}{advice}: {count(len(pairs), 'pair')}")
            yield from _listed(
                [[_named(lessons[a.one], "  - "), _named(lessons[a.other], "    ")] for a in pairs], limit
            )


def _cues(result: Audit, limit: int | None) -> Iterator[str]:
    met = sorted((each for each in result.lessons if each.met), key=lambda each: -each.met)
    unmet = [each for each in result.lessons if each.cues and not each.met]
    quiet = [each for each in unmet if not {"on_command", "on_error", "needs_run"} & {*each.cues}]
    yield ""
    yield "A cue brings up a rule when an edit has its pattern, a rare name that it quotes, or a file that few rules"
    yield "are about. A rule from a folder's own rule file, or with globs, is brought up only by edits there."
    yield f"With a cue that fires on the last {count(result.commits, 'commit')}: {len(met) or 'none'}."
    yield from _listed([_fired(each) for each in met], limit)
    if quiet:
        yield f"With a cue that fires on none of them: {len(quiet):,}. That does not make a rule wrong or needless."
        yield from _listed([[_named(each)] for each in quiet], None) if limit is None else ()
    if unseen := len(unmet) - len(quiet):
        yield f"With a cue for commands or errors, which leave no trace in git: {unseen:,}."
    if bare := [each for each in result.lessons if not each.cues]:
        yield f"Without a cue: {len(bare):,}. A rule without a cue cannot be judged this way."
        yield from _listed([[_named(each)] for each in bare], None) if limit is None else ()
        yield "Once rules are imported, the MCP prompt give_cues has your agent write cues for those that can have one."


def _fired(lesson: Audited) -> list[str]:
    lines = [_named(lesson, f"  {lesson.met:>4} by {' and '.join(lesson.met_by):<13} ")]
    if lesson.findings:
        first = lesson.samples[0]
        found = f"It forbids {count(lesson.findings, 'line')}"
        if "needs" in lesson.cues:
            found = f"Its check has {count(lesson.findings, 'finding')}"
        lines.append(f"       {found}, such as {first.where()} in {first.commit}.")
    return lines
