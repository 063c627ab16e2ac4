"""A refresh's life in the database, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from app.db import database_time
from app.jobs.tables import Job
from app.refresh.queue import due_time
from app.system.tables import SlotRow
from tests.support import tiny_model
from tests.support.inline_worker import work_off
from tests.support.jobs import job, ok, refusal, submit
from tests.support.refreshing import JOB, YEAR, Town
from worker import clock, leases, refreshes, slot
from worker.leases import Lease, LeaseLost

LONG, LAPSED = 600, -1
ON_BOTH_DATABASES = pytest.mark.parametrize("settings", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def town(client):
    town = Town(client)
    town.train()
    return town


def latest(town):
    return town.get("/status")["refresh"]["latest"]


@ON_BOTH_DATABASES
def test_appends_are_gathered_and_none_is_lost(client, database, settings, town, monkeypatch):
    town.append(23)
    assert town.queue() == (0, 0)
    town.append(1)
    town.append(24)
    assert town.queue() == (1, 0)

    real = refreshes.refresh
    with monkeypatch.context() as patch:
        patch.setattr(refreshes, "refresh", lambda *arguments: town.append() or real(*arguments))
        lease = refreshes.claim(database, "a", LONG)
        assert (town.queue(), ok(client.get("/status"))["queue"]["running"]) == ((0, 1), 1)
        refreshes.execute(database, lease, settings)
    assert (town.get()["revision"], town.queue()) == (1, (1, 0))
    work_off(client.app)
    assert (town.get()["revision"], town.queue()) == (2, (0, 0))

    weather = YEAR[town.hours : town.hours + 24].drop(columns="load").to_dict("list")
    ok(client.patch("/datasets/town/rows", json=weather))
    work_off(client.app)
    ok(client.patch("/datasets/town/forecasts", json=weather | {"issued_at": YEAR.timestamp[town.hours]}))
    assert (latest(town)["status"], town.queue()) == ("waiting", (0, 0))
    town.live_a_day()
    assert (latest(town)["status"], town.get()["revision"]) == ("refreshed", 3)


@ON_BOTH_DATABASES
def test_a_refresh_is_stored_once_whatever_happens_to_its_slots(client, database, settings, town):
    town.append()
    frozen = refreshes.claim(database, "frozen", LAPSED)
    with ThreadPoolExecutor(4) as pool:
        (heir,) = filter(None, pool.map(lambda name: refreshes.claim(database, name, LONG), "abcd"))
    refreshes.release(database, heir)
    heir = refreshes.claim(database, "heir", LAPSED)
    refreshes.renew(database, heir, LONG)
    assert (heir.attempt, refreshes.claim(database, "late", LONG)) == (2, None)
    with pytest.raises(LeaseLost):
        refreshes.execute(database, frozen, settings)
    refreshes.execute(database, heir, settings)
    assert (town.get()["revision"], town.queue()) == (1, (0, 0))

    town.append()
    for name in "abc":
        refreshes.claim(database, name, LAPSED)
    work_off(client.app)
    assert (latest(town)["status"], "died or went silent 3 times" in latest(town)["detail"]) == ("failed", True)
    assert (town.predict()["revision"], town.queue()) == (1, (0, 0))
    assert 'kitecast_model_refresh_failing{model="town"} 1.0' in client.get("/metrics").text

    ok(client.patch("/models/town", json={"refresh": True}))
    cancelled = refreshes.claim(database, "a", LONG)
    ok(client.patch("/models/town", json={"refresh": False}))
    with pytest.raises(LeaseLost):
        refreshes.execute(database, cancelled, settings)
    town.append()
    assert (town.get()["revision"], town.queue()) == (1, (0, 0))
    assert refusal(client.patch("/models/town", json={"refresh": "no"})) == (422, "invalid_request")


def test_rows_that_come_during_training_are_learned_and_a_dataset_that_no_longer_fits_is_reported(client):
    town = Town(client)
    submit(client, JOB)
    submit(client, JOB, model="frozen", refresh=False)
    town.live_a_day()
    assert (town.get()["revision"], ok(client.get("/models/frozen"))["revision"]) == (1, 0)

    town.append()
    ok(client.patch("/datasets/town", json={"rename": {"load": "demand"}}))
    work_off(client.app)
    assert (latest(town)["status"], "'load'" in latest(town)["detail"]) == ("failed", True)
    assert town.predict()["revision"] == 1


def test_a_slot_shares_its_time_and_a_job_is_not_charged_for_refreshes(client, database, settings, town, monkeypatch):
    job_id = submit(client, JOB, architectures=["mlp"], search={"population": 20, "iterations": 2})
    town.append()
    with database.write() as session:
        until = database_time(session) + LONG
        session.add_all(SlotRow(id=name, host="h", pid=1, device="cpu", alive_until=until) for name in "ab")
    refreshing = refreshes.claim(database, "a", LONG)
    task = leases.claim(database, "b", LONG)
    assert task.reading.pace == 0.5
    refreshes.release(database, refreshing)
    leases.release(database, task)

    # On this clock a task takes 3 s and a refresh 1 s. Both are handed back, so both always wait.
    now, order, before = [0], [], job(client, job_id)["elapsed_s"]

    def execute(lease):
        is_task = isinstance(lease, Lease)
        order.append("task" if is_task else "refresh")
        now[0] += 3 if is_task else 1
        (leases if is_task else refreshes).release(database, lease)
        if len(order) == 12:
            raise TimeoutError

    monkeypatch.setattr(slot, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(clock, "monotonic", lambda: now[0])
    worker = slot.Slot(settings, "cpu")
    monkeypatch.setattr(worker, "_execute", execute)
    with pytest.raises(TimeoutError):
        worker.work()
    assert order == ["refresh", "task", "refresh", "refresh"] * 3
    with database.read() as session:
        assert session.get(Job, job_id).elapsed_s == pytest.approx(before + 3 * 3)


@pytest.mark.parametrize(
    ("zone", "logger_step", "due"),
    [
        (None, "P1D", "2025-04-06T00:00"),
        (None, "PT1H", "2025-04-06T23:00"),
        ("Australia/Melbourne", "PT15M", "2025-04-06T13:45"),  # The clocks go back on that day.
    ],
)
def test_a_derived_day_is_due_with_the_loggers_last_row(zone, logger_step, due):
    daily = tiny_model.contract(step="P1D", timezone=zone, trained_until="2025-04-05")
    terms = daily.model_copy(update={"derived": SimpleNamespace(step=logger_step)})
    assert np.datetime64(due_time(terms), "s") == np.datetime64(due)
