"""Regular series as one array: what a job trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kitecast.domains.et0.record import StationRecord
from kitecast.errors import InputError
from kitecast.series.findings import quoted
from kitecast.series.grid import Grid
from kitecast.series.issues import Issues
from kitecast.types import Floats, Times


@dataclass(frozen=True, eq=False)
class Panel:
    grid: Grid
    start: np.datetime64
    columns: tuple[str, ...]
    values: Floats
    """[series, time, column], with a row for every step of the grid and NaN where a value is missing."""
    series: tuple[str, ...] = ()
    """The ids along the first axis. Empty for a dataset of one unnamed series."""
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The labels of each text column. Its values are positions in them."""
    station: StationRecord | None = None
    """The weather station that the rows come from, if any. A job may name its derived column like one of these."""
    issues: dict[str, Issues] = field(default_factory=dict)
    """The stored forecasts of each column that has any."""

    def __len__(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def times(self) -> Times:
        return self.grid.times(self.start, len(self))

    def select(self, columns: Sequence[str]) -> "Panel":
        if unknown := [name for name in columns if name not in self.columns]:
            raise InputError(
                "unknown_column", f"The dataset has no column {quoted(unknown)}. It has {quoted(self.columns, 40)}."
            )
        return replace(
            self,
            columns=tuple(columns),
            values=self.values[:, :, [self.columns.index(name) for name in columns]],
            categories={name: self.categories[name] for name in columns if name in self.categories},
        )

    def until(self, stop: int) -> "Panel":
        return replace(self, values=self.values[:, :stop])
