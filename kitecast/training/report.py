"""The scores of a model's holdout forecasts, from every side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kitecast.inference.totals import Totals
from kitecast.training.metrics import scores
from kitecast.types import Floats, Ints, Json

MEMBER_SCORES = ("mae", "rmse", "mape", "r2", "bias")


def naive_forecast(actuals: Floats, series: Ints, origins: Ints, leads: Ints, lag: int) -> Floats:
    positions = origins[:, None] + leads % lag - lag
    return np.where(positions >= 0, actuals[series[:, None], positions], np.nan)


def score_totals(
    tables: Sequence[pd.DataFrame], totals: Sequence[Totals | None], quantiles: Sequence[float], horizon: int
) -> Json | None:
    """Of each forecast's sum over the horizon. Each table comes with the `totals` that were known before it."""
    parts = []
    for table, known in zip(tables, totals, strict=True):
        if known is None:
            return None
        actual, forecast, naive = (
            table[name].to_numpy().reshape(-1, horizon) for name in ("actual", "forecast", "naive")
        )
        bands = table[[f"q{level}" for level in quantiles]].to_numpy().reshape(*forecast.shape, -1)
        parts.append((actual.sum(axis=1), forecast.sum(axis=1), known.quantiles(forecast, bands), naive.sum(axis=1)))
    actual, forecast, bands, naive = map(np.concatenate, zip(*parts, strict=True))
    return scores(actual, forecast, bands, quantiles, naive)


def make_report(table: pd.DataFrame, quantiles: Sequence[float], members: dict[str, Floats]) -> Json:
    """`table` has a row for each forecast step, and `members` has each one's median for those rows."""
    columns = [f"q{level}" for level in quantiles]
    actual, forecast, naive, bands = (table[name].to_numpy() for name in ("actual", "forecast", "naive", columns))

    def score(rows: np.ndarray, centre: Floats = forecast) -> Json:
        return scores(actual[rows], centre[rows], bands[rows], quantiles, naive[rows])

    def brief(rows: np.ndarray, centre: Floats) -> Json:
        return {name: value for name, value in score(rows, centre).items() if name in MEMBER_SCORES}

    def groups(column: str) -> dict[Any, np.ndarray]:
        return {key: np.asarray(rows) for key, rows in table.groupby(column).indices.items()}

    everything, months = np.arange(len(table)), groups("month")
    top = np.flatnonzero(table["actual"] >= table.groupby("series")["actual"].transform("quantile", 0.9))
    by_series = groups("series")
    return {
        "overall": score(everything),
        "by_lead": [{"lead": int(lead)} | score(rows) for lead, rows in groups("lead").items()],
        "by_month": [{"month": int(month)} | score(rows) for month, rows in months.items()],
        "by_series": [{"series": name} | score(rows) for name, rows in by_series.items() if len(by_series) > 1],
        "top_tenth": score(top),
        "members": [
            {"name": name}
            | brief(everything, centre)
            | {
                "top_tenth": brief(top, centre),
                "by_month": [{"month": int(month)} | brief(rows, centre) for month, rows in months.items()],
            }
            for name, centre in members.items()
        ],
    }
