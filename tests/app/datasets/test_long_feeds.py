"""Datasets that grow by many small appends, and reading them a page at a time."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import func, select

from app.datasets import selection, service, storage
from app.datasets.tables import NEVER, DatasetChunk
from tests.support.jobs import ok

STAMPS = list(pd.date_range("2025-01-01", periods=60, freq="h").strftime("%Y-%m-%dT%H:%M:%S"))


@pytest.fixture
def settings(either_database):
    return either_database


def cells(rows):
    return {
        (stamp, series, column): value
        for column in ("load", "temp")
        for stamp, series, value in zip(rows["timestamp"], rows["series"], rows[column], strict=True)
        if value is not None
    }


def live_chunks(database):
    with database.read() as session:
        return session.scalar(select(func.count()).where(DatasetChunk.replaced_in == NEVER))


def test_merging_small_chunks_changes_no_version(api, database, monkeypatch):
    monkeypatch.setattr(storage, "MOST_SMALL_CHUNKS", 3)
    rng, first = np.random.default_rng(0), {"timestamp": STAMPS[:3] * 2, "series": [*"aaabbb"], "load": 1, "temp": 2}
    ok(api.upload(pd.DataFrame(first), series_column="series"))
    versions = [cells(api.rows())]
    for turn in range(30):
        at = turn + 3 if rng.random() < 0.7 else rng.integers(turn + 3)
        key = stamp, series, column = STAMPS[at], rng.choice([*"abc"]), rng.choice(["load", "temp"])
        value = None if key in versions[-1] and turn % 2 else turn
        ok(api.append(timestamp=[stamp], series=[series], **{column: [value]}))
        versions.append({key: one for key, one in (versions[-1] | {key: value}).items() if one is not None})
    assert [cells(api.rows(version=number + 1)) for number in range(len(versions))] == versions
    assert live_chunks(database) < 5


def test_merging_keeps_every_issue_of_a_forecast_apart_from_the_readings(api, client, database, monkeypatch):
    monkeypatch.setattr(storage, "MOST_SMALL_CHUNKS", 3)
    ok(api.upload(pd.DataFrame({"timestamp": STAMPS[:9], "temp": 5})))
    for issue in range(7):
        sent = {"issued_at": STAMPS[issue], "timestamp": STAMPS[issue : issue + 3], "temp": [issue] * 3}
        ok(client.patch("/datasets/town/forecasts", json=sent))
    stored = ok(client.get("/datasets/town/forecasts"))
    assert sorted(zip(stored["issued_at"], stored["timestamp"], stored["temp"], strict=True)) == [
        (STAMPS[issue], STAMPS[issue + lead], issue) for issue in range(7) for lead in range(3)
    ]
    assert api.rows()["temp"] == [5] * 9
    assert live_chunks(database) == 2


@pytest.mark.parametrize("query", [{}, {"series": ["b", "c"], "start": STAMPS[7], "end": STAMPS[50]}])
def test_any_page_is_a_slice_of_the_whole(api, client, monkeypatch, query):
    monkeypatch.setattr(selection, "ROWS_PER_MARK", 7)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"timestamp": STAMPS * 3, "series": np.repeat([*"abc"], 60), "load": range(180)})
    ok(api.upload(table[rng.random(180) < 0.8], series_column="series"))
    ok(api.append(**table[20:30].to_dict("list")))
    csv = client.get("/datasets/town/rows", params=query, headers={"Accept": "text/csv"}).text
    whole = pd.read_csv(StringIO(csv)).load
    for offset, limit in [(0, 1000), (len(whole) - 1, 5), (len(whole), 5), *rng.integers(1, (150, 30), (20, 2))]:
        reply = client.get("/datasets/town/rows", params=query | {"offset": offset, "limit": limit})
        assert ok(reply)["load"] == list(whole[offset : offset + limit])
        assert reply.headers["X-Total-Count"] == str(len(whole))


def test_a_version_is_inspected_once_and_a_new_one_again(api, monkeypatch):
    ok(api.upload(pd.DataFrame({"timestamp": STAMPS[:4] + STAMPS[5:9], "load": range(8)})))
    inspected, inspect = [], service.inspect
    monkeypatch.setattr(service, "inspect", lambda rows, *rest: inspected.append(len(rows)) or inspect(rows, *rest))
    assert [one["code"] for _ in range(2) for one in api.get()["findings"]] == ["gap", "gap"]
    ok(api.append(timestamp=[STAMPS[4]], load=[3.5]))
    assert api.get()["findings"] == []
    assert inspected == [8, 9]
