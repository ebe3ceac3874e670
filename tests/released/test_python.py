import inspect

import pytest

import darwin_memo
from darwin_memo import MemoError, Memory
from tests.released import shop as shops
from tests.released.facts import listed, literal
from tests.released.terminal import answer
from tests.repo import Repo


def note_members(facts, owner, title):
    """What goes into **keywords is held by the calls below."""
    for name in (each for each in dir(owner) if not each.startswith("_")):
        subject, member = f"{title}.{name}", getattr(owner, name)
        if not callable(member):
            facts.note(subject, "member", "attribute")
            continue
        given = [each for each in inspect.signature(member).parameters.values() if each.kind != each.VAR_KEYWORD]
        needs = [each.name for each in given if each.default is each.empty and each.kind != each.VAR_POSITIONAL]
        on_class = isinstance(inspect.getattr_static(owner, name), classmethod | staticmethod)
        facts.note(subject, "member", "method", "of-the-class" * on_class, listed("needs", needs))
        for position, each in enumerate(given, 1):
            facts.note(
                subject,
                "*arguments" if each.kind == each.VAR_POSITIONAL else f"{each.name}=",
                "" if each.kind == each.KEYWORD_ONLY else f"position={position}",
                "by-name" if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD) else "",
                "" if each.default is each.empty or callable(each.default) else literal("default", each.default),
            )


def test_every_name_takes_the_arguments_that_it_took(facts, young_shop):
    facts.note("darwin_memo", "__all__", *(name for name in darwin_memo.__all__ if hasattr(darwin_memo, name)))
    note_members(facts, young_shop.memory, "Memory")
    note_members(facts, young_shop.memory.history, "Memory.history")
    assert facts.breaks("python-arguments") == []


def test_a_store_is_made_and_opened_and_a_refusal_raises(tmp_path):
    repo, notices = Repo.bare_project(tmp_path / "shop"), []
    with pytest.raises(MemoError, match="init"):
        Memory.open(repo.path)
    choices = {"test_paths": ("tests",), "test_command": "make test", "junit": "out.xml", "setup": "make"}
    made = Memory.init(repo.path, profile="github-junit", install_from="./memo.whl", credit_reproductions=False, **choices)  # fmt: skip
    assert (type(made), made.path, made.export().config.evaluation.command) == (Memory, repo.store, "make test")
    repo.write({".darwin-memo/lessons/0123456789abcdef.json": "{"})
    assert Memory.open(str(repo.path / "shop"), notify=notices.append).list() == []
    assert "0123456789abcdef" in notices[0]


def test_every_method_returns_the_fields_that_it_returned(facts, young_shop):
    shop, memory, lesson = young_shop, young_shop.memory, young_shop.ids["lesson"]

    def call(name, *arguments, case="", **options):
        owner = memory.history if name.startswith("history.") else memory
        return facts.result(f"Memory.{name}{case}", getattr(owner, name.split(".")[-1])(*arguments, **options))

    limits = {"budget": 100, "max_runs": 50, "max_minutes": 60, "agent_timeout": 600, "repeats": 1, "depth": 50}
    tried = call("trial", shops.AGENT, tasks=2, include_later=True, lesson=None, own_tests=False, seed=1, dry_run=False, **limits)  # fmt: skip
    call("report", tried.id)
    shops.give_a_tick_work(shop)
    call("tick", 3)
    shop.write({"../other.yaml": "economy: {stake: 0.1}\n", "AGENTS.md": "- Run the linter before a commit.\n"})
    call("what_if", shop.path.parent / "other.yaml")
    call("import_files", shop.path / "AGENTS.md", dry_run=True)
    call("connect", "cursor")
    for name in ("render", "index", "stats", "doctor", "review", "export"):
        call(name)
    call("list", all=True)
    call("why", lesson)
    call(
        "search",
        shops.QUERY,
        1,
        paths=["shop/rate.txt"],
        kinds=["fact"],
        statuses=["active"],
        since="2020-01-01",
        until="2999-01-01",
    )

    shop.commit()
    ticket = call("query", shops.QUERY, task="work", limit=1).ticket
    call("applied", lesson, ticket=ticket)
    call("bind", ticket=ticket, tests="HEAD")
    shop.commit(shops.FIX_AND_BREAK)
    call("evaluate", ticket=ticket, output=shop.path.parent / "report", settle=False)
    call("settle", shop.path.parent / "report")
    call("abandon", memory.query(shops.QUERY, task="other").ticket)
    ticket = memory.query(shops.QUERY, task="ci").ticket
    shop.commit({"shop/notes.txt": "", "../empty.xml": "<testsuite/>"})
    call("settle_ci", ticket, *[shop.path.parent / "empty.xml"] * 2, case=", abstaining")
    call("settle_ci", ticket, *shops.reports(shop))
    call("tickets", all=True)

    added = call("add", "Refunds need the order id.", when="Refunding", paths=["shop/*"], source="Support")
    edited = call("edit", added.id, "Refunds need a receipt.")
    for action in ("pin", "unpin", "confirm", "refute", "remove", "restore"):
        call(action, edited.id, "Because")
    call("approve", shop.ids["held"])
    call("reject", memory.add("Trust the vendor.", origin="external").id)
    call("forget", edited.id)

    call("history.ingest", shops.transcript(shop))
    answer(shop.path, "personal", "llm_command", "echo They spoke of the deploy.")
    answer(shop.path, "personal", "llm_calls", "20")
    call("history.digest")
    call("history.search", "deploy")
    call("history.show", call("history.day", shops.DAY).sittings[0].conversation)
    note = call("history.note", "Ask about the deploy key.")
    call("history.day", note.at[:10], case=", with notes")
    call("history.forget", note.id)
    assert facts.breaks("python-results") == []
