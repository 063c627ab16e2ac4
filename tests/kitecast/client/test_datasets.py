from datetime import date

import numpy as np
import pandas as pd
import pytest

from kitecast.client import InputError, KitecastWarning, NotFoundError

pytestmark = pytest.mark.filterwarnings("ignore::kitecast.client.KitecastWarning")


def table(index):
    values = np.random.default_rng(0).normal(100, 9, len(index))
    values[[3, -2]] = np.nan
    return pd.DataFrame(
        {"负荷": values, "sky": np.resize(["=wet", "dry", None], len(index))}, index.rename("timestamp")
    )


def test_frames_come_back_as_they_were_uploaded_and_appended(own):
    indexes = [
        pd.date_range("2024-10-26", periods=60, freq="h", tz="Europe/Berlin"),  # The append starts in the hour twice.
        pd.date_range("2024-03-09", periods=60, freq="30min", tz="Asia/Kolkata"),
        pd.date_range("2024-03-30", periods=60, freq="h", tz="UTC"),
        pd.date_range("2024-03-30", periods=60, freq="h"),
        pd.date_range("2024-02-01", periods=60, freq="D"),
        pd.date_range("2019-01-01", periods=60, freq="MS"),
    ]
    for number, index in enumerate(indexes):
        rows = table(index)
        own.upload(f"d{number}", rows[:27])
        own.append(f"d{number}", rows[27:].reset_index())
        pd.testing.assert_frame_equal(own.rows(f"d{number}"), rows, check_freq=False)
        assert own.rows(f"d{number}", index[5], index[7]).index.tolist() == index[5:8].tolist()


def test_every_way_to_write_a_date_keeps_the_date(own):
    days = pd.date_range("2024-02-01", periods=20)
    spellings = [
        days.tz_localize("Pacific/Auckland"),
        days.to_period("D"),
        pd.Index([date(2024, 2, day) for day in days.day]),
    ]
    own.upload("plain", pd.Series(1.0 * days.day, days, name="rain")[:10])
    for number, index in enumerate(spellings):
        rain = pd.Series(1.0 * days.day, index, name="rain")
        own.upload(f"d{number}", rain)
        own.append("plain", rain[10:])
        for name in (f"d{number}", "plain"):
            assert own.rows(name)["rain"].to_dict() == dict(zip(days, days.day, strict=True))


def test_many_series_may_be_an_index_or_a_column(own):
    times = pd.date_range("2024-01-01", periods=5, freq="h", unit="us")
    rows = pd.DataFrame({"load": np.arange(10.0)}, pd.MultiIndex.from_product([times, ["007", "b"]]))
    own.upload("zones", rows)
    own.append("zones", pd.DataFrame({"timestamp": times[:1], "series": "007", "load": 70}))
    assert own.rows("zones", series=["007"])["load"].tolist() == [70, 2, 4, 6, 8]


def test_a_frame_is_not_shifted_by_the_options_of_the_first_file(own, tmp_path):
    (file := tmp_path / "a.csv").write_text("time,MW\n2024-01-01 01:00,1\n2024-01-01 02:00,2\n2024-01-01 03:00,3\n")
    own.upload("town", file, stamps="end", rename={"MW": "load"}, missing=[-1])
    before = own.rows("town")
    assert own.append("town", before)["added"] == 0
    file.write_text("time,MW\n2024-01-01 04:00,4\n2024-01-01 05:00,-1\n")
    with pytest.warns(KitecastWarning, match="ends of their intervals"):
        own.append("town", file)
    assert own.rows("town")["load"].dropna().rename(lambda time: time.hour).to_dict() == {0: 1, 1: 2, 2: 3, 3: 4}


def test_frames_that_could_be_misread_are_refused(own):
    rows = table(pd.date_range("2024-01-01", periods=9))
    hours = table(pd.date_range("2024-01-01", periods=9, freq="h"))
    for wrong, options, complaint in [
        (rows, {"stamps": "end"}, "only applies to a file"),
        (rows.assign(timestamp=rows.index.shift(1)), {}, "different times"),
        (hours.rename_axis("Hour Ending"), {}, "'Hour Ending'"),
        (hours.rename_axis("time_utc"), {"timezone": "Asia/Tokyo"}, "'time_utc'"),
        (pd.concat({"a": rows}, names=["series"]).assign(series="b"), {}, "`series` give different"),
        (pd.concat({("a", "b"): rows}), {}, "`series` give different"),
        (rows.assign(x=np.inf), {}, "infinite"),
        (rows.set_axis(["a", "a"], axis="columns"), {}, "two columns"),
        (b"timestamp,load", {}, "not bytes"),
        (rows[:0], {}, "no rows"),
    ]:
        with pytest.raises(InputError, match=complaint):
            own.upload("town", wrong, **options)
    assert own.datasets() == []


def test_a_name_cannot_reach_another_route(own, api):
    own.upload("town", table(pd.date_range("2024-01-01", periods=9)))
    for name in ("", "..", "x/../town"):
        with pytest.raises(InputError, match="not a name"):
            own.delete_dataset(name)
    with pytest.raises(InputError, match="a name is"):
        own.delete_dataset("town?")
    with pytest.raises(InputError, match="on this server"):
        own.request("GET", f"{api.url}/datasets")
    own.delete_dataset("town")
    with pytest.raises(NotFoundError):
        own.dataset("town")


def test_an_index_may_be_named_utc_once_it_has_the_zone(own):
    rows = table(pd.date_range("2024-01-01", periods=9, freq="h", tz="UTC")).rename_axis("time_utc")
    assert own.upload("town", rows, timezone="Asia/Tokyo")["start"] == "2024-01-01T09:00:00+09:00"


def test_the_row_numbers_of_concatenated_frames_are_no_series(own):
    rows = pd.DataFrame({"timestamp": pd.date_range("2024-01-01", periods=9, freq="h"), "load": np.arange(9.0)})
    assert own.upload("named", pd.concat({"old": rows[:5], "new": rows[5:]}))["series"] == ["new", "old"]
    assert own.upload("numbered", pd.concat({70: rows, 80: rows}))["series"] == ["70", "80"]


def test_the_levels_of_a_column_name_are_joined(own):
    load = table(pd.date_range("2024-01-01", periods=96, freq="h"))[["负荷"]]
    days = load.resample("D").agg(["min", "max"])
    assert own.upload("days", days)["columns"] == own.append("days", days.reset_index())["columns"]
    assert list(own.rows("days")) == ["负荷_min", "负荷_max"]


def test_a_daily_mean_does_not_replace_the_reading_at_midnight(own):
    load = table(pd.date_range("2024-01-01", periods=96, freq="h"))[["负荷"]]
    own.upload("town", load)
    for days in (load.resample("D").mean().to_period(), load[:1].to_period("D").reset_index()):
        with pytest.raises(InputError, match="periods of 'D'"):
            own.append("town", days)
    assert own.append("town", load.to_period("h"))["version"] == 2
