"""Files that look like something else, and would give a plausible, wrong table."""

import pandas as pd
import pytest

HOURS = pd.date_range("2024-03-13", periods=48, freq="h")
QUARTERS = pd.date_range("2024-03-13", periods=192, freq="15min")
BERLIN = "Europe/Berlin"


def table(header, stamp, times=HOURS):
    return "\n".join([header, *(f"{stamp(time)},{row}" for row, time in enumerate(times))])


def iso(times):
    return [time.isoformat() for time in times]


def closing_at_midnight(time):
    return f"{time:%F},{(time.hour + 1) % 24:02}:00"


@pytest.mark.parametrize(
    ("header", "stamp", "times"),
    [
        ("date,time,load", closing_at_midnight, HOURS),
        ("date,hour ending,load", closing_at_midnight, HOURS),
        ("Date,Time,AM/PM,load", lambda time: f"{time:%m/%d/%Y,%I:%M,%p}", HOURS),
        ("fecha,load", lambda time: f"{time:%d/%m/%Y %I:%M} {'ap'[time.hour // 12]}. m.", HOURS),
        ("Datum,Zeit,load", lambda time: f"{time:%d.%m.%Y,%H.%M}", QUARTERS),
        ("Date,Time,load", lambda time: f"{time:%d.%m.%Y,%H.%M}", QUARTERS[::2]),
        ("Date,Hour,load", lambda time: f"{time:%F},{time.hour + time.minute / 60:g}", QUARTERS[::2]),
        ("Date,Time,load", lambda time: f"{time:%Y%m%d,%H%M%S}", QUARTERS),
        (",Hours,load", lambda time: f"{time:%d-%m-%Y,%H}\u00a0-\u00a0{(time.hour + 1) % 24:02}", HOURS),
        (
            "Date,Delivery Hour,Interval,load",
            lambda time: f"{time:%F},{time.hour + 1},{time.minute // 15 + 1}",
            QUARTERS,
        ),
        ("date,hour,period,load", lambda time: f"{time:%F,%H},{time.hour // 8 + 1}", HOURS),
        ("date,hour,load", lambda time: f"{time:%F},{time.hour:.2E}", HOURS),
        ("date,hour,min,max,load", lambda time: f"{time:%F,%H},20,30", HOURS),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_times_of_day(read, header, stamp, times, order):
    names, *rows = table(header, stamp, times).split("\n")
    file = read("\n".join([names, *rows[::order]]))
    assert file.times == iso(times)
    assert file.columns["load"] == list(range(len(times)))


@pytest.mark.parametrize("day", ["2024-03-09", "2024-11-02"])
def test_intervals_within_hours_through_a_clock_change(read, day):
    times = pd.date_range(day, periods=300, freq="15min", tz="America/Chicago")
    text = table("date,hour,interval,load", lambda time: f"{time:%F},{time.hour + 1},{time.minute // 15 + 1}", times)
    file = read(text, timezone="America/Chicago")
    assert (file.times, file.columns["load"]) == (iso(times), list(range(300)))


def test_a_row_for_each_day_that_closes_at_midnight(read):
    labels, values = ",".join(f"{hour % 24:02}:00" for hour in range(1, 25)), ",".join(map(str, range(24)))
    file = read(f"date,{labels}\n2024-03-13,{values}\n2024-03-14,{values}\n")
    assert (file.times, file.columns["value"]) == (iso(HOURS), [*range(24)] * 2)


def test_midnight_still_closes_a_day_that_lacks_a_row(read):
    file = read(table("date,time,load", closing_at_midnight, HOURS.delete(22)))
    assert file.times == iso(HOURS.delete(22))


def test_series_that_each_open_at_midnight_keep_their_times(read):
    rows = [f"{time},{zone},1" for zone in "abc" for time in HOURS[:24]]
    assert read("\n".join(["time,zone,load", *rows])).times[::3] == iso(HOURS[:24])


@pytest.mark.parametrize(
    ("header", "stamp", "first"),
    [
        ("time,load\nUTC,MW", str, "01:00"),
        ("time,utc_offset,load", lambda time: f"{time},-03:00", "04:00"),
        ("time,load", lambda time: f"{time} AKST", "10:00"),
        ("Exported 12:00 UTC\ntime,load", str, "00:00"),
        ("Local time (GMT in winter)\ntime,load", str, "00:00"),
    ],
)
def test_where_a_file_gives_its_zone(read, header, stamp, first):
    assert read(table(header, stamp), timezone=BERLIN).times[0] == f"2024-03-13T{first}:00+01:00"


def test_utc_above_the_table_must_be_settled(read, refusal):
    text = table("latitude,utc_offset_seconds,timezone\n52.5,0,GMT\n\ntime,temperature", str)
    assert "`file_timezone`" in refusal(text, timezone=BERLIN).detail
    for zone, first in (("UTC", "01:00"), (BERLIN, "00:00")):
        assert read(text, timezone=BERLIN, file_timezone=zone).times[0] == f"2024-03-13T{first}:00+01:00"


@pytest.mark.parametrize("spelling", ["%d-%b", "%b-%d"])
def test_days_without_a_year_are_not_months(refusal, spelling):
    text = table("date,load", lambda day: day.strftime(spelling), pd.date_range("2024-03-01", periods=60))
    assert "without a year" in refusal(text).detail


def test_months_with_short_years(read):
    assert read("month,ndvi\nMar-13,1\nApr-13,2\nMay-13,3\n").times[0] == "2013-03-01"


def test_a_few_days_of_unrecognised_times_are_not_merged(refusal):
    text = table("date,slot,load", lambda time: f"{time:%F,%H}")
    assert refusal(text).code == "conflicting_duplicates"


def test_unrecognised_hours_are_not_series(refusal):
    assert "`time_columns`" in refusal(table("date,hour,load", lambda time: f"{time:%F,H%H}")).detail


def test_an_open_quotation_mark_swallows_no_rows(read, refusal):
    text = 'date,note,load\n2024-03-13,a,1\n2024-03-14,"two\nlines{},2\n2024-03-15,a,3\n2024-03-16,a,4\n'
    assert read(text.format('"')).columns["load"] == [1, 2, 3, 4]
    assert "quotation mark in row 3" in refusal(text.format("")).detail


def test_a_round_hundred_does_not_make_decimals_thousands(read, refusal):
    text = "date;load\n2024-03-13;{}\n2024-03-14;{}\n"
    assert refusal(text.format("99,125", "100")).code == "ambiguous_numbers"
    assert read(text.format("1,125", "987")).columns["load"] == [1125, 987]
