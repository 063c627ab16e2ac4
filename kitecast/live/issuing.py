"""A forecast from stored rows. Whatever is late or broken, it answers as well as it can and says so."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kitecast.errors import InputError, NoForecastError
from kitecast.inference import Predictor
from kitecast.inference.contract import Contract
from kitecast.inference.reply import Outputs, make_reply
from kitecast.inference.request import END, Request
from kitecast.inference.table import MATERIAL_SHARE
from kitecast.inference.window import TableValues, Window
from kitecast.inference.wording import in_series
from kitecast.live.ahead import known_ahead, override
from kitecast.live.fallback import Best, best_forecast
from kitecast.live.health import Trouble, check_meters, check_weather
from kitecast.live.tail import Tail, padded
from kitecast.live.timing import Steps, choose_steps, metered_until, moment_stamp, needed_span, row_time
from kitecast.series.findings import quoted
from kitecast.types import Floats, Ints, Json


class Issued(NamedTuple):
    reply: Json
    moment: int
    is_replay: bool
    """Whether the caller chose the moment."""
    start: int
    """The time of its first step."""
    is_learned: bool
    """Whether the model was trained on its first step, or on later ones."""
    contract: Contract
    series: Ints
    steps: Steps
    outputs: Outputs
    target: Floats
    """[series, position]: the readings that were known."""


def issue(contract: Contract, predictor: Predictor | None, tail: Tail, request: Request, moment: int) -> Issued:
    """`predictor` is None if the model's file cannot be loaded."""
    first, last = needed_span(contract, request, moment)
    if request.is_replay:
        last = row_time(contract, metered_until(contract, moment))
    tail = tail.between(first, last).as_inputs(contract)
    if request.issued_at == END:  # Readings after a gate's closure are left out, but not the weather beside them.
        tail = replace(tail, values=tail.values.copy())
        tail.values[:, 0, max(tail.position(metered_until(contract, moment)), 0) :] = np.nan
    if contract.derived:
        # What is derived from weather that was appended ahead of time is no reading.
        tail.values[:, contract.input_columns.index(contract.derived.column), max(tail.position(moment), 0) :] = np.nan
    series = _series(contract, request)
    if request.series:
        tail = replace(tail, values=tail.values[series])
    meters = check_meters(contract, request, tail, series, moment)
    steps = choose_steps(contract, request, tail, moment, meters.newest)
    window = _window(contract, request, tail, series, steps, moment, meters.newest)
    troubles = meters.troubles + check_weather(window, steps.length)
    best = best_forecast(predictor, window, meters, steps, request)
    outputs, reasons = _explained(window, best, troubles)
    if reasons and not request.fallback:
        raise NoForecastError(
            reasons[0]["code"], " ".join([*(one["detail"] for one in reasons), "`fallback` is false."])
        )

    start = tail.time(steps.first)
    if is_learned := bool(contract.trained_until and start <= contract.trained_end_s):
        window.warnings.append(
            f"The model was trained on readings up to {contract.trained_until}, so this is no test of it, and is not "
            "archived. Its holdout has out-of-sample forecasts."
        )
    reply = make_reply(window, outputs, request.thresholds, total=best.naive is None) | {
        "degraded_reasons": reasons,
        "fallback": "naive" if best.naive is not None else "model" if reasons else None,
        "issued_at": moment_stamp(contract.grid, moment),
        "last_reading": window.stamps(meters.newest - steps.end, 1)[0],
    }
    return Issued(reply, moment, request.is_replay, start, is_learned, contract, series, steps, outputs, meters.target)


def _explained(window: Window, best: Best, troubles: list[Trouble]) -> tuple[Outputs, list[Json]]:
    """The outputs with every troubled series degraded, and a reason for every degraded one."""
    outputs = best.outputs
    if not troubles and not any(outputs.degraded.tolist()):
        return outputs, []
    if best.failure and best.naive is not None:
        troubles = [*troubles, Trouble("model_failed", best.failure, best.naive)]
    explained = np.logical_or.reduce([np.zeros_like(outputs.degraded), *(trouble.series for trouble in troubles)])
    if (rest := outputs.degraded & ~explained).any():
        troubles = [*troubles, Trouble("missing_readings", "Much of the history is missing or faulty", rest)]
    reasons = [{"code": code, "detail": f"{fact}{in_series(window.ids(rows))}."} for code, fact, rows in troubles]
    return outputs._replace(degraded=explained | rest), reasons


def _series(contract: Contract, request: Request) -> Ints:
    if request.series is None:
        return np.arange(len(contract.series) or 1)
    known = {name: position for position, name in enumerate(contract.series)}
    if unknown := [name for name in request.series if name not in known]:
        has = f"It knows {quoted(contract.series)}." if known else "It has one unnamed series."
        raise InputError("unknown_series", f"series has {quoted(unknown)}, which the model was not trained on. {has}")
    return np.array([known[name] for name in dict.fromkeys(request.series)])


def _window(
    contract: Contract, request: Request, tail: Tail, series: Ints, steps: Steps, moment: int, newest: int
) -> Window:
    first = steps.end + 1 - contract.lookback
    values, future = padded(tail.values, first, contract.lookback), None
    if columns := contract.future_columns:
        # While a meter is out, the weather of the steps that it missed comes from the forecasts too.
        missed = min(max(steps.end - newest, 0), contract.lookback)
        span = range(steps.end + 1 - missed, steps.last + 1)
        known = known_ahead(contract, tail, series, span, moment, is_replay=request.is_replay)
        if missed:
            values[:, 1 : 1 + len(columns), -missed:], known = known[..., :missed], known[..., missed:]
        future = TableValues("future", columns, known, 1)
    window = Window(
        contract,
        series,
        tail.time(steps.end),
        steps.last - steps.end - contract.gap,
        TableValues("history", contract.input_columns, values, 1 - contract.lookback),
        future,
        list(tail.warnings),
        tail.weather is not None
        and bool((np.isnan(padded(tail.weather, first, contract.lookback)).mean(axis=1) > MATERIAL_SHARE).any()),
    )
    if not (contract.timezone or request.issued_at or contract.grid.step.is_dated):
        window.warnings.append("The data has no time zone, so the issue time is this server's. See `issued_at`.")
    if request.future is not None:
        override(window, request.future)
    return window
