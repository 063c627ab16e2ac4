"""Keeping bad readings out of a refresh. Nobody looks at the rows that it learns, so it is stricter than a job."""

from collections import Counter

import numpy as np

from kitecast.inference.contract import ColumnRange, Contract
from kitecast.inference.profiles import level_of
from kitecast.inference.scale import Sample, judge, usual_range
from kitecast.series.columns.meaning import ColumnMeaning
from kitecast.series.columns.missing_codes import USUAL, has_code
from kitecast.series.grid import calendar_month
from kitecast.series.panel import Panel
from kitecast.types import Floats, Ints, Mask

FAR_ABOVE, FAR_BELOW = 5, 20
"""A reading is not learned if it is this many times above the largest so far, or below the smallest."""


def blank_suspect_readings(contract: Contract, panel: Panel, start: int) -> Counter[str]:
    """From row `start` on, make error codes, meter faults and readings in another unit missing, in place.

    Return how many readings of each column that was.
    """
    blanked: Counter[str] = Counter()
    months = calendar_month(panel.times[start:])
    for table, profile in zip(panel.values, contract.profiles, strict=True):
        for position, name in enumerate(panel.columns):
            values = table[start:, position]
            is_bad = np.zeros(len(values), bool)
            if trained := profile.ranges.get(name):
                is_bad = _far_or_coded(values, trained)
                day = contract.grid.step.per_day
                is_bad |= _in_another_unit(
                    np.where(is_bad, np.nan, values), months, day, contract.meaning(name), trained
                )
            if not position:
                is_bad |= profile.faults.faults(table[:, 0].astype(np.float32))[start:]
            if count := int((is_bad & ~np.isnan(values)).sum()):
                values[is_bad] = np.nan
                blanked[name] += count
    return blanked


def _far_or_coded(values: Floats, trained: ColumnRange) -> Mask:
    """Mark readings far outside the range of training, and those outside it that are codes or repeat exactly."""
    (low, high), size = usual_range(trained), max(-trained.low, trained.high)
    is_far = np.abs(values) > (FAR_ABOVE * size or np.inf)
    if trained.low > 0 and not trained.monthly:  # Zero is an arbitrary point on a temperature scale.
        is_far |= np.abs(values) < trained.low / FAR_BELOW
    same = values[1:] == values[:-1]
    repeats = np.append(same, False) | np.insert(same, 0, False)
    # Weather is often repeated on each row of a day, so only a repeat beyond twice the range is taken for a code.
    is_beyond = (values < 2 * low - high) | (values > 2 * high - low)
    return np.asarray(is_far | (is_beyond & repeats) | (((values < low) | (values > high)) & has_code(values, USUAL)))


def _in_another_unit(values: Floats, months: Ints, day: int, meaning: ColumnMeaning, trained: ColumnRange) -> Mask:
    """Mark each day that /predict would refuse for its scale."""
    is_bad, (low, high) = np.zeros(len(values), bool), usual_range(trained)
    for first in np.unique(np.flatnonzero((values < low) | (values > high)) // day) * day:
        own = values[first : first + day].astype(np.float32)
        sample = Sample(float(np.nanmin(own)), float(np.nanmax(own)), level_of(own, day)[0], is_reliable=False)
        verdict = judge(meaning, sample, trained, (int(months[first]),))
        is_bad[first : first + day] = bool(verdict and verdict.is_other_unit)
    return is_bad
