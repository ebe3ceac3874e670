"""Says in plain words why a lesson stays or goes, and what each step of its history was."""

from darwin_memo.ledger.credit import OVERRULED_LIMIT
from darwin_memo.ledger.economy import Economy, ticks_left
from darwin_memo.ledger.records import Citation, Decision, Entry, Lesson, Record, Retraction, Settlement, Tick, short
from darwin_memo.ledger.room import Hold, is_discredited
from darwin_memo.ledger.state import Account, CheckRecord, Step, Totals
from darwin_memo.ledger.wording import count, day, times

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


def describe_citation(citation: Citation) -> str:
    """Which of a lesson's files have moved, and which are gone."""
    moved = [f"{old} is now {new}" for old, new in citation.moved.items()]
    gone = [f"{path} is gone" for path in citation.gone]
    return ", and ".join(moved + gone)


def describe_check(record: CheckRecord) -> str:
    """What became of a check in accepted changes. Empty if it has applied to none."""
    if not record.applied:
        return ""
    sentences = [f"Kept in {record.applied - record.overruled:,} of {count(record.applied, 'change')}."]
    if record.caught:
        sentences.append(f"Caught {count(record.caught, 'draft')}{_optional('; last: ', record.last_caught)}.")
    if record.overruled:
        sentences.append(f"Overruled {times(record.overruled)}{_optional('; last: ', record.last_overruled)}.")
    return " ".join(sentences)


def describe_findings(account: Account) -> str:
    """Its check's record, or before a tick has read any, what its tasks' findings came to. Empty without either."""
    if account.checks.applied:
        return describe_check(account.checks)
    outcomes = []
    for standing in ("caught", "overruled"):
        if number := account.standings.get(standing):
            outcomes.append(f"{standing} {times(number)}")
    if not outcomes:
        return ""
    return f"{', '.join(outcomes).capitalize()}. Last: {account.last_finding}."


def explain_status(
    lesson: Lesson, account: Account, totals: Totals, economy: Economy, awaited: bool, hold: Hold
) -> str:
    """Why an accrued account has the status it has. `awaited`: a pending ticket names the lesson."""
    since = day(account.changed)
    match account.status:
        case "held":
            return f"Held for review: {account.held}."
        case "merged":
            return f"Merged into {short(account.successor or '')} on {since}: the two say the same."
        case "superseded":
            return f"Replaced by a newer version, {short(account.successor or '')}, on {since}."
        case "removed":
            return _why_removed(lesson, account, totals, hold, since)
    pays_upkeep = economy.lifetime(account.kind) is not None
    if account.pinned or account.energy > 0 or (pays_upkeep and hold != "nothing"):
        return _why_kept(account, totals, economy, hold)
    if not pays_upkeep:
        fate = "waits for review"
    elif awaited:
        fate = "is kept until its pending ticket settles or expires"
    else:
        fate = "goes at the next tick"
    return f"Out of energy, and {fate}: {_why_empty(account, totals)}."


def explain_step(step: Step, record: Record) -> str:
    """One step of a lesson's history, given the record that caused it."""
    other = short(step.other or "")
    match step.cause, record:
        case "added", Lesson():
            how = "Proposed" if record.derived else f"Added ({record.origin})"
            return f"{how}{_optional(' from ', record.source)}{_optional(', and held: ', record.held)}."
        case "upkeep", _ if step.first_tick == step.tick:
            return f"Upkeep for tick {step.tick}."
        case "upkeep", _:
            return f"Upkeep for ticks {step.first_tick} to {step.tick}."
        case "settled", Settlement():
            return _explain_settlement(step, record)
        case "edited", Lesson() if record.rule:
            return f"Follows a change in {record.source}: a new version of {other}, with its balance and clocks."
        case "edited", _:
            return f"A new version of {other}, whose balance and clocks it inherits."
        case "superseded", _:
            return f"Replaced by {other}, which takes its balance."
        case "repeated", _:
            return f"Another branch had proposed the same, as {other}."
        case "checked", Tick():
            return _explain_check(step, record)
        case "cited", Tick():
            citation = next(citation for citation in record.cited if citation.lesson == step.lesson)
            return f"Tick {step.tick} found that {describe_citation(citation) or 'its files are back'}."
        case "contradicts", _:
            return f"Tick {step.tick} found that it seems to contradict {other}. Both stay."
        case "reconciled", _:
            return f"Tick {step.tick} found that it no longer contradicts {other}."
        case "merged", Decision(action="restore"):
            return f"Merged into {other}, which has the same words."
        case "absorbed", Decision(action="restore"):
            return f"{other}, which has the same words, was merged into it."
        case "merged", Decision():
            return f"Merged into {other}, an approved version with the same wording."
        case "absorbed", Decision():
            return f"Its wording came from {other}, which was merged into it; {_effect_of_merge(record.rest)}."
        case "merged", _:
            return f"Merged into {other} by tick {step.tick}."
        case "absorbed", Tick():
            merge = next(merge for merge in record.merged if merge.lesson == step.other)
            if merge.rediscovered:
                rest = _no_upkeep(merge.rest)
                return f"Another writer came upon the same, as {other}, which tick {step.tick} merged into it: {rest}."
            return f"Its duplicate {other} was merged into it by tick {step.tick}; {_effect_of_merge(merge.rest)}."
        case "starved", _:
            return f"Removed by tick {step.tick}: no energy left."
        case "retired", _:
            return "Removed: a newer version had replaced it, and that version's file is gone."
        case "disputed", _:
            return "Disputed, and queued for review; no energy moved."
        case _, Retraction():
            return f"A person's `{record.action}` was undone, and counts for nothing."
        case _, Decision():
            return _explain_decision(step, record)
    raise ValueError(f"a {type(record).__name__} cannot cause the step {step.cause!r}")


