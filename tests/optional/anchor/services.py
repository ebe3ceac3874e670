"""Stand-ins on loopback: a Solana node whose transactions run in LiteSVM, and Turbo with a gateway."""

import base64
import hashlib
import json

from solders.litesvm import LiteSVM
from solders.transaction import Transaction
from solders.transaction_metadata import FailedTransactionMetadata


class Node:
    """`mishaps` are played on the next sends, one each."""

    def __init__(self):
        self.svm, self.height, self.genesis = LiteSVM(), 0, "devnet"
        self.landed, self.failed, self.mishaps = {}, set(), []
        self.commitment, self.down = "confirmed", False
        self.limited = 0

    def expire(self):
        self.svm.expire_blockhash()
        self.height += 151

    def answer(self, request):
        if self.down:
            return 503, {}
        if self.limited:
            self.limited -= 1
            return 429, {"error": {"code": 429, "message": "Too many requests for a specific RPC call"}}
        call = json.loads(request.body)
        reply = getattr(self, call["method"])(*call["params"])
        return reply and (200, {"jsonrpc": "2.0", "id": call["id"], **reply})

    def getGenesisHash(self):
        return {"result": self.genesis}

    def getBlockHeight(self, options):
        return {"result": self.height}

    def getLatestBlockhash(self, options):
        value = {"blockhash": str(self.svm.latest_blockhash()), "lastValidBlockHeight": self.height + 150}
        return {"result": {"value": value}}

    def sendTransaction(self, encoded, options):
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if mishap == "expire":
            self.expire()
        if mishap == "lose":
            return None
        transaction = Transaction.from_bytes(base64.b64decode(encoded))
        assert len(bytes(transaction)) <= 1232
        outcome = self.svm.send_transaction(transaction)
        if isinstance(outcome, FailedTransactionMetadata):
            return {"error": {"code": -32002, "message": "Simulation failed", "data": {"err": str(outcome.err())}}}
        self.landed[str(transaction.signatures[0])] = transaction
        return None if mishap == "drop reply" else {"result": str(transaction.signatures[0])}

    def _status(self, signature):
        return {"err": "Failed" if signature in self.failed else None, "confirmationStatus": self.commitment}

    def getSignatureStatuses(self, signatures, options):
        return {"result": {"value": [self._status(each) if each in self.landed else None for each in signatures]}}

    def getTransaction(self, signature, options):
        if signature not in self.landed or self.commitment == "processed":
            return {"result": None}
        encoded = base64.b64encode(bytes(self.landed[signature])).decode()
        return {"result": {"transaction": [encoded, "base64"], "meta": self._status(signature)}}

    def getSignaturesForAddress(self, address, options):
        listed = [
            {
                "signature": signature,
                "memo": f"[0] {each.message.instructions[0].data.decode()}",
                **self._status(signature),
            }
            for signature, each in reversed(self.landed.items())
            if address in map(str, each.message.account_keys) and self.commitment != "processed"
        ]
        return {"result": listed}


class Turbo:
    """Each upload that it takes is `charged`, also of an item that it has. An item `in_flight` is not stored yet."""

    def __init__(self):
        self.items, self.status, self.drops = {}, 200, 0
        self.charged, self.in_flight, self.slow = 0, {}, False

    def payload(self, name):
        item = self.items[name]
        return item[116 + int.from_bytes(item[108:116], "little") :]

    def answer(self, request):
        if request.path.endswith("/status"):
            return (200, {"status": "CONFIRMED"}) if request.path.split("/")[-2] in self.items else (404, b"")
        if request.method == "GET":
            name = request.path.removeprefix("/raw/")
            return (200, self.payload(name)) if name in self.items else (404, b"")
        assert (request.path, request.headers["Content-Type"]) == ("/v1/tx/solana", "application/octet-stream")
        name = base64.urlsafe_b64encode(hashlib.sha256(request.body[2:66]).digest()).rstrip(b"=").decode()
        if name in self.in_flight or self.status != 200:
            return 202 if name in self.in_flight else self.status, b""
        self.charged += 1
        (self.in_flight if self.slow else self.items)[name] = request.body
        self.drops -= 1
        return None if self.drops >= 0 else (200, {"id": name})
