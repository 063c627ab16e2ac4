"""The usual value for the time of year."""

import numpy as np

from kitecast.series.grid import day_of_year
from kitecast.types import Floats, Times

DAYS, NEAR_DAYS = 366, 15


def climatology(times: Times, values: Floats, at: Times) -> Floats:
    """The mean of `values` within 15 days of each date of `at`, in any year. NaN where there are none."""
    seen = ~np.isnan(values)
    day = day_of_year(times[seen])
    near = (np.arange(DAYS) - np.arange(DAYS)[:, None] + NEAR_DAYS) % DAYS <= 2 * NEAR_DAYS
    total, count = near @ np.bincount(day, values[seen], DAYS), near @ np.bincount(day, minlength=DAYS)
    return np.asarray(total / np.where(count > 0, count, np.nan))[day_of_year(at)]
