"""Training batches: windows cut from generated series, with short histories, late readings and forecast error."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kitecast.models.pretrained.limits import CONTEXT_DAYS, LONGEST_DAILY_SPAN_DAYS, LONGEST_SPAN_DAYS
from kitecast.pretraining.series import Series, generate
from kitecast.series.grid import DAY_S
from kitecast.types import Floats, Ints, Mask

STEP_SHARES = {300: 0.01, 900: 0.11, 1800: 0.13, 3600: 0.63, 7200: 0.015, 14400: 0.01, 43200: 0.005, DAY_S: 0.09}
COVARIATE_COUNT_SHARES = (0.22, 0.33, 0.17, 0.14, 0.04, 0.06, 0.02, 0.01, 0.01)
LEADS = 24
SERIES_AT_ONCE, WINDOWS_PER_SERIES, ORIGIN_DAYS = 256, 5, 28


class Batch(NamedTuple):
    """The network's inputs, and what it should have forecast."""

    step_s: int
    target: Floats
    covariates: Floats
    calendar: Floats
    leads: Ints
    actual: Floats
    """[window, lead], with NaN in gaps."""
    scale: Floats
    """[window], the series' typical naive error, by which its loss is divided."""


def batches(rng: np.random.Generator, size: int) -> Iterator[Batch]:
    """Yield batches for ever. Each has one step, one number of covariates and one set of leads."""
    streams = {step_s: _batches_at(rng, size, step_s) for step_s in STEP_SHARES}
    while True:
        yield next(streams[rng.choice(list(STEP_SHARES), p=list(STEP_SHARES.values()))])


def _batches_at(rng: np.random.Generator, size: int, step_s: int) -> Iterator[Batch]:
    per_day = DAY_S // step_s
    longest_days = LONGEST_DAILY_SPAN_DAYS if per_day == 1 else LONGEST_SPAN_DAYS
    while True:
        series = generate(rng, SERIES_AT_ONCE, CONTEXT_DAYS + ORIGIN_DAYS + longest_days + 1, per_day)
        scale = _naive_error(series.target, per_day)
        for _ in range(max(1, SERIES_AT_ONCE * WINDOWS_PER_SERIES // size)):
            span_days = (
                rng.choice([7, longest_days]) if per_day == 1 else rng.choice([2, 8, longest_days], p=[0.7, 0.24, 0.06])
            )
            rows = rng.integers(SERIES_AT_ONCE, size=size)
            yield _cut(rng, series, rows, scale[rows], step_s, int(span_days) * per_day)


def _cut(rng: np.random.Generator, series: Series, rows: Ints, scale: Floats, step_s: int, span: int) -> Batch:
    per_day, size = DAY_S // step_s, len(rows)
    lookback = CONTEXT_DAYS * per_day
    starts = rng.integers(ORIGIN_DAYS, size=size) * per_day + rng.integers(per_day, size=size) * (
        rng.random(size) < 0.8
    )
    count = rng.choice(len(COVARIATE_COUNT_SHARES), p=COVARIATE_COUNT_SHARES)
    target = sliding_window_view(series.target, lookback + span, 1)[rows, starts]
    covariates = sliding_window_view(series.covariates[:, :count], lookback + span, 2)[rows, :, starts]
    leads = (span * ((np.arange(LEADS) + rng.random(LEADS)) / LEADS) ** 1.4).astype(np.int64)
    if per_day == 1:
        leads = np.unique(leads)

    history, position = target[:, :lookback], np.arange(lookback)
    kept_days = np.where(rng.random(size) < 0.35, 2 * (CONTEXT_DAYS / 2) ** rng.random(size) ** 0.7, CONTEXT_DAYS)
    late_days = (rng.random(size) < 0.12) * 0.02 * 200 ** rng.random(size)
    too_old = position < lookback - ((kept_days + late_days) * per_day)[:, None]
    history[too_old | (position >= lookback - np.round(late_days * per_day)[:, None])] = np.nan
    _degrade(rng, covariates, series.forecast_error[rows], too_old, per_day)
    calendar = _calendar_by_step(series.calendar[rows], starts, lookback + span, per_day)
    return Batch(step_s, history, covariates, calendar, leads, target[:, lookback + leads], scale)


def _degrade(rng: np.random.Generator, covariates: Floats, error_size: Floats, too_old: Mask, per_day: int) -> None:
    """Give some covariates forecast error after the origin, and give others gaps."""
    (size, count, length), lookback = covariates.shape, too_old.shape[1]
    days = np.arange(length - lookback, dtype=np.float32) / per_day
    phases = rng.uniform(0, 2 * np.pi, (2, size, count, 1)).astype(np.float32)
    error = np.sin(2.1 * days + phases[0]) + 0.6 * np.sin(6.0 * days + phases[1]) + 0.5 * np.sin(phases[0] + phases[1])
    error *= error_size * np.minimum(0.8 + days / 5, 2)
    # Some forecasts start from the last measurement, so that their errors build up over the first hours.
    error *= np.where((rng.random((size, 1, 1)) < 0.4) & (error_size < 0.3), 1 - np.exp(-4 * days), 1)
    ahead = covariates[..., lookback:]
    # The worst come from another place or have wrong time stamps.
    for row in np.flatnonzero((error_size[:, 0, 0] > 0.4) & (rng.random(size) < 0.5)):
        ahead[row] = np.roll(covariates[row], rng.integers(-per_day // 5, per_day // 5 + 1), 1)[:, lookback:]
    # A forecast of sunshine at night, or of rain in a dry spell, has no error.
    ahead += error * np.minimum(ahead - covariates.min(2, keepdims=True, initial=0), 1)

    covariates[..., :lookback] = np.where(too_old[:, None], np.nan, covariates[..., :lookback])
    for row, column in np.argwhere(rng.random((size, count)) < 0.08):
        start = rng.choice([0, lookback, int(rng.integers(length))])
        covariates[row, column, start : start + int(length * 300 ** -rng.random() * 2)] = np.nan


def _calendar_by_step(by_day: Floats, starts: Ints, length: int, per_day: int) -> Floats:
    """Return [window, COLUMNS, step] from [window, day, COLUMNS]."""
    days = starts[:, None] // per_day + np.arange(-(-length // per_day) + 1)
    rows = np.arange(len(starts))
    whole_days = by_day[rows[:, None], days].transpose(0, 2, 1).repeat(per_day, 2)
    whole_days[:, 0] = np.arange(whole_days.shape[2]) % per_day / per_day
    return sliding_window_view(whole_days, length, 2)[rows, :, starts % per_day]


def _naive_error(target: Floats, per_day: int) -> Floats:
    """Return the mean error of repeating the day before or the week before, whichever is lower."""
    errors = [np.nanmean(np.abs(target[:, lag:] - target[:, :-lag]), 1) for lag in (per_day, 7 * per_day)]
    return np.asarray(np.minimum(*errors) + 0.02 * np.nanstd(target, 1) + 1e-3)
