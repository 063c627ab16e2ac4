"""From the bytes of a file to readings, with an account of every choice made on the way."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kitecast.errors import InputError
from kitecast.series.findings import Finding
from kitecast.series.options import ReadOptions
from kitecast.series.panel import Panel
from kitecast.series.reader.cells import Cells, distinct_names, is_filled
from kitecast.series.reader.context import Context
from kitecast.series.reader.dated_rows import dated_rows
from kitecast.series.reader.duplicates import merge_duplicates
from kitecast.series.reader.formats.detect import open_cells
from kitecast.series.reader.layouts import find_series_column, unfold_series, unfold_times
from kitecast.series.reader.times.columns import find_time_columns, join_am_pm, spare_time_columns
from kitecast.series.reader.times.placing import Rows, place
from kitecast.series.reader.times.rows import read_times
from kitecast.series.reader.times.steps import snap
from kitecast.series.reader.values import read_values
from kitecast.series.readings import KEYS, SERIES, TIME, Readings, check_named
from kitecast.text import quoted


@dataclass(frozen=True, eq=False)
class Upload:
    readings: Readings
    units: dict[str, str]
    read_as: ReadOptions
    """The options given, and those worked out from the file."""
    findings: list[Finding]


def read_panel(file: Path | str | bytes, timezone: str | None = None, **options: Any) -> Panel:
    data = file if isinstance(file, bytes) else Path(file).read_bytes()
    return read_file(data, Context(ReadOptions(timezone=timezone, **options))).readings.to_panel()


def read_file(data: bytes, context: Context) -> Upload:
    return read_cells(open_cells(data, context), context)


def read_cells(cells: Cells, context: Context) -> Upload:
    options = context.options
    if not len(cells):
        raise InputError("no_rows", "There are no rows. Send at least one, with a time and a value.")
    if not context.dataset:
        cells.require("drop", options.drop or ())
    cells = unfold_times(join_am_pm(cells.without(options.drop or ())), context)
    roles = find_time_columns(cells, context)
    time_columns = [name for role, name in roles.items() if role != "zone"]
    context.decide(time_columns=time_columns)
    if spare := spare_time_columns(cells.without(roles.values()), context):
        detail = f"The time comes from {quoted(time_columns)}, so {quoted(spare)} was left out. See `time_columns`."
        context.report("columns_dropped", detail)
    cells = unfold_series(cells.without(spare), list(roles.values()), context)
    cells, stamps = dated_rows(cells, read_times(cells, roles, context), time_columns, context)
    cells = cells.without(roles.values())

    id_column = find_series_column(cells, stamps.wall, context)
    frame, units = _values(cells.without([id_column or ""]), context)
    has_values = frame.notna().any(axis="columns").to_numpy()
    series = np.zeros(len(cells), np.int64)
    if id_column:
        frame.insert(0, SERIES, _ids(cells, id_column))
        series = pd.factorize(frame[SERIES])[0]
    grid, times = place(Rows(stamps, series, has_values), context)
    exists = ~np.isnat(times)
    if not exists.any() or not (has_values.any() or context.dataset):
        raise InputError("no_values", f"The columns {quoted(cells.columns)} hold no value.")
    times, distances = snap(times[exists], grid, context)
    frame = frame[exists].reset_index(drop=True)
    frame.insert(0, TIME, times)
    readings = merge_duplicates(Readings(grid, frame), distances, context)
    readings.info.check_size()
    layout = context.decided.get("layout") or ("long" if id_column else "single")
    context.decide(timezone=grid.timezone, step=str(grid.step), layout=layout, series_column=id_column)
    return Upload(readings, units, context.read_as, context.findings)


def _ids(cells: Cells, name: str) -> "pd.Series[str]":
    if cells.columns[name].null_count:
        line = cells.lines[~is_filled(cells.columns[name])][0]
        raise InputError("missing_series", f"Row {line} has no series id in column {name!r}. Fill it in.")
    return pd.Series(cells.text(name).to_pandas())


def _values(cells: Cells, context: Context) -> tuple[pd.DataFrame, dict[str, str]]:
    """Under the names that they are stored by."""
    options = context.options
    if not cells.columns:
        raise InputError("no_values", "The file has times, but no column of values.")
    if not context.dataset:
        for option in ("rename", "text_columns", "number_columns"):
            cells.require(option, getattr(options, option) or ())
    wanted = [context.stored_name(name) for name in cells.columns]
    names = dict(zip(cells.columns, distinct_names([*KEYS, *wanted])[len(KEYS) :], strict=True))
    renamed = {old: new for old, new in (options.rename or {}).items() if old in names}
    if clashes := [old for old, new in renamed.items() if [*KEYS, *wanted].count(new) > 1]:
        raise InputError("name_taken", f"`rename` gives {clashes[0]!r} a name that is taken. Choose another.")
    frame, written_units = read_values(cells, context)
    given = {names.get(name, name): unit for name, unit in (options.units or {}).items()}
    if not context.dataset:
        check_named("units", given, names.values())
    units = {names[name]: unit for name, unit in (cells.units | written_units).items() if name in names}
    return frame.rename(columns=names), units | given
