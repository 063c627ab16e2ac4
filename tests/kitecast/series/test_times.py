"""Dates, times of day, steps and clock changes."""

import pandas as pd
import pytest

TWO_HOURS = ["2024-03-13T14:00:00", "2024-03-13T15:00:00"]


def table(header, *stamps):
    return f"{header},load\n" + "".join(f"{stamp},{row}\n" for row, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("time", "2024-03-13T14:00:00.000", "2024-03-13T15:00:00.000"),
        ("time", "2024-03-13T14", "2024-03-13T15"),
        ("time", "2024/3/13 14:00", "2024/3/13 15:00"),
        ("time", "13.03.2024 14.00", "13.03.2024 15.00"),
        ("time", "3/13/2024 2:00 PM", "3/13/2024 3:00:00 p.m."),
        ("time", "13-MAR-24 14:00", "13Mar2024:15:00:00"),
        ("time", '"Wed, March 13th, 2024 2 pm"', "13. März 2024 15:00"),
        ("time", "2024031314", "2024031315"),
        ("time", "202403131400", "20240313150000"),
        ("time", "20240313T140000", "20240313:1500"),
        ("时间", "2024年3月13日 14时", "2024年03月13日下午3点00分"),
        ("time", "45364.58333", "45364.625"),
        ("time", "13.03.2024 14:00 - 13.03.2024 15:00", "13.03.2024 15:00 - 13.03.2024 16:00"),
        ("time", "2024-03-13 14:00-15:00", "2024-03-13 15:00-16:00"),
        ("to,from", "2024-03-13 15:00,2024-03-13 14:00", "2024-03-13 16:00,2024-03-13 15:00"),
        ("Hour Ending", "2024-03-13 15:00", "2024-03-13 16:00"),
        ("date,time", "2024-03-13,14:00", "2024-03-13,15:00"),
        ("date,time", "2024-03-13,14:00", ",15:00"),
        ("date,time", "2024-03-13,14:00-15:00", "2024-03-13,15:00-16:00"),
        ("date,hour", "2024-03-13,14", "2024-03-13,15"),
        ("date,hour", "20240313.0,14.0", "20240313.0,15.0"),
        ("Date,Hr_End", "2024-03-13,15", "2024-03-13,16"),
        ("Date,HE", "2024-03-13 00:00:00,15", "2024-03-13 00:00:00,16"),
        ("Date,Hour (PST)", "3/13/2024,1400", "3/13/2024,1500"),
        ("YEAR,MO,DY,HR", "2024,3,13,14", "2024,3,13,15"),
        ("#YY,MM,DD,hh,mm", "2024,03,13,14,00", "2024,03,13,15,00"),
        ("Year,DOY,Hour", "2024,73,14", "2024,73,15"),
        ("年,月,日,时", "2024,3,13,14", "2024,3,13,15"),
    ],
)
def test_spellings_of_the_same_two_hours(read, header, first, second):
    assert read(table(header, first, second)).columns == {"timestamp": TWO_HOURS, "load": [0, 1]}


@pytest.mark.parametrize(
    ("header", "stamps"),
    [
        ("month", ["2024-01", "2024-02", "2024-03"]),
        ("month", ["Jan 2024", "Feb-24", "03/2024"]),
        ("date", ["202401", "202402", "202403"]),
        ("date", ["2024-01-31", "2024-02-29", "2024-03-31"]),
        ("月份", ["2024年1月", "2024年2月", "2024年3月"]),
        ("year,month", ["2024,Jan", "2024,Feb", "2024,Mar"]),
    ],
)
def test_months(read, header, stamps):
    file = read(table(header, *stamps))
    assert (file.step, file.times) == ("P1M", ["2024-01-01", "2024-02-01", "2024-03-01"])


@pytest.mark.parametrize(
    ("frequency", "step"),
    [("min", "PT1M"), ("6min", "PT6M"), ("3h", "PT3H"), ("7D", "P7D"), ("28D", "P28D"), ("QS", "P3M")],
)
def test_the_step_survives_gaps(read, frequency, step):
    assert read(table("time", *pd.date_range("2024-01-01", periods=9, freq=frequency).delete([2, 3]))).step == step


