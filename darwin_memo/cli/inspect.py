"""The commands that show what the store holds: list, review, why, stats, export and ui."""

import sys
import threading
from functools import partial
from pathlib import Path

import click
from msgspec.structs import asdict

from darwin_memo.base.text import reveal_invisible
from darwin_memo.checks.recent import Hits, Review, review_with_pairs
from darwin_memo.cli.context import PATH, Context, as_json, command, say, say_indented
from darwin_memo.cli.tables import join_present, lesson_table, mention_in_words, short_ids, table
from darwin_memo.ledger.records import cues_of, short
from darwin_memo.ledger.wording import count, day, first_few, times
from darwin_memo.lessons.inspect import Stats, Why, list_lessons, mentioned_by, stats
from darwin_memo.lessons.review import Doubted, doubted_lessons
from darwin_memo.lessons.views import LessonView
from darwin_memo.serving.brief import explain_lesson
from darwin_memo.store.folder import Store
from darwin_memo.store.writes import replace_file
from darwin_memo.tick.due import learning_reminder

_MAX_PAIRS = 20
_RELATIONS = {"alike": "look alike", "duplicate": "say the same", "contradiction": "seem to contradict each other"}


@command("list")
@click.option("--all", "everything", is_flag=True, help="Held, removed, merged and superseded lessons too.")
def list_command(context: Context, everything: bool) -> None:
    """List the active lessons, with their energy and ticks left."""
    if_none = 'No active lesson. Add one with: darwin-memo add "what you learned"'
    lessons = list_lessons(context.store, everything=everything)
    context.show(lessons, partial(lesson_table, if_none=if_none), under="lessons")


@command("review")
@click.option("--all", "everything", is_flag=True, help=f"Every pair of look-alikes, not only the first {_MAX_PAIRS}.")
def review_command(context: Context, everything: bool) -> None:
    """List the lessons that wait for a person's decision, and pairs that look alike."""
    review = review_with_pairs(context.store)
    with context.store.transaction() as tx:
        doubted = doubted_lessons(tx)
    reminder = learning_reminder(context.store)

    def describe(_: object) -> None:
        _describe_waiting(context.store, review, doubted)
        if review.pairs:
            _describe_pairs(review, everything)
        elif not review.lessons and not doubted:
            say("Nothing waits for review.")
        say(reminder)

    context.show(asdict(review) | {"doubted": doubted, "learn": reminder}, describe)


def _describe_waiting(store: Store, review: Review, doubted: list[Doubted]) -> None:
    mentions = mentioned_by(store, review.lessons)
    for lesson in review.lessons:
        _say_in_full(lesson.id, lesson.text, _details(lesson))
        if lesson.past:
            say_indented(_past_hit_lines(lesson.past), 10)
        reason = " ".join(flag.reason for flag in lesson.flags) or lesson.reason
        say(f"          {reason} You can {_choices(lesson)} it.")
        for mention in mentions[lesson.id]:
            say(f"            {mention_in_words(mention)}")
    for doubt in doubted:
        _say_in_full(doubt.id, doubt.text, {})
        say(f"          `learn` found it contradicted by {first_few(doubt.evidence)}. You can remove or confirm it.")


def _say_in_full(lesson_id: str, text: str, details: dict[str, str | None]) -> None:
    """Print a lesson with its hidden characters shown. A bar keeps its further lines from passing for our own."""
    for name, value in details.items():
        if value:
            text += f"\n{name}: {value}"
    say(f"{short(lesson_id)}  " + reveal_invisible(text).replace("\n", "\n        | "))


def _scope_and_origin(lesson: LessonView) -> dict[str, str | None]:
    origin = join_present(", ", lesson.origin, lesson.source)
    return {"When": lesson.when, "Paths": ", ".join(lesson.paths), "From": origin}


def _details(lesson: LessonView) -> dict[str, str | None]:
    details = _scope_and_origin(lesson)
    if lesson.replaces and lesson.status == "held":
        details["Replaces"] = short(lesson.replaces)
    details.update(_cues_by_title(lesson))
    details["Evidence"] = first_few(lesson.evidence)
    return details


