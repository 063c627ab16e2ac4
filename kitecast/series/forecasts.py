"""Reading the forecasts of covariates, such as the weather, that are stored beside a dataset's readings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kitecast.errors import InputError
from kitecast.series.columns.missing_codes import USUAL, find_missing_codes
from kitecast.series.issues import Issues
from kitecast.series.readings import ISSUED, KEYS, SERIES, TIME, DatasetInfo, Readings
from kitecast.series.table import JsonTable
from kitecast.text import quoted
from kitecast.types import Json


def read_forecasts(cells: Json, dataset: DatasetInfo, missing: list[str] | None) -> Readings:
    """Return the forecasts in a table of JSON columns. Its `issued_at` is a column, or one timestamp for all rows."""
    grid = dataset.grid
    if isinstance(cells.get(ISSUED), str) and isinstance(cells.get(TIME), list):
        cells = cells | {ISSUED: [cells[ISSUED]] * len(cells[TIME])}
    columns = [name for name in cells if name not in KEYS]
    numeric = dataset.number_columns
    if not columns or set(columns) - set(numeric):
        raise InputError(
            "unknown_column",
            f"The forecasts are of {quoted(columns) or 'nothing'}. Send any of the dataset's {quoted(numeric, 40)}.",
        )
    table = JsonTable("forecasts", cells, [ISSUED, *columns], {name: code for code, name in enumerate(dataset.series)})
    stamps, issue_stamps = table.cells(TIME), table.cells(ISSUED)
    keys = {ISSUED: list(map(str, issue_stamps))} | ({SERIES: table.cells(SERIES)} if dataset.series else {})
    values = {name: table.numbers(name) for name in columns}
    for name, is_code in find_missing_codes(values, missing or list(map(str, USUAL))).items():
        if is_code.any():
            code = values[name][is_code][0]
            raise InputError("bad_value", f"Column {name!r} has {code:g}, a code for a missing value. Send null.")
    frame = pd.DataFrame(keys | values)
    times, issued = np.empty((2, len(frame)), "M8[s]")
    # Each issue of each series is parsed alone, because only there does a repeated local hour mean a clock change.
    for rows in frame.groupby(list(keys)).indices.values():
        times[rows] = grid.parse([stamps[row] for row in rows])
        issued[rows] = grid.parse([issue_stamps[rows[0]]])
    if (off := grid.is_off(dataset.span[0], times)).any():
        raise InputError(
            "off_grid",
            f"timestamp {stamps[off.argmax()]!r:.60} lies between the dataset's steps of {grid.step}. Stamp "
            "each interval with its start.",
        )
    frame = frame.assign(**{TIME: times, ISSUED: issued})
    names = [name for name in KEYS if name in frame]
    if (repeated := frame.duplicated(names).to_numpy()).any():
        raise InputError("duplicate_rows", f"One issue has two rows for {stamps[repeated.argmax()]!r:.60}. Send one.")
    return Readings(grid, frame[names + columns].sort_values(names, ignore_index=True))


def issues_of(rows: Readings, series: Sequence[str]) -> dict[str, Issues]:
    """Return the stored forecasts of each column that has any.

    Each series id becomes its position in `series`. Rows of other series are left out.
    """
    if not len(rows):
        return {}
    codes = rows.positions_in(series)
    times, issued, found = rows.times, rows.frame[ISSUED].to_numpy("M8[s]"), {}
    for name in set(rows.columns) - set(rows.text_columns):
        values = rows.frame[name].to_numpy()
        if (given := ~np.isnan(values) & (codes >= 0)).any():
            found[name] = Issues(codes[given], times[given], issued[given], values[given])
    return found
