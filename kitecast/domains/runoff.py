"""The scores by which hydrologists judge a flow forecast. NaN is a missing value, and None an undefined score."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from kitecast.domains.holdout import Holdout
from kitecast.domains.tables import on_every_step
from kitecast.series.grid import DAY_S
from kitecast.types import Floats, Ints, Record, is_none

PEAK_QUANTILE = 0.9
PEAK_WINDOW = 3


class PeakScores(Record):
    count: int
    size_bias: float | None = None
    """The mean error of a peak's height, in %. It is negative if the forecasts are too low."""
    size_error: float | None = None
    """The mean absolute error of a peak's height, in %."""
    timing_bias: float | None = None
    """The mean error of a peak's time, in steps. It is positive if the forecasts are late."""
    timing_error: float | None = None
    """The mean absolute error of a peak's time, in steps."""


class FlowScores(Record):
    lead: int
    points: int
    nse: float | None
    kge: float | None
    persistence_nse: float | None
    skill: float | None
    """1 - MSE / the MSE of persistence, which repeats the last observation. Above 0, the forecast beats it."""
    peaks: PeakScores


class SeriesFlowScores(FlowScores):
    series: str | None = Field(None, exclude_if=is_none)
    """The series that was scored. Only a model of many series has this field."""


class RunoffReport(Record):
    peak_window: int
    """How many steps before and after an observed peak its forecast is looked for."""
    by_lead: list[SeriesFlowScores]


def runoff_report(holdout: Holdout) -> RunoffReport:
    panel, by_lead = holdout.panel, []
    window = max(PEAK_WINDOW, round(DAY_S / panel.grid.step.mean_seconds))
    for series in np.unique(holdout.series).tolist():
        own, name = holdout.series == series, panel.series[series] if panel.series else None
        parts = (holdout.actual, holdout.forecast, holdout.last_reading)
        actual, forecast, last = (part[own] for part in parts)
        found = score_holdout(actual, forecast, last, holdout.origins[own], window)
        for lead, scores in zip(holdout.leads.tolist(), found, strict=True):
            by_lead.append(SeriesFlowScores(**dict(scores) | {"lead": lead, "series": name}))
    return RunoffReport(peak_window=window, by_lead=by_lead)


def nse(actual: Floats, forecast: Floats) -> float | None:
    """Return the Nash-Sutcliffe efficiency, which is 1 for a perfect forecast and 0 for the mean flow."""
    actual, forecast = _paired(actual, forecast)
    return skill(actual, forecast, np.full_like(actual, actual.mean())) if _varies(actual) else None


def kge(actual: Floats, forecast: Floats) -> float | None:
    """Return the Kling-Gupta efficiency (2009): 1 minus the distance from perfect correlation, spread and volume."""
    actual, forecast = _paired(actual, forecast)
    if not _varies(actual):
        return None
    with np.errstate(all="ignore"):
        correlation = np.corrcoef(actual, forecast)[0, 1] if _varies(forecast) else 0
        parts = np.array([correlation, forecast.std() / actual.std(), forecast.mean() / actual.mean()])
        return _finite(1 - np.linalg.norm(parts - 1))


def skill(actual: Floats, forecast: Floats, baseline: Floats) -> float | None:
    """Return the share of the baseline's squared error that the forecast removes."""
    actual, forecast, baseline = _paired(actual, forecast, baseline)
    with np.errstate(all="ignore"):
        return _finite(1 - np.sum((forecast - actual) ** 2) / np.sum((baseline - actual) ** 2))


def peak_scores(actual: Floats, forecast: Floats, window: int = PEAK_WINDOW) -> PeakScores:
    """Score the height and timing of the peaks in series of consecutive steps.

    A peak is in the top tenth of flows, and is the highest within `window` steps either way. It is matched with the
    forecast's highest value in the same span. Spans with a missing value are left out.
    """
    if len(actual) <= 2 * window or np.isnan(actual).all():
        return PeakScores(count=0)
    observed, predicted = (sliding_window_view(series, 2 * window + 1) for series in (actual, forecast))
    # Only a step that rises can be a peak. Without that, every span of a mostly dry river would be copied.
    high = (observed[:, window] >= np.nanquantile(actual, PEAK_QUANTILE)) & (
        observed[:, window] > observed[:, window - 1]
    )
    observed, predicted = observed[high], predicted[high]
    peaks = (
        (observed.argmax(axis=1) == window) & (observed[:, window] > 0) & ~np.isnan(observed + predicted).any(axis=1)
    )
    if not peaks.any():
        return PeakScores(count=0)
    observed, predicted = observed[peaks], predicted[peaks]
    with np.errstate(all="ignore"):
        size = 100 * (predicted.max(axis=1) / observed[:, window] - 1)
    # A flat forecast has no peak, so it has no timing.
    timing = (predicted.argmax(axis=1) - window)[np.ptp(predicted, axis=1) > 0]
    return PeakScores(
        count=len(observed),
        size_bias=_finite(size.mean()),
        size_error=_finite(np.abs(size).mean()),
        timing_bias=timing.mean() if timing.size else None,
        timing_error=np.abs(timing).mean() if timing.size else None,
    )


def score_lead(lead: int, actual: Floats, forecast: Floats, persisted: Floats, window: int = PEAK_WINDOW) -> FlowScores:
    """Score the forecasts of one lead. All series are on consecutive steps, with each value at the time it is for."""
    return FlowScores(
        lead=lead,
        points=len(_paired(actual, forecast)[0]),
        nse=nse(actual, forecast),
        kge=kge(actual, forecast),
        persistence_nse=nse(actual, np.where(np.isnan(forecast), np.nan, persisted)),
        skill=skill(actual, forecast, persisted),
        peaks=peak_scores(actual, forecast, window),
    )


def score_holdout(
    actual: Floats, forecast: Floats, last_observed: Floats, origins: Ints | None = None, window: int = PEAK_WINDOW
) -> list[FlowScores]:
    """Score each lead of a holdout, where `actual` and `forecast` are [origin, lead].

    `last_observed` is the latest reading known at each origin. `origins` gives the origins' positions in the series if
    they are not consecutive. Peaks are found only in runs of consecutive origins.
    """
    origins = np.arange(len(actual)) if origins is None else origins
    persisted = on_every_step(last_observed, origins)
    return [
        score_lead(lead, on_every_step(observed, origins), on_every_step(predicted, origins), persisted, window)
        for lead, (observed, predicted) in enumerate(zip(actual.T, forecast.T, strict=True), start=1)
    ]


def persistence(actual: Floats, lead: int) -> Floats:
    """Return, for each step, the latest reading that is at least `lead` steps before it."""
    earlier = np.concatenate([np.full(lead, np.nan), actual])[: len(actual)]
    return earlier[np.maximum.accumulate(np.where(np.isnan(earlier), 0, np.arange(len(actual))))]


def _paired(*series: Floats) -> list[Floats]:
    known = ~np.isnan(series).any(axis=0)
    return [values[known].astype(float) for values in series]


def _varies(values: Floats) -> bool:
    return bool((values != values[:1]).any())


def _finite(value: float | np.floating) -> float | None:
    return float(value) if np.isfinite(value) else None
