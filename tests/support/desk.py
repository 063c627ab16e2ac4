"""A dataset `site` and a hand-checkable model on it, for forecasts from stored history."""

import numpy as np
import pandas as pd

from app.models import service as models
from kitecast.series.gate import Gate
from kitecast.series.grid import Step
from tests.support import tiny_model
from tests.support.jobs import ok
from tests.support.versions import made_up_report, new_version

ZONE = "Australia/Melbourne"
GATE = Gate(at="09:00", meter_delay="PT3H")


def gated(step="PT1H"):
    gap, horizon = GATE.reach(Step.parse(step))
    return {"step": step, "gate": GATE, "gap": gap, "horizon": horizon}


def stamp(local):
    return pd.Timestamp(local, tz=ZONE).isoformat()


def rows(first="2025-06-01", last="2025-06-10 05:00", freq="h"):
    times = pd.date_range(first, last, freq=freq, tz=ZONE)
    columns = {name: tiny_model.readings(name, len(times)) for name in tiny_model.USUAL}
    return pd.DataFrame({"timestamp": [time.isoformat() for time in times]} | columns)


class Site:
    def __init__(self, client):
        self.client, self.database = client, client.app.state.database

    def upload(self, table):
        file = ("rows.csv", table.to_csv(index=False))
        return ok(self.client.post("/datasets", data={"name": "site", "timezone": ZONE}, files={"file": file}))

    def append(self, table):
        return ok(self.client.patch("/datasets/site/rows", json=table.replace(np.nan, None).to_dict("list")))

    def weather(self, issued, temp, hours=60, freq="h"):
        times = pd.date_range(stamp(issued), pd.Timestamp(stamp(issued)) + pd.Timedelta(hours=hours), freq=freq)
        cells = {"timestamp": [time.isoformat() for time in times], "temp": [temp] * len(times)}
        return ok(self.client.patch("/datasets/site/forecasts", json=cells | {"issued_at": issued}))

    def model(self, onnx=None, report=None, **fields):
        fields = {"timezone": ZONE, "naive_lag": 24} | fields
        version = new_version(onnx=onnx or tiny_model.model_file(**fields))
        version.contract, version.report = (
            tiny_model.contract(**fields).model_dump(mode="json"),
            report or made_up_report(),
        )
        with self.database.write() as session:
            models.add_version(session, version)

    def ask(self, issued_at="2025-06-10T06:00", headers=None, **fields):
        return self.client.post("/predict", json={"model": "site", "issued_at": issued_at} | fields, headers=headers)

    def get(self, what, **query):
        return ok(self.client.get(f"/models/site/{what}", params=query))


def reasons(reply):
    assert reply["degraded"] == bool(reply["degraded_reasons"])
    return [reason["code"] for reason in reply["degraded_reasons"]]
