from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import func, select

from app.datasets import service
from app.datasets.tables import DatasetChunk
from tests.support.jobs import ok, refusal

TOWN = "time,load,temp\n2024-10-27 00:00,1,10\n2024-10-27 01:00,2,20\n"


def hours(count, start="2014-01-01"):
    load = np.random.default_rng(0).normal(1000, 50, count)
    return pd.DataFrame({"time": pd.date_range(start, periods=count, freq="h"), "load": load})


def codes(reply):
    return [finding["code"] for finding in ok(reply)["findings"]]


class TestOnEitherDatabase:
    @pytest.fixture
    def settings(self, either_database):
        return either_database

    def test_a_correction_leaves_other_columns_and_older_versions_alone(self, api, client, database):
        api.upload(TOWN, timezone="Europe/Berlin")
        reply = api.append(
            timestamp=["2024-10-27T01:00", "2024-10-27T00:00Z", "2024-10-27T02:00+01:00"], load=[5, 3, 4]
        )
        assert [ok(reply)[key] for key in ("version", "rows", "added", "updated")] == [2, 4, 2, 1]
        assert codes(reply) == ["corrected"]
        assert codes(api.append(timestamp=["2024-10-27T00:00"], temp=[None])) == ["cleared"]
        assert (api.rows()["load"], api.rows()["temp"]) == ([1, 5, 3, 4], [None, 20, None, None])
        with database.read() as session:
            pinned = service.load_panel(session, service.find_version(session, "town", 1).id)
        assert pinned.values.tolist() == [[[1, 10], [2, 20]]]
        assert [version["kind"] for version in ok(client.get("/datasets/town/versions"))["items"]] == [
            "rows",
            "rows",
            "upload",
        ]
        assert client.delete("/datasets/town").status_code == 204

    def test_concurrent_appends_lose_nothing(self, api):
        api.upload(TOWN)

        def append(number):
            stamp = f"2024-10-28T{number // 2:02}:00"
            return ok(api.append(timestamp=[stamp], **{("load", "temp")[number % 2]: [number]}))["version"]

        with ThreadPoolExecutor(8) as pool:
            assert sorted(pool.map(append, range(32))) == list(range(2, 34))
        rows = api.rows(start="2024-10-28")
        assert (rows["load"], rows["temp"]) == (list(range(0, 32, 2)), list(range(1, 32, 2)))
        assert api.get()["rows"] == 18

    def test_one_of_two_uploads_gets_the_name(self, api):
        with ThreadPoolExecutor(4) as pool:
            assert sorted(pool.map(lambda _: api.upload(TOWN).status_code, range(4))) == [201, 409, 409, 409]


def test_an_append_reads_and_writes_no_more_on_ten_years_than_on_a_month(api, client, database, monkeypatch):
    unpack, chunks_read, costs = service.unpack, [], []
    monkeypatch.setattr(service, "unpack", lambda chunks, info: chunks_read.extend(chunks) or unpack(chunks, info))
    for count in (720, 87_600):
        table = hours(count)
        api.upload(table)
        chunks_read.clear()
        ok(api.append(timestamp=[str(table.time.iloc[-1] + pd.Timedelta("1h"))], load=[1000]))
        with database.read() as session:
            written = select(func.sum(func.length(DatasetChunk.parquet))).where(DatasetChunk.version_number == 2)
            costs.append((len(chunks_read), session.scalar(written)))
        client.delete("/datasets/town")
    assert costs[0] == costs[1]


def test_a_file_inherits_how_the_first_was_read_and_json_does_not(api):
    api.upload("Datum;Zeit;Last\n31.03.2024;23:00;1.000,5\n31.03.2024;24:00;1.001,5\n", timezone="Europe/Berlin")
    ok(api.append_file("Datum;Zeit;Last\n01.04.2024;01:00;1.002\n"))
    ok(api.append(timestamp=["2024-04-01T01:00"], Last=[1.003]))
    ok(api.append_file("timestamp,Last\n2024-04-01T02:00:00+02:00,1.004\n"))
    ok(api.append_file("time,Last\n2024-04-01 01:00,5\n", timezone="UTC", stamps="start"))
    assert [stamp[8:13] for stamp in api.rows()["timestamp"]] == ["31T22", "31T23", "01T00", "01T01", "01T02", "01T03"]
    assert api.rows()["Last"] == [1000.5, 1001.5, 1002, 1.003, 1.004, 5]


def test_one_settlement_period_of_a_long_day_can_be_appended(api):
    api.upload(
        "date,period,x\n" + "".join(f"2024-10-26,{period},1\n" for period in range(1, 49)), timezone="Europe/London"
    )
    for period, stamp in ((5, "01:00:00+00:00"), (48, "22:30:00+00:00")):
        assert ok(api.append_file(f"date,period,x\n2024-10-27,{period},2\n"))["end"] == f"2024-10-27T{stamp}"


