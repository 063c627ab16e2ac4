"""What each series looked like in training, kept in the contract to check requests against."""

import math
from collections.abc import Sequence

import numpy as np

from kitecast.inference.contract import ColumnRange, SeriesProfile
from kitecast.inference.units import is_temperature
from kitecast.series.faults import FaultLimits
from kitecast.series.grid import calendar_month
from kitecast.series.panel import Panel
from kitecast.types import Floats, Ints

STRAY_SHARE = 0.01
ZERO_AND_INFINITY = np.array([0, np.inf], np.float32)


def learn_profiles(panel: Panel, lookback: int, faults: Sequence[FaultLimits]) -> tuple[SeriesProfile, ...]:
    """One per series. The panel's first column is the target, and `faults` has its limits in each series."""
    months = calendar_month(panel.times)
    profiles = []
    for table, limits in zip(panel.values, faults, strict=True):
        columns = table.T.astype(np.float32, order="C")
        columns[0, limits.faults(columns[0])] = np.nan
        ranges = {
            name: _learn_range(name, values, months, lookback)
            for name, values in zip(panel.columns, columns, strict=True)
            if name not in panel.categories and not np.isnan(values).all()
        }
        profiles.append(SeriesProfile(ranges=ranges, faults=limits))
    return tuple(profiles)


def level_of(values: Floats, lookback: int) -> tuple[float, bool]:
    """The median size of the readings that are not zero (NaN without any), and whether it rests on enough of them to
    be compared with the levels of other lookbacks.

    A change of unit multiplies this level, while a flood, a dry spell or a few wrong readings hardly move it.
    """
    sizes = np.abs(values)
    sizes.sort()  # Zeros come first, and nulls last.
    start, stop = sizes.searchsorted(ZERO_AND_INFINITY, "right").tolist()
    return float(sizes[(start + stop) // 2]) if stop > start else math.nan, stop - start >= max(lookback / 4, 5)


def _learn_range(name: str, values: Floats, months: Ints, lookback: int) -> ColumnRange:
    values = np.where(_strays(values), np.nan, values)
    seen = ~np.isnan(values)
    low, high = values[seen].min(), values[seen].max()
    windows = np.pad(values, (-len(values) % lookback, 0), constant_values=np.nan).reshape(-1, lookback)
    telling = [level for level, is_telling in (level_of(window, lookback) for window in windows) if is_telling]
    quiet, busy = (min(telling), max(telling)) if telling else (max(low, 0), max(-low, high))
    per_month = np.bincount(months[seen], minlength=12)
    known = per_month > per_month.max() / 5
    monthly: tuple[float | None, ...] = ()
    if is_temperature(name):
        monthly = tuple(_short(np.median(values[seen & (months == m)])) if known[m] else None for m in range(12))
    return ColumnRange(
        low=_short(low),
        high=_short(high),
        quiet=_short(quiet),
        busy=_short(busy),
        full_year=bool(known.all()),
        monthly=monthly,
    )


def _strays(values: Floats) -> np.ndarray:
    """The few readings that lie far outside the bulk. Zeros are left out of the bulk, or all rain would be stray."""
    bulk = values[np.abs(values) > 0]
    if not bulk.size:
        return np.zeros(values.shape, bool)
    bulk.sort()
    cut = min(int(np.ceil(STRAY_SHARE * len(bulk))), len(bulk) // 10)
    low, high = float(bulk[cut]), float(bulk[-1 - cut])
    reach = (high - low) / 2
    # Rain and floods have long tails of true readings.
    long_tail = low >= 0 and high > 4 * bulk[len(bulk) // 2]
    rests_at_zero = (values == 0).sum() > cut
    return np.asarray(
        ((values < low - reach) | (values > high + (4 if long_tail else 1) * reach)) & ~((values == 0) & rests_at_zero)
    )


def _short(value: float | np.floating) -> float:
    """The shortest decimal that is the same float32."""
    return float(str(np.float32(value)))
