"""list, review, why, stats and export."""

import sys
import threading
import webbrowser
from contextlib import nullcontext
from pathlib import Path

import click
from msgspec.structs import asdict

from darwin_memo.base.text import unhidden
from darwin_memo.checks import recent as reviewing
from darwin_memo.checks.recent import Hits
from darwin_memo.cli.context import PATH, Context, as_json, command, say
from darwin_memo.cli.tables import lesson_table, named, table
from darwin_memo.ledger.reasons import count, day, some, times
from darwin_memo.ledger.records import cues_of, short
from darwin_memo.lessons import inspect
from darwin_memo.lessons.inspect import Mention, mentioned_by
from darwin_memo.lessons.review import doubted_lessons
from darwin_memo.lessons.views import LessonView
from darwin_memo.serving import brief as serving
from darwin_memo.store.writes import replace_file
from darwin_memo.tick.due import learning_due

# JOINED inspect:
# list, review, why, stats and export.

_PAIRS = 20
_RELATIONS = {"alike": "look alike", "duplicate": "say the same", "contradiction": "seem to contradict each other"}


@command("list")
@click.option("--all", "everything", is_flag=True, help="Held, removed, merged and superseded lessons too.")
def list_(context: Context, everything: bool) -> None:
    """List the active lessons, with their energy and ticks left."""
    empty = 'No active lesson. Add one with: darwin-memo add "what you learned"'
    lessons = inspect.list_lessons(context.store, everything=everything)
    context.show(lessons, lambda listed: lesson_table(listed, empty), under="lessons")


@command("review")
@click.option("--all", "everything", is_flag=True, help=f"Every pair of look-alikes, not only the first {_PAIRS}.")
def review(context: Context, everything: bool) -> None:
    """List the lessons that wait for a person's decision, and pairs that look alike."""

    def describe(_: object) -> None:
        others = mentioned_by(context.store, found.lessons)
        for lesson in found.lessons:
            choices = "approve or reject" if lesson.status == "held" else "confirm, refute, edit or remove"
            if any(flag.kind == "unapproved" for flag in lesson.flags):
                choices = "approve, edit or remove"
            reason = " ".join(flag.reason for flag in lesson.flags) or lesson.reason
            served = [lesson.text, *(f"{name}: {each}" for name, each in _details(lesson).items() if each)]
            say(f"{short(lesson.id)}  " + unhidden("\n".join(served)).replace("\n", "\n        | "))
            say(*(f"          {line}" for line in (_past(lesson.past) if lesson.past else ())))
            say(f"          {reason} You can {choices} it.")
            say(*(f"            {named(other)}" for other in others[lesson.id]))
        for doubt in doubted:
            say(f"{short(doubt.id)}  " + unhidden(doubt.text).replace("\n", "\n        | "))
            say(f"          `learn` found it contradicted by {some(doubt.evidence)}. You can remove or confirm it.")
        if found.pairs:
            _describe_pairs(found, len(found.pairs) if everything else _PAIRS)
        say(None if found.lessons or found.pairs or doubted else "Nothing waits for review.", due)

    found = reviewing.review_with_pairs(context.store)
    doubted, due = doubted_lessons(context.store), learning_due(context.store)
    context.show(asdict(found) | {"doubted": doubted, "learn": due}, describe)


def _describe_pairs(found: reviewing.Review, most: int) -> None:
    for number, pair in enumerate(found.pairs[:most]):
        say("" if number or found.lessons else None, f"These two {_RELATIONS[pair.relation]}:")
        for lesson in (found.paired[pair.older], found.paired[pair.newer]):
            details = _details(lesson)
            where = (f"{name}: {details[name]}" for name in ("When", "Paths", "From") if details[name])
            say(f"{short(lesson.id)}  " + unhidden("\n".join([lesson.text, *where])).replace("\n", "\n        | "))
    older, newer = short(found.pairs[0].older), short(found.pairs[0].newer)
    more = len(found.pairs) - most
    say(
        "",
        f"Not shown: {count(more, 'pair')}. See all with: darwin-memo review --all" if more > 0 else None,
        f"Decide on a pair with: darwin-memo resolve {older} {newer} --keep {older} (or {newer}, or both)",
    )


def _past(hits: Hits) -> list[str]:
    last = f"the last {count(hits.commits, 'commit')}"
    lines = [f"It would have caught {count(hits.caught, 'draft')} that people then mended."] if hits.caught else []
    if not hits.findings:
        return [*lines, f"It would have found nothing in {last}."]
    noun = "line" if all(sample.line for sample in hits.samples) else "fault"
    lines.append(f"It would have found {count(hits.findings, noun)} in {hits.faulted:,} of {last}, such as:")
    return lines + [f"  {sample.commit} {sample.where()}: {sample.code}" for sample in hits.samples]


def _details(lesson: LessonView) -> dict[str, str | None]:
    replaces = short(lesson.replaces) if lesson.replaces and lesson.status == "held" else None
    origin = ", ".join(filter(None, (lesson.origin, lesson.source)))
    details = {"When": lesson.when, "Paths": ", ".join(lesson.paths), "From": origin, "Replaces": replaces}
    return details | _cues(lesson) | {"Evidence": some(lesson.evidence)}


def _cues(lesson: LessonView) -> dict[str, str | None]:
    return {
        cue.replace("_", " ").capitalize(): ", ".join(f"`{pattern}`" for pattern in patterns)
        for cue, patterns in cues_of(lesson).items()
    }