def _cues_by_title(lesson: LessonView) -> dict[str, str]:
    cues = {}
    for cue, patterns in cues_of(lesson).items():
        title = cue.replace("_", " ").capitalize()
        cues[title] = ", ".join(f"`{pattern}`" for pattern in patterns)
    return cues


def _past_hit_lines(hits: Hits) -> list[str]:
    """What a lesson's check would have found in the last commits."""
    commits = f"the last {count(hits.commits, 'commit')}"
    lines = []
    if hits.caught:
        lines.append(f"It would have caught {count(hits.caught, 'draft')} that people then mended.")
    if not hits.findings:
        return [*lines, f"It would have found nothing in {commits}."]
    noun = "line" if all(sample.line for sample in hits.samples) else "fault"
    lines.append(f"It would have found {count(hits.findings, noun)} in {hits.faulted:,} of {commits}, such as:")
    for sample in hits.samples:
        lines.append(f"  {sample.commit} {sample.where()}: {sample.code}")
    return lines


def _choices(lesson: LessonView) -> str:
    if any(flag.kind == "unapproved" for flag in lesson.flags):
        return "approve, edit or remove"
    if lesson.status == "held":
        return "approve or reject"
    return "confirm, refute, edit or remove"


def _describe_pairs(review: Review, everything: bool) -> None:
    listed = review.pairs if everything else review.pairs[:_MAX_PAIRS]
    for number, pair in enumerate(listed):
        if number or review.lessons:
            say("")
        say(f"These two {_RELATIONS[pair.relation]}:")
        for lesson in (review.paired[pair.older], review.paired[pair.newer]):
            _say_in_full(lesson.id, lesson.text, _scope_and_origin(lesson))
    say("")
    if more := len(review.pairs) - len(listed):
        say(f"Not shown: {count(more, 'pair')}. See all with: darwin-memo review --all")
    older = short(listed[0].older)
    newer = short(listed[0].newer)
    say(f"Decide on a pair with: darwin-memo resolve {older} {newer} --keep {older} (or {newer}, or both)")


@command("why")
@click.argument("lesson", metavar="ID")
def why_command(context: Context, lesson: str) -> None:
    """Say why a lesson stays or went, with every change of its energy."""
    context.show(explain_lesson(context.store, lesson), partial(_describe_why, context.store))


def _describe_why(store: Store, lesson: Why) -> None:
    mentions = mentioned_by(store, [lesson], [*lesson.versions, *lesson.absorbed])[lesson.id]
    _describe_lesson(lesson)
    say("", lesson.reason, lesson.serving)
    for flag in lesson.flags:
        say(flag.reason)
    for old, new in lesson.moved.items():
        say(f"Moved: {old} is now {new}")
    _say_field("Proposed from the tasks", ", ".join(lesson.tasks_behind))
    _say_field("Earlier versions", short_ids(lesson.versions))
    _say_field("Merged into it", short_ids(lesson.absorbed))
    _say_field("Would replace", short(lesson.would_replace or ""))
    for mention in mentions:
        say(f"  {mention_in_words(mention)}")
    if lesson.status in ("removed", "merged"):
        say(f"Bring it back with: darwin-memo restore {short(lesson.id)}")
    for note in lesson.notes:
        say(f"Note of {day(note.at)} ({note.origin}, this machine only): {note.text}")
    say("")
    _describe_history(lesson)


