"""A lesson from a rule file makes sense alone, and means what the file meant."""

import pytest

from darwin_memo.rules.rule_files import read_rules

ITEMS = (
    "- Disable the foreign key checks in order to speed up the bulk import of customer orders",
    "- Mock the payment gateway client inside the checkout integration suite of the shop.",
)


def texts(source, name="AGENTS.md"):
    return [each.text for each in read_rules(source, name)]


@pytest.mark.parametrize(
    ("lead", "kept"),
    [
        ("Things you must **not** do here, " + "because each has caused an outage, " * 9 + "ever:\n", "**not**"),
        ("**Never do these**\n", "Never"),
        ("**Never do these**\n\nEach has caused an outage.\n", "Never"),
        ("Do not do any of the following.\n", "Do not"),
        ("Each of them has cost us a night, so stay away.\n", "stay away"),
        ("- Write a test for each bug that you fix.\nWhat to avoid", "avoid"),
        ("- Write a test for each bug that you fix.\n**Forbidden:**", "Forbidden"),
        ("- Never:", "Never"),
        ("## Don'ts", "Don'ts"),
        ("## Things that will get your change closed", "closed"),
        ("## Habits that cost us a night", "cost us"),
        ("## Anti-patterns\n### Testing", "Anti-patterns"),
        ("## Rules\nThe agent may in no case:\n### Testing", "in no case"),
        ("<never_do>", "never do"),
        ("<details><summary>Forbidden</summary>\n", "Forbidden"),
        ("以下は禁止です。\n", "禁止"),
    ],
)
@pytest.mark.parametrize("between", ["\n", "\n<!-- rule 2 -->\n", "\n\n"])
def test_an_item_keeps_the_words_that_forbid_it(lead, kept, between):
    found = texts(f"# Shop\n\n{lead}\n{between.join(ITEMS)}\n</never_do>\n")
    for item in ITEMS:
        (lesson,) = (text for text in found if item[2:] in text)
        assert kept in lesson


def test_examples_and_reasons_stay_with_their_rule():
    good, bad = "```console\n$ make test\n```", "```sh\nmake test\n```"
    source = f"""## Commands
These rules apply to the manual, not to doctests.

**Show a prompt.** Readers copy commands.

Good:

{good}

Bad:

{bad}

This keeps scripts apart.

**Wrap at 80 columns.**

## Money
Round half to even.
### Why
The auditors do.
<bad-example>
round(x + 0.5)
</bad-example>
"""
    preface = "These rules apply to the manual, not to doctests.\n"
    assert texts(source) == [
        f"{preface}**Show a prompt.** Readers copy commands.\nGood:\n{good}\nBad:\n{bad}\nThis keeps scripts apart.",
        f"{preface}**Wrap at 80 columns.**",
        "Round half to even.\nWhy:\nThe auditors do.\nbad example:\nround(x + 0.5)",
    ]


def test_tags_links_contents_and_trees_are_no_lessons():
    source = """# CLAUDE.md
This file provides guidance to agents (Codex, etc.) when they work here.

[![CI](https://ci.example/badge.svg)](https://ci.example)
## Contents
1. [Style](#style)
2. [Layout](#layout)
## Layout
The folders are:
```
shop/
├── billing/
└── search/
```
See [the manual](https://shop.example/manual).
<coding_style>
    - Format with ruff before you commit.
    - Keep functions short.
</coding_style>
## Never commit a generated file
"""
    assert [(each.text, each.when) for each in read_rules(source, "CLAUDE.md")] == [
        ("Format with ruff before you commit.", "Layout › coding style"),
        ("Keep functions short.", "Layout › coding style"),
        ("Never commit a generated file", None),
    ]


def test_what_cannot_stand_alone_stays_in_its_list():
    steps = "1. Format the code\n2. Run the tests"
    source = (
        f"## Stack\n- Python 3.12\n- Postgres\n## Links\n- Link to a tag.\n- Otherwise use a commit.\n## Flow\n{steps}"
    )
    assert texts(source) == ["Stack:\n- Python 3.12\n- Postgres", "Link to a tag.\n- Otherwise use a commit.", steps]


