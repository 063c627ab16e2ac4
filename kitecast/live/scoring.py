"""Issued forecasts beside the readings that came in since."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from kitecast.inference.contract import Contract
from kitecast.live.tail import Tail
from kitecast.training.metrics import scores
from kitecast.types import Floats, Json, Mask

BY_LEAD = ("mae", "bias", "coverage", "naive_mae", "skill", "points")


class Archived(NamedTuple):
    start: np.datetime64
    lead: int
    """Of its first step."""
    series: Sequence[str]
    """One empty name for an unnamed series."""
    degraded: Sequence[bool]
    values: Floats
    """[series, step, part]. The parts are the forecast, the naive forecast and each quantile."""


def clean_target(contract: Contract, tail: Tail) -> Floats:
    """[series, position]: without the stuck runs and spikes that training would not have scored either."""
    target = tail.values[:, 0].astype(np.float32)
    for row, profile in zip(target, contract.profiles, strict=True):
        row[profile.faults.faults(row)] = np.nan
    return target


def scored_points(contract: Contract, forecasts: Sequence[Archived], tail: Tail) -> pd.DataFrame:
    """A row for each step that has an actual. Of forecasts that start at one step, only the last given counts."""
    parts, target = ["forecast", "naive", *bands(contract)], clean_target(contract, tail)
    values = np.concatenate(
        [np.empty((0, len(parts)), np.float32), *(one.values.reshape(-1, len(parts)) for one in forecasts)]
    )
    keys, is_last = _keys(contract, forecasts, tail)
    kept = np.flatnonzero(
        is_last & (keys["series"] >= 0) & (keys["position"] >= 0) & (keys["position"] < target.shape[1])
    )
    actual = target[keys["series"][kept], keys["position"][kept]]
    kept, actual = kept[~np.isnan(actual)], actual[~np.isnan(actual)]
    columns = keys | dict(zip(parts, values.T, strict=True))
    return pd.DataFrame({name: column[kept] for name, column in columns.items()} | {"actual": actual}, copy=False)


def _keys(contract: Contract, forecasts: Sequence[Archived], tail: Tail) -> tuple[dict[str, np.ndarray], Mask]:
    """Of each step of each series of each forecast, and whether no later forecast from the same start has it too."""
    codes = {name: code for code, name in enumerate(contract.series or ("",))}
    starts = tail.grid.steps_between(tail.start, np.array([one.start for one in forecasts], "M8[s]")).tolist()
    runs = [
        (codes.get(name, -1), start, one.lead, degraded, one.values.shape[1])
        for one, start in zip(forecasts, starts, strict=True)
        for name, degraded in zip(one.series, one.degraded, strict=True)
    ]
    series, start, lead, degraded, length = np.array(runs, np.int32).reshape(-1, 5).T
    twins = [series[::-1], start[::-1]]
    longest_later = pd.Series(length[::-1]).groupby(twins).cummax().groupby(twins).shift(fill_value=0).to_numpy()[::-1]
    step = np.arange(length.sum(), dtype=np.int32) - (length.cumsum(dtype=np.int32) - length).repeat(length)
    keys = {"series": series, "start": start, "lead": lead, "degraded": degraded > 0}
    keys = {name: column.repeat(length) for name, column in keys.items()}
    return keys | {"position": keys["start"] + step, "lead": keys["lead"] + step}, step >= longest_later.repeat(length)


def bands(contract: Contract) -> list[str]:
    return [f"q{level}" for level in contract.quantiles]


def score(contract: Contract, points: pd.DataFrame, report: Json) -> Json:
    """With `backtest_mae`: the holdout's MAE over the same mix of leads. `report` is the model's."""
    actual, forecast, quantiles, naive = (
        points[name].to_numpy() for name in ("actual", "forecast", bands(contract), "naive")
    )
    found = scores(actual, forecast, quantiles, contract.quantiles, naive)
    known = [(one["lead"], one["mae"]) for one in report.get("by_lead", ()) if one["mae"] is not None]
    expected = np.interp(points["lead"].to_numpy(), *np.transpose(known)).mean() if known and len(points) else None
    return found | {"backtest_mae": expected and float(expected), "forecasts": points["start"].nunique()}


def score_by_lead(contract: Contract, points: pd.DataFrame, report: Json) -> list[Json]:
    found = ((lead, score(contract, rows, report)) for lead, rows in points.groupby("lead"))
    return [{"lead": int(str(lead))} | {name: one[name] for name in (*BY_LEAD, "backtest_mae")} for lead, one in found]
