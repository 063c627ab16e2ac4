"""The tables of the calculators' requests: JSON columns beside `timestamp`, with null for a missing value."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field

from kitecast.errors import InputError
from kitecast.series.grid import DAY_S, EARLIEST, LATEST, YEARS, Grid, Step
from kitecast.series.table import MOST_STEPS, check_length
from kitecast.text import quoted
from kitecast.types import Floats, Ints, Mask, Record, Times

DAILY = Grid(Step(DAY_S))
MONTHLY = Grid(Step(months=1))
MOST_ROWS = MOST_STEPS

Number = Annotated[float, Field(ge=-1e12, le=1e12)]
NumberColumn = Annotated[list[Number | None], Field(max_length=MOST_ROWS)]
Label = Annotated[str, Field(min_length=1, max_length=80)]


class TimestampedTable(Record):
    timestamp: list[str] = Field(min_length=1, max_length=MOST_ROWS)

    def times(self, grid: Grid, *, gaps: bool = True) -> Times:
        """Return the timestamps as times. They must rise and lie on the grid, and skip steps only if `gaps`."""
        times = grid.parse(self.timestamp)
        self._refuse((times < EARLIEST) | (times >= LATEST), f"is not between {YEARS[0]} and {YEARS[-1]}")
        if grid.step.is_dated:
            period = "month" if grid.step.months else "day"
            starts = times.astype("M8[M]" if grid.step.months else "M8[D]")
            self._refuse(starts != times, f"is not the start of a {period}, as a step of {grid.step} needs")
        self._refuse(grid.is_off(times[0], times), f"is not a whole number of {grid.step} steps after the first")
        advance = np.diff(grid.steps_between(times[0], times), prepend=-1)
        self._refuse(advance <= 0, "is not later than the one before. Sort the rows and remove repeats")
        if not gaps:
            self._refuse(advance > 1, f"does not follow the one before by {grid.step}. Send every row")
        return times

    def column(self, name: str, values: Sequence[float | None]) -> Floats:
        """Return a column as an array with NaN for null. It must have one value for each timestamp."""
        check_length(f"Column {name!r:.80}", len(values), len(self.timestamp))
        return np.array(values, float)

    def _refuse(self, wrong: Mask, reason: str) -> None:
        if wrong.any():
            raise InputError("bad_timestamp", f"timestamp {self.timestamp[wrong.argmax()]!r:.60} {reason}.")


class NumberTable(TimestampedTable):
    """A table with `timestamp` and any number of numeric columns."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, NumberColumn] = Field(init=False)

    def columns(self) -> dict[str, Floats]:
        return {name: self.column(name, values) for name, values in self.__pydantic_extra__.items()}


class ForecastTable(TimestampedTable):
    """A reply of /predict, which can be passed on unchanged. Only `timestamp` and `forecast` are required."""

    model_config = ConfigDict(extra="ignore")
    forecast: list[Number] = Field(max_length=MOST_ROWS)
    quantiles: dict[Label, Annotated[list[Number], Field(max_length=MOST_ROWS)]] = Field({}, max_length=99)
    degraded: bool = False

    def at(self, quantile: str | None) -> Floats:
        """Return the values of one quantile, or the point forecast if `quantile` is None."""
        if quantile is None:
            return self.column("forecast", self.forecast)
        if quantile not in self.quantiles:
            raise InputError(
                "unknown_quantile",
                f"The forecast has no quantile {quantile!r}. It has {quoted(self.quantiles) or 'none'}.",
            )
        return self.column(f"quantiles.{quantile}", self.quantiles[quantile])

    def warnings(self) -> list[str]:
        return ["The forecast is marked as degraded, and all that follows rests on it."] if self.degraded else []


def are_month_starts(times: Times) -> bool:
    return bool((times.astype("M8[M]") == times).all())


def on_every_step(values: Floats, positions: Ints) -> Floats:
    """Return the values on consecutive steps, with NaN at the steps that the rising `positions` skip."""
    series = np.full(positions[-1] - positions[0] + 1 if len(positions) else 0, np.nan)
    series[positions - positions[:1]] = values
    return series


def check_range(name: str, values: Floats, low: float, high: float, unit: str) -> None:
    """Refuse a value that lies outside the bounds. Missing values are allowed."""
    outside = (values < low) | (values > high)
    if outside.any():
        raise InputError(
            "impossible_value",
            f"{name} has the value {values[outside][0]:g}, but must be from {low:g} to {high:g} ({unit}). "
            "Check its unit, and that no code such as -999 stands for a missing value.",
        )


def check_distinct(what: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError("repeated_name", f"More than one {what} is called {repeated[0]!r}. Give each its own name.")


def to_json(values: Floats, decimals: int) -> list[float | None]:
    return [None if value != value else value for value in values.round(decimals).tolist()]
