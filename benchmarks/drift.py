"""How often a day-ahead load model's status shows drift in an ordinary year, and how soon after a change of level.

Each model learns a stretch of 1 to 2 years, and is then asked every morning for a year. A change multiplies the load
from a random hour on. It counts as found only on a morning when the unchanged load raises no alarm.
"""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import torch

from benchmarks.coverage import DAY_AHEAD, LOADS, trained
from benchmarks.harness import arguments
from kitecast.inference import Predictor
from kitecast.jobs.planning.gate import gate_origins
from kitecast.lifecycle.backtest import backtest
from kitecast.live import drift
from kitecast.live.history import RecentHistory
from kitecast.live.scoring import ArchivedSteps, scored_points
from kitecast.series.grid import DAY_S
from kitecast.series.read import read_panel

CHINA = DAY_AHEAD | {"target": "load", "future_covariates": ["temp_max", "temp_min"], "holidays": "CN"}
SERIES = [*LOADS, ("cn_cup2016_area2.csv", "Asia/Shanghai", "2014", CHINA)]
FACTORS, RAMP_HOURS, CHANGES, WATCHED_DAYS = (0.75, 1.25), (0, 24), 3, 7


def alarms(model, report, panel, origins, watched):
    """Whether there is drift on each of the last `watched` mornings."""
    terms, day = model.contract, DAY_S // panel.grid.step.seconds
    values, target = backtest(model, panel, np.zeros_like(origins), origins), panel.values[0, :, 0]
    archive, found = [], []
    for origin, parts in zip(origins, values, strict=True):
        rows = origin + np.arange(terms.gap, terms.span)
        due = panel.grid.local(panel.times[rows]).astype("M8[D]") == terms.gate.deliveries(
            panel.grid, panel.times[[origin]]
        )
        rows, parts = rows[due], np.insert(parts[due], 1, target[rows[due] - terms.naive_lag], axis=1)
        archive.append(ArchivedSteps(panel.times[rows[0]], rows[0] - origin + 1, [""], [False], parts[None]))
    for count in range(len(origins) - watched, len(origins)):
        first, now = origins[count] - 3 * drift.RECENT_DAYS * day, origins[count]
        start_s = int(panel.times[first].astype(int))
        history = RecentHistory(
            panel.grid, start_s, panel.values[:, first:now].swapaxes(1, 2), None, panel.times[now - 1]
        )
        recent = drift.recent_points(terms, scored_points(terms, archive[max(count - 20, 0) : count], history))
        found.append(bool(drift.forecast_drift(terms, recent, report) + drift.input_drift(terms, history)))
    return np.array(found)


def monitor(panel, job, year, rng):
    """The alarms of the ordinary year, and a row for each change."""
    day = DAY_S // panel.grid.step.seconds
    stop = rng.integers(365 * day, max(np.searchsorted(panel.times, np.datetime64(year)) - 365 * day, 366 * day))
    made = trained(panel, job, ["linear"], max(stop - 730 * day, 0), stop, quantiles=(0.1, 0.5, 0.9))
    model, report = Predictor(made.onnx), made.job_result.report
    panel = panel.select(model.contract.input_columns)
    origins = stop + np.flatnonzero(gate_origins(model.contract.gate, panel)[stop:])[:360]
    ordinary, changes = alarms(model, report, panel, origins, len(origins)), []
    for morning, factor, hours in product(rng.integers(20, 340, CHANGES), FACTORS, RAMP_HOURS):
        begun = np.arange(len(panel)) - origins[morning] - rng.integers(day)
        values = panel.values.copy()
        values[0, :, 0] *= factor ** np.clip((begun + 1) / max(hours * day / 24, 1), 0, 1)
        last = morning + 1 + WATCHED_DAYS
        found = alarms(model, report, replace(panel, values=values), origins[morning - 20 : last], WATCHED_DAYS)
        found &= ~ordinary[morning + 1 : last]
        days = begun[origins[morning + 1 + found.argmax()]] / day if found.any() else np.nan
        changes.append({"ramp_hours": hours, "factor": factor, "found": found.any(), "days": days})
    return ordinary, changes


def main():
    parser = arguments(__doc__, data=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    rng, years, changes = np.random.default_rng(args.seed), [], []
    for file, zone, year, job in SERIES:
        panel, weather = read_panel(args.data / file, zone), {"weather": "future_covariates" in job}
        for _ in range(2):
            ordinary, found = monitor(panel, job, year, rng)
            episodes = (np.diff(ordinary.astype(int), prepend=0) > 0).sum()
            years.append(weather | {"years": 1, "alarm_days": ordinary.sum(), "episodes": episodes})
            changes += [weather | one for one in found]
    print(pd.DataFrame(years).groupby("weather").sum())
    by_change = pd.DataFrame(changes).groupby(["ramp_hours", "weather", "factor"])
    print(by_change.agg(changes=("found", "size"), found=("found", "mean"), days=("days", "median")).round(2))


if __name__ == "__main__":
    main()
