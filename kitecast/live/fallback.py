"""The model's forecast where it has one, and the naive forecast where it has none."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kitecast.errors import InputError
from kitecast.inference import Predictor
from kitecast.inference.contract import Contract
from kitecast.inference.missing import may_spike
from kitecast.inference.reply import Outputs
from kitecast.inference.request import Request
from kitecast.inference.window import Window
from kitecast.live.health import Meters
from kitecast.live.naive import naive_forecast, naive_quantiles
from kitecast.live.timing import Steps
from kitecast.types import Floats, Ints, Mask


class Best(NamedTuple):
    outputs: Outputs
    naive: Mask | None = None
    """The series that got the naive forecast, if any did."""
    failure: str | None = None
    """Why the model failed, if it did."""


def best_forecast(predictor: Predictor | None, window: Window, meters: Meters, steps: Steps, request: Request) -> Best:
    contract = window.contract
    blind = [] if contract.kind == "runoff" else meters.unread(steps.end + 1 - contract.lookback, steps.end + 1)
    found, failure = None, None if predictor else "The model's file cannot be loaded"
    if predictor and len(blind) < len(window.series):
        try:
            forecast, quantiles, degraded = predictor.forecast(_without(window, blind), request.accept_scale)
            found = Outputs(forecast[:, -steps.length :], quantiles[:, -steps.length :], degraded)
        except InputError as error:
            if error.code not in ("forecast_not_finite", "no_target"):
                raise
            failure = "The model gives no forecast from these readings"
    if found and not blind:
        return Best(found)

    naive, shape = np.full(len(window.series), not found), (len(window.series), steps.length)
    naive[blind] = True
    outputs = Outputs(
        np.empty(shape, np.float32), np.empty((*shape, len(contract.quantiles)), np.float32), naive.copy()
    )
    for whole, part in zip(outputs, found or (), strict=False):
        whole[~naive] = part
    readings = trusted(contract, window.series[naive], meters.target[naive])
    outputs.forecast[naive] = naive_forecast(readings, steps, contract.naive_lag)
    outputs.quantiles[naive] = naive_quantiles(contract, readings, steps)
    return Best(outputs, naive, failure)


def trusted(contract: Contract, series: Ints, target: Floats) -> Floats:
    """Without spikes, unless they are all that there is."""
    calm = target.copy()
    for row, one in zip(calm, series.tolist(), strict=True):
        limits = contract.profiles[one].faults
        if may_spike(limits, row) and not ((spikes := limits.spikes(row)) | np.isnan(row)).all():
            row[spikes] = np.nan
    return calm


def _without(window: Window, rows: list[int]) -> Window:
    if not rows:
        return window
    history, *future = (replace(table, values=np.delete(table.values, rows, 0)) for table in window.tables)
    return replace(window, series=np.delete(window.series, rows), history=history, future=next(iter(future), None))
