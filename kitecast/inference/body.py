"""A request's JSON. Making an object of each value is most of the cost of parsing, so columns stay in the parser."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson
import simdjson

from kitecast.errors import InputError
from kitecast.types import Json

TABLES = ("history", "future")
FEWEST_BYTES, MOST_KEYS = 1000, 1000
LONGEST_COLUMN = 2**24 - 2
"""simdjson counts no further."""


class Column:
    """A JSON array of plain values. It reads like a list, and gives its numbers or its text without making one."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._cells: list[Any] | None = None

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, at: Any) -> Any:
        return self._array[at] if at == -1 else self.cells()[at]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._array)

    def cells(self) -> list[Any]:
        if self._cells is None:
            self._cells = [cell for cell in self._array]  # noqa: C416  Unlike `list`, it lets other threads run.
        return self._cells

    def doubles(self) -> Any:
        """A buffer of float64. Raises TypeError unless every value is a number."""
        return self._array.as_buffer(of_type="d")

    def text(self) -> bytes:
        """As JSON without spaces."""
        return bytes(self._array.mini)


Cells = list[Any] | Column


def read_body(body: bytes) -> Any:
    """What `orjson.loads` gives, except that the lists of a table by name may be `Column`s."""
    if len(body) >= FEWEST_BYTES and body.startswith(b"{"):
        with suppress(ValueError, RuntimeError, KeyError):
            return _with_columns(body)
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(
            "invalid_request", f"The body is not valid JSON: {error}. A missing value is null, not NaN."
        ) from None


def _with_columns(body: bytes) -> Json:
    """Raises ValueError unless the body is only plain values, flat lists, and tables of flat lists."""
    fields = _members(simdjson.Parser().parse(body))
    tables = {name: _members(fields[name]) for name in TABLES if type(fields.get(name)) is simdjson.Object}
    lists = {name: value for name, value in fields.items() if type(value) is simdjson.Array}
    arrays = [*lists.values(), *(array for table in tables.values() for array in table.values())]
    if any(type(array) is not simdjson.Array or len(array) > LONGEST_COLUMN for array in arrays):
        raise ValueError("not a table of lists")
    # simdjson would flatten a list in a list without a word, so every bracket must be accounted for.
    if _has_more(body, b"[", len(arrays)) or _has_more(body, b"{", 1 + len(tables)):
        raise ValueError("nested")
    if any("timestamp" not in table for table in tables.values()):
        raise ValueError("not by name")
    fields |= {name: array.as_list() for name, array in lists.items()}
    return fields | {name: {key: Column(array) for key, array in table.items()} for name, table in tables.items()}


def _members(found: Any) -> Json:
    # simdjson searches for each key, and of two that are the same it takes the first where others take the last.
    if len(found) > MOST_KEYS or len(members := {key: found[key] for key in found}) != len(found):
        raise ValueError("too many keys, or one twice")
    return members


def _has_more(body: bytes, mark: bytes, count: int) -> bool:
    """`body.count(mark) > count`, in a fraction of the time."""
    at = -1
    return all((at := body.find(mark, at + 1)) >= 0 for _ in range(count + 1))
