"""Between DataFrames and the tables that the API takes and gives."""

from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kitecast.errors import InputError
from kitecast.inference.columns import columns_of
from kitecast.series.grid import Grid, Step
from kitecast.series.readings import SERIES, TIME
from kitecast.types import Json

TIME_KINDS = (pd.DatetimeIndex, pd.PeriodIndex)
IN_COLUMNS = (TIME, SERIES, "forecast", "quantiles", "exceedance")


def flattened(table: "pd.DataFrame | pd.Series[Any]") -> pd.DataFrame:
    """With its index among its columns, a time index as `timestamp`, and only types that Arrow takes."""
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError("bad_table", f"A table is a pandas DataFrame or a file's path, not {type(table).__name__}.")
    frame = table.to_frame(table.name or "value") if isinstance(table, pd.Series) else table
    levels = [frame.index.get_level_values(number) for number in range(frame.index.nlevels)]
    frame = frame.reset_index(drop=True).rename(columns=str)
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError("bad_table", f"The DataFrame has two columns named {twice!r:.80}. Rename or drop one.")
    for level in reversed(levels):
        is_time = isinstance(level, TIME_KINDS) or level.inferred_type in ("date", "datetime")
        name = TIME if is_time else str(level.name or (SERIES if len(levels) > 1 else "index"))
        if name not in frame and (level.name or len(levels) > 1 or level.dtype.kind not in "iu"):
            frame.insert(0, name, level)
        elif is_time and not level.equals(pd.Index(frame[TIME])):
            raise InputError("bad_table", "The DataFrame's index and its `timestamp` give different times. Drop one.")
    return pd.DataFrame({name: _plain(column) for name, column in frame.items()})


def is_timed(frame: pd.DataFrame) -> bool:
    """Whether a flattened frame is in a dataset's own form. Any other is read as a file is."""
    return TIME in frame


def to_parquet(frame: pd.DataFrame) -> bytes:
    return frame.to_parquet(index=False)


def to_cells(frame: pd.DataFrame) -> Json:
    """JSON columns. A stamp keeps its zone's offset, so that a local midnight stays on its date."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    cells = {name: table[name] for name in table.column_names} | {TIME: table[TIME].cast(pa.string())}
    return {name: column.to_pylist() for name, column in cells.items()}


def rows_frame(parquet: bytes) -> pd.DataFrame:
    frame = pd.read_parquet(BytesIO(parquet))
    return frame.set_index(frame.pop(TIME).dt.as_unit("us"))


def forecast_frame(reply: Json, grid: Grid) -> pd.DataFrame:
    frame = pd.DataFrame(columns_of(reply) | {TIME: _times(reply[TIME], grid)}).set_index(TIME)
    frame.attrs = {name: value for name, value in reply.items() if name not in IN_COLUMNS}
    return frame


def holdout_frame(parquet: bytes, grid: Grid) -> pd.DataFrame:
    frame = pd.read_parquet(BytesIO(parquet))
    frame = frame.assign(**{name: _times(frame[name].tolist(), grid) for name in ("origin", TIME)}).set_index(TIME)
    return frame if (frame[SERIES] != "").any() else frame.drop(columns=SERIES)


def grid_of(contract: Json) -> Grid:
    return Grid(Step.parse(contract["step"]), contract["timezone"])


def _times(stamps: list[str], grid: Grid) -> pd.DatetimeIndex:
    """In the site's zone. Dates and wall-clock times have none."""
    moments = pa.array(stamps, pa.string()).cast(pa.timestamp("s", grid.timezone if grid.is_zoned else None))
    return pd.DatetimeIndex(moments.to_pandas()).as_unit("us")


def _plain(column: "pd.Series[Any]") -> "pd.Series[Any]":
    if isinstance(column.dtype, pd.PeriodDtype):
        return pd.Series(column.dt.start_time)
    if column.dtype.kind == "f" and column.isin([np.inf, -np.inf]).any():
        raise InputError("bad_value", f"Column {column.name!r:.80} has an infinite value. A missing value is NaN.")
    return column.astype("str") if column.dtype.kind == "O" else column
