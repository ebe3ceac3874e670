"""Which lessons hold one another's words."""

from collections import defaultdict
from collections.abc import Sequence

from darwin_memo.ledger.wording import plain
from darwin_memo.store.codec import RECORD_PATH, id_of
from darwin_memo.store.transaction import Transaction


class Kin:
    """A lesson leads to its versions and copies, and to proposals that hold its words. An open one leads nowhere."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._versions: defaultdict[str, set[str]] = defaultdict(set)
        self._copies: defaultdict[str, set[str]] = defaultdict(set)
        for record, account in tx.lessons():
            if account.successor:
                links = self._versions if account.status == "superseded" else self._copies
                links[account.id].add(account.successor)
                links[account.successor].add(account.id)
            for source in filter(None, (account.replaces, record.replaces)):
                self._versions[source].add(account.id)
            for source in record.derived or ():
                self._copies[source].add(account.id)
            if record.replaces and record.replaces not in tx.state.accounts:
                self._versions[account.id].add(record.replaces)
            # The wording is a member too, which leads to every lesson that has it.
            wording = f"text {plain(record.text)}"
            self._copies[wording].add(account.id)
            if not (record.derived and record.held):
                self._copies[account.id].add(wording)
        unread = (*tx.faults(), *tx.newer())
        self._damaged = {id_of(path) for path in unread if RECORD_PATH.fullmatch(path) and path.startswith("lessons/")}

    def family(self, named: Sequence[str], *, copies: bool) -> list[str]:
        """The named lessons come first."""
        family = list(dict.fromkeys(map(self._whole_id, named)))
        for member in family:
            links = self._versions[member] | self._copies[member] if copies else self._versions[member]
            family.extend(sorted(links.difference(family)))
        return [member for member in family if member in self._tx.state.accounts or member in self._damaged]

    def _whole_id(self, prefix: str) -> str:
        damaged = [each for each in self._damaged if len(prefix) > 3 and each.startswith(prefix)]
        return damaged[0] if len(damaged) == 1 else self._tx.lesson_id(prefix)
