"""Parsing a JSON body that holds tables, in one pass of msgspec.

Each column of numbers becomes an array as soon as it has been read. A large body thus never holds a Python object for
each of its numbers at once.
"""

import time
from typing import Any

import msgspec

from kitecast.errors import InputError
from kitecast.series.table import check_unique_columns, to_numbers
from kitecast.types import Json

LONG_COLUMN_ROWS = 100_000
PAUSE_S = 0.005


class _Item:
    """A column's name or its values. No two items are equal, so a dict of them keeps a repeated name."""

    __slots__ = ("value",)
    value: Any


def _read_item(_type: type, value: Any) -> _Item:
    item = _Item()
    item.value = value
    if type(value) is list:
        if len(value) > LONG_COLUMN_ROWS:
            # msgspec holds the interpreter's lock for a whole column. This lets the requests that have waited finish.
            time.sleep(PAUSE_S)
        if (numbers := to_numbers(value)) is not None:
            item.value = numbers
    return item


_TableOrValue = dict[_Item, _Item] | list[Any] | str | int | float | bool | None
_TABLE = msgspec.json.Decoder(_TableOrValue, dec_hook=_read_item)
_REQUEST = msgspec.json.Decoder(dict[str, _TableOrValue], dec_hook=_read_item)


def parse_request(body: bytes) -> Json:
    """Return the fields of a JSON object. Each field that is itself an object is read as a table of `JsonColumn`s."""
    try:
        fields = _REQUEST.decode(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(
            "invalid_request",
            f"The body is not valid JSON for a request: {error}. Send an object. A missing value is null, not NaN.",
        ) from None
    return {name: _unwrapped(name, value) for name, value in fields.items()}


def parse_table(name: str, body: bytes) -> Any:
    """Return a body's JSON value. If that is an object, it is read as a table of `JsonColumn`s."""
    try:
        return _unwrapped(name, _TABLE.decode(body))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError("bad_json", f"This is not valid JSON: {error}. A missing value is null.") from None


def _unwrapped(name: str, value: Any) -> Any:
    if type(value) is not dict:
        return value
    table = {column.value: cells.value for column, cells in value.items()}
    if len(table) < len(value):
        check_unique_columns(name, (column.value for column in value))
    return table