def test_the_next_day_can_be_appended_as_one_row(api):
    header = f"date,{','.join(f'{hour}:00' for hour in range(24))}\n"
    api.upload(f"{header}2024-03-13{',1' * 24}\n", rename='{"value": "load"}')
    ok(api.append_file(f"{header}2024-03-14{',2' * 24}\n"))
    assert api.rows()["load"] == [1] * 24 + [2] * 24


def test_rows_of_many_series(api):
    api.upload(
        "date,a,b,temp\n2024-03-13,1,2,9\n2024-03-14,3,4,9\n", series_columns=["a", "b"], rename='{"value": "load"}'
    )
    assert codes(api.append_file("date,a,c,temp\n2024-03-15,5,6,8\n")) == ["new_series"]
    ok(api.append(timestamp=["2024-03-15"], series=["b"], load=[7]))
    ok(api.append_file("timestamp,series,load\n2024-03-16,b,8\n"))
    assert (api.get()["series"], api.rows(series="b")["load"]) == (["a", "b", "c"], [2, 4, 7, 8])
    assert refusal(api.append(timestamp=["2024-03-17"], load=[7])) == (422, "missing_series")


def test_an_id_column_keeps_its_own_name_too(api):
    api.upload("date,zone,load\n2024-03-13,7,1\n2024-03-14,7,2\n", series_column="zone")
    ok(api.append(timestamp=["2024-03-15"], zone=[7], load=[3]))
    assert api.rows(series="7")["load"] == [1, 2, 3]


def test_an_append_in_another_unit_is_flagged_until_it_is_corrected(api):
    api.upload(hours(240))
    stamps = ["2014-01-11T00:00", "2014-01-11T01:00"]
    assert codes(api.append(timestamp=stamps, load=[1e6, 1.1e6])) == ["unit_jump"]
    assert "unit_jump" in [finding["code"] for finding in api.get()["findings"]]
    assert codes(api.append(timestamp=stamps, load=[1000, 1010])) == ["corrected"]
    assert api.get()["findings"] == []


@pytest.mark.parametrize(
    ("columns", "code"),
    [
        ({"timestamp": ["2024-10-27T02:00"], "lod": [1]}, "unknown_column"),
        ({"timestamp": ["2024-10-27T02:00"], "load": ["high"]}, "bad_value"),
        ({"timestamp": ["2024-10-27T02:00"], "load": [1, 2]}, "uneven_columns"),
        ({"timestamp": ["2024-10-27T02:00"], "load": [[1]]}, "bad_json"),
        ({"timestamp": ["2024-10-27T02:00"], "series": ["a"], "load": [1]}, "unknown_series"),
        ({"timestamp": ["2024-10-27T02:20"], "load": [1]}, "off_grid"),
        ({"timestamp": ["2024-10-27T02:00Z"], "load": [1]}, "bad_timestamp"),
        ({"timestamp": ["2024-10-27T02:00", None], "load": [1, 2]}, "bad_timestamp"),
        ({"timestamp": ["2024-10-27T02:00", "2024-10-32T00:00"], "load": [1, 2]}, "bad_timestamp"),
        ({"timestamp": ["01/11/2024"], "load": [1]}, "bad_timestamp"),
        ({"timestamp": ["2124-10-27T02:00"], "load": [1]}, "stray_date"),
        ({"timestamp": ["2024-10-27T02:00"]}, "no_values"),
        ({"timestamp": [], "load": []}, "no_rows"),
        ({"load": [1]}, "missing_column"),
        ({}, "bad_json"),
    ],
)
def test_bad_rows_change_nothing(api, columns, code):
    api.upload(TOWN)
    assert refusal(api.append(**columns)) == (422, code)
    assert api.get()["version"] == 1


def test_a_file_at_another_step_or_in_another_unit_is_refused(api):
    api.upload(TOWN, units='{"load": "MW"}')
    assert refusal(api.append_file("time,temp\n2024-10-28,1\n2024-10-29,2\n")) == (422, "bad_step")
    assert refusal(api.append_file("time,load\n,kW\n2024-10-27 02:00,3000\n")) == (422, "unit_mismatch")


def test_a_new_column_and_a_dry_run(api):
    api.upload(TOWN)
    rows = {"timestamp": ["2024-10-27T05:00"], "sky": ["fog"]}
    assert codes(api.append({"new_columns": True, "dry_run": True}, **rows)) == ["gap"]
    assert api.get()["version"] == 1
    ok(api.append({"new_columns": True}, **rows))
    assert api.rows()["sky"] == [None, None, "fog"]


@pytest.mark.parametrize(
    ("column", "numbers", "appended"),
    [
        ("time", [100 * hour + minute for hour in range(24) for minute in (0, 30)], 30),
        ("period", range(48), 1),
        ("hour", range(1, 49), 2),
    ],
)
def test_a_late_row_numbers_its_time_as_the_first_file_did(api, column, numbers, appended):
    header = f"date,{column},load\n"
    ok(api.upload(header + "".join(f"2024-03-{day},{number},1\n" for day in (13, 14) for number in numbers)))
    assert ok(api.append_file(f"{header}2024-03-15,{appended},2\n"))["preview"]["timestamp"] == ["2024-03-15T00:30:00"]
