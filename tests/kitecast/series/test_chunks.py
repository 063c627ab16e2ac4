import io

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from kitecast.series import chunks
from kitecast.series.grid import Grid, Step
from kitecast.series.readings import Readings, key_ranks

GRID = Grid(Step(3600))


def readings(hours, **columns):
    return Readings(GRID, pd.DataFrame({"timestamp": (3600 * np.array(hours)).astype("M8[s]"), **columns}))


@pytest.mark.parametrize("seed", range(5))
def test_each_cell_comes_from_the_last_change_that_named_it(seed, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 4)
    monkeypatch.setattr(chunks, "THREADED_BYTES", seed % 2 * 2**30)
    random, stored, cells, info = np.random.default_rng(seed), [], {}, None
    for _ in range(12):
        keys = sorted({(int(random.integers(8)), str(random.choice(["a", "b"]))) for _ in range(6)})
        values = {
            name: random.choice([1.0, 2.0, np.nan], len(keys)) for name in random.permutation(["x", "y", "z"])[:2]
        }
        rows = readings([hour for hour, _ in keys], series=[id for _, id in keys], **values)
        info = info.including(rows.info, 0) if info else rows.info
        stored += [chunk.parquet for chunk in chunks.pack(rows, info.columns)]
        for row, key in enumerate(keys):
            cells.setdefault(key, {}).update({name: column[row] for name, column in values.items()})
    expected = [[cells[key].get(name, np.nan) for name in info.columns] for key in sorted(cells)]
    np.testing.assert_array_equal(chunks.unpack(stored, info).frame[list(info.columns)], expected)


def test_an_issue_time_is_part_of_the_key():
    observed = readings([5], x=[1.0])
    issued = [
        readings([5], issued_at=np.array([time], "M8[s]"), x=[value]) for time, value in ((0, 2.0), (9, 3.0), (0, 4.0))
    ]
    stored = [chunks.pack(rows, ["x"])[0].parquet for rows in (observed, *issued)]
    assert chunks.unpack(stored, observed.info).frame["x"].tolist() == [4, 3, 1]


def test_the_stored_layout():
    [chunk] = chunks.pack(readings([1, 3], series=["a", "a"], sky=["sun", None], x=[1.0, np.nan]), ["x", "y", "sky"])
    table = pq.read_table(io.BytesIO(chunk.parquet))
    assert (chunk.first, chunk.last) == (3600, 10_800)
    assert {field.name: str(field.type) for field in table.schema} == {
        "timestamp": "timestamp[ms]",
        "series": "string",
        "c2": "string",
        "c0": "double",
    }
    assert table["c0"].to_pylist() == [1, None]


@pytest.mark.parametrize("seed", range(5))
def test_keys_are_ranked_as_pandas_groups_them_whether_in_order_or_not(seed):
    random = np.random.default_rng(seed)
    times, issued = random.integers(-3, 4, (2, 60)).astype("M8[s]")
    issued[::7] = np.datetime64("NaT")
    keys = pd.DataFrame({"timestamp": times, "series": random.choice(["b", "a", "北"], 60), "issued_at": issued})
    for names in (["timestamp"], ["timestamp", "series"], list(keys)):
        for rows in (keys[names], keys[names].sort_values(names), keys[names][:0]):
            assert key_ranks(rows).tolist() == rows.groupby(names, dropna=False).ngroup().tolist()