def _optional(prefix: str, detail: str | None) -> str:
    """The detail after its prefix, or nothing if there is no detail."""
    return f"{prefix}{detail}" if detail else ""


def _no_upkeep(rest: int) -> str:
    return f"no upkeep for {count(rest, 'tick')}"


def _why_removed(lesson: Lesson, account: Account, totals: Totals, hold: Hold, since: str) -> str:
    match account.removed_by:
        case "tick" if hold == "room":
            return f"Removed on {since}: {_why_empty(account, totals)}, and the brief needed its room."
        case "tick":
            return f"Removed on {since}: {_why_empty(account, totals)}."
        case "overruled":
            cause = f"{OVERRULED_LIMIT} accepted changes running overruled it"
            return f"Removed on {since}: {cause}. {describe_findings(account)}"
        case "checks":
            return f"Removed on {since}: accepted changes kept overruling it. {describe_check(account.checks)}"
        case "file":
            return f"Removed on {since}: it is no longer a rule of {lesson.source or 'its file'}."
        case "undo":
            return f"Removed on {since}: its import was undone."
        case "agent":
            return f"Removed on {since}: taken back by the agent that added it."
    reason = f"{_DECISIONS[account.removed_by or 'remove']} on {since}."
    if account.held:
        reason += f" It had been held: {account.held}."
    if lesson.rule:
        reason += f" That does not take it out of {lesson.source}, which agents may load."
    return reason


def _why_kept(account: Account, totals: Totals, economy: Economy, hold: Hold) -> str:
    sentences = []
    check_says_it_all = account.checks.applied and not account.tasks and not account.confirmed
    if not check_says_it_all:
        opening = "Kept because it is pinned;" if account.pinned else "Kept:"
        sentences.append(f"{opening} {_track_record(account, totals)}.")
    elif account.pinned:
        sentences.append("It is pinned.")
    if account.refuted:
        sentences.append(f"A person refuted it {times(account.refuted)}.")
    if about_findings := describe_findings(account):
        sentences.append(about_findings)
    if account.rediscovered:
        sentences.append(f"It was found again {times(account.rediscovered)}.")
    if not account.pinned:
        sentences.append(_outlook(account, economy, hold))
    return " ".join(sentences)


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
    if account.last_seen:
        return "it was served, but no settled task gave it a share"
    return "no task has needed it yet"


def _regressions(account: Account, totals: Totals) -> str:
    others = totals.tasks - account.tasks
    usual = "no other task to compare"
    if others:
        usual = f"usual here: {totals.broke - account.broke} in {others}"
    tasks = count(account.tasks, "task")
    last = "The latest to do so" if describe_findings(account) else "Last"
    return f"{account.broke} of the {tasks} that used it broke tests ({usual}). {last}: {account.last_break}"


def _why_empty(account: Account, totals: Totals) -> str:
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
    """How long an active lesson will last."""
    left = ticks_left(account, economy)
    if left is None:
        return f"Lessons of kind {account.kind} pay no upkeep."
    if left == 0 and hold in _HOLDS:
        return f"It is out of energy, but {_HOLDS[hold]}."
    outlook = f"{count(left, 'tick')} left"
    resting = account.rest_until - account.charged
    if resting > 0:
        outlook += f", the first {resting} of them resting"
    if hold in _HOLDS:
        outlook += f". After that {_HOLDS[hold]}"
    return f"{outlook}."


