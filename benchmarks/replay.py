"""A year at a dispatch desk, through HTTP alone.

Each morning of 2014 in vic_elec.csv, the readings up to 06:00 are appended and tomorrow is forecast at 09:00. The file
has no weather forecasts, so those are its temperatures plus a seeded error that lasts for hours.
"""

import json
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.harness import arguments, server, upload
from tests.support.jobs import ok

ZONE, NAME = "Australia/Melbourne", "desk"
GATE, LAST_READING, WEATHER_ISSUE = 9, 6, 8
WEATHER_ERROR, WEATHER_MEMORY_H = 1.5, 12
JOB = {"dataset": NAME, "kind": "load", "target": "demand", "future_covariates": ["temperature"], "holidays": "AU-VIC"}
JOB |= {"gate": {"at": f"{GATE:02}:00", "meter_delay": f"PT{GATE - LAST_READING}H"}, "refresh": False}


@dataclass
class Script:
    """Each date is a day of delivery, and stands for the morning before it."""

    days: list[str]
    retrain: list[str]
    outage: list[str]
    restart: str
    job: dict
    judged_on: str
    """The holdout of a retraining: half of the new rows, so that the version that is judged has learned the others."""


@dataclass
class Log:
    replies: dict = field(default_factory=dict)
    drift: dict = field(default_factory=dict)
    jobs: list = field(default_factory=list)
    live: dict = field(default_factory=dict)


class Desk:
    def __init__(self, rows):
        self.rows, self.sent, self.http = rows, 0, None
        self.times = pd.DatetimeIndex(pd.to_datetime(rows["timestamp"], utc=True))
        self.rng = np.random.default_rng(0)

    def send_readings(self, until):
        stop = self.times.searchsorted(until)
        new = self.rows[self.sent : stop]
        if self.sent:
            ok(self.http.patch(f"/datasets/{NAME}/rows", json=new.to_dict("list")))
        else:
            upload(self.http, NAME, new, timezone=ZONE)
        self.sent = stop

    def send_weather(self, issued):
        ahead = self.rows[(self.times >= issued) & (self.times < issued + pd.Timedelta(hours=48))]
        memory = np.exp(-(self.times[1] - self.times[0]) / pd.Timedelta(hours=WEATHER_MEMORY_H))
        noise = self.rng.normal(0, WEATHER_ERROR * np.sqrt(1 - memory**2), 1000)
        temperature = ahead["temperature"] + lfilter([1], [1, -memory], noise)[-len(ahead) :]
        cells = {
            "issued_at": issued.isoformat(),
            "timestamp": list(ahead["timestamp"]),
            "temperature": list(temperature),
        }
        ok(self.http.patch(f"/datasets/{NAME}/forecasts", json=cells))

    def train(self, job):
        job_id = ok(self.http.post("/jobs", json=JOB | job))["id"]
        self.http.get(f"/jobs/{job_id}/events")
        ended = ok(self.http.get(f"/jobs/{job_id}"))
        assert ended["status"] == "succeeded", ended["error"]
        return ended | {"report": ok(self.http.get(f"/models/{NAME}@{ended['version']}/report"))}


def on_eve(day, hour):
    return (pd.Timestamp(day) + pd.Timedelta(hours=hour - 24)).tz_localize(ZONE)


@contextmanager
def real_server(folder):
    with server("--slots", 1, folder=Path(folder)) as running:
        yield running.http


def replay(rows, script, serve):
    """`serve()` runs a server, always on the same data, and gives a client for it."""
    desk, log = Desk(rows), Log()
    with ExitStack() as running:
        desk.http = running.enter_context(serve())
        for day in script.days:
            if day not in script.outage:
                desk.send_readings(on_eve(day, LAST_READING))
            desk.send_weather(on_eve(day, WEATHER_ISSUE))
            if day in (script.days[0], *script.retrain):
                log.jobs.append(desk.train(script.job | ({"holdout": script.judged_on} if log.jobs else {})))
            log.drift[day] = [one["code"] for one in ok(desk.http.get(f"/models/{NAME}/status"))["drift"]]
            request = {"model": NAME, "day": "tomorrow", "issued_at": on_eve(day, GATE).isoformat()}
            log.replies[day] = ok(desk.http.post("/predict", json=request))
            if day == script.restart:
                running.close()
                desk.http = running.enter_context(serve())
        desk.send_readings(desk.times[-1] + pd.Timedelta(days=1))
        log.live = ok(desk.http.get(f"/models/{NAME}/live", params={"all_versions": True}))
    return log


def points(rows, log):
    """Every forecast step beside its reading, from the replies and the file alone."""
    parts = [
        pd.DataFrame({key: reply[key] for key in ("timestamp", "forecast", "version", "degraded")} | reply["quantiles"])
        for reply in log.replies.values()
    ]
    table = pd.concat(parts).merge(rows, on="timestamp", validate="one_to_one")
    return table.assign(
        error=(table["forecast"] - table["demand"]).abs(), covered=table["demand"].between(table["0.1"], table["0.9"])
    )


def check(rows, script, log):
    for day, reply in log.replies.items():
        assert reply["timestamp"] == [stamp for stamp in rows["timestamp"] if stamp.startswith(day)], day
    assert [day for day, reply in log.replies.items() if reply["degraded"]] == script.outage
    table, live = points(rows, log), log.live["overall"]
    assert (live["forecasts"], live["points"]) == (len(script.days), len(table))
    assert np.isclose(live["mae"], table["error"].mean(), rtol=1e-6)


def main():
    data = arguments(__doc__, data=True).parse_args().data
    rows = pd.read_csv(data / "vic_elec.csv", usecols=["timestamp", "demand", "temperature"])
    script = Script(
        days=list(pd.date_range("2014-01-01", "2014-12-31").strftime("%Y-%m-%d")),
        retrain=["2014-04-01", "2014-07-01", "2014-10-01"],
        outage=["2014-05-14", "2014-05-15"],
        restart="2014-08-20",
        judged_on="P45D",
        job={"architectures": ["linear", "trees"], "search": {"population": 2, "iterations": 1, "folds": 1}},
    )
    with tempfile.TemporaryDirectory() as folder:
        log = replay(rows, script, lambda: real_server(folder))
    table = points(rows, log)
    figures = {
        "lengths": pd.Series([len(reply["forecast"]) for reply in log.replies.values()]).value_counts().to_dict(),
        "degraded": {day: reply["degraded_reasons"] for day, reply in log.replies.items() if reply["degraded"]},
        "independent_mae": table["error"].mean(),
        "server": {name: log.live[name] for name in ("overall", "degraded")},
        "drift": {day: codes for day, codes in log.drift.items() if codes},
        "live_by_version": table.groupby("version")[["error", "covered"]].mean().to_dict("index"),
        "jobs": [
            {"promotion": job["promotion"], "mae": job["report"]["overall"]["mae"]}
            | {"live_calibration": job["report"].get("live_calibration")}
            for job in log.jobs
        ],
    }
    print(json.dumps(figures, indent=1))
    check(rows, script, log)


if __name__ == "__main__":
    main()
