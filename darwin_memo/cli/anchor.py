"""anchor, and its verify, prove, check and restore."""

import sys
from pathlib import Path
from typing import Any, get_args

import click

from darwin_memo.anchor.extra import require_extra
from darwin_memo.base.text import one_line
from darwin_memo.cli.anchor_keys import keypair_option, keys, passphrase
from darwin_memo.cli.context import ABSTAINED, PATH, REFUSED, Context, as_json, command, say
from darwin_memo.ledger.reasons import count
from darwin_memo.ledger.records import Network, short
from darwin_memo.store.writes import replace_file

_rpc_option = click.option("--rpc", metavar="URL", help="A Solana endpoint. The default is $DARWIN_MEMO_RPC.")
_signer_option = click.option("--signer", metavar="ADDRESS", help="Who must have signed, as you know from elsewhere.")


@command("anchor", cls=click.Group, invoke_without_command=True)
@click.option("--dry-run", is_flag=True, help="Print the root and the cost. Needs no key or network.")
@click.option("--network", type=click.Choice(get_args(Network)), default="devnet", show_default=True)
@click.option("--bundle", is_flag=True, help="Also upload the lessons to Arweave, encrypted. They stay for good.")
@click.option("--allow-paid", is_flag=True, help="Upload a bundle that is too large to be free.")
@click.option("--accept-changes", is_flag=True, help="Anchor although anchored records were altered or dropped.")
@click.option("--turbo", metavar="URL", help="Turbo's upload service. The default is $DARWIN_MEMO_TURBO.")
@click.option(
    "--wait", type=click.FloatRange(min=0), metavar="SECONDS", default=120, help="How long to wait for confirmation."
)
@_rpc_option
@keypair_option
def anchor(context: Context, **options: Any) -> None:
    """Post the store's hash on Solana, so that anyone can check it."""
    require_extra()
    if click.get_current_context().invoked_subcommand:
        return
    from darwin_memo.anchor import post
    from darwin_memo.anchor.turbo import FREE_SIZE

    done = post.anchor(context.store, post.Options(**options), passphrase)
    cost = f"{done.lamports:,} lamports ({done.lamports / 1e9:.6f} SOL)"
    outcome = {
        "planned": f"Would anchor on {done.network} for {cost}. Nothing was written.",
        "unchanged": f"Nothing has changed since the anchor {done.signature} on {done.network}.",
        "anchored": f"Anchored on {done.network} for {cost}: {done.signature}\nCommit the store to share the receipt.",
        "unconfirmed": f"{done.signature} is not confirmed yet. Run this again: it goes on, and never pays twice.",
    }[done.result]
    free = "within" if (done.bundle_bytes or 0) <= FREE_SIZE else "beyond"
    lines = (
        f"Root {done.root}, over {count(done.records, 'record')}.",
        f"The bundle has {done.bundle_bytes:,} bytes, {free} the free size." if done.bundle_bytes else None,
        done.bundle and f"Bundle {done.bundle}.",
        f"Destroyed {count(done.keys_destroyed, 'key')} of forgotten lessons." if done.keys_destroyed else None,
        "That is an earlier run's root, and the store has changed since. Anchor again." if done.outdated else None,
    )
    context.report(done, *lines, outcome)
    if done.result == "unconfirmed":
        sys.exit(ABSTAINED)


assert isinstance(anchor, click.Group)
anchor.add_command(keys)


@command("verify", anchor)
@_rpc_option
@_signer_option
@click.option("--since", metavar="ANCHOR", help="Let pass what happened before this anchor.")
def _verify(context: Context, **options: Any) -> None:
    """Check the store against the chain. Exits with 3 if the chain cannot say."""
    from darwin_memo.anchor.check import verify

    found = verify(context.store, **options)
    verdict = {
        "verified": f"Verified: {count(found.anchors, 'anchor')} on {found.network}, signed by {found.signer}.",
        "mismatch": "The store does not match what was anchored.",
        "behind": "The chain has anchors that this store does not.",
        "unreachable": "The chain is unreachable. The store matches its own receipts, which proves less.",
        "unconfirmed": "Not confirmed yet. The store matches its own receipts, which proves less.",
    }[found.result]
    since = f"Since the last anchor: {count(found.added, 'record')} added, {len(found.forgotten)} forgotten."
    edited = (f"Lesson {each} was edited by hand." for each in found.edited)
    context.report(found, verdict, *found.problems, since, *edited)
    if not found.ok:
        sys.exit(REFUSED if found.result in ("mismatch", "behind") else ABSTAINED)


@command("prove", anchor)
@click.argument("record", metavar="ID")
@click.option("--out", type=PATH, metavar="FILE", help="Write to a file instead of stdout.")
def _prove(context: Context, record: str, out: Path | None) -> None:
    """Give a proof that a record was anchored. It holds the record's text."""
    from darwin_memo.anchor.proofs import prove

    proof = prove(context.store, record)
    if out:
        replace_file(out, as_json(proof))
    context.show(
        proof,
        lambda _: (
            say(f"Check it with: darwin-memo anchor check {out}") if out else click.echo(as_json(proof), nl=False)
        ),
    )


@command("check", anchor)
@click.argument("file", type=PATH)
@_signer_option
def _check(context: Context, file: Path, signer: str | None) -> None:
    """Check a proof, without a store or a network."""
    from darwin_memo.anchor.proofs import check

    found = check(file, signer)
    what = f"{'The forgetting of' if found.forgotten else 'Record'} {short(found.id)}"
    lines = (
        f"{what} is under the root {found.root}, which {found.signer} signed.",
        f"The chain says when: {found.signature}",
    )
    context.report(found, *lines)


@command("restore", anchor)
@click.argument("item", metavar="[BUNDLE]", required=False)
@click.option("--gateway", metavar="URL", help="An Arweave gateway. The default is $DARWIN_MEMO_GATEWAY.")
@click.option("--dry-run", is_flag=True, help="Read the lessons, and add none.")
def _restore(context: Context, item: str | None, gateway: str | None, dry_run: bool) -> None:
    """Read lessons back from a bundle (the last one), and add those that are missing."""
    from darwin_memo.anchor.restore import restore

    done = restore(context.store, passphrase, item, gateway=gateway, dry_run=dry_run)
    new = set(done.restored)
    lines = (f"{'+' if each.id in new else ' '} {short(each.id)}  {one_line(each.text, 90)}" for each in done.lessons)
    rest = f"{len(done.forgotten)} forgotten, {len(done.unreadable)} without a key that opens them"
    context.report(
        done,
        *lines,
        f"{'Would restore' if dry_run else 'Restored'} {len(new)} of {count(len(done.lessons), 'lesson')}; {rest}.",
    )
