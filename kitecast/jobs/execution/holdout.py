"""Which forecasts are made on the holdout, and the table that holds them."""

import math

import numpy as np
import pandas as pd

from kitecast.domains.holdout import Holdout
from kitecast.domains.kinds import KINDS
from kitecast.evaluation.naive import naive_forecast
from kitecast.evaluation.report import quantile_columns
from kitecast.features.layout import Layout
from kitecast.jobs.execution.context import JobContext
from kitecast.jobs.planning.gate import gate_origins
from kitecast.jobs.planning.split import RowRange
from kitecast.postprocess.forecasts import Forecasts
from kitecast.types import Ints
from kitecast.windows.sampler import WindowSampler

MOST_POINTS = 60_000
MOST_PRETRAINED_FORECASTS = 1000
"""The pre-trained member takes a millisecond or two for each forecast, however short its horizon."""
FEWEST_ORIGINS = 60
RUN_LENGTH = 200
WORKING_COLUMNS = ("month", "hour", "code", "position", "last")
"""The report needs these columns of the table, but they are not stored."""


def holdout_origins(context: JobContext, sampler: WindowSampler, span: RowRange, layout: Layout) -> tuple[Ints, Ints]:
    """Return the series and origins of forecasts that cover the span back to back.

    They overlap if the span holds few of them, and are a sample if it holds very many.
    """
    plan, horizon = context.plan, sampler.shape.horizon
    series, origins = sampler.origins(span.start)
    length = len(context.panel) - plan.split.holdout[0].start
    stride = horizon if plan.spec.holdout else int(np.clip(length // FEWEST_ORIGINS, 1, horizon))
    # A stride that shares no factor with the day or the week starts forecasts at every point of it.
    while not plan.spec.holdout and math.gcd(stride, layout.naive_lag) > 1:
        stride -= 1
    inside = origins < span.stop
    most = min(MOST_POINTS // horizon, MOST_PRETRAINED_FORECASTS if layout.pretrained_lookback else MOST_POINTS)
    room = max(most // len(plan.split.holdout), 2)
    if KINDS[plan.spec.kind].scored_from_every_step:
        each = max(room // len(sampler.values), 1)
        # Too many are thinned to a few unbroken runs across the span, since a peak's timing needs its neighbours.
        spacing = max(math.ceil((span.stop - span.start) / each), 1)
        in_run = (origins - span.start) // min(each, RUN_LENGTH) % spacing == 0
        chosen = np.flatnonzero(inside & in_run if (inside & in_run).any() else inside)
        return series[chosen], origins[chosen]
    gate = plan.spec.gate
    is_due = gate_origins(gate, context.panel)[origins] if gate else (origins - span.start) % stride == 0
    chosen = np.flatnonzero(inside & is_due)
    chosen = chosen if chosen.size else np.flatnonzero(inside)[::stride]
    chosen = np.sort(np.random.default_rng(0).permutation(chosen)[:room])
    return series[chosen], origins[chosen]


def holdout_table(context: JobContext, sampler: WindowSampler, forecasts: Forecasts, naive_lag: int) -> pd.DataFrame:
    """Return a table with a row for each step of each forecast."""
    panel, plan, horizon = context.panel, context.plan, sampler.shape.horizon
    series, origins = forecasts.series, forecasts.origin
    steps = origins[:, None] + forecasts.leads
    times = panel.grid.times(panel.start, len(panel) + sampler.shape.span)[steps.ravel()]
    table = {
        "series": np.repeat(np.array(panel.series or ("",))[series], horizon),
        "origin": np.repeat(panel.grid.format(panel.times[origins]), horizon),
        "timestamp": panel.grid.format(times),
        "month": panel.grid.local(times).astype("M8[M]").astype(int) % 12 + 1,
        "hour": forecasts.hour.ravel(),
        "code": np.repeat(series, horizon),
        "position": np.repeat(origins, horizon),
        "last": naive_forecast(sampler.actuals, series, origins, steps, 1).ravel(),
        "lead": forecasts.leads.ravel() + 1,
        "actual": forecasts.actual.ravel(),
        "naive": naive_forecast(sampler.actuals, series, origins, steps, naive_lag).ravel(),
        "forecast": forecasts.median.ravel(),
    }
    bands = forecasts.quantiles[..., plan.quantile_positions].reshape(steps.size, -1).T
    return pd.DataFrame(table | dict(zip(quantile_columns(plan.quantiles), bands, strict=True)))


def as_holdout(context: JobContext, table: pd.DataFrame) -> Holdout:
    """Reshape a table of whole forecasts for a kind's section of the report."""
    spec = context.plan.spec
    by_step = {name: values.to_numpy().reshape(-1, spec.horizon) for name, values in table.items()}
    return Holdout(
        panel=context.panel,
        start=context.plan.split.holdout[0].start,
        future_covariates=spec.future_covariates,
        degraded_below=spec.degraded_below,
        series=by_step["code"][:, 0],
        origins=by_step["position"][:, 0],
        leads=by_step["lead"][0],
        last_reading=by_step["last"][:, 0],
        actual=by_step["actual"],
        forecast=by_step["forecast"],
        naive=by_step["naive"],
    )
