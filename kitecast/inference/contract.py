"""What a model file takes and gives. It is stored as JSON in the file's metadata, under METADATA_KEY.

The graph's inputs, where `span` is `gap + horizon` and NaN is a missing value:

    history   float32 [batch, lookback, input_columns]     raw units; a category is its position in `categories`
    future    float32 [batch, span, future_columns]        absent when there are no future columns
    calendar  float32 [batch, lookback + span, 12]         `Calendar.values`
    series    int64   [batch]                              position in `series`, or 0

Its outputs, in the target's unit:

    forecast  float32 [batch, horizon]
    quantiles float32 [batch, horizon, quantiles]          in order at every step

A step's forecast depends on no later row of `future`, so a shorter forecast is a slice of the whole one.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from kitecast.domains.et0.derived import Derived
from kitecast.domains.kinds import KINDS, Kind, KindRules
from kitecast.postprocess.totals import Totals
from kitecast.series.calendar import Calendar
from kitecast.series.faults import FaultLimits
from kitecast.series.gate import Gate
from kitecast.series.grid import Grid, Step
from kitecast.types import Floats, Record
from kitecast.windows.builder import WindowShape

METADATA_KEY = "kitecast.contract"
MATERIAL_SHARE = 0.1
"""A forecast is degraded when more than this share of a column is missing."""


class ColumnRange(Record):
    """A numeric column in training, in raw units and without its stray readings."""

    low: float
    high: float
    quiet: float
    """The smallest level of a lookback: the median size of its readings that are not zero."""
    busy: float
    """The largest level of a lookback."""
    full_year: bool = False
    """Whether training saw every season. If not, far larger and smaller values may be ordinary."""
    monthly: tuple[float | None, ...] = ()
    """For a temperature, the median of each month that training saw, from January."""


class SeriesProfile(Record):
    """What one series looked like in training, to check requests against."""

    ranges: dict[str, ColumnRange]
    faults: FaultLimits
    """Readings of the target that these limits mark are treated as missing, in training and in serving."""


class Contract(Record):
    format: Literal[1] = 1
    kind: Kind
    target: str
    step: str
    timezone: str | None
    phase_s: int = 0
    """Where the grid lies within a fixed step: its times, as seconds since 1970, modulo the step."""
    horizon: int
    """The most steps that one call forecasts."""
    gap: int
    """Steps between the last reading and the first forecast step. `future` covers them too."""
    lookback: int
    min_history: int = 0
    fitted_lookback: int = 0
    history_columns: tuple[str, ...]
    """What a request sends: the `input_columns`, with the station's weather in place of a derived one."""
    future_columns: tuple[str, ...]
    quantiles: tuple[float, ...]
    series: tuple[str, ...]
    """The ids of the series that the model knows. Empty for one unnamed series."""
    categories: dict[str, tuple[str, ...]]
    calendar: Calendar
    profiles: tuple[SeriesProfile, ...]
    """One per series."""
    derived: Derived | None = None
    totals: Totals | None = None
    """None for a model that has one quantile, or too few forecasts to learn from."""
    gate: Gate | None = None
    """For a day-ahead model: when it forecasts the next day."""
    naive_lag: int = 1
    """How many steps back the naive forecast looks."""
    trained_until: str | None = None
    """The last step that it learned from."""

    @property
    def rules(self) -> KindRules:
        return KINDS[self.kind]

    @property
    def input_columns(self) -> tuple[str, ...]:
        """The target, then the future covariates, then the past covariates."""
        return self.derived.inputs if self.derived else self.history_columns

    @property
    def past_columns(self) -> tuple[str, ...]:
        return self.input_columns[1 + len(self.future_columns) :]

    @cached_property
    def grid(self) -> Grid:
        return Grid(Step.parse(self.step), self.timezone)

    @cached_property
    def trained_end(self) -> np.datetime64:
        """`trained_until` on the grid, where there is one."""
        return np.datetime64(self.grid.parse([self.trained_until])[0])

    @cached_property
    def trained_end_s(self) -> int:
        return int(self.trained_end.astype(int))

    @cached_property
    def quantile_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.quantiles))

    @property
    def span(self) -> int:
        return self.gap + self.horizon

    @property
    def window(self) -> WindowShape:
        return WindowShape(self.lookback, self.gap, self.horizon, len(self.future_columns))

    def recode(self, column: str, labels: Sequence[str], positions: Floats) -> Floats:
        """Positions in a dataset's `labels` as positions in `categories`. A label that training never saw is NaN."""
        known = self.categories[column]
        codes = np.array([*(known.index(label) if label in known else np.nan for label in labels), np.nan])
        return np.asarray(codes[np.nan_to_num(positions, nan=-1).astype(int)])
