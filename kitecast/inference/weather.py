"""A history of raw station weather, turned into the table with ET0 that the model was trained on."""

import numpy as np

from kitecast.domains.et0.derived import Derived
from kitecast.domains.tables import Timed
from kitecast.errors import InputError
from kitecast.inference.contract import MATERIAL_SHARE, Contract
from kitecast.inference.timestamps import history_end
from kitecast.series.grid import Grid, Step
from kitecast.series.table import Table
from kitecast.series.timeline import step_times
from kitecast.types import Ints, Json, Times


def derive_history(contract: Contract, derived: Derived, table: Table, warnings: list[str]) -> tuple[Json, bool]:
    """The table of the model's inputs, and whether it rests on materially missing weather."""
    grid, stamps = Grid(Step.parse(derived.step), contract.timezone), list(table.stamps(0))
    if grid.step.is_dated:
        rows = table.rows[0][-contract.lookback :]
        times = step_times(grid, history_end(contract, stamps, "history.timestamp"), len(rows), 1 - len(rows))
    else:
        rows, times = _whole_days(grid, stamps, contract.lookback)
    raw = {name: table.numbers(name)[rows] for name in derived.weather.columns.values()}
    days, columns = derived.compute(grid, times, raw)
    warnings.extend(f"history: {warning}" for warning in days.warnings())
    # NaN stands for null.
    cells = {
        name: columns[name].tolist() if name in columns else table.cells[name][rows[0] :] for name in derived.inputs
    }
    lacking = any(np.isnan(days.weather[variable]).mean() > MATERIAL_SHARE for variable in derived.weather.variables)
    return {"timestamp": contract.grid.format(days.times)} | cells, lacking


def _whole_days(grid: Grid, stamps: list[str], count: int) -> tuple[Ints, Times]:
    """A logger's rows of the last `count` days that have ended. A day in progress is the first to be forecast."""
    times = Timed.model_construct(timestamp=stamps).times(grid, gaps=False)
    today = grid.local(grid.times(times[-1], 1, 1)).astype("M8[D]")[0]
    days = grid.local(times).astype("M8[D]")
    if days[0] > today - count:
        raise InputError(
            "history_too_short",
            f"history starts on {days[0]}, but the model needs the logger's rows of the last {count} whole days, from "
            f"{today - count}. Send them all, with null for a missing value.",
        )
    rows = np.flatnonzero((today - count <= days) & (days < today))
    return rows, times[rows]
