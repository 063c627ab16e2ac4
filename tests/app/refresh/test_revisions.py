"""Revisions as a caller sees them, with real training and real refreshes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select

from app.models import revisions
from app.models import service as models
from app.models.tables import Alias, ModelRevision, ModelState, ModelVersion, Refresh
from app.predict import cache
from kitecast.inference import Predictor
from kitecast.series.grid import DAY_S
from tests.support.backends import wait_for
from tests.support.inline_worker import work_off
from tests.support.jobs import ok, refusal
from tests.support.refreshing import HISTORY, YEAR, Town
from tests.support.versions import add_first_revision, new_version

ON_BOTH_DATABASES = pytest.mark.parametrize("settings", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def town(client, monkeypatch):
    monkeypatch.setattr(cache, "FRESH_S", 1000)  # A reply of this process must be enough to renew its lookups.
    town = Town(client)
    town.train()
    return town


def count(database, table):
    with database.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def issue(town):
    return ok(town.client.post("/predict", json={"model": "town", "issued_at": YEAR.timestamp[town.hours]}))


@ON_BOTH_DATABASES
def test_each_reference_serves_its_revision_everywhere(client, database, town):
    trained = town.predict()
    for revision in (1, 2):
        town.append()
        assert ok(client.get("/status"))["queue"]["queued"] == 1
        assert town.predict()["revision"] == revision - 1
        work_off(client.app)
        assert town.queue() == (0, 0)
        assert town.predict()["revision"] == revision
    assert [version.revision for version in client.app.state.predict_service.cache.loaded] == [2]
    assert town.predict("@1") == trained != town.predict() | {"revision": 0}

    for tag, revision in {"": 2, "@production": 2, "@1": 0, "@1.0": 0, "@1.1": 1}.items():
        reply, file = town.predict(tag), Predictor(client.get(f"/models/town{tag}/onnx").content)
        assert (reply["version"], reply["revision"], town.get(tag)["revision"]) == (1, revision, revision)
        np.testing.assert_allclose(file.predict({"history": HISTORY})["forecast"], reply["forecast"], rtol=1e-6)
        assert town.get(tag)["contract"]["trained_until"] == file.contract.trained_until
        assert file.contract.trained_until.startswith(YEAR.timestamp[town.hours - 1 - 24 * (2 - revision)])
    csv = client.post("/predict", json={"model": "town", "history": HISTORY}, headers={"Accept": "text/csv"}).text
    assert [line.rsplit(",", 1)[1] for line in csv.splitlines()[:2]] == ["revision", "2"]
    tensors = [
        {"name": f"history.{name}", "datatype": kind, "shape": [48], "data": HISTORY[name]}
        for name, kind in (("timestamp", "BYTES"), ("load", "FP64"))
    ]
    assert (
        ok(client.post("/v2/models/town/versions/1.1/infer", json={"inputs": tensors}))["parameters"]["revision"] == 1
    )

    listed = town.get("/revisions")["items"]
    assert [(one["revision"], one["dataset_version"]) for one in listed] == [(2, 3), (1, 2), (0, 1)]
    assert [one["report"] and one["report"]["status"] for one in listed] == ["refreshed", "refreshed", None]
    assert listed[0]["trained_until"] == town.get()["contract"]["trained_until"]
    assert refusal(client.get("/models/town@1.3/onnx")) == (404, "revision_not_found")
    assert refusal(client.get(f"/models/town@1.{'9' * 70}")) == (404, "revision_not_found")
    assert refusal(client.get("/models/town@2.1")) == (404, "version_not_found")
    assert refusal(client.delete("/models/town@1.1")) == (422, "invalid_request")

    assert [count(database, table) for table in (ModelRevision, ModelState, Refresh)] == [2, 1, 1]
    assert client.delete("/models/town").status_code == 204
    assert [count(database, table) for table in (ModelRevision, ModelState, Refresh)] == [0, 0, 0]


def test_later_rows_change_no_earlier_revision_or_forecast(client, town):
    def stored():
        files = [client.get(f"/models/town@1.{revision}/onnx").content for revision in range(3)]
        return files, [town.predict(f"@1.{revision}") for revision in range(3)], town.get("/forecasts")["items"]

    for _ in range(2):
        issue(town)
        town.live_a_day()
    issue(town)
    before = stored()
    assert [one["revision"] for one in before[2]] == [2, 1, 0]
    assert town.get("/live")["overall"]["forecasts"] == 2

    for _ in range(2):
        town.live_a_day(factor=1000)
    assert stored() == before
    status = town.get("/status")
    assert (status["revision"], town.predict()["revision"], town.queue()) == (2, 2, (0, 0))
    assert status["refresh"]["latest"]["status"] == "rejected"

    town.hours -= 48
    town.append(48)
    work_off(client.app)
    assert town.get()["revision"] == 3, "corrected rows are learned"
    assert stored() == before


def test_old_revisions_are_pruned_unless_a_schedule_names_them(client, database, town, monkeypatch):
    monkeypatch.setattr(revisions, "KEPT_NEWEST", 1)
    monkeypatch.setattr(revisions, "KEPT_WEEKS", 0)
    town.live_a_day()
    ok(client.put("/schedules/it", json={"action": "forecast", "model": "town@1.1", "cron": "0 0 1 1 *"}))
    for _ in range(2):
        town.live_a_day()
    assert [one["revision"] for one in town.get("/revisions")["items"]] == [3, 1, 0]
    reply = client.post("/predict", json={"model": "town@1.2", "history": HISTORY})
    assert (refusal(reply), "pruned" in reply.json()["detail"]) == ((404, "revision_not_found"), True)

    with database.write() as session:
        models.add_version(session, new_version("town"))
    ok(client.put("/models/town/aliases/production", json={"version": 2}))
    assert refusal(client.delete("/models/town@1")) == (409, "version_in_use")


@given(st.lists(st.integers(1, 20), min_size=1, max_size=400))
def test_pruning_keeps_few_revisions_and_one_for_each_recent_week(days_between):
    ends, kept = dict(enumerate((DAY_S * np.cumsum(days_between)).tolist(), 1)), {}
    for number, end in ends.items():
        kept[number] = end
        kept = {number: kept[number] for number in revisions.worth_keeping(kept)}
        assert len(kept) <= 7 + 12
    assert set(list(ends)[-7:]) <= set(kept)
    weeks = {end // revisions.WEEK_S for end in ends.values()}
    assert {week for week in weeks if week > max(weeks) - 12} <= {end // revisions.WEEK_S for end in kept.values()}


def test_a_stored_alias_that_looks_like_a_revision_still_works(client, database, site):
    site.model()
    assert refusal(client.put("/models/site/aliases/1.7", json={"version": 1})) == (422, "invalid_alias")
    ok(client.put("/models/site/aliases/v1.7", json={"version": 1}))
    with database.write() as session:
        add_first_revision(session, "site", trained_until="2025-06-01T00:00:00")
        session.add(Alias(name="site", alias="1.7", version_id=session.scalar(select(ModelVersion.id))))
    assert [ok(client.get(f"/models/site@{alias}"))["revision"] for alias in ("1.7", "v1.7")] == [1, 1]
    ok(client.put("/models/site/aliases/1.7", json={"version": 1}))


def test_retraining_meets_the_refreshed_champion_and_a_rollback_catches_up(client, town):
    town.live_a_day()
    town.append(24 * 12)
    work_off(client.app)
    ok(client.patch("/models/town", json={"refresh": False}))
    ok(client.put("/schedules/it", json={"action": "retrain", "model": "town", "cron": "0 0 1 1 *"}))
    ok(client.post("/schedules/it/runs"))
    job_id = wait_for(lambda: ok(client.get("/schedules/it/runs"))["items"][0]["job_id"])
    work_off(client.app)
    assert ok(client.get(f"/jobs/{job_id}"))["result"]["comparison"]["replayed_points"] > 0
    assert town.get("@2")["refresh"] is False

    ok(client.put("/models/town/aliases/production", json={"version": 2}))
    assert ok(client.patch("/models/town@1", json={"refresh": True}))["refresh"] is True
    town.append()
    assert town.queue() == (0, 0), "version 1 has no alias, and version 2 has refresh off"
    assert ok(client.post("/models/town/rollback"))["revision"] == town.predict()["revision"] == 2
    assert town.queue() == (1, 0)
    work_off(client.app)
    assert (town.get()["version"], town.get()["revision"]) == (1, 3)
