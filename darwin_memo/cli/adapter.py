"""adapter, and its train, recall, verify and ask."""

import sys
from typing import Any

import click

from darwin_memo.adapter.recall import ask, recall, verify
from darwin_memo.adapter.train import EPOCHS, Options, train
from darwin_memo.cli.context import REFUSED, Context, command
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import short

_IDS_SHOWN = 10


@click.group()
def adapter() -> None:
    """Put the lessons into a local model's weights, as a LoRA adapter."""


@command("train", adapter)
@click.option("--model", metavar="NAME", help="Its name on the Hugging Face hub, or its folder. Needed the first time.")
@click.option("--epochs", type=click.IntRange(min=1), default=EPOCHS, show_default=True, help="Stop after so many.")
@click.option("--rank", type=click.IntRange(1, 1024), help="The adapter's size. The default is the last one's, or 8.")
@click.option(
    "--learning-rate", type=click.FloatRange(0, 1, min_open=True), help="The default is the last one's, or 0.001."
)
@click.option("--fresh", is_flag=True, help="Start from the base model, which sheds removed lessons.")
@click.option("--replay/--no-replay", default=True, help="Without replay, only new and edited lessons are practised.")
@click.option("--force", is_flag=True, help="Replace the last adapter even if recall fell.")
def _train(context: Context, **options: Any) -> None:
    """Teach the active lessons to the model. Run it again to resume, or to catch up with the store."""
    done = train(context.store, Options(**options))
    score = f"{done.recalled} of {count(done.total, 'lesson')}"
    effort = f"{count(done.epochs, 'epoch')} ({done.device}{', resumed' if done.resumed else ''})"
    outcome = {
        "trained": f"Cycle {done.cycle} recalls {score} after {effort}.",
        "unchanged": f"There was nothing new to learn. The adapter recalls {score}.",
        "rolled back": f"Rolled back: the new adapter recalled {score} after {effort}.",
    }[done.result]
    failed = done.result == "rolled back"
    go_on = "with more --epochs to go on, or " if done.epochs >= options["epochs"] else ""
    context.report(
        done,
        outcome,
        _listed("Not recalled", done.missed),
        _listed("Of those, the last adapter recalls", done.lost),
        f"Repeat the same command {go_on}with --force to take it as it is." if failed else None,
        done.folder and f"The {'last adapter stays' if failed else 'adapter is'} in {done.folder}",
    )
    if failed:
        sys.exit(REFUSED)


@command("recall", adapter)
@click.argument("lesson", metavar="ID")
def _recall(context: Context, lesson: str) -> None:
    """Generate a lesson from its key. Prints it only if it is exactly what was taught."""
    found = recall(context.store, lesson)
    if found.reason and not context.as_json:
        context.notice(found.reason)
    context.report(found, found.text)


@command("verify", adapter)
def _verify(context: Context) -> None:
    """Generate every lesson, and say how far the adapter lags behind the store. Exits with 1 if one is missed."""
    found = verify(context.store)
    lag = found.lag
    behind = (_listed("New", lag.added), _listed("Edited", lag.edited), _listed("Removed", lag.removed))
    context.report(
        found,
        f"Recalled {found.recalled} of {count(found.total, 'lesson')}.",
        _listed("Not recalled", found.missed),
        f"Cycle {found.cycle}, trained on {found.trained[:10]} for {found.model}, in {found.folder}",
        "It lags behind the store. Run `darwin-memo adapter train`." if any(behind) else "It is level with the store.",
        *behind,
    )
    if found.missed:
        sys.exit(REFUSED)


@command("ask", adapter)
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
def _ask(context: Context, words: tuple[str, ...]) -> None:
    """Ask the adapter in plain words. An answer that is no registered lesson is marked as unverified."""
    (answer,) = ask(context.store, [" ".join(words)])
    mark = f"Unverified. {answer.reason}"
    if answer.lesson:
        mark = f"Lesson {short(answer.lesson)}, word for word. Whether it fits the question is not checked."
    context.report(answer, mark, answer.text)


def _listed(title: str, lessons: list[str]) -> str | None:
    more = f" and {len(lessons) - _IDS_SHOWN} more" if lessons[_IDS_SHOWN:] else ""
    return f"{title}: {', '.join(map(short, lessons[:_IDS_SHOWN]))}{more}." if lessons else None
