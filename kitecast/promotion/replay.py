"""What a model file would have forecast at past moments, from the rows of a dataset."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kitecast.inference.predictor import LARGEST_BATCH, Predictor
from kitecast.series.panel import Panel
from kitecast.training.foresight import Foresight
from kitecast.types import Floats, Ints


def replay(model: Predictor, panel: Panel, series: Ints, origins: Ints) -> Floats:
    """[forecast, step, part]. The parts are the forecast and each quantile.

    `series` are positions in the contract, and each origin is the row after a last reading.
    """
    contract = model.contract
    lookback, length = contract.lookback, contract.lookback + contract.span
    own = np.array([panel.series.index(name) for name in contract.series] or [0])
    foresight = Foresight(panel, contract.future_columns, contract.span, contract.gate)
    values = panel.select(contract.input_columns).values[own].astype(np.float32)
    for name in contract.categories:
        column = values[..., contract.input_columns.index(name)]
        column[:] = contract.recode(name, panel.categories[name], column)
    values = np.pad(values, ((0, 0), (lookback, contract.span), (0, 0)), constant_values=np.nan)
    calendar = contract.calendar.values(panel.grid, panel.grid.times(panel.start, len(panel) + length, -lookback))
    windows, calendars = (sliding_window_view(one, length, axis=-2).swapaxes(-1, -2) for one in (values, calendar))
    forecasts = np.empty((len(origins), contract.horizon, 1 + len(contract.quantiles)))
    for first in range(0, len(origins), LARGEST_BATCH):
        batch = slice(first, first + LARGEST_BATCH)
        rows = windows[series[batch], origins[batch]]
        history, future = rows[:, :lookback], rows[:, lookback:, 1 : 1 + len(contract.future_columns)]
        foresight.apply(future.swapaxes(1, 2), own[series[batch]], origins[batch])
        for target, one in zip(history[..., 0], series[batch], strict=True):
            target[contract.profiles[one].faults.faults(target)] = np.nan
        forecasts[batch] = np.dstack(model.run(history, future, calendars[origins[batch]], series[batch]))
    return forecasts
