"""anchor keys ..."""

import os
import sys
from functools import partial
from pathlib import Path

import click

from darwin_memo.base import text
from darwin_memo.base.errors import MemoError
from darwin_memo.cli.context import PATH, Context, command, say
from darwin_memo.ledger.reasons import count

keypair_option = click.option("--keypair", type=PATH, metavar="FILE", help="A Solana key file to sign with.")
_SHARES_LIMIT = 64 << 10


def passphrase(variable: str = "DARWIN_MEMO_PASSPHRASE", prompt: str = "Passphrase", twice: bool = False) -> str:
    if given := os.environ.get(variable):
        return given
    if not sys.stdin.isatty():
        raise MemoError(f"This needs a passphrase. Run it in a terminal, or set {variable}.")
    return str(click.prompt(prompt, hide_input=True, confirmation_prompt=twice, err=True))


@command("keys", cls=click.Group, invoke_without_command=True)
def keys(context: Context) -> None:
    """Show where the keys are, or manage them."""
    if not click.get_current_context().invoked_subcommand:
        from darwin_memo.anchor.keys import show

        found = show(context.store)
        context.report(
            found, f"{found.file} holds the signer {found.address} and {count(found.lessons, 'lesson key')}."
        )


assert isinstance(keys, click.Group)


@command("create", keys)
@keypair_option
def _create(context: Context, keypair: Path | None) -> None:
    """Make the keyring, with a new signer or the one that you give."""
    from darwin_memo.anchor.keys import create

    made = create(context.store, partial(passphrase, twice=True), keypair)
    context.report(made, f"Created {made.file}.", f"Fund the signer {made.address} before you anchor.")


@command("passphrase", keys)
def _passphrase(context: Context) -> None:
    """Change the passphrase. Earlier shares stop working."""
    from darwin_memo.anchor.keys import change_passphrase

    changed = change_passphrase(
        context.store, passphrase(), passphrase("DARWIN_MEMO_NEW_PASSPHRASE", "New passphrase", True)
    )
    context.report(changed, "Changed. Old shares no longer open the keys, but still open old backups.")


@command("split", keys)
@click.argument("needed", metavar="K", type=int)
@click.argument("shares", metavar="N", type=int)
def _split(context: Context, needed: int, shares: int) -> None:
    """Print N shares of the passphrase, any K of which give it back."""
    from darwin_memo.anchor.keys import split

    context.show(split(context.store, passphrase(), needed, shares), lambda found: say(*found), under="shares")


@command("combine", keys)
@click.argument("files", type=PATH, nargs=-1)
def _combine(context: Context, files: tuple[Path, ...]) -> None:
    """Print the passphrase from shares, one a line, in FILES or on stdin."""
    from darwin_memo.anchor.keys import combine

    source = "\n".join(text.read_text(file, _SHARES_LIMIT) for file in files or [Path("/dev/stdin")])
    context.show(combine(context.store, source), say, under="passphrase")


@command("signer", keys)
def _signer(context: Context) -> None:
    """Print the signer's secret key, for the sweep's secret or a wallet."""
    from darwin_memo.anchor.keys import unlock

    context.show(str(unlock(context.store, passphrase).signer), say, under="key")


@command("destroy", keys)
def _destroy(context: Context) -> None:
    """Destroy all keys, after a typed phrase. No bundle can be read again."""
    from darwin_memo.anchor.keys import DESTROY_PHRASE, destroy, show

    found = show(context.store)
    context.notice(
        f"This destroys {count(found.lessons, 'lesson key')}, and the signer {found.address} with its funds."
    )
    context.notice(f"To go on, type: {DESTROY_PHRASE}")
    context.report(destroy(context.store, sys.stdin.readline(200)), "Destroyed. Destroy your backups too.")
