"""An ET0 model's holdout scores, beside those of two forecasts that need no model."""

import numpy as np

from kitecast.domains.et0.record import StationRecord
from kitecast.domains.holdout import Holdout
from kitecast.evaluation.metrics import PointScores, point_scores
from kitecast.series.grid import day_of_year
from kitecast.types import Floats, Record, Times

DAYS, NEAR_DAYS = 366, 15


class Et0Report(Record):
    """The scores of three forecasts on the same points. None of them has learned from the holdout."""

    model: PointScores | None
    climatology: PointScores | None
    """The scores of the mean of earlier years around the same date."""
    equation: PointScores | None
    """The scores of FAO-56 on the job's future covariates alone, or null if those lack `tmax` or `tmin`."""


def et0_report(holdout: Holdout) -> Et0Report:
    panel, start = holdout.panel, holdout.start
    times = panel.grid.times(panel.start, len(panel) + int(holdout.leads[-1]))
    local, steps = panel.grid.local(times), holdout.origins[:, None] + holdout.leads - 1
    normals = np.array([climatology(local[:start], one[:start, 0], local) for one in panel.values])
    forecasts = {"model": holdout.forecast, "climatology": normals[holdout.series[:, None], steps]}
    if isinstance(station := panel.derivation, StationRecord) and panel.grid.step.is_dated:
        et0 = station.et0_from(holdout.future_covariates, panel.grid, calibrated_before=times[start])
        if et0 is not None:
            forecasts["equation"] = station.on_days(et0, times[steps])
    forecasts = {name: values for name, values in forecasts.items() if not np.isnan(values).all()}
    actual = np.where(np.isnan(list(forecasts.values())).any(axis=0), np.nan, holdout.actual)
    scores = {name: point_scores(actual, values) for name, values in forecasts.items()}
    return Et0Report(**{name: scores.get(name) for name in Et0Report.model_fields})


def climatology(times: Times, values: Floats, at: Times) -> Floats:
    """Return the mean of `values` within 15 days of each date of `at`, in any year, or NaN where there are none."""
    seen = ~np.isnan(values)
    day = day_of_year(times[seen])
    near = (np.arange(DAYS) - np.arange(DAYS)[:, None] + NEAR_DAYS) % DAYS <= 2 * NEAR_DAYS
    total, count = near @ np.bincount(day, values[seen], DAYS), near @ np.bincount(day, minlength=DAYS)
    return np.asarray(total / np.where(count > 0, count, np.nan))[day_of_year(at)]