@command("why")
@click.argument("lesson", metavar="ID")
def why(context: Context, lesson: str) -> None:
    """Say why a lesson stays or went, with every change of its energy."""
    found = serving.why(context.store, lesson)
    relatives = [*found.versions, *found.absorbed]
    context.show(found, lambda _: _describe_why(found, mentioned_by(context.store, [found], relatives)[found.id]))


def _describe_why(lesson: inspect.Why, others: list[Mention]) -> None:
    moments = {"Last seen": lesson.last_seen, "Last earned rest": lesson.last_confirmed, "Confirmed": lesson.confirmed}
    standings = ", ".join(f"{name} {times(number)}" for name, number in lesson.standings.items())
    say(
        f"{short(lesson.id)}  {lesson.text}",
        lesson.when and f"When: {lesson.when}",
        f"Paths: {', '.join(lesson.paths)}" if lesson.paths else None,
        *(f"{name}: {patterns}" for name, patterns in _cues(lesson).items()),
        f"Evidence: {', '.join(lesson.evidence)}" if lesson.evidence else None,
        f"{lesson.kind.capitalize()}, {lesson.status}, energy {lesson.energy:.2f}."
        + "".join(f" {name}: {day(moment)}." for name, moment in moments.items() if moment),
        f"In settled tasks: {standings}." if standings else None,
        "",
        lesson.reason,
        lesson.serving,
        *(flag.reason for flag in lesson.flags),
        *(f"Moved: {old} is now {new}" for old, new in lesson.moved.items()),
        f"Proposed from the tasks: {', '.join(lesson.tasks_behind)}" if lesson.tasks_behind else None,
        f"Earlier versions: {', '.join(map(short, lesson.versions))}" if lesson.versions else None,
        f"Merged into it: {', '.join(map(short, lesson.absorbed))}" if lesson.absorbed else None,
        f"Would replace: {short(lesson.would_replace)}" if lesson.would_replace else None,
        *(f"  {named(other)}" for other in others),
        f"Bring it back with: darwin-memo restore {short(lesson.id)}"
        if lesson.status in ("removed", "merged")
        else None,
        *(f"Note of {day(note.at)} ({note.origin}, this machine only): {note.text}" for note in lesson.notes),
        "",
    )
    rows = (
        (
            step.at[:10],
            short(step.record),
            f"{step.change:+.3f}" if step.change else "",
            f"{step.energy:.3f}",
            step.reason,
        )
        for step in lesson.history
    )
    if lesson.history:
        table(("date", "record", "change", "energy", "what happened"), rows)


@command("stats")
def stats(context: Context) -> None:
    """Count lessons, tickets, tasks and ticks, and print the store's hash."""

    def describe(found: inspect.Stats) -> None:
        others = ("held", "removed", "merged", "superseded", "forgotten")
        rest = "".join(f", {getattr(found, status):,} {status}" for status in others if getattr(found, status))
        say(
            f"Lessons  {found.active:,} active ({found.pinned:,} pinned){rest}",
            f"Energy   {found.energy:,.2f} in the active lessons",
            f"Tickets  {found.pending:,} pending, of {found.tickets:,}",
            f"Tasks    {found.tasks:,} settled, of which {found.regressions:,} broke tests",
            f"Ticks    {found.ticks:,}",
            f"Hash     {found.hash} ({count(found.records, 'record')})",
        )

    context.show(inspect.stats(context.store), describe)


@command("export")
@click.option("--out", type=PATH, metavar="FILE", help="Write to a file instead of stdout.")
@click.option("--html", is_flag=False, flag_value="-", metavar="[FILE]", help="The dashboard as one page, not JSON.")
def export(context: Context, out: Path | None, html: str | None) -> None:
    """Write the whole store as one JSON document, or one web page."""
    if html:
        from darwin_memo.web.exports import Place, standalone_page

        # With --json, stdout is taken.
        named = Path("darwin-memo.html") if context.as_json or sys.stdout.isatty() else None
        out = Path(html) if html != "-" else out or named
        content, records = standalone_page(Place.of(context.store)), inspect.stats(context.store).records
    else:
        from darwin_memo.optional.trials import saved

        document = saved.export(context.store)
        content, records = as_json(document), document.stats.records
    if out is None:
        click.echo(content, nl=False)
        return
    replace_file(out, content)
    context.report({"out": str(out), "records": records}, f"Wrote {count(records, 'record')} to {out}.")


# JOINED ui:
# ui.


@command("ui")
@click.argument("target", metavar="[STORE or EXPORT]", type=PATH, required=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", default=8765, show_default=True, help="0 takes any free one."
)
@click.option("--no-open", is_flag=True, help="Print the link, and start no browser.")
def ui(context: Context, target: Path | None, port: int, no_open: bool) -> None:
    """Open the dashboard. It also serves the JSON API, and MCP over HTTP."""
    from darwin_memo.web.exports import Place, opened_export
    from darwin_memo.web.server import Address, serve

    def describe(address: Address) -> None:
        agents = address.mcp and f"MCP        {address.mcp}, with the bearer token {address.agent_token}"
        say(f"Dashboard  {address.url}", agents, "Stop it with Ctrl-C.")

    def ready(address: Address) -> None:
        context.show(address, describe)
        if not no_open:
            threading.Thread(target=webbrowser.open, args=[address.url], daemon=True).start()

    context.place = target or context.place
    with opened_export(target) if target and not target.is_dir() else nullcontext(Place.of(context.store)) as place:
        serve(place, port, ready)
