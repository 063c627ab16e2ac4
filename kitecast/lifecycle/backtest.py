"""What a model file would have forecast at past origins, from the rows of a dataset."""

import numpy as np

from kitecast.inference.predictor import LARGEST_BATCH, Predictor
from kitecast.series.faults import FaultLimits
from kitecast.series.panel import Panel
from kitecast.types import Floats, Ints
from kitecast.windows.covariates import PastForecasts
from kitecast.windows.sampler import WindowSampler, calendar_times


def backtest(model: Predictor, panel: Panel, series: Ints, origins: Ints) -> Floats:
    """Return [forecast, step, part], where the parts are the forecast and then each quantile.

    `series` are positions in the model's contract, and `origins` are rows of the panel.
    """
    contract, panel = model.contract, panel.select(model.contract.input_columns)
    for name in contract.categories:
        column = panel.values[..., contract.input_columns.index(name)]
        column[:] = contract.recode(name, panel.categories[name], column)
    # The panel may have more series than the model, and in another order.
    in_panel = np.array([panel.series.index(name) for name in contract.series] or [0])
    faults = [FaultLimits()] * len(panel.values)
    for position, profile in zip(in_panel.tolist(), contract.profiles, strict=True):
        faults[position] = profile.faults
    calendar = contract.calendar.values(panel.grid, calendar_times(panel, contract.window))
    issued = PastForecasts.of(panel, contract.future_columns, contract.gate)
    sampler = WindowSampler(contract.window, panel.values, calendar, faults, issued)

    forecasts = np.empty((len(origins), contract.horizon, 1 + len(contract.quantiles)))
    for first in range(0, len(origins), LARGEST_BATCH):
        batch = slice(first, first + LARGEST_BATCH)
        windows = sampler.windows(in_panel[series[batch]], origins[batch])._replace(series=series[batch])
        forecasts[batch] = np.dstack(model.run(*windows.as_onnx_inputs()))
    return forecasts