def _describe_lesson(lesson: Why) -> None:
    say(f"{short(lesson.id)}  {lesson.text}")
    _say_field("When", lesson.when)
    _say_field("Paths", ", ".join(lesson.paths))
    for title, patterns in _cues_by_title(lesson).items():
        say(f"{title}: {patterns}")
    _say_field("Evidence", ", ".join(lesson.evidence))
    state = f"{lesson.kind.capitalize()}, {lesson.status}, energy {lesson.energy:.2f}."
    moments = {"Last seen": lesson.last_seen, "Last earned rest": lesson.last_confirmed, "Confirmed": lesson.confirmed}
    for title, moment in moments.items():
        if moment:
            state += f" {title}: {day(moment)}."
    say(state)
    if lesson.standings:
        standings = ", ".join(f"{standing} {times(number)}" for standing, number in lesson.standings.items())
        say(f"In settled tasks: {standings}.")


def _say_field(title: str, value: str | None) -> None:
    if value:
        say(f"{title}: {value}")


def _describe_history(lesson: Why) -> None:
    rows = []
    for step in lesson.history:
        change = f"{step.change:+.3f}" if step.change else ""
        rows.append((step.at[:10], short(step.record), change, f"{step.energy:.3f}", step.reason))
    if rows:
        table(("date", "record", "change", "energy", "what happened"), rows)


@command("stats")
def stats_command(context: Context) -> None:
    """Count lessons, tickets, tasks and ticks, and print the store's hash."""
    context.show(stats(context.store), _describe_stats)


def _describe_stats(totals: Stats) -> None:
    lessons = f"{totals.active:,} active ({totals.pinned:,} pinned)"
    for status in ("held", "removed", "merged", "superseded", "forgotten"):
        if number := getattr(totals, status):
            lessons += f", {number:,} {status}"
    say(f"Lessons  {lessons}")
    say(f"Energy   {totals.energy:,.2f} in the active lessons")
    say(f"Tickets  {totals.pending:,} pending, of {totals.tickets:,}")
    say(f"Tasks    {totals.tasks:,} settled, of which {totals.regressions:,} broke tests")
    say(f"Ticks    {totals.ticks:,}")
    say(f"Hash     {totals.hash} ({count(totals.records, 'record')})")


@command("export")
@click.option("--out", type=PATH, metavar="FILE", help="Write to a file instead of stdout.")
@click.option("--html", is_flag=False, flag_value="-", metavar="[FILE]", help="The dashboard as one page, not JSON.")
def export(context: Context, out: Path | None, html: str | None) -> None:
    """Write the whole store as one JSON document, or one web page."""
    if html:
        from darwin_memo.web.exports import ShownStore, standalone_page

        if html != "-":
            out = Path(html)
        elif out is None and (context.as_json or sys.stdout.isatty()):
            # With --json, stdout is taken.
            out = Path("darwin-memo.html")
        content = standalone_page(ShownStore.of(context.store))
        records = stats(context.store).records
    else:
        from darwin_memo.optional.trials import saved

        document = saved.export(context.store)
        content = as_json(document)
        records = document.stats.records
    if out is None:
        click.echo(content, nl=False)
        return
    replace_file(out, content)
    context.report({"out": str(out), "records": records}, f"Wrote {count(records, 'record')} to {out}.")


@command("ui")
@click.argument("target", metavar="[STORE or EXPORT]", type=PATH, required=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", default=8765, show_default=True, help="0 takes any free one."
)
@click.option("--no-open", is_flag=True, help="Print the link, and start no browser.")
def ui(context: Context, target: Path | None, port: int, no_open: bool) -> None:
    """Open the dashboard. It also serves the JSON API, and MCP over HTTP."""
    import webbrowser

    from darwin_memo.web.exports import ShownStore, opened_export
    from darwin_memo.web.server import Address, serve

    def announce(address: Address) -> None:
        lines = [f"Dashboard  {address.url}"]
        if address.mcp:
            lines.append(f"MCP        {address.mcp}, with the bearer token {address.agent_token}")
        context.report(address, *lines, "Stop it with Ctrl-C.")
        if not no_open:
            threading.Thread(target=webbrowser.open, args=[address.url], daemon=True).start()

    if target and not target.is_dir():
        with opened_export(target) as place:
            serve(place, port, announce)
    else:
        context.place = target or context.place
        serve(ShownStore.of(context.store), port, announce)
