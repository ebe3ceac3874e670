"""Days, as people write them and as records hold them."""

import time

from darwin_memo.base.errors import MemoError


def calendar_day(written: str | None) -> str | None:
    """A date as records hold it, from YYYY-MM-DD, `today` or `yesterday`. Days are UTC."""
    if written is None:
        return None
    from datetime import UTC, date, datetime, timedelta

    if written in ("today", "yesterday"):
        return str(datetime.now(UTC).date() - timedelta(days=written == "yesterday"))
    try:
        return str(date.fromisoformat(written.strip()))
    except ValueError:
        raise MemoError(
            f"{written[:40]!r} is not a date. Write it like 2026-03-31, or as today or yesterday."
        ) from None


def period(since: str | None, until: str | None) -> tuple[int | None, int | None]:
    """The first second of one day and the last of another, each written as for `calendar_day`."""
    first, last = calendar_day(since), calendar_day(until)
    if first and last and first > last:
        raise MemoError(f"--since {first} is after --until {last}.")
    return _seconds(f"{first}T00:00:00Z") if first else None, _seconds(f"{last}T23:59:59Z") if last else None


def _seconds(moment: str) -> int:
    from datetime import datetime

    return max(0, int(datetime.fromisoformat(moment).timestamp()))


def days_ago(days: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - days * 86400))
