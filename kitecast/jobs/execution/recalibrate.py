"""Calibrating a new version's intervals on the errors that earlier versions made in live use."""

from dataclasses import replace

import numpy as np

from kitecast.jobs.execution.context import JobContext
from kitecast.jobs.results import LiveCalibration
from kitecast.postprocess.calibration import Calibration, calibrate
from kitecast.postprocess.live_residuals import LiveResiduals
from kitecast.training.ensemble import Ensemble
from kitecast.training.training_set import TrainingSet

MOST_WIDENING = 3
"""The most that an interval is widened or narrowed. Errors beyond that say little about the new version."""


def recalibrate(
    context: JobContext, training_set: TrainingSet, model: Ensemble, live: LiveResiduals
) -> tuple[Calibration, LiveCalibration] | None:
    """Return new calibration factors for the model, or None if it forecasts none of the steps in `live`.

    Each error is measured against this model's own interval for that step. An interval that is right already,
    because the model was fitted on stored weather forecasts, therefore stays as it is.
    """
    panel, layout = context.panel, training_set.layout
    codes = {name: code for code, name in enumerate(panel.series or [""])}
    series, leads = np.array([codes.get(name, -1) for name in live.series]), np.array(live.leads) - 1
    origins = panel.grid.steps_between(panel.start, np.array(live.times, "M8[s]")) - leads
    kept = (series >= 0) & (layout.gap <= leads) & (leads < layout.span)
    kept &= (layout.lookback <= origins) & (origins < len(panel))
    if not kept.any():
        return None
    windows, rows = np.unique([series[kept], origins[kept]], axis=1, return_inverse=True)
    examples = training_set.make_examples(training_set.sampler_until(len(panel)), windows[0], windows[1])
    own = model.predict(examples).served
    errors = np.full(own.actual.shape, np.nan)
    errors[rows.ravel(), leads[kept] - layout.gap] = np.array(live.errors)[kept]
    as_it_is = Calibration.none(*model.calibration.by_lead.shape)
    needed = calibrate(replace(own, actual=own.median + errors), context.plan.levels, as_it_is)
    widening = needed.by_lead.clip(1 / MOST_WIDENING, MOST_WIDENING)
    summary = LiveCalibration(forecasts=len(examples), widening=float(widening[leads[kept], 0].mean()))
    return model.calibration._replace(by_lead=model.calibration.by_lead * widening), summary
