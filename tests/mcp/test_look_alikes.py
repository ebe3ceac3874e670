import pytest

from tests.lessons.test_lookalikes import NEW, OLD
from tests.mcp.test_server import call, talk


def active(repo):
    return [lesson for lesson in repo.memory.list() if lesson.id != repo.lesson]


def test_an_agent_drops_its_lesson_on_seeing_a_look_alike(repo):
    old = repo.memory.add(OLD)

    async def conversation(client):
        added = await call(client, "memory_add", text=NEW)
        assert [(each["id"], each["text"]) for each in added["look_alikes"]] == [(old.id, OLD)]
        assert "drop=true" in added["notice"]

        dropped = await call(client, "memory_add", text=NEW, drop=True)
        assert (dropped["id"], dropped["status"]) == (added["id"], "removed")
        assert "by the agent" in dropped["reason"] and "by the agent" in repo.memory.why(added["id"]).history[-1].reason
        assert [lesson.id for lesson in active(repo)] == [old.id]
        assert repo.memory.restore(added["id"]).status == "active"

    talk(repo.path, conversation)


@pytest.mark.parametrize(("origin", "status", "served"), [("agent", "active", NEW), ("user", "held", OLD)])
def test_an_agent_replaces_a_look_alike_but_a_persons_only_through_review(repo, origin, status, served):
    old = repo.memory.add(OLD, origin=origin)

    async def conversation(client):
        await call(client, "memory_add", text=NEW, on_command=["etl load"])
        version = await call(client, "memory_add", text=NEW, replaces=old.id[:8])
        assert (version["status"], version["on_command"], version["look_alikes"]) == (status, ["etl load"], [])
        assert [(lesson.text, lesson.energy) for lesson in active(repo)] == [(served, old.energy)]

    talk(repo.path, conversation)


def test_an_agent_drops_nothing_but_what_was_just_added(repo):
    committed = repo.memory.add("Invoices are numbered without gaps.", origin="agent")
    repo.commit()
    persons = repo.memory.add(OLD)
    confirmed = repo.memory.confirm(repo.memory.add("Refunds need the order id.", origin="agent").id)
    old = repo.memory.add("Coupons expire at midnight.", origin="agent")
    version = repo.memory.add("Coupons expire at noon.", origin="agent", replaces=old.id)
    before = repo.records()

    async def conversation(client):
        for text in (committed.text, persons.text, confirmed.text, version.text, "Nobody wrote this."):
            reply = await client.call_tool("memory_add", {"text": text, "drop": True})
            assert reply.is_error and "Nothing was dropped" in reply.content[0].text

    talk(repo.path, conversation)
    assert repo.records() == before


@pytest.mark.parametrize("choice", ["drop", "replaces"])
def test_the_same_text_for_another_folder_is_not_taken_back(repo, choice):
    old = repo.memory.add(OLD, origin="agent", paths=["etl/**"])

    async def conversation(client):
        meant = await call(client, "memory_add", text=NEW, paths=["etl/**"])
        other = await call(client, "memory_add", text=NEW, paths=["reports/**"])
        await call(client, "memory_add", text=NEW, paths=["etl/**"], **{choice: choice == "drop" or old.id})
        again = await client.call_tool("memory_add", {"text": NEW, "paths": ["etl/**"], "drop": True})
        assert again.is_error
        assert [repo.memory.why(each["id"]).status for each in (meant, other)] == ["removed", "active"]

    talk(repo.path, conversation)


def test_no_choice_is_offered_for_an_external_lesson_which_only_a_person_can_decide_on(repo):
    repo.memory.add(OLD)

    async def conversation(client):
        added = await call(client, "memory_add", text=NEW, origin="external")
        assert added["status"] == "held" and added["look_alikes"]
        assert "drop" not in added["notice"] and "replaces" not in added["notice"]

    talk(repo.path, conversation)


def test_a_look_alike_in_another_script_is_readable_in_the_reply(repo):
    old = repo.memory.add("迁移必须在事务中运行。")

    async def conversation(client):
        reply = await client.call_tool("memory_add", {"text": "迁移不能在事务中运行。"})
        assert old.text in reply.content[0].text

    talk(repo.path, conversation)
