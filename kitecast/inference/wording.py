"""Users' names and values in messages, kept short however large the request."""

from collections.abc import Sequence
from difflib import get_close_matches

from kitecast.series.findings import quoted


def suggestion(name: object, known: Sequence[str]) -> str:
    close = get_close_matches(f"{name!s:.60}", known, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def in_series(ids: Sequence[str]) -> str:
    return f" in series {quoted(ids)}" if ids else ""
