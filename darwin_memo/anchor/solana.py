"""The few JSON-RPC calls that anchoring makes."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct

from darwin_memo.anchor import memo
from darwin_memo.anchor.endpoints import Busy, Endpoint, Unreachable
from darwin_memo.base.errors import MemoError
from darwin_memo.ledger.records import Network

T = TypeVar("T")
MAINNET_GENESIS = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"
_CONFIRMED = {"commitment": "confirmed"}
_PAGE = 1000


class Rejected(Unreachable):
    """The node answered with an error of its own."""


class _Valued(Struct, Generic[T]):
    value: T


class Blockhash(Struct, rename="camel"):
    blockhash: Annotated[str, Meta(pattern=r"\A[1-9A-HJ-NP-Za-km-z]{32,44}\Z")]
    last_valid_block_height: int


class Status(Struct, rename="camel"):
    err: Any = None
    confirmation_status: str | None = None


class Landed(Struct):
    transaction: tuple[str, str]
    meta: Status


class _Listed(Struct):
    signature: str
    err: Any = None
    memo: str | None = None


class Chain:
    def __init__(self, url: str | None) -> None:
        self._endpoint = Endpoint("rpc", url)

    def _ask(self, kind: Any, method: str, *parameters: object) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}
        status, body = self._endpoint.call(body=msgspec.json.encode(request))
        try:
            reply = msgspec.json.decode(body, type=dict[str, Any])
            if isinstance(error := reply.get("error"), dict) and error.get("code") in (429, -32429):
                raise Busy(f"{self._endpoint.host} is limiting our requests (error 429).")
            if error:
                raise Rejected(f"{self._endpoint.host} refused {method}: {str(error)[:400]}")
            return msgspec.convert(reply["result"], kind)
        except (ValueError, KeyError, RecursionError):
            raise Unreachable(f"{self._endpoint.host} did not answer as a Solana node does (HTTP {status}).") from None

    def network(self) -> Network:
        """Any chain whose coins are not real counts as devnet."""
        return "mainnet" if self._ask(str, "getGenesisHash") == MAINNET_GENESIS else "devnet"

    def blockhash(self) -> Blockhash:
        found: Blockhash = self._ask(_Valued[Blockhash], "getLatestBlockhash", _CONFIRMED).value
        return found

    def final_height(self) -> int:
        return int(self._ask(int, "getBlockHeight", {"commitment": "finalized"}))

    def send(self, transaction: str) -> None:
        self._ask(str, "sendTransaction", transaction, {"encoding": "base64", "preflightCommitment": "confirmed"})

    def status(self, signature: str) -> Status | None:
        options = {"searchTransactionHistory": True}
        found: Status | None = self._ask(
            _Valued[tuple[Status | None]], "getSignatureStatuses", [signature], options
        ).value[0]
        return found

    def landed(self, signature: str) -> Landed | None:
        options = {"encoding": "base64", "maxSupportedTransactionVersion": 1, **_CONFIRMED}
        found: Landed | None = self._ask(Landed | None, "getTransaction", signature, options)
        return found

    def strays(self, signer: str, store: str, known: Collection[str]) -> list[tuple[memo.Signed, str]]:
        """The signer's anchors of this store that are not `known`, oldest first, each with its transaction."""
        found = []
        for listed in self._history(signer):
            if listed.err is None and store in (listed.memo or "") and listed.signature not in known:
                landed = self.landed(listed.signature)
                # Anyone can post a memo that names an address.
                with suppress(ValueError):
                    signed = landed and memo.read(landed.transaction[0])
                    if landed and signed and (signed.signer, signed.statement.store) == (signer, store):
                        found.append((signed, landed.transaction[0]))
        return found[::-1]

    def _history(self, address: str) -> Iterator[_Listed]:
        before: dict[str, str] = {}
        for _ in range(100):
            page = self._ask(
                list[_Listed], "getSignaturesForAddress", address, {"limit": _PAGE, **_CONFIRMED, **before}
            )
            yield from page
            if len(page) < _PAGE:
                return
            before = {"before": page[-1].signature}
        raise MemoError(f"{address} has over {100 * _PAGE:,} transactions, too many to search. Use a key of its own.")
