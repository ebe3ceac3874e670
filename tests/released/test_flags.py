from unittest.mock import patch

import click
import pytest

from darwin_memo import __version__
from tests.released.facts import RELEASES, listed, literal, recorded
from tests.released.terminal import run


def root_command():
    with patch.object(click.Command, "main", autospec=True) as started:
        run(".", "stats")
    return started.call_args.args[0]


def described(parameter):
    info, kind = parameter.to_info_dict(), parameter.type
    yield "flag" if info.get("is_flag") else "value"
    yield "repeatable" if parameter.multiple or parameter.nargs == -1 else ""
    yield "" if parameter.required else literal("default", info["default"])
    if isinstance(kind, click.Choice):
        yield listed("one-of", kind.choices)
    elif isinstance(kind, click.types.IntParamType | click.types.FloatParamType):
        low, high = getattr(kind, "min", None), getattr(kind, "max", None)
        yield "fractions" if isinstance(kind, click.types.FloatParamType) else ""
        yield f"min={'-inf' if low is None else low} max={'inf' if high is None else high}"
    elif not info.get("is_flag"):
        yield "any-text"


def note_command(facts, command, context, released):
    """A group is asked for released names too, since it may answer to more than it lists."""
    subject, needs, position = context.command_path, [], 0
    for parameter in command.get_params(context):
        position += isinstance(parameter, click.Argument)
        spellings = [*parameter.opts, *parameter.secondary_opts]
        labels = [f"argument {position}"] if isinstance(parameter, click.Argument) else spellings
        needs += [labels[0].replace(" ", "-")] if parameter.required else []
        for label in labels:
            facts.note(subject, label, *described(parameter))
    runs = not isinstance(command, click.Group) or command.invoke_without_command
    facts.note(subject, "command", "runs" if runs else "", listed("needs", needs))
    if isinstance(command, click.Group):
        known = [each.rpartition(" ")[2] for each in released if each.rpartition(" ")[0] == subject]
        for name in dict.fromkeys([*command.list_commands(context), *known]):
            if child := command.get_command(context, name):
                note_command(facts, child, click.Context(child, context, name, **child.context_settings), released)


def test_every_command_takes_the_flags_and_arguments_that_it_took(facts):
    root, released = root_command(), [each for release in RELEASES for each in recorded(release, "flags")]
    note_command(facts, root, click.Context(root, info_name="darwin-memo", **root.context_settings), released)
    assert facts.breaks("flags") == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_the_output_of_every_released_command_is_on_record(release):
    lines = [f"darwin-memo {line} " for path in release.glob("*.yaml") for line in recorded(release, path.stem)]
    commands = [name for name, notes in recorded(release, "flags").items() if "runs" in notes["command"]]
    assert [name for name in commands if not any(line.startswith(f"{name} ") for line in lines)] == []


def test_the_module_runs_with_the_released_exit_codes(shop):
    assert __version__ in shop.cli("--version").stdout
    assert shop.cli("--json", "--store", shop.store, "stats").stdout.startswith("{")
    assert shop.json("why", "ffffffffffffffff", code=1)["error"]
    for misuse in (["no-such-command"], ["stats", "--no-such-flag"], ["why"], ["task", "applied"]):
        assert run(shop.path, *misuse)[0] == 2
    shop.memory.query("billing money")
    shop.commit({"shop/notes.txt": ""})
    assert shop.json("task", "evaluate", "--setup", "exit 7", code=3)["result"] == "abstained"


def test_a_completion_script_that_was_installed_still_gets_answers(monkeypatch, tmp_path):
    asked = {"_DARWIN_MEMO_COMPLETE": "bash_complete", "COMP_WORDS": "darwin-memo query --expl", "COMP_CWORD": "2"}
    for name, value in asked.items():
        monkeypatch.setenv(name, value)
    assert run(tmp_path)[:2] == (0, "plain,--explain\n")
