"""The calendar of each generated series: the one that its site follows, and the one that the network is told."""

from functools import cache
from typing import NamedTuple

import numpy as np

from kitecast.pretraining.sampler import Sampler
from kitecast.series.calendar import COLUMNS, Calendar
from kitecast.series.grid import DAY_S, Grid, Step
from kitecast.types import Floats

COUNTRIES = ("US", "GB", "DE", "FR", "NL", "ES", "AU-VIC", "BR", "JP", "CN", "IN", "ZA", "IL", "SE")
FIRST_DAY, DAYS = np.datetime64("2014-01-01"), 3650


class Calendars(NamedTuple):
    """Both tables are [series, day, COLUMNS]."""

    followed: Floats
    told: Floats

    def column(self, name: str) -> Floats:
        """Return [series, day, 1] from the calendar that the site follows."""
        return self.followed[..., COLUMNS.index(name), None]


def draw_calendars(sampler: Sampler) -> Calendars:
    """Return a stretch of some country's calendar for each series. Many are told without their holidays."""
    country = sampler.rng.integers(1, len(COUNTRIES) + 1, (sampler.count, 1))
    days = sampler.rng.integers(DAYS - sampler.days, size=(sampler.count, 1)) + np.arange(sampler.days)
    return Calendars(_tables()[country, days], _tables()[country * sampler.chance(0.7)[:, 0], days])


@cache
def _tables() -> Floats:
    """Return [country, day, COLUMNS]. The first calendar has weekends only."""
    grid = Grid(Step(DAY_S))
    days = grid.times(FIRST_DAY, DAYS)
    return np.stack([Calendar(holidays=country).values(grid, days) for country in (None, *COUNTRIES)])
