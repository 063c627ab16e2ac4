"""Computing a model's derived column, such as ET0, from the raw weather in a request's history."""

import numpy as np

from kitecast.domains.et0.derived import Derived
from kitecast.domains.tables import TimestampedTable
from kitecast.errors import InputError
from kitecast.inference.contract import MATERIAL_SHARE, Contract
from kitecast.inference.timestamps import history_end
from kitecast.series.grid import Grid, Step
from kitecast.series.table import JsonTable
from kitecast.series.timeline import step_times
from kitecast.types import Ints, Json, Times


def derive_history(contract: Contract, derived: Derived, table: JsonTable, warnings: list[str]) -> tuple[Json, bool]:
    """Return the table of the model's inputs, and whether too much of the weather behind it is missing."""
    grid, stamps = Grid(Step.parse(derived.step), contract.timezone), table.stamps(0)
    if grid.step.is_dated:
        rows = table.rows[0][-contract.lookback :]
        times = step_times(grid, history_end(contract, stamps, "history.timestamp"), len(rows), 1 - len(rows))
    else:
        rows, times = _whole_days(grid, stamps, contract.min_history, contract.lookback)
    raw = {name: table.numbers(name)[rows] for name in derived.weather.columns.values()}
    days, columns = derived.compute(grid, times, raw)
    warnings.extend(f"history: {warning}" for warning in days.warnings())
    # A missing value is NaN here, which a table reads as it reads null.
    cells = {
        name: columns[name].tolist() if name in columns else table.cells(name)[rows[0] :] for name in derived.inputs
    }
    lacking = any(np.isnan(days.weather[variable]).mean() > MATERIAL_SHARE for variable in derived.weather.variables)
    return {"timestamp": contract.grid.format(days.times)} | cells, lacking


def _whole_days(grid: Grid, stamps: list[str], count: int, most: int) -> tuple[Ints, Times]:
    """Return a logger's rows and times for its last `count` to `most` whole days. The day in progress is forecast."""
    times = TimestampedTable.model_construct(timestamp=stamps).times(grid, gaps=False)
    today = grid.local(grid.times(times[-1], 1, 1)).astype("M8[D]")[0]
    days = grid.local(times).astype("M8[D]")
    if days[0] > today - count:
        raise InputError(
            "history_too_short",
            f"history starts on {days[0]}, but the model needs the logger's rows of the last {count} whole days, from "
            f"{today - count}. Send them all, with null for a missing value.",
        )
    rows = np.flatnonzero((max(today - most, min(days[0] + 1, today - count)) <= days) & (days < today))
    return rows, times[rows]
