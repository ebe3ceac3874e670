import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parsers import PARSERS, PROSE, RECORDS, ROOT, SIGNER, SUBJECTS, assert_plain

AWKWARD = [
    b"\0",
    b"\xff",
    b"\r",
    b'"',
    b"\\",
    b"[",
    b"{",
    b"}",
    b"-1",
    b"1e999",
    b"9" * 30,
    b"null",
    b"\\ud800",
    b"\n",
    b": ",
    b"<",
    b"*",
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(AWKWARD) | st.binary(max_size=4)), max_size=4
)

RULES = (
    "Do this:\n- [x] one\n  - two\n1. step\n```py\nx\n```\n> quote\n|a|b|\n|-|-|",
    "Keep it short.",
    "Name the cause.",
)
# What each parser's samples hold, in their order.
READINGS = {
    "record": [(each["id"], each["seq"]) for each in map(json.loads, RECORDS)],
    "config": [(True, ("tests",), 3, "2026-01-01")],
    "rules": [[(text, "**/*.{py,md}", "src/**") for text in RULES]],
    "lessons": [[("One.", "a/*"), ("Two.",)], [("One.",)], [("A",)]],
    "transcript": [[("user", "2023-11-14T22:13", "Hi")], [("user", "2026-01-01T08:00", "Hi")], [("assistant", "2026-01-01T00:00", "Hi")]],
    "junit": [{"a::b": "failed"}],
    "report": ["a" * 40],
    "archive": [["a" * 40]],
    "export": [(True, 1)],
    "transaction": [str(SIGNER.pubkey())],
    "proof": [ROOT],
    "signer": [SIGNER.pubkey()] * 2,
    "bundle": [{"0123456789abcdef": "2026-01-01"}],
    "shares": ["a passphrase"],
    "usage": [b"[9,0.5]"],
    "client-settings": [{"servers": {"a": [1, "}"]}}],
    "pytest-settings": [[["tests"], [], []], [[], ["a", "b"], ["a b"]]],
    "secrets": ["password=[masked: secret]; token: '[masked: secret]' https://u:[masked: password]@h Bearer [masked: bearer token] --token [masked: secret] [masked: card number]"],
    "screening": [True, False],
    "prose": ["Never retry `fetchUser()` after 30 s."],
    "glob": [True, False],
    "encoding": [PROSE.decode(), "a\n\x1b", "a"],
    "hook": [["/nowhere/shop/calc.py"], ["check", "make"]] * 6,
    "pattern": [[0, 2]],
    "agent-patch": [[("/nowhere/shop/calc.py", ["    return round(a)"], ["    return a"])]],
    "git-diff": [{2: "++ b", 3: "@@ -1 +9 @@"}],
    "comment": [["One", "Two\n```\n/lesson x\n```"]],
    "brief": [(48, 32), (40, 0)],
    "obligation": [[("needs", "shop/a.py"), ("needs_run", "shop/a.py")], [], [("needs_run", "shop/a")]],
    "command": [(True, True), (False, False)],
    "answer": [["Use `round_cents`.", '{"text": "Cut', "Why.", "Gone."], []],
    "verified-answer": [[1, 0, 1, 2]],
    "landings": [[(1, 1), (1, 2), (1, 9), (1, 2), (2, None)]],
    "commit": [("2027-01-15", "Ann", 'shop/fcafé "a".py', "Round it (#7)")],
    "history": [(5, 4)],
    "output": ["KeyError: no rate for 'vat'"],
}  # fmt: skip
# For each parser that refuses: some damage, and the cause that its words must give.
CAUSES = {
    "record": (b"<<<<<<< HEAD\n{}", "merge conflict markers"),
    "config": (b"strict: true\nstrict: false\n", "line 2.*set twice"),
    "rules": (b"- one\0", "not a text file"),
    "lessons": (b'{"text": "One."}\n{"text": \n', "line 2.*truncated"),
    "junit": (b"<html/>", "not a JUnit report.*<html>"),
    "report": (PARSERS["report"][1][0].replace(b"a" * 40, b"b" * 40), "changed after the evaluation"),
    "archive": (b"PK", "not a readable zip"),
    "export": (b"{}", "not an export"),
    "proof": (b"{}", "missing required field"),
    "signer": (b"[1, 2]", "64 numbers"),
    "bundle": (b'{"type": ', "truncated"),
    "shares": (b"academic acid", "at least 20 words"),
    "pattern": (b"float(", "missing \\)"),
    "answer": (b"I cannot help.", "no lesson as JSON Lines.*I cannot help"),
    "verified-answer": (b" ", "printed nothing"),
}


@pytest.mark.parametrize("name", PARSERS)
def test_the_samples_are_valid(name):
    parse, samples = PARSERS[name]
    assert [parse(sample) for sample in samples] == READINGS[name]


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_refusal_gives_its_cause(name):
    data, cause = CAUSES[name]
    assert re.search(cause, assert_plain(name, data) or "It was read.")


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
@given(st.integers(0, 100), EDITS)
def test_a_damaged_sample_is_read_or_refused_in_plain_words(name, choice, edits):
    samples = PARSERS[name][1]
    data = samples[choice % len(samples)]
    for place, cut, insertion in edits:
        start = int(place * len(data))
        data = data[:start] + insertion + data[start + cut :]
    assert_plain(name, data)


ARCHIVE = PARSERS["archive"][1][0]
FINDINGS = [
    ("brief", b"300\n====\n\nAb\n====\n\nCd"),  # Entries of whole tokens left no room for the line breaks.
    ("commit", b"1800000000000"),  # A time in milliseconds.
    ("history", b"9223372036854775807"),
    ("archive", ARCHIVE[:6] + b"\0\x08" + ARCHIVE[8:30] + b"\xba" + ARCHIVE[31:]),
    ("pattern", b")" + b"6" * 400),
    ("secrets", b"password=hunter" + b"_" * 90 + b"11t"),
    ("client-settings", b"{\n  // n\x0b\n}"),
    ("proof", b'{"type": "%b"}' % (b"x" * 700)),
    ("shares", b"x" * 700),
    ("archive", ARCHIVE[:26] + b"\xff\x01" + ARCHIVE[28:]),  # A file's name that runs on into its data.
    ("record", b'{"type": "lesson", "format": 9}'),
    ("output", b"error " + b"\0" * 37 + b" " + b"\0" * 70),
    ("output", b"\x0022`22   \xa14444644222222222364.22222222242\x00022 \x00a#)44462  44444442226.5"),
    ("prose", b"Write the timeout as 5  # seconds"),
    ("client-settings", b"{\n  // n{\n,}"),
    (
        "secrets",
        b"password= Behutord= Behuto\x95\x99n: '3xy\x01\x00\x00\x00pw/@h0pa\x06\x00\x00\x00g7$--token apw@hpassword= Beh1b(--to9b(3okearpwa1b(3\xd111password= Beho\xff\x94\x99n5hgT",
    ),
]


@pytest.mark.parametrize(("name", "data"), FINDINGS, ids=range(len(FINDINGS)))
def test_what_the_fuzzer_found(name, data):
    assert_plain(name, data)
