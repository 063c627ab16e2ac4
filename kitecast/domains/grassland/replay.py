"""A backtest of stocking a pasture by its past forecasts. NaN is a missing value."""

import numpy as np

from kitecast.domains.grassland.plan import MOST_STOCKING
from kitecast.errors import InputError
from kitecast.types import Floats, Record, Times


class Stocking(Record):
    overload_days: int
    mean_head: float
    """The mean number of animals. Fewer overload days mean little if they come from keeping fewer animals."""


class GrazingBacktest(Record):
    days: int
    by_forecast: Stocking
    fixed: Stocking


def replay(
    months: Times, actual: Floats, forecast: Floats, fixed_head: float | None = None, limit: float = MOST_STOCKING
) -> GrazingBacktest:
    """Count the overload days when stocking at each month's `forecast` capacity, and when stocking at `fixed_head`.

    A day is overloaded if the stock exceeds `limit` times the `actual` capacity. By default, `fixed_head` is the mean
    stock of the first policy, so that both feed as many animals.
    """
    known = ~np.isnan(actual + forecast)
    if not known.any():
        raise InputError("nothing_to_replay", "No month has both an observed value and a forecast.")
    starts, actual, forecast = months[known].astype("M8[M]"), actual[known], forecast[known]
    days = ((starts + 1).astype("M8[D]") - starts.astype("M8[D]")).astype(int)

    def outcome(head: Floats) -> Stocking:
        return Stocking(overload_days=days[head > limit * actual].sum(), mean_head=np.average(head, weights=days))

    by_forecast = outcome(forecast)
    fixed = outcome(np.full(len(days), by_forecast.mean_head if fixed_head is None else fixed_head))
    return GrazingBacktest(days=days.sum(), by_forecast=by_forecast, fixed=fixed)
