"""Which JUnit cases are one case, on one side and between the two."""

import pytest

from darwin_memo import MemoError
from darwin_memo.evaluation.comparison import compare
from darwin_memo.evaluation.junit import read_junit, read_sides

FAIL, SKIP = "<failure/>", "<skipped/>"


def case(child="", name="adds", more=""):
    return f'<testcase classname="cart" name="{name}" {more}>{child}</testcase>'


def suite(name, *children, more=""):
    return f'<testsuite name="{name}" {more}>{"".join(children)}</testsuite>'


@pytest.fixture(params=["settle-ci", "command"])
def judge(request, tmp_path):
    def judge(base, head, start="<testsuites>", encoding="utf-8"):
        paths = []
        for side, body in (("base", base), ("head", head)):
            (tmp_path / side).mkdir(exist_ok=True)
            paths.append(tmp_path / side / "r.xml")
            document = f"{start}{body}</testsuites>".replace("CHECKOUT", str(tmp_path / side))
            paths[-1].write_bytes(document.encode(encoding, "surrogateescape"))
        if request.param == "command":
            return compare(*([read_junit([path], path.parent)] for path in paths))
        return compare(*([seen] for seen in read_sides(*([path] for path in paths))))

    return judge


def test_one_name_in_two_suites_is_two_cases(judge):
    base, head = (suite("webkit", case(SKIP)) + suite("chromium", case(child)) for child in ("", FAIL))
    assert judge(base, head).broke == ["chromium::cart::adds"]


def test_playwrights_browsers_stay_apart_and_other_hosts_are_one(judge):
    def on(**hosts):
        return "".join(suite("cart", case(child), more=f'hostname="{host}"') for host, child in hosts.items())

    verdict = judge(on(webkit=SKIP, firefox=""), on(webkit=SKIP, firefox=FAIL), '<testsuites id="">')
    assert verdict.broke == ["firefox::cart::adds"]
    assert judge(on(one=FAIL), on(two="")).fixed == ["cart::adds"]


def test_one_name_in_two_files_is_two_cases_wherever_they_were_checked_out(judge):
    base, head = (
        suite("s", case(FAIL, more='file="CHECKOUT/a/t.js"'), case(child, more='file="CHECKOUT/b/t.js"'))
        for child in ("", FAIL)
    )
    verdict = judge(base, head)
    assert (verdict.broke, verdict.cases) == (["s::b/t.js::cart::adds"], 2)


def test_a_twin_on_one_side_alone_renames_nothing(judge):
    one, both = suite("a", case()), suite("b", case(FAIL)) + suite("a", case())
    assert judge(one, both).broke == judge(both, one).broke == judge(both, one).fixed == []


@pytest.mark.parametrize("stamp", ["-2025111421492{}", " 2025-11-14T21:49:2{}Z", "_176315696{}"])
def test_a_timestamp_in_a_suites_name_is_no_part_of_an_id_and_retries_fold(judge, stamp):
    base = suite(f"s{stamp.format(1)}", case(FAIL), case(name="b"))
    head = suite(f"s{stamp.format(2)}", case(), case(FAIL, "b")) + suite(f"s{stamp.format(3)}", case(name="b"))
    verdict = judge(base, head)
    assert (len(verdict.fixed), len(verdict.broke), verdict.cases) == (1, 1, 2)


@pytest.mark.parametrize(
    "erred",
    [
        *(suite("a", case(), "<error/>"), suite("a", FAIL, case()), suite("a", "<error/>")),
        *(suite("a", more='errors="10"'), suite("a", case(), more='errors="1"')),
    ],
)
@pytest.mark.parametrize("other", ["", suite("b", case()), suite("b", case(name="other"))])
def test_a_suites_own_error_breaks_its_cases_and_its_repair_fixes_them(judge, erred, other):
    sound = suite("a", case())
    verdict = judge(sound + other, erred + other)
    assert len(verdict.broke) == 1
    assert judge(erred + other, sound + other).fixed == verdict.broke
    assert judge(erred + other, erred + other).left_out["a"] == "it does not load on either side"


@pytest.mark.parametrize("odd", ["\x00\x1b[31m", "&#0;&#x1B;", "\udcff\udce9", "\uffff&#xFFFE;&#xD83D;&#99999999;"])
def test_odd_characters_in_a_message_lose_no_case(judge, odd):
    failure = f'<failure message="{odd}">{odd}<![CDATA[{odd}]]></failure>'
    base, head = (suite("cart", case(child), case(name="café")) for child in ("", failure))
    verdict = judge(base, head)
    assert (verdict.broke, verdict.cases) == (["cart::adds"], 2)


@pytest.mark.parametrize(
    ("one", "other"),
    [("a", "a "), ("a", "a\x1b"), ("a&#1;", "a&#2;"), ("a\udce8", "a\udce9"), ("a b", "a\tb"), ("a\x1b", r"a\x1b")],
)
def test_two_names_never_become_one(judge, one, other):
    base, head = (suite("s", case(FAIL, one), case(child, other)) for child in ("", FAIL))
    verdict = judge(base, head)
    assert (len(verdict.broke), verdict.cases) == (1, 2)


def test_a_declared_code_page_is_read_and_an_unknown_one_named(judge):
    base, head = (suite("cart", case(child, "café")) for child in ("", "<failure>\x1bé</failure>"))
    start = '<?xml version="1.0" encoding="{}"?><testsuites>'
    assert judge(base, head, start.format("ISO-8859-1"), "latin-1").broke == ["cart::café"]
    with pytest.raises(MemoError, match="declares an encoding"):
        judge(base, head, start.format("nonesuch"))


def test_suites_named_after_dates_stay_apart_when_both_sides_have_them(tmp_path):
    path = tmp_path / "r.xml"
    path.write_text(suite("all", *(suite(f"parses 2024-01-0{day}T00:00:00Z", case()) for day in (1, 2))))
    assert [len(seen.cases) for seen in read_sides([path], [path])] == [2, 2]


def test_namesakes_from_nodes_runner_stay_apart_though_it_names_no_file(judge):
    same = '<testcase name="same" classname="test">{}</testcase>'.format
    assert judge(same("") + same(FAIL), same(FAIL) + same(FAIL)).broke == ["test::same"]
