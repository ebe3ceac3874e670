"""Says in plain words why a lesson stays or goes, and what each step of its history was."""

from collections.abc import Sequence

from darwin_memo.ledger import records as r
from darwin_memo.ledger.credit import OVERRULED_LIMIT
from darwin_memo.ledger.economy import Economy, ticks_left
from darwin_memo.ledger.records import short
from darwin_memo.ledger.room import Hold, is_discredited
from darwin_memo.ledger.state import Account, CheckRecord, Step, Totals

_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_HOLDS: dict[Hold, str] = {
    "file": "it stays as long as its file holds it",
    "check": "it stays, since a lesson with an approved check needs no room",
    "room": "it stays while the brief has room for it, last in line",
}
_DECISIONS = {
    "pin": "Pinned",
    "unpin": "Unpinned",
    "confirm": "Confirmed by a person",
    "refute": "Refuted by a person",
    "remove": "Removed by a person",
    "restore": "Restored by a person",
    "approve": "Approved in review",
    "reject": "Rejected in review",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if names[3:] else "")


def _first_names(cases: r.Cases) -> str:
    if not cases.ids:
        return ""
    return f" ({', '.join(cases.ids[:2])}{', ...' if cases.count > 2 else ''})"


def day(moment: str) -> str:
    return f"{int(moment[8:10])} {_MONTHS[int(moment[5:7]) - 1]} {moment[:4]}"


def retention(lesson: r.Lesson, account: Account, totals: Totals, economy: Economy, awaited: bool, hold: Hold) -> str:
    """Why an accrued account has the status it has. `awaited`: a pending ticket names the lesson."""
    since = day(account.changed)
    match account.status:
        case "held":
            return f"Held for review: {account.held}."
        case "merged":
            return f"Merged into {short(account.successor or '')} on {since}: the two say the same."
        case "superseded":
            return f"Replaced by a newer version, {short(account.successor or '')}, on {since}."
        case "removed" if account.removed_by == "tick":
            crowded = ", and the brief needed its room" if hold == "room" else ""
            return f"Removed on {since}: {_decline(account, totals)}{crowded}."
        case "removed" if account.removed_by == "overruled":
            return f"Removed on {since}: {OVERRULED_LIMIT} accepted changes running overruled it. {findings(account)}"
        case "removed" if account.removed_by == "checks":
            return f"Removed on {since}: accepted changes kept overruling it. {check_sentence(account)}"
        case "removed" if account.removed_by == "file":
            return f"Removed on {since}: it is no longer a rule of {lesson.source or 'its file'}."
        case "removed" if account.removed_by == "undo":
            return f"Removed on {since}: its import was undone."
        case "removed" if account.removed_by == "agent":
            return f"Removed on {since}: taken back by the agent that added it."
        case "removed":
            warning = f" It had been held: {account.held}." if account.held else ""
            return f"{_DECISIONS[account.removed_by or 'remove']} on {since}.{warning}{_still_in_file(lesson)}"
    if account.pinned or account.energy > 0 or (hold != "nothing" and economy.lifetime(account.kind)):
        parts = (
            _why_kept(account, totals),
            f"A person refuted it {times(account.refuted)}." if account.refuted else "",
            findings(account),
            f"It was found again {times(account.rediscovered)}." if account.rediscovered else "",
            "" if account.pinned else _outlook(account, economy, hold),
        )
        return " ".join(filter(None, parts))
    if economy.lifetime(account.kind) is None:
        fate = "waits for review"
    else:
        fate = "is kept until its pending ticket settles or expires" if awaited else "goes at the next tick"
    return f"Out of energy, and {fate}: {_decline(account, totals)}."


def _why_kept(account: Account, totals: Totals) -> str:
    """Empty where its check's record says all there is."""
    if account.checks.applied and not (account.tasks or account.confirmed):
        return "It is pinned." if account.pinned else ""
    return f"Kept{' because it is pinned;' if account.pinned else ':'} {_track_record(account, totals)}."


def _still_in_file(lesson: r.Lesson) -> str:
    return f" That does not take it out of {lesson.source}, which agents may load." if lesson.rule else ""


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def check_sentence(account: Account) -> str:
    """Empty for a lesson whose check has met no accepted change."""
    return record_sentence(account.checks)


def record_sentence(record: CheckRecord) -> str:
    if not record.applied:
        return ""
    sentences = [f"Kept in {record.applied - record.overruled:,} of {count(record.applied, 'change')}."]
    if record.caught:
        sentences.append(f"Caught {count(record.caught, 'draft')}{_last(record.last_caught)}.")
    if record.overruled:
        sentences.append(f"Overruled {times(record.overruled)}{_last(record.last_overruled)}.")
    return " ".join(sentences)


def _last(change: str | None) -> str:
    return f"; last: {change}" if change else ""


