"""Seven tasks in live use: one default job, and then at each origin an append, its refresh and a forecast.

The server never holds a reading from after the origin. Each score is a mean over origins, and is given as a ratio to
the best that is known for that task. With `--fleet`, it times the refresh of that many generated series instead.
"""

import json
import time
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from benchmarks import harness
from benchmarks.harness import checked
from kitecast.types import Floats, Json

CITY_DAYS_OFF = [
    f"{year}-{day}" for year in range(2017, 2022) for day in ("01-12", "04-17", "08-01", "09-18", "12-11", "12-18")
]
CITY = {"target": "load", "future_covariates": ["temperature", "cloud", "wind_speed"]}
CITY |= {"gate": {"at": "08:00"}, "extra_holidays": CITY_DAYS_OFF}
GATE_TO_MIDNIGHT, DAY = 16, 24
WEEK_AHEAD = {"target": "load", "horizon": 168, "holidays": "US"}


@dataclass
class Case:
    file: str
    job: Json
    start: str
    every: int | None
    """The steps between origins, or None for the start of each month."""
    count: int
    measure: str
    best: float
    zone: str | None = None
    history: int | None = None
    weather_file: str | None = None
    levels: list[float] = field(default_factory=lambda: [tenth / 10 for tenth in range(1, 10)])


CASES = {
    "postcovid": Case(
        "ieee_postcovid.csv", CITY, "2021-01-17T08", 24, 30, "mae", 9.92, weather_file="ieee_postcovid_forecasts.csv"
    ),
    "lockdown": Case(
        "ieee_postcovid.csv",
        CITY,
        "2020-03-09T08",
        24,
        60,
        "pinball",
        6.762,
        weather_file="ieee_postcovid_forecasts.csv",
    ),
    "new-building": Case(
        "school_building.csv",
        {"target": "load", "horizon": 24, "future_covariates": ["temperature"]},
        "2018-01-29",
        24,
        90,
        "pinball",
        2.544,
        history=336,
    ),
    "solar-farm": Case(
        "wpd_solar_farm.csv",
        {"target": "pv", "horizon": 48, "future_covariates": ["irradiance", "temperature"]},
        "2019-07-01",
        288,
        60,
        "pinball",
        0.06861,
        "Europe/London",
    ),
    "ercot": Case("fev_ercot.csv", WEEK_AHEAD, "2021-04-14", 168, 20, "weighted", 0.0518, "America/Chicago"),
    "gfc14": Case(
        "fev_gfc14.csv", WEEK_AHEAD | {"future_covariates": ["temperature"]}, "2014-08-14T01", 168, 20, "scaled", 0.368
    ),
    "gefcom2014": Case(
        "gefcom2014_load.csv",
        WEEK_AHEAD | {"horizon": 744, "past_covariates": ["temperature_f"]},
        "2011",
        None,
        12,
        "pinball",
        7.454,
        levels=[share / 100 for share in range(1, 100)],
    ),
}


def as_json(rows: pd.DataFrame) -> Json:
    return rows.astype(object).where(rows.notna(), None).to_dict("list")


def wait_for_refreshes(http: httpx.Client) -> None:
    while (queue := checked(http.get("/status")).json()["queue"])["queued"] or queue["running"]:
        time.sleep(0.05)


def worker_seconds(server: harness.Server) -> float:
    return sum(sum(slot.cpu_times()[:2]) for slot in server.slots())


