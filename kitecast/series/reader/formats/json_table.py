"""Tables as JSON."""

from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from kitecast.errors import InputError
from kitecast.series.limits import check_size
from kitecast.series.reader.cells import Cells, typed_cells
from kitecast.text import quoted


def json_cells(data: bytes) -> Cells:
    """From an object of columns, or a list of rows."""
    try:
        table = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise InputError("bad_json", f"This is not valid JSON: {error}. A missing value is null.") from None
    if isinstance(table, list) and all(isinstance(row, dict) for row in table):
        names = dict.fromkeys(name for row in table for name in row)
        check_size(len(table), len(names))
        table = {name: [row.get(name) for row in table] for name in names}
    if not (isinstance(table, dict) and table and all(isinstance(column, list) for column in table.values())):
        raise InputError("bad_json", 'Send a list for each column: {"timestamp": ["2025-07-06"], "load": [3967.3]}.')
    lengths = {name: len(column) for name, column in table.items()}
    if len(set(lengths.values())) > 1:
        raise InputError("uneven_columns", f"The columns must be equally long, but have {quoted(lengths.items())}.")
    check_size(max(lengths.values()), len(table))
    return typed_cells(list(table), [_json_column(name, column) for name, column in table.items()])


def _json_column(name: str, values: list[Any]) -> pa.Array:
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        raise InputError("bad_json", f"Column {name!r:.80} holds a list or an object. A cell is a number or text.")
    if kinds <= {int, float, type(None)}:
        return pa.array(np.array(values, float), from_pandas=True)
    return pa.array([None if value is None else str(value) for value in values], pa.string())