def findings(account: Account) -> str:
    """Its check's record, or before a tick has read any, what its tasks' findings came to. Empty without either."""
    if account.checks.applied:
        return check_sentence(account)
    said = ", ".join(f"{each} {times(n)}" for each in ("caught", "overruled") if (n := account.standings.get(each)))
    return f"{said.capitalize()}. Last: {account.last_finding}." if said else ""


def _track_record(account: Account, totals: Totals) -> str:
    if account.broke:
        return _regressions(account, totals)
    if account.paid:
        return f"it earned credit in {account.paid} of {count(account.tasks, 'task')}, and none broke tests"
    if account.tasks:
        how = "used in" if account.last_rested else "served to"
        return f"it was {how} {count(account.tasks, 'task')}, and none broke tests"
    if account.confirmed:
        return f"a person confirmed it on {day(account.confirmed)}"
    if account.standings:
        return f"it has had no share in the {count(sum(account.standings.values()), 'task')} that it met"
    return "it was served, but no settled task gave it a share" if account.last_seen else "no task has needed it yet"


def _regressions(account: Account, totals: Totals) -> str:
    others = totals.tasks - account.tasks
    usual = f"usual here: {totals.broke - account.broke} in {others}" if others else "no other task to compare"
    tasks = count(account.tasks, "task")
    last = "The latest to do so" if findings(account) else "Last"
    return f"{account.broke} of the {tasks} that used it broke tests ({usual}). {last}: {account.last_break}"


def _decline(account: Account, totals: Totals) -> str:
    if account.conduct.refuted:
        return f"a person refuted it {times(account.refuted)}"
    if account.conduct.is_overruled:
        return f"it was overruled {times(account.standings['overruled'])}. Last: {account.last_finding}"
    if is_discredited(account, totals):
        return _regressions(account, totals)
    if account.blamed:
        return "blame and upkeep used up its energy"
    if account.last_rested:
        return f"upkeep used up its energy, and nothing had shown it to be of use since {day(account.last_rested)}"
    if account.last_seen:
        return "upkeep used up its energy; it was served, but no task showed it to be of use"
    return "upkeep used up its energy before any task needed it"


def _outlook(account: Account, economy: Economy, hold: Hold) -> str:
    left = ticks_left(account, economy)
    if left is None:
        return f"Lessons of kind {account.kind} pay no upkeep."
    if left == 0 and hold in _HOLDS:
        return f"It is out of energy, but {_HOLDS[hold]}."
    resting = account.rest_until - account.charged
    rest = f", the first {resting} of them resting" if resting > 0 else ""
    afterwards = f" After that {_HOLDS[hold]}." if hold in _HOLDS else ""
    return f"{count(left, 'tick')} left{rest}.{afterwards}"


def explain(step: Step, record: r.Record) -> str:
    """One step of a lesson's history, given the record that caused it."""
    other = short(step.other or "")
    match step.cause, record:
        case "added", r.Lesson():
            source = f" from {record.source}" if record.source else ""
            held = f", and held: {record.held}" if record.held else ""
            return f"{'Proposed' if record.derived else f'Added ({record.origin})'}{source}{held}."
        case "upkeep", _:
            single = step.first_tick == step.tick
            return f"Upkeep for tick {step.tick}." if single else f"Upkeep for ticks {step.first_tick} to {step.tick}."
        case "settled", r.Settlement():
            return _settled(step, record)
        case "edited", r.Lesson() if record.rule:
            return f"Follows a change in {record.source}: a new version of {other}, with its balance and clocks."
        case "edited", _:
            return f"A new version of {other}, whose balance and clocks it inherits."
        case "superseded", _:
            return f"Replaced by {other}, which takes its balance."
        case "repeated", _:
            return f"Another branch had proposed the same, as {other}."
        case "checked", r.Tick():
            return _checked(step, record)
        case "cited", r.Tick():
            citation = next(each for each in record.cited if each.lesson == step.lesson)
            return f"Tick {step.tick} found that {whereabouts(citation) or 'its files are back'}."
        case "contradicts", _:
            return f"Tick {step.tick} found that it seems to contradict {other}. Both stay."
        case "reconciled", _:
            return f"Tick {step.tick} found that it no longer contradicts {other}."
        case "merged", r.Decision(action="restore"):
            return f"Merged into {other}, which has the same words."
        case "absorbed", r.Decision(action="restore"):
            return f"{other}, which has the same words, was merged into it."
        case "merged", r.Decision():
            return f"Merged into {other}, an approved version with the same wording."
        case "absorbed", r.Decision():
            return f"Its wording came from {other}, which was merged into it; {_outlasts(record.rest)}."
        case "merged", _:
            return f"Merged into {other} by tick {step.tick}."
        case "absorbed", r.Tick():
            merge = next(merge for merge in record.merged if merge.lesson == step.other)
            if merge.rediscovered:
                rest = f"no upkeep for {count(merge.rest, 'tick')}"
                return f"Another writer came upon the same, as {other}, which tick {step.tick} merged into it: {rest}."
            return f"Its duplicate {other} was merged into it by tick {step.tick}; {_outlasts(merge.rest)}."
        case "starved", _:
            return f"Removed by tick {step.tick}: no energy left."
        case "retired", _:
            return "Removed: a newer version had replaced it, and that version's file is gone."
        case "disputed", _:
            return "Disputed, and queued for review; no energy moved."
        case _, r.Decision() if record.by:
            return f"{_DECISIONS[record.action].split()[0]}: {record.note}"
        case _, r.Retraction():
            return f"A person's `{record.action}` was undone, and counts for nothing."
        case "confirm", r.Decision() if step.status != "active":
            return f"Confirmed on a branch that had not seen it {step.status}. It takes `restore` to bring it back."
        case _, r.Decision():
            beside = f", to stay beside {short(record.apart)}" if record.apart else ""
            rest = f"; no upkeep for {count(record.rest, 'tick')}" if record.rest else ""
            return f"{_DECISIONS[record.action]}{beside}{rest}{f': {record.note}' if record.note else '.'}"
    raise ValueError(f"a {type(record).__name__} cannot cause the step {step.cause!r}")


