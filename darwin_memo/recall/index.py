"""Full-text search over the lessons, kept in the store's cache."""

import re

from darwin_memo.ledger.records import Lesson
from darwin_memo.store import codec
from darwin_memo.store.transaction import Transaction

_COMMON = frozenset(
    "a an and are as at be but by can do does for from how i if in is it of on or should so that the this to "
    "was we what when where which why will with you".split()
)


def refresh(tx: Transaction) -> None:
    db = tx.db
    db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(body, tokenize='porter unicode61')")
    query = "SELECT n, body FROM unindexed LEFT JOIN (SELECT * FROM records WHERE id NOT IN void) USING (n)"
    for n, body in db.execute(query).fetchall():
        db.execute("DELETE FROM words WHERE rowid = ?", (n,))
        db.execute("DELETE FROM unindexed WHERE n = ?", (n,))
        if body and isinstance(lesson := codec.decoder.decode(body), Lesson):
            db.execute("INSERT INTO words (rowid, body) VALUES (?, ?)", (n, f"{lesson.when or ''}\n{lesson.text}"))


def search(tx: Transaction, query: str, limit: int) -> list[str]:
    """Active lessons by relevance. Energy only breaks ties."""
    refresh(tx)
    words = list(dict.fromkeys(re.findall(r"\w+", query.lower())))
    terms = [word for word in words if word not in _COMMON]
    if not terms:
        return []
    rows = tx.db.execute(
        "SELECT id, -bm25(words) FROM words JOIN records ON n = words.rowid JOIN accounts ON key = id "
        "WHERE words MATCH ? AND status = 'active' ORDER BY 2 DESC",
        (" OR ".join(f'"{term}"' for term in terms),),
    )
    found: list[tuple[str, float]] = []
    for lesson, score in rows:
        if len(found) >= limit and score < found[-1][1]:
            break
        found.append((lesson, score))
    found.sort(key=lambda hit: (-hit[1], -tx.account(hit[0]).energy, hit[0]))
    return [lesson for lesson, _ in found[:limit]]
