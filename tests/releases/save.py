"""Save a small database, and what the API says of it, for later code to open.

Run `python -m tests.releases.save NAME` once on each release, with its version or commit as the name. Commit the file
that it makes.
"""

import json
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

from fastapi.testclient import TestClient
from sqlalchemy import update

from app.api import create_app
from app.jobs.tables import TaskRow
from app.keys import service as keys
from app.keys.scopes import Scope
from app.migrate import migrated
from app.settings import Settings
from tests.support.backends import wait_for
from tests.support.inline_worker import work_off
from tests.support.jobs import PREDICTION, QUICK, ROWS, ok, submit
from tests.support.receiver import receiving
from worker import leases
from worker.executor import TaskExecutor

SMALL = {"epochs": 4, "hidden": 8, "dense": 24, "trees": 40, "leaves": 4}
JOB = QUICK | {
    "architectures": ["mlp", "linear", "trees"],
    "search": {"population": 5, "iterations": 2, "ranges": SMALL},
}
WHOLE_LINEUP = {"ensemble": {"method": "mean"}}
STORED = {"model": "town", "issued_at": ROWS.timestamp.iloc[-6], "archive": False}
READS = {
    "/datasets": ["", "/town", "/town/versions", "/town/rows", "/town/rows?version=1", "/town/forecasts"],
    "/jobs": ["/1", "/1/trials", "/3/trials", "/4/trials"],
    "/models": ["", "/town@candidate", "/town/versions", "/town/promotions"],
    "/models/town@1": ["", "/report", "/holdout", "/forecasts", "/live", "/status"],
    "/schedules": ["", "/monthly/runs"],
    "/webhooks": ["", "/1/deliveries"],
}
PREDICTIONS = [PREDICTION, PREDICTION | {"model": "town@candidate"}, STORED]


def fill(http, receiver):
    ok(http.post("/webhooks", json={"url": receiver.url, "events": ["job.succeeded"]}))
    file = ("town.csv", ROWS[:-72].to_csv(index=False))
    ok(http.post("/datasets", data={"name": "town", "timezone": "Asia/Shanghai"}, files={"file": file}))
    ok(http.patch("/datasets/town/rows", json={"timestamp": [ROWS.timestamp[5]], "load": [432.1]}))
    ok(http.patch("/datasets/town", json={"units": {"load": "MW"}}))
    submit(http, JOB | WHOLE_LINEUP)
    submit(http, architectures=["linear"], promote=False)
    work_off(http.app)
    ok(http.put("/models/town/aliases/candidate", json={"version": 2}))

    for first in range(len(ROWS) - 72, len(ROWS), 6):
        rows = ROWS[first : first + 6]
        issue = {"issued_at": rows.timestamp.iloc[0]}
        ok(http.patch("/datasets/town/forecasts", json=rows.drop(columns="load").to_dict("list") | issue))
        ok(http.post("/predict", json={"model": "town"} | issue))
        ok(http.patch("/datasets/town/rows", json=rows.to_dict("list")))

    submit(http, JOB | WHOLE_LINEUP)
    work_until(http.app, lambda lease: lease.stage == "assess")
    submit(http, JOB, model="other")
    work_until(http.app, lambda lease: lease.number == 7)
    with http.app.state.database.write() as session:
        session.execute(update(TaskRow).values(leased_until=0))

    schedule = {"action": "retrain", "model": "town", "cron": "0 2 1 * *", "on_drift": True}
    ok(http.put("/schedules/monthly", json=schedule))
    ok(http.post("/schedules/monthly/runs"))
    wait_for(lambda: ok(http.get("/schedules/monthly/runs"))["items"][0]["ended_at"])
    wait_for(lambda: all(one["outcome"] for one in ok(http.get("/webhooks/1/deliveries"))["items"]))


def work_until(app, is_last):
    """The last task is taken and never done, as when a worker is killed."""
    database = app.state.database
    executor = TaskExecutor(database, "cpu", app.state.settings)
    while not is_last(lease := leases.claim(database, "slot", 600)):
        executor.execute(lease)


def main(name):
    with tempfile.TemporaryDirectory() as folder, receiving() as receiver:
        settings, copy = Settings(data_dir=folder, webhook_hosts=receiver.host), Path(folder, "copy.db")
        with migrated(settings) as database, database.write() as session:
            headers = {"Authorization": f"Bearer {keys.create(session, 'tester', Scope.ADMIN)}"}
        with TestClient(create_app(settings), base_url="http://127.0.0.1", headers=headers) as http:
            fill(http, receiver)
            said = {
                "headers": headers,
                "reads": {root + path: ok(http.get(root + path)) for root in READS for path in READS[root]},
                "predictions": [(request, ok(http.post("/predict", json=request))) for request in PREDICTIONS],
            }
        with closing(sqlite3.connect(settings.database_file)) as connection:
            connection.execute("VACUUM INTO ?", [str(copy)])
        with zipfile.ZipFile(Path(__file__).with_name(f"{name}.zip"), "w", zipfile.ZIP_LZMA) as saved:
            saved.write(copy, "kitecast.db")
            saved.writestr("said.json", json.dumps(said))


if __name__ == "__main__":
    main(*sys.argv[1:])