def _checked(step: Step, tick: r.Tick) -> str:
    sentences = []
    for change in tick.accepted or ():
        if step.lesson in change.caught:
            place = f" at {change.caught[step.lesson]}" if change.caught[step.lesson] else ""
            sentences.append(f"It caught a draft of {change.name}{place}.")
        if step.lesson in change.overruled:
            sentences.append(f"{change.name} was accepted with its finding at {change.overruled[step.lesson]}.")
    ruling = next((ruling for ruling in tick.rulings or () if ruling.lesson == step.lesson), None)
    if ruling is None or not sentences:
        return f"Tick {tick.number} counted its check in {count(len(tick.accepted or ()), 'change')}."
    if ruling.goes and step.status == "removed":
        sentences.append("Accepted changes kept overruling it, so it goes.")
    elif ruling.reminds:
        sentences.append("Most of its recent findings were accepted, so its check only reminds.")
    if ruling.rest:
        sentences.append(f"No upkeep for {count(ruling.rest, 'tick')}.")
    return " ".join(sentences)


def _outlasts(rest: int) -> str:
    lasting = f", and it pays no upkeep for {count(rest, 'tick')}, to last as long as that one would have"
    return f"no energy moved{lasting if rest else ''}"


def whereabouts(citation: r.Citation) -> str:
    moves = [f"{old} is now {new}" for old, new in citation.moved.items()]
    return ", and ".join([*moves, *(f"{path} is gone" for path in citation.gone)])


def _stood(entry: r.Entry) -> str:
    return f"{entry.standing} at {entry.where}" if entry.where else str(entry.standing)


def _without_share(step: Step, entry: r.Entry, record: r.Settlement) -> str:
    effect = "no credit, blame or rest"
    if entry.usual == 1:
        effect = (
            f"that makes {OVERRULED_LIMIT} running, so it {'goes' if step.status == 'removed' else 'has nothing left'}"
        )
    elif entry.standing == "overruled":
        effect = f"{entry.usual:.0%} of its rest ends" if entry.usual else "that is rare for it, and costs nothing"
    return f"In task {record.task} it was {_stood(entry)}, reported by {record.by}: {effect}."


def _settled(step: Step, record: r.Settlement) -> str:
    entry = next(entry for entry in record.entries if entry.lesson == step.other)
    if not entry.share:
        return _without_share(step, entry, record)
    found = [
        f"{verb} {count(cases.count, 'case')}{_first_names(cases)}"
        for verb, cases in (("fixed", record.fixed), ("broke", record.broke), ("reproduced", record.reproduced))
        if cases.count
    ]
    terms = [*filter(None, [entry.standing and _stood(entry)]), f"share {entry.share:g}"]
    if entry.outside:
        terms.append("no blame, since the break came from outside its paths")
    elif record.broke.count:
        terms.append(f"blame {entry.blame:.2f}")
    if entry.weight > 1:
        terms.append(f"counted {entry.weight:g} times over since its record is clearly worse than usual")
    elif entry.weight == 0:
        terms.append("spared since it was only served and its record is within chance")
    if record.waived.count:
        terms.append(
            f"{record.waived.count} waived{' afterwards, in place of its first settlement' * bool(record.amends)}"
        )
    if not record.accepted:
        terms.append("not accepted, so no credit")
    if entry.rest:
        terms.append(f"no upkeep for {count(entry.rest, 'tick')}")
    outcome = " and ".join(found) or "neither fixed nor broke a case"
    if record.repaired and record.repaired.count:
        outcome += f", and repaired {record.repaired.count:,} in a later attempt"
    if record.failing:
        outcome += f", though its head was not green: {record.failing:,} failed there, and did not count"
    said = (
        f"Task {record.task} {outcome}. Settled at {short(record.head)}, reported by {record.by}: {', '.join(terms)}."
    )
    return said if record.could_break is None else f"{said} {count(record.could_break, 'case')} could have broken."
