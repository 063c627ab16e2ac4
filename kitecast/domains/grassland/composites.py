"""Conversion of satellite composites, whose dates drift through the months, to one value a month."""

import numpy as np

from kitecast.domains.tables import MONTHLY, are_month_starts, on_every_step
from kitecast.types import Floats, Times

# A day is covered if a composite is centred within this many days of it, or within its own period if that is longer.
SHORTEST_REACH_DAYS = 16
SHORTEST_MONTH_DAYS = 28


def monthly_means(starts: Times, values: Floats, period_days: int) -> tuple[Times, Floats]:
    """Return each month's mean of the line through the composites' centres. `starts` must be sorted.

    Only composites that have ended by the end of a month count towards it, so that no month's value holds data from the
    next. A month is NaN unless a composite ends in it and the composites cover half of it.
    """
    if period_days >= SHORTEST_MONTH_DAYS and are_month_starts(starts):
        # Calendar months differ in length. With a period of 31 days, February's composite would count towards March.
        means = on_every_step(values, MONTHLY.steps_between(starts[0], starts))
        return MONTHLY.times(starts[0], len(means)), means
    first_days = starts.astype("M8[D]")
    last_days = first_days + (period_days - 1)
    months = np.arange(first_days[0].astype("M8[M]"), last_days[-1].astype("M8[M]") + 1)
    known = ~np.isnan(values)
    values, ends = values[known], last_days[known].astype(int)
    centres = ends - (period_days - 1) / 2
    reach = max(period_days, SHORTEST_REACH_DAYS)
    means = np.full(len(months), np.nan)
    for row, month in enumerate(months):
        days = np.arange(month, month + 1, dtype="M8[D]").astype(int)
        usable = slice(np.searchsorted(centres, days[0] - 2 * reach), np.searchsorted(ends, days[-1], side="right"))
        covered = (np.abs(days[:, None] - centres[usable]) <= reach).any(axis=1)
        if covered.mean() >= 0.5 and ends[usable][-1] >= days[0]:
            means[row] = np.interp(days, centres[usable], values[usable]).mean()
    return months.astype("M8[s]"), means
