"""brief."""

import click

from darwin_memo.agents import briefing
from darwin_memo.agents.clients import CLIENTS
from darwin_memo.cli.context import Context, command, say
from darwin_memo.ledger.reasons import count


@command("brief")
@click.option("--client", type=click.Choice(list(CLIENTS)), help="Leave out what this client loads from files itself.")
def brief(context: Context, client: str | None) -> None:
    """Show the lessons with which a conversation would start. Records nothing."""
    context.show(briefing.brief(context.store, client), _describe)


def _describe(brief: briefing.Brief) -> None:
    if brief.lessons:
        say(
            brief.text, "", f"{count(len(brief.lessons), 'lesson')}, about {brief.tokens:,} of {brief.budget:,} tokens."
        )
    else:
        say("The brief is empty.")
    if brief.holdout:
        say("Work that begins here is in the holdout, so it gets only pinned lessons.")
    if brief.loaded:
        say(f"The client loads {count(brief.loaded, 'more lesson')} from files itself.")
    if brief.left_out:
        say(f"Left out: {brief.left_out:,}. To make room, raise recall.brief_tokens, or remove some.")