def _explain_settlement(step: Step, record: Settlement) -> str:
    entry = next(entry for entry in record.entries if entry.lesson == step.other)
    standing = f"{entry.standing}{_optional(' at ', entry.where)}"
    if not entry.share:
        effect = _effect_without_share(step, entry)
        return f"In task {record.task} it was {standing}, reported by {record.by}: {effect}."
    terms = _terms_of_share(entry, record)
    if entry.standing:
        terms.insert(0, standing)
    explanation = f"Task {record.task} {_task_outcome(record)}."
    explanation += f" Settled at {short(record.head)}, reported by {record.by}: {', '.join(terms)}."
    if record.could_break is not None:
        explanation += f" {count(record.could_break, 'case')} could have broken."
    return explanation


def _effect_without_share(step: Step, entry: Entry) -> str:
    if entry.usual == 1:
        fate = "goes" if step.status == "removed" else "has nothing left"
        return f"that makes {OVERRULED_LIMIT} running, so it {fate}"
    if entry.standing != "overruled":
        return "no credit, blame or rest"
    if entry.usual:
        return f"{entry.usual:.0%} of its rest ends"
    return "that is rare for it, and costs nothing"


def _terms_of_share(entry: Entry, record: Settlement) -> list[str]:
    terms = [f"share {entry.share:g}"]
    if entry.outside:
        terms.append("no blame, since the break came from outside its paths")
    elif record.broke.count:
        terms.append(f"blame {entry.blame:.2f}")
    if entry.weight > 1:
        terms.append(f"counted {entry.weight:g} times over since its record is clearly worse than usual")
    elif entry.weight == 0:
        terms.append("spared since it was only served and its record is within chance")
    if record.waived.count and record.amends:
        terms.append(f"{record.waived.count} waived afterwards, in place of its first settlement")
    elif record.waived.count:
        terms.append(f"{record.waived.count} waived")
    if not record.accepted:
        terms.append("not accepted, so no credit")
    if entry.rest:
        terms.append(_no_upkeep(entry.rest))
    return terms


def _task_outcome(record: Settlement) -> str:
    results = []
    for verb, cases in (("fixed", record.fixed), ("broke", record.broke), ("reproduced", record.reproduced)):
        result = f"{verb} {count(cases.count, 'case')}"
        if cases.ids:
            more = ", ..." if cases.count > 2 else ""
            result += f" ({', '.join(cases.ids[:2])}{more})"
        if cases.count:
            results.append(result)
    outcome = " and ".join(results) or "neither fixed nor broke a case"
    if record.repaired and record.repaired.count:
        outcome += f", and repaired {record.repaired.count:,} in a later attempt"
    if record.failing:
        outcome += f", though its head was not green: {record.failing:,} failed there, and did not count"
    return outcome


def _explain_check(step: Step, tick: Tick) -> str:
    changes = tick.accepted or ()
    sentences = []
    for change in changes:
        if step.lesson in change.caught:
            sentences.append(f"It caught a draft of {change.name}{_optional(' at ', change.caught[step.lesson])}.")
        if step.lesson in change.overruled:
            sentences.append(f"{change.name} was merged with its finding at {change.overruled[step.lesson]} unmended.")
    rulings = [ruling for ruling in tick.rulings or () if ruling.lesson == step.lesson]
    if not rulings or not sentences:
        return f"Tick {tick.number} counted its check in {count(len(changes), 'change')}."
    ruling = rulings[0]
    if ruling.goes and step.status == "removed":
        sentences.append("Accepted changes kept overruling it, so it goes.")
    elif ruling.reminds:
        sentences.append("Most of its recent findings were merged unmended, so its check only reminds.")
    if ruling.rest:
        sentences.append(f"For the changes that were merged without a finding, it pays {_no_upkeep(ruling.rest)}.")
    return " ".join(sentences)


def _effect_of_merge(rest: int) -> str:
    if rest:
        return f"no energy moved, and it pays {_no_upkeep(rest)}, to last as long as that one would have"
    return "no energy moved"


def _explain_decision(step: Step, record: Decision) -> str:
    decision = _DECISIONS[record.action]
    if record.by:  # No person made it, so only the verb holds.
        return f"{decision.split()[0]}: {record.note}"
    if step.cause == "confirm" and step.status != "active":
        return f"Confirmed on a branch that had not seen it {step.status}. It takes `restore` to bring it back."
    if record.apart:
        decision += f", to stay beside {short(record.apart)}"
    if record.rest:
        decision += f"; {_no_upkeep(record.rest)}"
    return f"{decision}: {record.note}" if record.note else f"{decision}."