@pytest.mark.parametrize(
    ("header", "stamps"),
    [("time", ["1710338400", "1710342000"]), ("Time (UTC)", TWO_HOURS), ("time,tz", [f"{t},UTC" for t in TWO_HOURS])],
)
def test_utc_stamps_are_converted(read, header, stamps):
    assert read(table(header, *stamps), timezone="Asia/Tokyo").times[0] == "2024-03-13T23:00:00+09:00"


def test_file_timezone_says_how_stamps_are_written(read):
    file = read(table("time", *TWO_HOURS), timezone="Europe/Berlin", file_timezone="UTC")
    assert file.times[0] == "2024-03-13T15:00:00+01:00"


def test_an_unknown_spelling_takes_a_format(read, refusal):
    text = table("when", "14h00 on 13|03|2024", "15h00 on 13|03|2024")
    assert "`time_format`" in refusal(text).detail
    assert read(text, time_columns=["when"], time_format="%Hh%M on %d|%m|%Y").times == TWO_HOURS


def test_the_whole_column_decides_the_order_of_day_and_month(read, refusal):
    days = pd.date_range("2024-01-01", "2024-01-13")
    for spelling in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y"):
        assert read(table("date", *days.strftime(spelling))).times == list(days.strftime("%Y-%m-%d"))
    unsettled = table("date", *days[:-1].strftime("%d/%m/%Y"))
    assert refusal(unsettled).code == "ambiguous_dates"
    assert "`date_order`" in refusal(unsettled).detail
    assert read(unsettled, date_order="mdy").step == "P1M"


def test_a_time_of_day_in_a_daily_table_is_not_the_stamp(read):
    assert read(table("date,time", "2024-03-13,14:10", "2024-03-14,09:35", "2024-03-15,11:00")).step == "P1D"


@pytest.mark.parametrize("stamps", [["2024-03-13,23:00", "2024-03-13,24:00"], ["2024-03-13,23", "2024-03-13,24"]])
def test_24_00_means_hour_ending(read, stamps):
    file = read(table("date,hour", *stamps))
    assert file.times == ["2024-03-13T22:00:00", "2024-03-13T23:00:00"]
    assert "24:00" in file.findings["stamps_end"].detail
    assert read(table("date,hour", *stamps), stamps="start").times[1] == "2024-03-14T00:00:00"


def test_stamps_that_may_be_hour_ending_are_pointed_out(read):
    assert "stamps_may_end" in read(table("time", *pd.date_range("2024-03-13 01:00", periods=24, freq="h"))).findings


def test_48_hours_over_the_spring_change_are_48_instants(read):
    hours = pd.date_range("2025-10-04 12:00", periods=48, freq="h", tz="Australia/Sydney")
    file = read(table("time", *hours.tz_localize(None)), timezone="Australia/Sydney")
    assert file.times == [hour.isoformat() for hour in hours]
    assert len(file.readings.to_panel()) == 48
    assert not [stamp for stamp in file.times if stamp.startswith("2025-10-05T02")]


@pytest.mark.parametrize("timezone", [None, "Europe/Paris"])
def test_offsets_keep_both_of_a_repeated_hour(read, timezone):
    stamps = [f"2025-10-26T{clock}:00" for clock in ("01:00:00+02", "02:00:00+02", "02:00:00+01", "03:00:00+01")]
    file = read(table("time", *stamps), timezone=timezone)
    assert (file.step, file.times, file.columns["load"]) == ("PT1H", stamps, [0, 1, 2, 3])
    assert ("timezone_assumed" in file.findings) == (timezone is None)


def test_a_utc_stamp_falls_on_the_sites_own_day(read):
    file = read(table("time", "2024-09-30T16:00Z", "2024-09-30T17:00Z"), timezone="Asia/Shanghai")
    assert file.times[0] == "2024-10-01T00:00:00+08:00"


