"""How a model computes its ET0 column from the raw weather that it is sent. This is stored in its contract."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from kitecast.domains.et0.calibration import Calibration
from kitecast.domains.et0.derive import Et0, derive_et0
from kitecast.domains.et0.weather import WeatherMap
from kitecast.series.columns.meaning import Meanings
from kitecast.series.grid import Grid
from kitecast.types import Floats, Record, Times

FAULTY_SHARE = 0.05
"""The share of a column's readings that may be impossible in a forecast's history.

A fault that training tolerated stays in the lookback for weeks, and must not stop every forecast for that long.
"""


class Derived(Record):
    """A column of ET0 that the caller does not send. It is computed from the history's weather."""

    column: str
    weather: WeatherMap
    step: str
    """The step of the rows of `history`. A logger's rows are gathered into days."""
    calibration: Calibration
    """The coefficients that estimate the readings of a dead sensor."""
    inputs: tuple[str, ...]
    """The columns of the graph's `history`."""
    meanings: Meanings = Field(default_factory=dict, exclude_if=lambda meanings: not meanings)
    """The meanings of the station's columns. Their missing codes and bounds apply before ET0 is computed."""

    def compute(self, grid: Grid, times: Times, raw: Mapping[str, Floats]) -> tuple[Et0, dict[str, Floats]]:
        """Return the daily ET0, and the model's inputs that come from the station, without impossible readings."""
        raw = {
            name: self.meanings[name].usable(cells) if name in self.meanings else cells for name, cells in raw.items()
        }
        days = derive_et0(self.weather, times, raw, grid, self.calibration, FAULTY_SHARE)
        if grid.step.is_dated:
            columns = self.weather.columns.items()
            weather = {name: np.where(np.isnan(days.weather[one]), np.nan, raw[name]) for one, name in columns}
        else:
            weather = {str(variable): values for variable, values in days.weather.items()}
        return days, weather | {self.column: days.et0}