def score(case: Case, actual: Floats, quantiles: Floats, past: Floats) -> float:
    """`actual` and `past` are [series, step], and `quantiles` has a further axis of levels."""
    residuals, levels = actual[..., None] - quantiles, np.array(case.levels)
    pinball = (residuals * (levels - (residuals < 0))).mean(axis=-1)
    day_on_day = np.nanmean(np.abs(past[:, DAY:] - past[:, :-DAY]), axis=1, keepdims=True)
    return {
        "mae": np.nanmean(np.abs(residuals[..., len(levels) // 2])),
        "pinball": np.nanmean(pinball),
        "scaled": np.nanmean(2 * pinball / day_on_day),
        "weighted": 2 * np.nansum(pinball) / np.nansum(np.abs(actual)),
    }[case.measure]


def replay(server: harness.Server, name: str, case: Case, data: Path, changes: Json) -> list[str]:
    http, future = server.http, case.job.get("future_covariates", [])
    table = pd.read_csv(data / case.file)
    keys = [key for key in ("timestamp", "series") if key in table]
    table = table[[*keys, case.job["target"], *future, *case.job.get("past_covariates", [])]]
    step, stamps = pd.factorize(table["timestamp"])
    series, ids = pd.factorize(table.get("series", 0 * step), sort=True)
    target = np.full((len(ids), len(stamps)), np.nan)
    target[series, step] = table[case.job["target"]]
    first = int(np.argmax(stamps >= case.start))
    if case.every:
        edges = [first + case.every * turn for turn in range(case.count + 1)]
    else:
        edges = [at for at in range(first, len(stamps)) if stamps[at][8:13] == "01T00"] + [len(stamps)]
    weather = (
        pd.read_csv(data / case.weather_file, usecols=["timestamp", "issued_at", *future])
        if case.weather_file
        else None
    )

    def send_weather(after: str, until: str) -> None:
        if weather is not None and len(new := weather[weather["issued_at"].between(after, until, "right")]):
            checked(http.patch(f"/datasets/{name}/forecasts", json=as_json(new)))

    form = {"name": name} | ({"timezone": case.zone} if case.zone else {})
    rows = table[(first - (case.history or first) <= step) & (step < first)].to_csv(index=False)
    checked(http.post("/datasets", data=form, files={"file": ("rows.csv", rows)}))
    send_weather("", stamps[first])
    harness.finished(http, {"dataset": name, "kind": "load", "quantiles": case.levels} | case.job | changes)

    scores, points, started_s, known = [], [], worker_seconds(server), first
    for origin, following in pairwise(edges):
        if origin > known:
            send_weather(stamps[known], stamps[origin])
            checked(http.patch(f"/datasets/{name}/rows", json=as_json(table[(known <= step) & (step < origin)])))
            wait_for_refreshes(http)
        known, body = origin, {"model": name, "issued_at": stamps[origin]}
        if "gate" in case.job:
            steps = origin + GATE_TO_MIDNIGHT + np.arange(DAY)
        else:
            steps = origin + np.arange(min(case.job["horizon"], following - origin))
            body["horizon"] = len(steps)
            if future:
                body["future"] = as_json(table.loc[np.isin(step, steps), [*keys, *future]])
        reply = checked(http.post("/predict", json=body)).json()
        quantiles = np.transpose(list(reply["quantiles"].values())).reshape(len(ids), len(steps), -1)
        if np.isnan(actual := target[:, steps]).all():
            continue
        scores.append(score(case, actual, quantiles, target[:, :origin]))
        low, high = (quantiles[..., case.levels.index(level)] for level in (0.1, 0.9))
        hours = np.array([int(stamp[11:13]) for stamp in reply["timestamp"]]).reshape(actual.shape)
        # A band of no width, as at a solar farm's night, is no interval to judge.
        is_judged = ~np.isnan(actual) & (high > low)
        points.append(
            pd.DataFrame({"quarter": hours[is_judged] // 6, "covered": ((low <= actual) & (actual <= high))[is_judged]})
        )

    covered, found = pd.concat(points), float(np.mean(scores))
    by_quarter = covered.groupby("quarter")["covered"].mean()
    days = (pd.Timestamp(stamps[known]) - pd.Timestamp(stamps[first])).days
    return [
        name,
        f"{found:.4g}",
        f"{found / case.best:.3f}",
        f"{covered['covered'].mean():.0%}",
        f"{by_quarter.min():.0%} to {by_quarter.max():.0%}",
        f"{(worker_seconds(server) - started_s) / days:.2f}",
    ]


def time_fleet(server: harness.Server, count: int, changes: Json, days: int = 3) -> None:
    rows = harness.meters(count, 42 + days)
    day = rows.groupby("series").cumcount() // DAY
    job = {"dataset": "fleet", "kind": "load", "target": "load", "horizon": DAY, "future_covariates": ["temp_mean"]}
    harness.train(server.http, rows[day < 42], {"series_column": "series"}, job | changes)
    started_s = worker_seconds(server)
    for turn in range(42, 42 + days):
        checked(server.http.patch("/datasets/fleet/rows", json=as_json(rows[day == turn])))
        wait_for_refreshes(server.http)
    revision = checked(server.http.get("/models/fleet")).json()["revision"]
    print(f"{count} series: {(worker_seconds(server) - started_s) / days:.1f} CPU-seconds a day, {revision} revisions")


def main() -> None:
    parser = harness.arguments(__doc__, data=True)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--budget", type=int, default=120)
    parser.add_argument("--job", type=json.loads, default={}, help="further fields of each job, as JSON")
    parser.add_argument("--fleet", type=int, help="the number of generated series")
    args = parser.parse_args()
    changes = {"time_budget_s": args.budget} | args.job
    with harness.server() as server:
        if args.fleet:
            time_fleet(server, args.fleet, changes)
            return
        harness.print_table(
            ["Task", "Score", "Of the best known", "80% band covers", "By quarter of the day", "CPU-seconds a day"],
            (replay(server, name, CASES[name], args.data, changes) for name in args.cases),
        )


if __name__ == "__main__":
    main()
