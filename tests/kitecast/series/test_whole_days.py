"""Stamps inside a day or a month."""

import json

import pytest

from kitecast.errors import InputError
from kitecast.series.amend import read_json_rows
from kitecast.series.options import ReadOptions
from kitecast.series.read import read_file
from kitecast.series.reader.context import Context

DAILY, MONTHLY = ("2025-07-05", "2025-07-06"), ("2025-06", "2025-07")


def table(stamps):
    return "date,flow\n" + "".join(f"{stamp},1\n" for stamp in stamps)


@pytest.fixture
def append(read):
    def append(stored, stamps, *, as_json=False, **options):
        first = read(table(stored), timezone="Europe/Berlin").upload
        dataset, given = first.readings.info, ReadOptions(**options)
        if as_json:
            body = json.dumps({"timestamp": stamps, "flow": [2] * len(stamps)}).encode()
            rows = read_json_rows(body, given, dataset, first.read_as)
        else:
            rows = read_file(table(stamps).encode(), Context(given, dataset, first.read_as))
        return dataset.grid.format(rows.readings.times), [finding.code for finding in rows.findings]

    return append


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(
    ("stored", "stamps"),
    [(DAILY, ["2025-07-06T14:00"]), (DAILY, ["2025-07-06T23:00", "2025-07-07T00:00"]), (MONTHLY, ["2025-07-15"])],
)
def test_one_reading_does_not_replace_its_day_or_month(append, stored, stamps, as_json):
    with pytest.raises(InputError, match=stamps[0]) as refusal:
        append(stored, stamps, as_json=as_json)
    assert refusal.value.code == "off_grid"


@pytest.mark.parametrize("stamp", ["2025-07-06", "2025-07-06T00:00+02:00", "2025-07-05T22:00Z", "2025-07-06T00:00Z"])
def test_the_start_of_a_day_corrects_it(append, stamp):
    assert append(DAILY, [stamp], as_json=True) == (["2025-07-06"], [])


def test_a_file_may_show_or_say_that_its_rows_are_whole_steps(append):
    assert append(DAILY, ["2025-07-06 09:00", "2025-07-07 09:00"])[0] == ["2025-07-06", "2025-07-07"]
    assert append(MONTHLY, ["2025-07-31", "2025-08-31"])[0] == ["2025-07-01", "2025-08-01"]
    assert append(MONTHLY, ["2025-07-31"], step="P1M")[0] == ["2025-07-01"]


def test_a_file_may_add_a_step_by_a_stamp_within_it(append):
    assert append(DAILY, ["2025-07-07 09:00"]) == (["2025-07-07"], ["time_of_day_dropped"])
    assert append(MONTHLY, ["2025-08-31"]) == (["2025-08-01"], ["moved_to_grid"])


@pytest.mark.parametrize(("clock", "first"), [("23:59", "05"), ("24:00", "05"), ("09:00", "04"), ("00:00", "04")])
def test_a_day_that_ends_at_a_stamp_is_the_one_that_it_mostly_covers(read, clock, first):
    assert read(table(f"{day} {clock}" for day in DAILY), stamps="end").times[0] == f"2025-07-{first}"
