"""A request's JSON, without an object for each value, which is most of the cost of parsing.

Each flat list is cut out and read in pieces, so that a huge body holds up no other thread. A body of any other shape,
or with a fault, is left to orjson as a whole.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import orjson
import simdjson

from kitecast.errors import InputError
from kitecast.types import Json

TABLES = ("history", "future")
FEWEST_BYTES, PIECE_BYTES, MOST_LISTS = 1000, 2**18, 1000
LAST_STAMP = re.compile(rb' ?"([\w:.+ -]+)"\]')


class Column:
    """A JSON list with no list in it. It reads like a list, and makes one only if it has to."""

    def __init__(self, pieces: list[bytes], parser: simdjson.Parser) -> None:
        """`pieces` are JSON lists. Raises ValueError if they are not."""
        self._pieces, self._length = pieces, 0
        self._cells: list[Any] | None = None
        self.doubles: list[Any] | None = None if pieces[0].startswith(b'["') else []
        """Buffers of float64, or None unless every value is a number."""
        for piece in pieces:
            self._take(parser.parse(piece))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(orjson.loads(piece) for piece in self._pieces)

    def __getitem__(self, at: Any) -> Any:
        if at == -1:
            piece = self._pieces[-1]
            if stamp := LAST_STAMP.fullmatch(piece, piece.rfind(b",") + 1):
                return stamp[1].decode()
        return self.cells()[at]

    def cells(self) -> list[Any]:
        if self._cells is None:
            self._cells = list(self)
        return self._cells

    def equals(self, texts: list[str]) -> bool:
        """Quick for JSON as it is usually written: with one space after each comma, or none."""
        expected, written = orjson.dumps(texts), self._pieces[0]
        if len(self._pieces) == 1 and (written == expected or written.replace(b'", "', b'","') == expected):
            return True
        return self.cells() == texts

    def _take(self, array: Any) -> None:
        if not len(array):
            raise ValueError("an empty list, or a comma too many")
        self._length += len(array)
        if self.doubles is not None:
            try:
                self.doubles.append(array.as_buffer(of_type="d"))
            except TypeError:
                self.doubles = None


Cells = list[Any] | Column


def read_body(body: bytes) -> Any:
    """What `orjson.loads` gives, except that the lists of a table by name may be `Column`s."""
    if len(body) >= FEWEST_BYTES:
        with suppress(ValueError, RuntimeError):
            return _with_columns(body)
    try:
        fields = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise InputError(
            "invalid_request", f"The body is not valid JSON: {error}. A missing value is null, not NaN."
        ) from None
    for name in TABLES:
        if type(fields) is dict and type(table := fields.get(name)) is dict and "timestamp" in table:
            _refuse_twins(body, name, len(table))
    return fields


def _refuse_twins(body: bytes, table: str, distinct: int) -> None:
    """orjson keeps the last of two equal keys. `_with_columns` gives up on such a body, as a list is left over."""
    with suppress(ValueError, RuntimeError):
        fields: Any = simdjson.Parser().parse(body)
        if isinstance(written := fields[table], simdjson.Object) and len(written) > distinct:
            [(column, _)] = Counter(iter(written)).most_common(1)
            raise InputError("bad_table", f"{table} has two columns named {column!r:.80}. Send one.")


def _with_columns(body: bytes) -> Json:
    """Raises ValueError unless each list that was cut out turns up as a field, or as a column of a table by name."""
    skeleton, columns = _cut_lists(body)
    if not isinstance(fields := orjson.loads(skeleton), dict):
        raise ValueError("not an object")
    for name, value in fields.items():
        if value and type(value) is list:
            fields[name] = columns.pop(value[0]).cells()
        elif name in TABLES and type(value) is dict and "timestamp" in value and all(map(_is_list, value.values())):
            fields[name] = {key: columns.pop(place[0]) for key, place in value.items()}
    if columns:
        raise ValueError("a list elsewhere, or brackets in a string")
    return fields


def _is_list(value: object) -> bool:
    return type(value) is list and bool(value)


def _cut_lists(body: bytes) -> tuple[bytes, dict[int, Column]]:
    """The body with only a number in each list, and the lists by those numbers."""
    kept: list[bytes] = []
    columns: dict[int, Column] = {}
    parser, done, start = simdjson.Parser(), 0, body.find(b"[")
    for number in range(MOST_LISTS):
        if start < 0:
            return b"".join([*kept, body[done:]]), columns
        stop, following = body.index(b"]", start), body.find(b"[", start + 1)
        if 0 <= following < stop:
            raise ValueError("a list in a list")
        if stop > start + 1:
            kept.append(b"%b[%d" % (body[done:start], number))
            columns[number], done = Column(_pieces(body, start, stop), parser), stop
        start = following
    raise ValueError("too many lists")


def _pieces(body: bytes, start: int, stop: int) -> list[bytes]:
    """The list between the brackets at `start` and `stop`, as several if it is long."""
    if stop - start <= PIECE_BYTES:
        return [body[start : stop + 1]]
    pieces, mark = [], b'",' if body.find(b'"', start, stop) >= 0 else b","
    while (found := body.find(mark, start + PIECE_BYTES, stop)) >= 0:
        comma = found + len(mark) - 1
        pieces.append(b"[%b]" % body[start + 1 : comma])
        start = comma
    return [*pieces, b"[%b]" % body[start + 1 : stop]]
