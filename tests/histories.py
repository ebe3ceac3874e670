"""Arbitrary sets of records, as parallel branches could have written them."""

from hypothesis import strategies as st

from darwin_memo.ledger.records import (
    Acceptance,
    Action,
    Binding,
    Cases,
    Citation,
    Consultation,
    Decision,
    Entry,
    Feedback,
    Forgetting,
    Lesson,
    Merge,
    Proposal,
    Retraction,
    Ruling,
    Settlement,
    Tick,
    Ticket,
)

AT = "2026-03-03T10:00:00Z"
COMMIT = "a" * 40
BINDING = Binding(commit=COMMIT, fingerprint="f", paths=("tests",))
CAP = 5.0
LESSONS = [f"{n:016x}" for n in range(1, 6)]
TICKETS = [f"{n:016x}" for n in range(101, 104)]


def stamp(identifier, seq):
    return {
        "format": 1,
        "id": identifier if isinstance(identifier, str) else f"{identifier:016x}",
        "seq": seq,
        "at": AT,
    }


def settlement(identifier, seq, tickets, entries, by="operator", broke=0, cases=(), changed=()):
    details = {"repository": "r", "task": "t", "base": COMMIT, "head": COMMIT, "fingerprint": "f", "accepted": True}
    return Settlement(
        **stamp(identifier, seq),
        **details,
        tickets=tuple(tickets),
        by=by,
        cap=CAP,
        entries=tuple(entries),
        broke=Cases(broke or len(cases), tuple(cases)),
        changed=tuple(changed),
    )


def ticket(identifier, seq, served):
    return Ticket(**stamp(identifier, seq), repository="r", task="t", caller="c", binding=BINDING, served=tuple(served))


def tick(identifier, seq, number, rate=0.25, **decided):
    return Tick(**stamp(identifier, seq), number=number, day=AT[:10], cap=CAP, upkeep={"fact": rate}, **decided)


def some(values, at_least=0):
    return st.lists(st.sampled_from(values), min_size=at_least, max_size=3, unique=True).map(tuple)


def acceptance(draw, key):
    overruled = dict.fromkeys(draw(some(LESSONS)), "a.py:1")
    return Acceptance(key=key, commit="0" * 40, day=AT[:10], met=draw(some(LESSONS)), overruled=overruled)


@st.composite
def histories(draw):
    seq, lesson = st.integers(1, 14), st.sampled_from(LESSONS)
    records = [
        Lesson(
            **stamp(identifier, draw(st.integers(1, 6))),
            text=f"lesson {identifier}",
            held=draw(st.sampled_from([None, None, None, "a test"])),
            start=draw(st.sampled_from([1.0, 1.0, 1.0, 0.0])),
            replaces=draw(st.none() | st.none() | lesson),
            amended=draw(st.none() | st.just(True)),
            flagged=draw(some([*LESSONS, "a.py"])),
        )
        for identifier in LESSONS
    ]
    records += [ticket(identifier, draw(seq), draw(some(LESSONS))) for identifier in TICKETS]
    for number in range(1000, 1000 + draw(st.integers(0, 22))):
        at = draw(seq)
        match draw(st.sampled_from(["settle", "tick", "decide"] * 3 + ["consult", "feedback", "forget", "undo"])):
            case "settle":
                entries = [
                    Entry(lesson=each, share=1, change=draw(st.floats(-6, 6)), rest=draw(st.integers(0, 2)))
                    if draw(st.integers(0, 3))
                    else Entry(
                        lesson=each,
                        share=0,
                        change=-0.3,
                        standing="overruled",
                        usual=draw(st.sampled_from([0, 0.5, 1])),
                    )
                    for each in draw(some(LESSONS))
                ]
                by = draw(st.sampled_from(["ci", "operator"]))
                records.append(settlement(number, at, draw(some(TICKETS, 1)), entries, by, draw(st.integers(0, 1))))
            case "tick":
                records.append(
                    tick(
                        number,
                        at,
                        draw(st.integers(1, 6)),
                        draw(st.sampled_from([0.25, 0.5])),
                        enrolled=draw(some(LESSONS)),
                        removed=draw(some(LESSONS)),
                        expired=draw(some(TICKETS)),
                        merged=tuple(Merge(each, draw(lesson), draw(seq) % 3) for each in draw(some(LESSONS))),
                        cited=tuple(
                            Citation(each, dict.fromkeys(draw(some(["b.py"])), "c.py"), draw(some(["a.py"])))
                            for each in draw(some(LESSONS))
                        ),
                        proposed=tuple(Proposal(each, draw(some("xyz"))) for each in draw(some(LESSONS))),
                        conflicts=tuple((each, draw(lesson)) for each in draw(some(LESSONS))),
                        reconciled=tuple((each, draw(lesson)) for each in draw(some(LESSONS))),
                        accepted=tuple(acceptance(draw, key) for key in draw(some(TICKETS))),
                        rulings=tuple(
                            Ruling(lesson=ruled, rest=2, reminds=draw(st.booleans()), goes=draw(st.booleans()))
                            for ruled in draw(some(LESSONS))
                        ),
                    )
                )
            case "decide":
                action = draw(st.sampled_from(Action.__args__))
                terms = {"energy": 1.0, "rest": 2, "absorbs": draw(st.none() | lesson)}
                terms |= {"supersedes": draw(st.booleans()), "apart": draw(st.none() | lesson)}
                records.append(Decision(**stamp(number, at), action=action, lesson=draw(lesson), **terms))
            case "undo":
                taken = draw(st.sampled_from(records)).id
                records.append(Retraction(**stamp(number, at), decision=taken, action="pin", lesson=draw(lesson)))
            case "consult":
                records.append(
                    Consultation(**stamp(number, at), ticket=draw(st.sampled_from(TICKETS)), served=draw(some(LESSONS)))
                )
            case "feedback":
                records.append(
                    Feedback(
                        **stamp(number, at),
                        by="agent",
                        ticket=TICKETS[0],
                        applied=draw(some(LESSONS)),
                        disputed=draw(some(LESSONS)),
                    )
                )
            case "forget":
                records.append(Forgetting(**stamp(number, at), lessons={draw(lesson): ""}))
    return records