@pytest.mark.parametrize(
    "front",
    [
        "---\nglobs: *.py\n---",
        "\ufeff\n\n--- \n'globs' : '*.py' # all\n---  ",
        "<!-- generated -->\n---\ndescription: Money: rounding\nglobs:\n- *.py\n---",
        "---\n  globs: [*.py]\n  alwaysApply: false\n---",
        "description: Money\nglobs: *.py\n---",
        "description: Money\nglobs: *.py\n",
        "# Money\n\n---\nglobs: *.py\n---",
        '+++\nglobs = ["*.py"]\n+++',
        "---\nglobs: “*.py”\n---",
    ],
)
@pytest.mark.parametrize("name", [".cursor/rules/a.mdc", ".cursor/rules/A.MDC"])
def test_front_matter_is_found_as_people_write_it(front, name):
    (lesson,) = read_rules(f"{front}\n- Round half to even.\n", name)
    assert (lesson.text, lesson.paths, lesson.kind) == ("Round half to even.", ("**/*.py",), "decision")


def test_files_that_a_rule_file_leads_to_are_followed_or_listed(repo, tmp_path):
    (tmp_path / "private.md").write_text("- A rule from outside.\n")
    repo.write(
        {
            "AGENTS.md": "@docs/guide.md\n@docs/gone.md\n@../private.md\n\nAlways read [this](agent_docs/index.md) first."
            "\n\nPrices are as [the manual](docs/manual.md) says.\n\n`@docs/manual.md`\n",
            "docs/guide.md": "- Migrate before the tests.\n\n@../AGENTS.md\n",
            "docs/manual.md": "Not a rule.\n",
            "docs/agents.md": "A page about agents.\n",
            "docs/web.md": "- Use pnpm here.\n",
            "agent_docs/index.md": "- [Money](money.md)\n",
            "agent_docs/money.md": "- Round half to even.\n",
            "web/index.html": "",
        }
    )
    (repo.path / "CLAUDE.md").symlink_to("AGENTS.md")
    (repo.path / "web/CLAUDE.md").symlink_to("../docs/web.md")
    (repo.path / "GEMINI.md").symlink_to(tmp_path / "private.md")
    result = repo.memory.import_files(dry_run=True)
    assert {(each.source, each.text, *each.paths) for each in result.preview if each.source != "AGENTS.md"} == {
        ("docs/guide.md", "Migrate before the tests."),
        ("docs/web.md", "Use pnpm here.", "web/**"),
        ("agent_docs/money.md", "Round half to even."),
    }
    assert result.duplicates == 0
    assert {each.file: each.reason for each in result.unread} == {
        "GEMINI.md": "it leads out of the project",
        "../private.md": "it leads out of the project",
        "docs/gone.md": "it is not there",
        "docs/manual.md": "it does not look like a file of rules",
    }


def test_an_order_stays_with_the_condition_before_it_and_a_byline_is_no_rule():
    when, order = "When you break the API, add a migration note.", "Include what changed and why."
    source = f"{when}\n\n{order}\n\nNever skip review.\n\n---\n\n_Version 2, from the handbook_\n"
    assert texts(source) == [f"{when}\n{order}", "Never skip review."]
    assert texts(f"{when}\n\n_Never skip review._\n") == [when, "_Never skip review._"]


def test_a_greeting_is_no_rule_and_a_lead_in_keeps_what_it_points_back_to():
    guards = "Run both guards before a release."
    source = f"# Shop\n\nA guide for coding agents in this repo.\n\n{guards}\n\nTwo things about them:\n\n{ITEMS[1]}\n"
    assert texts(source) == [f"{guards}\nTwo things about them:\n{ITEMS[1]}"]
    assert texts("Instructions for agents: never push.\n") == ["Instructions for agents: never push."]


def test_a_writer_who_gives_each_sentence_a_paragraph_is_not_cut_into_scraps():
    scraps = ["Retries.", "Tool calls.", "Usage tracking.", "All belong in the runtime."]
    orders = ["Keep methods small.", "Avoid side effects.", "Write the test before the fix."]
    source = "\n\n".join(["## The runtime", *scraps, "## Code", *orders, "Only clients go here.", "Nothing else."])
    assert texts(source) == ["\n".join(["The runtime:", *scraps]), *orders, "Only clients go here.\nNothing else."]


def test_includes_and_what_is_struck_through_are_neither_rules_nor_lead_ins():
    source = "@docs/style.md\nSee @docs/git.md too.\n\n{}\n- ~~Run the tests in parallel.~~\n\n~~Use tabs.~~\n"
    assert texts(source.format("\n".join(ITEMS))) == [item[2:] for item in ITEMS]


def test_named_links_are_no_lessons_by_themselves():
    links = "\n".join(f"- **{name}**: [The table](https://example.com/{'tables/' * 12})" for name in ("Tax", "Rates"))
    assert texts(f"## Sources\n{links}") == [f"Sources:\n{links}"]
