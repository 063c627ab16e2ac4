"""What each series looked like in training, kept in the contract to check requests against."""

import math
from collections.abc import Sequence

import numpy as np

from kitecast.inference.contract import ColumnRange, SeriesProfile
from kitecast.series.columns.meaning import ColumnMeaning
from kitecast.series.columns.quantities import could_be_air
from kitecast.series.faults import FaultLimits
from kitecast.series.grid import calendar_month
from kitecast.series.panel import Panel
from kitecast.types import Floats, Ints

OUTLIER_SHARE = 0.01
ZERO_AND_INFINITY = np.array([0, np.inf], np.float32)


def learn_profiles(panel: Panel, lookback: int, faults: Sequence[FaultLimits]) -> tuple[SeriesProfile, ...]:
    """Return the profile of each series. The panel's first column is the target, and `faults` has its limits."""
    months = calendar_month(panel.times)
    meanings, profiles = {name: panel.meaning(name) for name in panel.columns}, []
    for table, limits in zip(panel.values, faults, strict=True):
        columns = table.T.astype(np.float32, order="C")
        columns[0, limits.faults(columns[0])] = np.nan
        ranges = {
            name: _learn_range(meanings[name], values, months, lookback)
            for name, values in zip(panel.columns, columns, strict=True)
            if name not in panel.categories and not np.isnan(values).all()
        }
        profiles.append(SeriesProfile(ranges=ranges, faults=limits))
    return tuple(profiles)


def level_of(values: Floats, lookback: int) -> tuple[float, bool]:
    """Return the median absolute value of the nonzero readings, and whether there are enough of them to rely on it.

    The level is NaN if there are none.
    A change of unit multiplies this level, while a flood, a dry spell or a few wrong readings hardly move it.
    """
    sizes = np.abs(values)
    sizes.sort()  # Zeros come first, and nulls last.
    start, stop = sizes.searchsorted(ZERO_AND_INFINITY, "right").tolist()
    return sizes.item((start + stop) // 2) if stop > start else math.nan, stop - start >= max(lookback / 4, 5)


def _learn_range(meaning: ColumnMeaning, values: Floats, months: Ints, lookback: int) -> ColumnRange:
    values = np.where(_outliers(values), np.nan, values)
    seen = ~np.isnan(values)
    low, high = values[seen].min(), values[seen].max()
    windows = np.pad(values, (-len(values) % lookback, 0), constant_values=np.nan).reshape(-1, lookback)
    levels = [level for level, is_reliable in (level_of(window, lookback) for window in windows) if is_reliable]
    quiet, busy = (min(levels), max(levels)) if levels else (max(low, 0), max(-low, high))
    per_month = np.bincount(months[seen], minlength=12)
    known = per_month > per_month.max() / 5
    monthly: tuple[float | None, ...] = ()
    if meaning.quantity == "temperature" and _is_air(values[seen], meaning):
        monthly = tuple(_rounded(np.median(values[seen & (months == m)])) if known[m] else None for m in range(12))
    return ColumnRange(
        low=_rounded(low),
        high=_rounded(high),
        quiet=_rounded(quiet),
        busy=_rounded(busy),
        full_year=bool(known.all()),
        monthly=monthly,
    )


def _is_air(values: Floats, meaning: ColumnMeaning) -> bool:
    """Return whether the rules for weather apply to this temperature. They do not to a furnace's."""
    low, high = np.quantile(values, [0.1, 0.9])
    return could_be_air(low, high, meaning.declared_unit)


def _outliers(values: Floats) -> np.ndarray:
    """Mark the few readings far outside the bulk. The bulk leaves out zeros, or all rain would be an outlier."""
    bulk = values[np.abs(values) > 0]
    if not bulk.size:
        return np.zeros(values.shape, bool)
    bulk.sort()
    cut = min(int(np.ceil(OUTLIER_SHARE * len(bulk))), len(bulk) // 10)
    low, high = float(bulk[cut]), float(bulk[-1 - cut])
    reach = (high - low) / 2
    # Rain and floods have long tails of true readings.
    long_tail = low >= 0 and high > 4 * bulk[len(bulk) // 2]
    rests_at_zero = (values == 0).sum() > cut
    return np.asarray(
        ((values < low - reach) | (values > high + (4 if long_tail else 1) * reach)) & ~((values == 0) & rests_at_zero)
    )


def _rounded(value: float | np.floating) -> float:
    """Return the shortest decimal that is the same float32."""
    return float(str(np.float32(value)))
