import re

from tests.mcp.test_server import call, talk

RULE = "Never call `print(` in library code."


def test_an_agent_that_follows_the_prompt_gives_a_rule_a_cue_that_a_person_approves(repo):
    others = "".join(f"- Keep promise number {number}.\n" for number in range(45))

    async def conversation(client):
        async def prompt(**arguments):
            return (await client.get_prompt("give_cues", arguments)).messages[0].content.text

        assert [each.name for each in (await client.list_prompts()).prompts] == ["give_cues", "learn"]
        assert "darwin-memo import" in await prompt()
        repo.commit({"shop/AGENTS.md": f"# Style\n\n- {RULE}\n{others}"})
        repo.memory.import_files()
        first = await prompt()
        assert ("page 1 of 2" in first, "number 44" in first, "number 44" in await prompt(page="2")) == (
            True,
            False,
            True,
        )
        assert "from 1 to 2" in await prompt(page="3")
        rule = re.search(rf"\[(\w+)\].*{re.escape(RULE)}", first)[1]
        assert (await client.call_tool("memory_add", {"text": "", "replaces": rule})).is_error
        repo.cued = await call(client, "memory_add", text="", replaces=rule, forbid=[r"\bprint\("])
        assert RULE not in await prompt()

    talk(repo.path, conversation)
    repo.write({"shop/loud.py": "print(1)\n", "script.py": "print(2)\n"})
    assert (repo.cued["status"], repo.json("check")["findings"]) == ("held", [])
    repo.memory.tick()
    cued = repo.memory.approve(repo.cued["id"])
    assert (cued.text, cued.when, cued.kind, cued.source) == (RULE, "Style", "decision", "shop/AGENTS.md")
    assert [each["path"] for each in repo.json("check", code=1)["findings"]] == ["shop/loud.py"]
    repo.write({"shop/AGENTS.md": f"# Manners\n\n- {RULE}\n"})
    repo.memory.import_files()
    assert [(each.when, each.forbid) for each in repo.memory.list() if each.source] == [("Manners", (r"\bprint\(",))]
