"""Measures of how good forecasts were. A missing actual is never scored."""

import math
from collections.abc import Sequence

import numpy as np

from kitecast.types import Floats, Record

# Dividing by an actual under this share of the mean one would let a few points decide the MAPE.
NEAR_ZERO = 0.01


class PointScores(Record):
    """The errors of a forecast of one number for each step. A measure that the data cannot give is null."""

    mae: float | None
    rmse: float | None
    bias: float | None
    """The mean of the forecast less the actual."""
    points: int
    """How many steps had an actual."""


class Scores(Record):
    """The errors of a forecast with quantiles. A measure that the data cannot give is null."""

    mae: float | None
    rmse: float | None
    mape: float | None
    """In percent. It is null if any actual is near zero."""
    wape: float | None
    """The MAE as a percentage of the mean size of the actuals."""
    r2: float | None
    bias: float | None
    """The mean of the forecast less the actual."""
    pinball: float | None
    """The mean quantile loss over all levels."""
    coverage: float | None
    """The share of the actuals that lay between the lowest and the highest quantile."""
    naive_mae: float | None
    skill: float | None
    """The share of the naive forecast's MAE that this forecast saves."""
    points: int
    """How many steps had an actual."""


def pinball(actual: Floats, quantiles: Floats, levels: Sequence[float] | Floats) -> float:
    """Return the mean quantile loss. With nothing to score or a broken forecast it is infinite, and so never wins."""
    seen = ~np.isnan(actual)
    residuals = actual[seen].astype(float)[:, None] - quantiles[seen]
    if not residuals.size or not np.isfinite(residuals).all():
        return math.inf
    return float((residuals * (np.asarray(levels) - (residuals < 0))).mean())


def point_scores(actual: Floats, forecast: Floats) -> PointScores:
    seen = ~np.isnan(actual)
    with np.errstate(all="ignore"):
        errors = forecast[seen].astype(float) - actual[seen]
        mae, rmse, bias = _mean(np.abs(errors)), np.sqrt(_mean(errors**2)), _mean(errors)
    return PointScores(mae=_finite(mae), rmse=_finite(rmse), bias=_finite(bias), points=len(errors))


def scores(
    actual: Floats, forecast: Floats, quantiles: Floats, levels: Sequence[float] | Floats, naive: Floats
) -> Scores:
    """Score a forecast in every measure. The last axis of `quantiles` has one value for each of `levels`."""
    seen = ~np.isnan(actual)
    actual, forecast, quantiles, naive = (part[seen].astype(float) for part in (actual, forecast, quantiles, naive))
    size, compared = np.abs(actual), ~np.isnan(naive)
    with np.errstate(all="ignore"):
        error = np.abs(forecast - actual)
        naive_mae = _mean(np.abs(naive - actual)[compared])
        covered = (quantiles.min(axis=-1) <= actual) & (actual <= quantiles.max(axis=-1))
        varies = (actual != actual[:1]).any()
        return Scores(
            **dict(point_scores(actual, forecast)),
            mape=_finite(100 * _mean(error / size)) if (size > NEAR_ZERO * _mean(size)).all() else None,
            wape=_finite(100 * _mean(error) / _mean(size)),
            r2=_finite(1 - _mean(error**2) / actual.var()) if varies else None,
            pinball=_finite(pinball(actual, quantiles, levels)),
            coverage=_finite(_mean(covered)) if len(levels) > 1 else None,
            naive_mae=_finite(naive_mae),
            skill=_finite(1 - _mean(error[compared]) / naive_mae),
        )


def _mean(values: np.ndarray) -> np.float64:
    return np.float64(values.mean() if values.size else np.nan)


def _finite(value: float | np.floating) -> float | None:
    return float(value) if np.isfinite(value) else None