@pytest.mark.parametrize(
    ("stamps", "zone"),
    [
        (["2024-09-30T16:00Z", "2024-10-01T16:00Z"], "Asia/Shanghai"),
        (["2024-10-01T00:00Z", "2024-10-02T00:00Z"], "America/Lima"),
    ],
)
def test_daily_stamps_with_offsets_keep_their_date(read, stamps, zone):
    assert read(table("time", *stamps), timezone=zone).times == ["2024-10-01", "2024-10-02"]


@pytest.mark.parametrize("clocks", [(1, 2, 2, 3), (1, 1, 2, 3)], ids=["by the hour's start", "by its end"])
def test_hour_ending_stamps_over_the_autumn_change(read, clocks):
    text = table("time", *(f"2024-11-03 {hour}:00" for hour in clocks))
    file = read(text, timezone="America/New_York", stamps="end")
    assert [stamp[11:] for stamp in file.times] == [
        "00:00:00-04:00",
        "01:00:00-04:00",
        "01:00:00-05:00",
        "02:00:00-05:00",
    ]
    assert file.columns["load"] == [0, 1, 2, 3]


def test_a_repeated_hour_without_a_zone_asks_for_one(refusal):
    assert refusal(table("time", *(f"2024-11-03 {hour}:00" for hour in (0, 1, 1, 2)))).code == "timezone_needed"


@pytest.mark.parametrize("timezone", [None, "America/New_York"])
def test_24_rows_on_every_day_are_wall_clock_time(read, timezone):
    hours = pd.date_range("2024-03-09", periods=72, freq="h")
    file = read(table("time", *hours), timezone=timezone)
    assert file.times == [hour.isoformat() for hour in hours]
    assert ("wall_clock" in file.findings) == bool(timezone)


def test_the_skipped_hour_may_have_an_empty_row(read):
    file = read("time,load\n2024-03-31 01:00,1\n2024-03-31 02:00,\n2024-03-31 03:00,2\n", timezone="Europe/Berlin")
    assert file.times == ["2024-03-31T01:00:00+01:00", "2024-03-31T03:00:00+02:00"]


@pytest.mark.parametrize(("day", "count"), [("2024-03-31", 46), ("2024-10-27", 50)])
def test_settlement_periods_of_a_clock_change_need_the_zone(refusal, day, count):
    rows = [f"{day},{period}" for period in range(1, count + 1)] + [f"2024-12-01,{period}" for period in range(1, 49)]
    assert "`timezone`" in refusal(table("date,settlement_period", *rows)).detail


def test_a_late_stamp_is_moved_and_reported(read):
    file = read(table("time", *(f"2024-03-13 {clock}" for clock in ("00:00", "00:15", "00:31", "01:15"))))
    assert [stamp[11:16] for stamp in file.times] == ["00:00", "00:15", "00:30", "01:15"]
    assert file.findings["moved_to_grid"].spans[0].start == "2024-03-13T00:31:00"


def test_a_stamp_far_off_the_grid_is_refused_unless_the_step_is_given(read, refusal):
    text = table("time", *(f"2024-03-13 {clock}" for clock in ("00:00", "00:15", "00:30", "00:36", "00:45")))
    assert "00:36" in refusal(text).detail
    assert read(text, step="PT15M").columns["load"] == [0, 1, 2, 4]


def test_composites_that_restart_each_year_are_told_their_option(read, refusal):
    text = table("date", "2023-11-17", "2023-12-03", "2023-12-19", "2024-01-01", "2024-01-17")
    assert "`step=P1D`" in refusal(text).detail
    assert len(read(text, step="P1D").times) == 5


@pytest.mark.parametrize("stray", ["1900-01-01", "0001-01-01", "2204-03-15", "9999-12-31"])
def test_a_stray_date_is_refused(refusal, stray):
    error = refusal(table("date", "2024-03-13", "2024-03-14", stray, "2024-03-16"))
    assert error.code == "stray_date"
    assert f"'{stray}' in row 4" in error.detail
