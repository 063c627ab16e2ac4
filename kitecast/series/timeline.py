"""Arithmetic on single times of a grid.

A single time is an integer of seconds since 1970, because numpy is many times slower than Python on one value.
"""

from functools import lru_cache

import numpy as np

from kitecast.errors import InputError
from kitecast.series.grid import DAY_S, EARLIEST, LATEST, YEARS, Grid
from kitecast.types import Times

EARLIEST_S, LATEST_S = int(EARLIEST.astype(int)), int(LATEST.astype(int))


def step_number(grid: Grid, time: int) -> tuple[int, int]:
    """Return the number of whole steps since 1970, and the phase, which is the seconds or months left over."""
    if grid.step.months:
        return divmod(month_of(time // DAY_S), grid.step.months)
    return divmod(time, grid.step.seconds)


def step_time(grid: Grid, number: int, phase: int) -> int:
    """Return the time with this step number and phase. This is the inverse of `step_number`."""
    if grid.step.months:
        return month_start(number * grid.step.months + phase)
    return number * grid.step.seconds + phase


def step_times(grid: Grid, time: int, count: int, skip: int = 0) -> Times:
    return grid.times(np.datetime64(time, "s"), count, skip)


def month_start(month: int) -> int:
    return int(np.datetime64(month, "M").astype("M8[s]").astype(int))


@lru_cache(maxsize=4096)
def month_of(day: int) -> int:
    """Return the month in which a day falls. Days and months are both counted from 1970."""
    return int(np.datetime64(day, "D").astype("M8[M]").astype(int))


def read_time(grid: Grid, stamp: object, where: str) -> int:
    (time,) = grid.parse_seconds([stamp])
    if not EARLIEST_S <= time < LATEST_S:
        raise InputError("bad_timestamp", f"{where} has {stamp!r:.60}. Send years from {YEARS[0]} to {YEARS[-1]}.")
    return time
