"""Widening or narrowing each central interval until it covers the share of actuals that it states."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from kitecast.postprocess.forecasts import HOURS, Forecasts
from kitecast.types import Floats, Ints

MOST_BANDS = 6
TRUSTED_POINTS = 150
"""With this many points, a band of leads trusts its own errors as much as those of all leads together."""
TRUSTED_FORECASTS = 10
"""With this many independent forecasts, an hour of the day trusts its own errors as much as those of all hours."""
HOUR_REACH = 3
"""The errors of nearby hours count for an hour too, fading to nothing at this distance."""
WIDEST = 50


class Calibration(NamedTuple):
    """Each quantile's distance from the median is multiplied by the factors of its lead and of its hour."""

    by_lead: Floats
    """[lead, level]"""
    by_hour: Floats
    """[hour, level]"""

    @classmethod
    def none(cls, span: int, levels: int) -> Self:
        return cls(np.ones((span, levels), np.float32), np.ones((HOURS, levels), np.float32))


def calibrate(
    forecasts: Forecasts,
    levels: Sequence[float],
    prior: Calibration,
    prior_forecasts: float = 0,
    sample_weight: Floats | None = None,
) -> Calibration:
    """Return the factors with which these forecasts would have covered what they state.

    The two ends of an interval share a factor. Fitted apart, they would copy the bias of one past season. `prior`
    counts as `prior_forecasts` independent forecasts. `sample_weight`, from 0 to 1, has one weight for each window.
    """
    span, pairs = len(prior.by_lead), len(levels) // 2
    # An interval of no width is a bound's doing, such as a solar plant's night, and no factor can change it.
    is_used = ~np.isnan(forecasts.actual) & (np.ptp(forecasts.quantiles, axis=-1) > 0)
    if not is_used.any():
        return prior
    windows = np.nonzero(is_used)[0]
    weight = np.ones(len(windows)) if sample_weight is None else sample_weight[windows]
    independent = independent_forecasts(forecasts.origin[windows], weight, span)
    coverage = np.array([levels[-1 - low] - levels[low] for low in range(pairs)])

    residual, leads = (forecasts.actual - forecasts.median)[is_used][:, None], forecasts.leads[is_used]
    reach = (forecasts.quantiles - forecasts.median[..., None])[is_used]
    with np.errstate(all="ignore"):
        needed = np.abs(residual / np.where(residual < 0, reach[:, :pairs], reach[:, :pairs:-1]))
    needed = np.nan_to_num(needed).clip(0, WIDEST)
    by_lead = _by_lead(needed, coverage, weight, leads, span)
    by_hour = _by_hour(needed / by_lead[leads].clip(1e-6), coverage, weight, forecasts.hour[is_used], independent)

    trust = independent / (independent + prior_forecasts)
    found = (np.hstack([one, np.ones((len(one), 1)), one[:, ::-1]]) for one in (by_lead, by_hour))
    return Calibration(
        *(np.asarray(old + trust * (new - old), np.float32) for old, new in zip(prior, found, strict=True))
    )


def independent_forecasts(times: Ints, weight: Floats, period: int) -> float:
    """Count the periods in which these points lie, each with the mean weight of its points."""
    periods = np.unique(times // period, return_inverse=True)[1]
    return float((np.bincount(periods, weight) / np.bincount(periods)).sum())


def lead_bands(leads: Ints, span: int) -> Ints:
    """Return the band of each lead, counted from 0. Errors grow fastest at first, so early bands are narrow."""
    first = int(leads.min())
    edges = first - 1 + np.unique(np.geomspace(1, span - first + 1, MOST_BANDS + 1).round())
    return np.unique(np.digitize(leads, edges), return_inverse=True)[1]


def nearness_to_hours(hours: Ints) -> Floats:
    """Return [hour, point]: how much each point counts for each hour of the day."""
    distance = np.abs((np.arange(HOURS)[:, None] - np.arange(HOURS) + HOURS // 2) % HOURS - HOURS // 2)
    return np.asarray((1 - distance / HOUR_REACH).clip(min=0)[:, hours])


def _by_lead(needed: Floats, coverage: Floats, weight: Floats, leads: Ints, span: int) -> Floats:
    bands = lead_bands(leads, span)
    in_band = (bands == np.arange(bands.max() + 1)[:, None]) * weight
    pooled, *own = _weighted_quantiles(needed, coverage, np.vstack([weight, in_band]))
    trust = (in_band.sum(axis=1) / (in_band.sum(axis=1) + TRUSTED_POINTS))[:, None]
    centres, factors = np.bincount(bands, leads) / np.bincount(bands), pooled + trust * (own - pooled)
    return np.transpose([np.interp(np.arange(span), centres, one) for one in factors.T])


def _by_hour(needed: Floats, coverage: Floats, weight: Floats, hours: Ints, independent: float) -> Floats:
    near = nearness_to_hours(hours) * weight
    pooled, *own = _weighted_quantiles(needed, coverage, np.vstack([weight, near]))
    forecasts = independent * near.sum(axis=1, keepdims=True) / near.sum(axis=1).max()
    return np.asarray(1 + forecasts / (forecasts + TRUSTED_FORECASTS) * (own - pooled) / pooled.clip(1e-6))


def _weighted_quantiles(values: Floats, levels: Floats, weights: Floats) -> Floats:
    """Return [weighting, column]: each column's quantile at its own level, under each row of `weights`."""
    found = np.empty((len(weights), len(levels)))
    for column, level in enumerate(levels):
        order = values[:, column].argsort()
        below = weights[:, order].cumsum(axis=1)
        found[:, column] = values[order[(below >= level * below[:, -1:]).argmax(axis=1)], column]
    return found
