"""What a real series cannot do. A flood, a cloudburst and a heat wave all pass."""

import re

import numpy as np

from kitecast.series.faults import FEWEST_READINGS
from kitecast.series.readings import is_new
from kitecast.types import Floats, Mask

WATER = r"\brain|precip|prcp|prectot|snow|discharge|runoff|streamflow|降[水雨]|雨量|流量"
RANGES = {
    r"humid|\brh(\b|2m|max|min)|湿度": (0, 105),
    rf"{WATER}|wind ?speed|sunshine|风速": (0, np.inf),
    r"\b(ndvi|evi)\b": (-1, 1),
}
"""By the words in a column's name."""
TEMPERATURE = r"\btemp|\bt ?(max|min|mean|avg|dew|2m)\b|气温|温度"
LEAST_TEMPERATURE_REACH = 25
DEMAND = r"load|demand|consumption|负荷"
RARE = 0.02
"""A range that more of the readings than this lie outside belongs to another unit or quantity."""
WINDOW = 24
LEAST_JUMP, LEAST_SPIKY_JUMP = 0.85, 2
"""From one reading to the next, in powers of ten."""
MOST_CANDIDATES = 100
MOST_UNIT_JUMPS = 6
"""A series that changes scale more often than this is one that switches on and off."""


def impossible(words: str, values: Floats) -> Mask:
    seen = values[~np.isnan(values)]
    if not len(seen):
        return np.zeros(len(values), bool)
    low, high = next((bounds for pattern, bounds in RANGES.items() if re.search(pattern, words)), (-np.inf, np.inf))
    lowest, middle, highest = _quantiles(seen, RARE, 0.5, 1 - RARE)
    if re.search(TEMPERATURE, words) and len(seen) >= FEWEST_READINGS:
        # In whatever unit: no heat wave goes as far again beyond summer as summer is from winter.
        reach = max(highest - lowest, LEAST_TEMPERATURE_REACH)
        low, high = lowest - reach, highest + reach
    # Net load behind solar panels really goes negative, but by way of small values.
    if re.search(DEMAND, words) and middle > 0 and (seen < 0).sum() > ((seen > 0) & (seen < middle / 10)).sum():
        low = 0
    outside = (values < low) | (values > high)
    return np.asarray(outside & (outside.sum() <= max(2, RARE * len(seen)) and low <= middle <= high))


def is_spiky(words: str, values: Floats) -> bool:
    """Whether its peaks stand far above its usual level, as those of rain, rivers and sunshine do."""
    seen = values[~np.isnan(values)]
    if re.search(WATER, words) or not len(seen):
        return True
    low, middle, high = _quantiles(seen, 0.01, 0.5, 0.99)
    return high - middle > 3 * (middle - low) and high > 2.5 * abs(middle)


def _quantiles(seen: Floats, *levels: float) -> list[float]:
    """The nearest readings. On each of a thousand short series, `np.quantile` spends ten times as long on itself."""
    ranks = [round(level * (len(seen) - 1)) for level in levels]
    return list(np.partition(seen, ranks)[ranks].tolist())


def unit_jumps(words: str, values: Floats) -> Mask:
    """The first reading after each lasting change of scale."""
    where = np.flatnonzero((abs(values) > 0) & is_new(values))
    sizes, found = np.log10(abs(values[where])), np.zeros(len(values), bool)
    changes = abs(np.diff(sizes))
    if not (changes > LEAST_JUMP).any():
        return found
    spiky = bool(re.search(WATER, words) or (np.quantile(changes, 0.95) > 0.15 and is_spiky(words, values)))
    candidates = np.flatnonzero(changes > (LEAST_SPIKY_JUMP if spiky else LEAST_JUMP))
    for at in candidates[np.argsort(-changes[candidates])[:MOST_CANDIDATES]] + 1:
        found[where[at]] = len(sizes) > 3 and _changes_scale(sizes[:at][::-1], sizes[at:], spiky)
    return np.asarray(found & (found.sum() <= MOST_UNIT_JUMPS))


def _changes_scale(before: Floats, after: Floats, spiky: bool) -> bool:
    """Both sides are in powers of ten, and run away from the jump."""
    is_rise = after[0] > before[0]
    low, high = (before, after) if is_rise else (after, before)
    if spiky and is_rise:
        # A river may rise a thousandfold, but not to far beyond all that it ever carried.
        return len(before) > 1 and bool(high[:WINDOW].min() - low.max() > (1.5 if len(before) > 365 else 2.3))
    needed = 2.3 if min(len(low), len(high)) < WINDOW else 1.5 if spiky else 0.5
    if high[:WINDOW].min() - low[:WINDOW].max() <= needed:
        return False
    if len(low) >= WINDOW / 2 and len(np.unique(low[:WINDOW])) < 4:
        return False  # Switched off, and flickering.
    # One of the two scales must be new to the other side: cloud cover also lingers at 0.1%, but it has done so before.
    margins = high[:WINDOW].min() - np.quantile(low, 0.99), np.quantile(high, 0.01) - low[:WINDOW].max()
    return bool(max(margins) > 0.3)
