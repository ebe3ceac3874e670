import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parsers import PARSERS, survives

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


@pytest.mark.parametrize("name", PARSERS)
def test_the_samples_are_valid(name):
    parse, samples = PARSERS[name]
    assert samples
    for sample in samples:
        parse(sample)


@pytest.mark.parametrize("name", PARSERS)
@given(st.integers(0, 100), EDITS)
def test_a_damaged_sample_is_read_or_refused_in_plain_words(name, choice, edits):
    samples = PARSERS[name][1]
    data = samples[choice % len(samples)]
    for place, cut, insertion in edits:
        start = int(place * len(data))
        data = data[:start] + insertion + data[start + cut :]
    survives(name, data)


FINDINGS = [
    ("client-settings", b"{\n  // n{\n,}"),
    (
        "secrets",
        b"password= Behutord= Behuto\x95\x99n: '3xy\x01\x00\x00\x00pw/@h0pa\x06\x00\x00\x00g7$--token apw@hpassword= Beh1b(--to9b(3okearpwa1b(3\xd111password= Beho\xff\x94\x99n5hgT",
    ),
]


@pytest.mark.parametrize(("name", "data"), FINDINGS, ids=range(len(FINDINGS)))
def test_what_the_fuzzer_found(name, data):
    survives(name, data)
