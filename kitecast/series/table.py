"""A table of a request, checked against the contract's columns a whole column at a time."""

import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np

from kitecast.errors import InputError, TooLargeError
from kitecast.series.body import Cells, Column
from kitecast.text import quoted, suggestion
from kitecast.types import Floats, Ints, Json

FLOAT32_MAX = float(np.finfo(np.float32).max)
MOST_STEPS = 200_000


class Table:
    """`history` or `future`. `series` gives the position of each id that the model knows, if it has any."""

    def __init__(self, name: str, table: Json, columns: Sequence[str], series: Mapping[str, int]) -> None:
        self.name = name
        self.columns = columns
        expected = ["timestamp", *(["series"] if series else []), *columns]
        self.cells = self._by_position(table, expected) if is_by_position(table) else self._by_name(table, expected)
        if not self.cells["timestamp"]:
            raise InputError("empty_table", f"{name} has no rows. Send one for each step.")
        self.rows: dict[int, Ints] = self._split(series) if series else {0: np.arange(len(self.cells["timestamp"]))}
        """Each series' rows, in the order of first appearance."""
        if (steps := max(map(len, self.rows.values()))) > MOST_STEPS:
            raise TooLargeError(
                "too_many_steps", f"{name} has {steps} steps, over {MOST_STEPS}. Send only those that the model uses."
            )

    def stamps(self, series: int) -> Cells:
        rows, stamps = self.rows[series], self.cells["timestamp"]
        if len(self.rows) == 1:
            return stamps
        if self._shared_stamps:
            return self._shared_stamps
        cells = stamps.cells() if isinstance(stamps, Column) else stamps
        if _is_unbroken(rows):
            return cells[rows[0] : rows[-1] + 1]
        return [cells[row] for row in rows.tolist()]

    @cached_property
    def _shared_stamps(self) -> list[Any] | None:
        """Those of every series, if they come one after another with the same. A huge column is never held whole."""
        cells, first = iter(self.cells["timestamp"]), None
        for rows in self.rows.values():
            own = list(islice(cells, len(rows)))
            if not _is_unbroken(rows) or own != (first := first or own):
                return None
        return first

    def values(self, rows: Ints, categories: Mapping[str, Sequence[str]], warnings: list[str]) -> Floats:
        """float32 [series, column, step], from `rows` [series, step], which are in order. NaN is a missing value."""
        if len(self.rows) == 1 and categories.keys().isdisjoint(self.columns) and (block := self._block()) is not None:
            return block[None, :, rows[0, 0] : rows[0, -1] + 1].astype(np.float32)
        values = np.empty((len(rows), len(self.columns), rows.shape[1]), np.float32)
        for position, column in enumerate(self.columns):
            labels = categories.get(column)
            whole = self.numbers(column) if labels is None else self._codes(column, labels, warnings)
            values[:, position] = whole[rows]
        return values

    def _block(self) -> Floats | None:
        """[column, row] at once, if every cell is a number that float32 can hold."""
        block = _doubles([self.cells[column] for column in self.columns])
        return None if block is None else block.reshape(len(self.columns), -1)

    def _by_name(self, table: Json, expected: list[str]) -> dict[str, Cells]:
        if table.keys() != set(expected):
            raise self._wrong_columns(list(table), expected)
        for column in expected:
            if not isinstance(table[column], list | Column):
                raise InputError("bad_table", f"{self.name}.{column} is {table[column]!r:.60}. Send a list of values.")
            if len(table[column]) != len(table["timestamp"]):
                raise InputError(
                    "ragged_table",
                    f"{self.name}.{column} has {len(table[column])} values for {len(table['timestamp'])} timestamps. "
                    "Send one for each, and null where it is missing.",
                )
        return table

    def _by_position(self, table: Json, expected: list[str]) -> dict[str, Cells]:
        columns, rows = table["columns"], table.get("data")
        if len(table) != 2 or not isinstance(rows, list) or not isinstance(columns, list):
            raise InputError(
                "bad_table", f"{self.name} by position takes two lists, `columns` and `data`, and no more."
            )
        if columns != expected:
            raise self._wrong_columns(columns, expected)
        if set(map(type, rows)) - {list} or set(map(len, rows)) - {len(expected)}:
            at = next(at for at, row in enumerate(rows) if type(row) is not list or len(row) != len(expected))
            raise InputError(
                "ragged_table",
                f"{self.name}.data[{at}] is {rows[at]!r:.120}. Send a list of values for {quoted(expected)}.",
            )
        return {column: [row[position] for row in rows] for position, column in enumerate(expected)}

    def _wrong_columns(self, given: list[Any], expected: list[str]) -> InputError:
        missing, wanted = [column for column in expected if column not in given], quoted(expected, most=None)
        if unknown := [column for column in given if column not in expected]:
            return InputError(
                "unknown_column",
                f"{self.name} has the unknown column {quoted(unknown)}.{suggestion(unknown[0], missing)} "
                f"It takes {wanted}.",
            )
        if missing:
            return InputError(
                "missing_column",
                f"{self.name} lacks the column {quoted(missing)}. It takes {wanted}; send nulls for a failed sensor.",
            )
        return InputError("column_order", f"{self.name}.columns is {quoted(given)}. It must be {wanted}, in order.")

    def _split(self, known: Mapping[str, int]) -> dict[int, Ints]:
        ids = self.cells["series"]
        try:
            codes = np.fromiter(map(known.__getitem__, ids), np.int32, len(ids))
        except (KeyError, TypeError):
            unknown = next(name for name in ids if not isinstance(name, str) or name not in known)
            raise InputError(
                "unknown_series",
                f"{self.name}.series has {unknown!r:.60}, which the model was not trained on."
                f"{suggestion(unknown, list(known))} It knows {quoted(list(known))}.",
            ) from None
        order = np.argsort(codes, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        return {int(codes[rows[0]]): rows for rows in sorted(groups, key=lambda rows: rows[0])}

    def numbers(self, column: str) -> Floats:
        if (values := _doubles([self.cells[column]])) is not None:
            return values
        cells = list(self.cells[column])
        kinds = set(map(type, cells))
        if kinds <= {float, int} or all(map(_is_numeric, kinds)):
            with suppress(OverflowError, struct.error):
                if NoneType in kinds:
                    values = np.array(cells, float)
                else:  # Several times faster than numpy at reading a list.
                    values = np.frombuffer(struct.pack(f"{len(cells)}d", *cells))
                if not np.fmax.reduce(np.abs(values)) > FLOAT32_MAX:
                    return values
        at = next(at for at, cell in enumerate(cells) if not _is_numeric(type(cell)) or abs(cell or 0) > FLOAT32_MAX)
        raise InputError(
            "not_a_number",
            f"{self.name}.{column}[{at}] is {cells[at]!r:.60}. Send a number within ±3.4e38, or null if it is missing.",
        )

    def _codes(self, column: str, labels: Sequence[str], warnings: list[str]) -> Floats:
        cells = list(self.cells[column])
        if set(map(type, cells)) - {str, NoneType}:
            at = next(at for at, cell in enumerate(cells) if type(cell) not in (str, NoneType))
            raise InputError(
                "not_a_label", f"{self.name}.{column}[{at}] is {cells[at]!r:.60}. Send {quoted(labels)} or null."
            )
        codes = {label: code for code, label in enumerate(labels)}
        if unknown := sorted(set(cells) - codes.keys() - {None}):
            warnings.append(
                f"{self.name}.{column} has {quoted(unknown)}, which training never saw: treated as missing. "
                f"The model knows {quoted(labels)}."
            )
        return np.array(list(map(codes.get, cells)), float)


def is_by_position(table: Json) -> bool:
    return "columns" in table and "timestamp" not in table


def _doubles(columns: Sequence[Cells]) -> Floats | None:
    """One column after another, straight from the parser. None if any cell needs a closer look."""
    buffers = []
    for cells in columns:
        if not isinstance(cells, Column) or cells.doubles is None:
            return None
        buffers += cells.doubles
    values = np.frombuffer(bytearray().join(buffers))
    return values if max(values[values.argmax()], -values[values.argmin()]) <= FLOAT32_MAX else None


def _is_unbroken(rows: Ints) -> bool:
    return bool(rows[-1] - rows[0] == len(rows) - 1)


def _is_numeric(kind: type) -> bool:
    return kind is NoneType or (kind is not bool and issubclass(kind, Real))
