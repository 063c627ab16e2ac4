"""A dataset's weather as the record of a station. Its ET0 is derived when it is read, so it is never out of date."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kitecast.domains.et0.calibration import Calibration
from kitecast.domains.et0.derive import Et0, derive_et0
from kitecast.domains.et0.weather import Source, Variable, WeatherMap
from kitecast.series.grid import Grid
from kitecast.types import Floats, Times

FAULTY_SHARE = 0.01
"""Up to this share of a column, impossible readings are a sensor's faults. More are a wrong unit."""


@dataclass(frozen=True, eq=False)
class StationRecord:
    weather_map: WeatherMap
    grid: Grid
    times: Times
    table: Mapping[str, Floats]
    column: str = "et0"
    """The name of the derived column."""

    @cached_property
    def days(self) -> Et0:
        """With every impossible reading as missing. A column in the wrong unit is refused before it is stored."""
        return derive_et0(self.weather_map, self.times, self.table, self.grid, faulty_share=1)

    @property
    def daily_columns(self) -> dict[Variable, str]:
        """Daily weather keeps the user's columns. A logger's days have one for each variable, in default units."""
        return self.weather_map.columns if self.grid.step.is_dated else {name: name for name in self.days.weather}

    def calibration(self, before: np.datetime64) -> Calibration:
        return self.days.evidence.until(int(np.searchsorted(self.days.times, before)))

    def et0_from(self, columns: Collection[str], grid: Grid, calibrated_before: np.datetime64) -> Floats | None:
        """For each of `days`, what the equation gives with no other `daily_columns`. None without tmax and tmin."""
        weather = {name: self.days.weather[name] for name, column in self.daily_columns.items() if column in columns}
        if not weather.keys() >= {"tmax", "tmin"}:
            return None
        weather_map = WeatherMap(station=self.weather_map.station, variables=dict.fromkeys(weather, Source()))
        table = {str(name): values for name, values in weather.items()}
        return derive_et0(weather_map, self.days.times, table, grid, self.calibration(calibrated_before)).et0
