"""Local stamps in the repeated hour, and zones that only a heading names."""

import pandas as pd
import pytest

BERLIN, PACIFIC = "Europe/Berlin", "America/Los_Angeles"
AUTUMN = pd.date_range("2024-10-27 01:30", periods=12, freq="15min", tz=BERLIN)


def table(times, heading="time"):
    return f"{heading},load\n" + "".join(f"{time:%F %R},{row}\n" for row, time in enumerate(times))


def placed(file):
    return dict(zip(file.columns["load"], map(pd.Timestamp, file.times), strict=True))


@pytest.mark.parametrize(
    "times",
    [AUTUMN, AUTUMN.delete(2), AUTUMN.delete(7), AUTUMN[4:], AUTUMN[7:], AUTUMN[:5], AUTUMN[:8], AUTUMN[2::4]],
    ids=["whole", "summer gap", "winter gap", "from summer", "from winter", "to summer", "to winter", "hourly"],
)
@pytest.mark.parametrize("order", [1, -1])
def test_any_part_of_the_repeated_hour_in_either_order(read, times, order):
    assert placed(read(table(times[::order]), timezone=BERLIN)) == dict(enumerate(times[::order]))


def test_rows_sorted_by_the_clock_alternate_between_the_passes(read):
    times = sorted(AUTUMN, key=lambda time: time.tz_localize(None))
    assert placed(read(table(times), timezone=BERLIN)) == dict(enumerate(times))


def test_each_series_has_its_own_passes(read):
    spans = {"a": AUTUMN, "b": AUTUMN[7:], "c": AUTUMN[:5]}
    rows = [f"{time:%F %R},{name},{time.timestamp()}" for name, times in spans.items() for time in times]
    found = placed(read("\n".join(["time,series,load", *rows]), timezone=BERLIN))
    assert found == {time.timestamp(): time for time in AUTUMN}


def test_the_order_of_a_newest_first_file_is_reported(read):
    assert "repeated_hour" in read(table(AUTUMN[::-1]), timezone=BERLIN).findings
    assert "repeated_hour" not in read(table(AUTUMN), timezone=BERLIN).findings


def days(first, zone):
    return pd.date_range(first, periods=72, freq="h", tz=zone)


@pytest.mark.parametrize(
    ("heading", "first", "zone"),
    [
        ("Time (PST)", "2024-01-10", PACIFIC),
        ("Time (PDT)", "2024-07-10", PACIFIC),
        ("Time (PST)", "2024-03-09", PACIFIC),
        ("Time (PST)", "2024-11-02", PACIFIC),
        ("Time (CET/CEST)", "2024-07-10", BERLIN),
        ("Zeit (MEZ)", "2024-01-10", BERLIN),
        ("Time (GMT/BST)", "2024-01-10", "Europe/London"),
        ("Time (CST)", "2024-07-10", "Asia/Shanghai"),
        ("time_SGT", "2024-07-10", "Asia/Singapore"),
        ("time_LST", "2024-07-10", "America/Phoenix"),
    ],
)
def test_a_heading_that_agrees_with_the_local_clock(read, heading, first, zone):
    times = days(first, zone)
    assert placed(read(table(times, heading), timezone=zone)) == dict(enumerate(times))


@pytest.mark.parametrize(
    ("heading", "first", "written_in", "zone"),
    [
        ("Time (PST)", "2024-07-10", "Etc/GMT+8", PACIFIC),
        ("Time (PST)", "2024-11-02", "Etc/GMT+8", PACIFIC),
        ("time_LST", "2024-07-10", "Etc/GMT+8", PACIFIC),
        ("Time (EST)", "2024-01-10", "Etc/GMT+5", "America/Chicago"),
        ("Time (CET/CEST)", "2024-03-30", BERLIN, "Europe/Helsinki"),
    ],
)
def test_a_heading_that_does_not_must_be_settled(read, refusal, heading, first, written_in, zone):
    times = days(first, written_in)
    assert "`file_timezone`" in refusal(table(times, heading), timezone=zone).detail
    assert placed(read(table(times, heading), timezone=zone, file_timezone=written_in)) == dict(enumerate(times))
