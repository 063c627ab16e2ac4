"""Many series, a row for each day, and rows that share a time."""

import pandas as pd
import pytest

LONG = "time,zone,zone_id,load\n" + "".join(
    f"2024-03-13 0{hour}:00,{zone},{number},{hour + number}\n"
    for hour in range(3)
    for number, zone in ((10, "b"), (20, "a"))
)
WIDE = "time,b,a,temp\n2024-03-13 00:00,10,20,5\n2024-03-13 01:00,11,21,6\n"


def test_the_id_column_of_a_long_file_is_found(read):
    file = read(LONG)
    panel = file.readings.to_panel().select(["load"])
    assert panel.series == ("a", "b")
    assert panel.values[..., 0].tolist() == [[20, 21, 22], [10, 11, 12]]
    assert "'zone'" in file.findings["series_found"].detail
    assert read(LONG, series_column="zone_id").readings.info.series == ("10", "20")


def test_ids_keep_their_leading_zeros(read):
    text = "site,date,flow\n007,2024-03-13,1\n007,2024-03-14,1\n08,2024-03-13,2\n08,2024-03-14,2\n"
    assert read(text).readings.info.series == ("007", "08")


def test_a_wide_file_is_one_series_unless_told(read):
    assert read(WIDE).readings.columns == ("b", "a", "temp")
    assert read(WIDE, layout="wide").readings.info.series == ("a", "b", "temp")
    panel = read(WIDE, series_columns=["a", "b"], rename={"value": "load"}).readings.to_panel().select(["load", "temp"])
    assert panel.values.tolist() == [[[20, 5], [21, 6]], [[10, 5], [11, 6]]]


def test_a_conflict_in_the_last_of_101_series_is_named(read):
    rows = [f"2024-03-{day},s{series:03},1" for series in range(101) for day in (13, 14, 15)]
    file = read("\n".join(["date,id,load", *rows, "2024-03-14,s100,2", "2024-03-13,s000,1"]))
    conflict = file.findings["conflicting_duplicates"]
    assert (conflict.count, conflict.spans[0].series, conflict.spans[0].start) == (1, "s100", "2024-03-14")
    assert "2024-03-14 in series 's100': 1.0, 2.0" in conflict.detail
    assert file.findings["repeated_rows"].count == 1
    assert file.readings.to_panel().values[-1, :, 0].tolist() == [1, 2, 1]


def test_conflicts_all_through_a_file_are_refused_until_settled(read, refusal):
    text = "date,load\n" + "".join(f"2024-03-{day},{value}\n" for day in range(13, 25) for value in (1, 2))
    assert "`series_column`" in refusal(text).detail
    assert set(read(text, duplicates="first").columns["load"]) == {1}


@pytest.mark.parametrize(
    "labels",
    [
        [f"T{time:%H%M}" for time in pd.date_range("2024", periods=96, freq="15min")],
        [f"{minutes // 60}:{minutes % 60:02}" for minutes in range(30, 1441, 30)],
        [f"{hour:02}:00-{hour + 1:02}:00" for hour in range(24)],
        [f"HE{hour}" for hour in range(1, 25)],
        [f"{hour}时" for hour in range(24)],
        [str(period) for period in range(1, 49)],
        [f"p{period}" for period in range(1, 97)],
    ],
    ids=lambda labels: labels[-1],
)
def test_a_row_for_each_day(read, labels):
    count = len(labels)
    rows = [["date", "tmax", *labels], ["2024-03-13", 9, *range(count)], ["2024-03-14", 8, *range(count, 2 * count)]]
    file = read("\n".join(",".join(map(str, row)) for row in rows))
    times = pd.date_range("2024-03-13", "2024-03-15", periods=2 * count + 1)[:-1]
    assert file.columns == {
        "timestamp": [time.isoformat() for time in times],
        "tmax": [9] * count + [8] * count,
        "value": list(range(2 * count)),
    }


def test_24_numbered_zones_are_not_hours(read):
    rows = [
        ["date", *(f"zone{number}" for number in range(1, 25))],
        *([f"2024-03-{day}", *"1" * 24] for day in (13, 14)),
    ]
    assert read("\n".join(map(",".join, rows))).step == "P1D"


def test_a_row_for_each_year(read):
    months = pd.date_range("2023", periods=12, freq="MS").strftime("%b")
    file = read(f"Year,{','.join(months)}\n2023,{','.join(map(str, range(12)))}\n")
    assert (file.step, file.times[-1], file.columns["value"][-1]) == ("P1M", "2023-12-01", 11)
