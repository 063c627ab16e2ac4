"""Calibration of a station's coefficients on days with working sensors, to estimate the readings of a dead sensor."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kitecast.domains.et0.equations import Air, Sun, dew_point, hargreaves, radiation_index
from kitecast.series.grid import calendar_month
from kitecast.types import Floats, Ints, Times

Coefficient = Literal["wind_2m", "dew_point_depression", "krs", "hargreaves"]
Calibration = dict[Coefficient, tuple[float | None, ...]]
"""Each coefficient's values from January to December, with None where the station has too few days."""

FEWEST_DAYS = 14
# Near the polar night both sides of a ratio vanish, and what is left is noise.
SMALLEST_MEAN_DIVISOR = 0.2


@dataclass(frozen=True)
class Calibrator:
    """Estimates the coefficients from a station's daily readings.

    Each coefficient is a ratio of two sums over the days of a calendar month and of its two neighbours.
    """

    month: Ints
    terms: dict[Coefficient, tuple[Floats, Floats]]

    @classmethod
    def gather(cls, days: Times, air: Air, sun: Sun, measured_et0: Floats) -> "Calibrator":
        ones = np.ones(len(days))
        terms: dict[Coefficient, tuple[Floats, Floats]] = {
            "wind_2m": (air.wind_2m, ones),
            "dew_point_depression": (air.tmin - dew_point(air.vapour_pressure), ones),
            "krs": (air.radiation, radiation_index(air, sun)),
            "hargreaves": (measured_et0, hargreaves(air, sun)),
        }
        return cls(calendar_month(days), terms)

    def expanding(self) -> dict[Coefficient, Floats]:
        """Return each day's coefficients, estimated from that day and the days before it."""
        return {name: self._running(name)[self.month, np.arange(len(self.month))] for name in self.terms}

    def until(self, stop: int) -> Calibration:
        """Return the calibration that the first `stop` days give. `stop` must be at least 1."""
        return {
            name: tuple(None if np.isnan(value) else value for value in self._running(name)[:, stop - 1].tolist())
            for name in self.terms
        }

    def _running(self, name: Coefficient) -> Floats:
        """Return a coefficient's running estimate for each calendar month, as [month, day]."""
        dividend, divisor = self.terms[name]
        in_season = (self.month - np.arange(12)[:, None] + 1) % 12 <= 2
        used = in_season & ~np.isnan(dividend + divisor)
        count, above, below = (np.where(used, term, 0).cumsum(axis=1) for term in (1, dividend, divisor))
        trusted = (count >= FEWEST_DAYS) & (below >= SMALLEST_MEAN_DIVISOR * count)
        return np.asarray(above / np.where(trusted, below, np.nan))


def look_up(calibration: Calibration, days: Times) -> dict[Coefficient, Floats]:
    month = calendar_month(days)
    return {name: np.array(by_month, float)[month] for name, by_month in calibration.items()}
