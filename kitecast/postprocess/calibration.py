"""Widening or narrowing each central interval, lead by lead, until it covers the share of actuals that it states."""

from collections.abc import Sequence

import numpy as np

from kitecast.postprocess.forecasts import Forecasts
from kitecast.types import Floats

MOST_BANDS = 6
TRUSTED_POINTS = 150
"""With this many points, a band of leads trusts its own errors as much as those of all leads together."""
WIDEST = 50


def calibrate(forecasts: Forecasts, levels: Sequence[float], span: int, prior_forecasts: float = 0) -> Floats:
    """Return [lead, level]: the factor by which to multiply each quantile's distance from the median.

    The two ends of an interval share a factor. Fitted apart, they would copy the bias of one past season.
    `prior_forecasts` says how far the intervals can be trusted as they are, as a number of independent forecasts.
    """
    seen = ~np.isnan(forecasts.actual)
    residual, leads = (forecasts.actual - forecasts.median)[seen], forecasts.leads[seen]
    reach = (forecasts.quantiles - forecasts.median[..., None])[seen]
    first = int(leads.min())
    # Errors grow fastest at first, so early bands are narrow.
    edges = first - 1 + np.unique(np.geomspace(1, span - first + 1, MOST_BANDS + 1).round())
    bands = [band for band in (np.digitize(leads, edges) == index + 1 for index in range(len(edges))) if band.any()]
    factors = np.ones((span, len(levels)), np.float32)
    for low in range(len(levels) // 2):
        high = len(levels) - 1 - low
        with np.errstate(all="ignore"):
            needed = np.nan_to_num(np.abs(residual / np.where(residual < 0, reach[:, low], reach[:, high]))).clip(
                0, WIDEST
            )
        coverage = levels[high] - levels[low]
        pooled = np.quantile(needed, coverage)
        by_band = [
            np.average([pooled, np.quantile(needed[band], coverage)], weights=[TRUSTED_POINTS, band.sum()])
            for band in bands
        ]
        factors[:, low] = factors[:, high] = np.interp(np.arange(span), [leads[band].mean() for band in bands], by_band)
    independent = len(np.unique(forecasts.origin // span))
    return factors + (1 - factors) * np.float32(prior_forecasts / (prior_forecasts + independent))
