from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitecast.inference.timestamps import render
from kitecast.series.grid import Grid, Step
from tests.support.tiny_model import request_for

SPELLINGS = {
    "wall clock": lambda moment: moment.replace(tzinfo=None).isoformat(),
    "wall clock to the minute": lambda moment: moment.strftime("%Y-%m-%d %H:%M"),
    "Z": lambda moment: moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    "JavaScript": lambda moment: moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z"),
    "UTC offset": lambda moment: moment.astimezone(UTC).isoformat(),
    "space": str,
}


def test_the_hour_that_the_clocks_skip_is_not_forecast(make):
    predictor, request = make("2025-10-04T02:00", timezone="Australia/Sydney", horizon=48, future_columns=())
    stamps = predictor.predict(request)["timestamp"]
    assert (stamps[0], stamps[-1]) == ("2025-10-04T12:00:00+10:00", "2025-10-06T12:00:00+11:00")
    assert len({datetime.fromisoformat(stamp) for stamp in stamps}) == 48
    assert not [stamp for stamp in stamps if stamp.startswith("2025-10-05T02")]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("origin", ["2025-03-30T00:00", "2025-10-26T00:00", "2025-10-26T01:00", "2025-10-26T02:00"])
def test_every_spelling_of_a_stamp_gives_the_same_answer_around_a_clock_change(make, spelling, origin):
    predictor, request = make(origin, timezone="Europe/Berlin")
    expected = predictor.predict(request)
    for table in request.values():
        table["timestamp"] = [SPELLINGS[spelling](datetime.fromisoformat(stamp)) for stamp in table["timestamp"]]
    assert predictor.predict(request) == expected


def test_only_the_last_lookback_of_a_longer_history_is_used(make, refused):
    predictor, request = make()
    longer = request_for(predictor.contract.model_copy(update={"lookback": 1500}))
    for column in predictor.contract.history_columns:
        longer["history"][column] = [None] * 1452 + request["history"][column]
    assert predictor.predict(longer) == predictor.predict(request)
    request["history"] = {name: cells[1:] for name, cells in request["history"].items()}
    refused(predictor, request, "history_too_short", "47", "48")


@pytest.mark.parametrize(("name", "row"), [("history", 1), ("history", 46), ("future", 3)])
def test_an_omitted_row_is_a_wrong_step(make, refused, name, row):
    predictor, request = make()
    for cells in request[name].values():
        del cells[row]
    refused(predictor, request, "wrong_step", f"{name}.timestamp", request[name]["timestamp"][row], "PT1H", "null")


def test_another_step_or_order_is_refused(make, refused):
    predictor, request = make()
    refused(predictor, make(step="PT30M")[1], "wrong_step", "PT1H")
    request["history"]["timestamp"].reverse()
    refused(predictor, request, "wrong_step", "oldest first")


def test_stamps_must_lie_on_the_models_grid(make, refused):
    predictor, request = make("2025-06-10T00:30", phase_s=1800)
    assert predictor.predict(request)["timestamp"][0] == "2025-06-10T00:30:00"
    refused(predictor, make()[1], "off_grid", "2025-06-09T22:30:00 and 2025-06-09T23:30:00")


def test_months_start_on_the_first(make, refused):
    predictor, request = make("2024-11-01", step="P1M", future_columns=(), horizon=3)
    assert predictor.predict(request)["timestamp"] == ["2024-11-01", "2024-12-01", "2025-01-01"]
    request["history"]["timestamp"] = [stamp[:8] + "15" for stamp in request["history"]["timestamp"]]
    refused(predictor, request, "wrong_step", "the 1st")


@pytest.mark.parametrize("origin", ["2025-06-09T23:00", "2025-06-10T01:00"])
def test_future_must_follow_history(make, refused, origin):
    predictor, request = make()
    request["future"] = make(origin)[1]["future"]
    refused(predictor, request, "future_not_after_history", "must start at 2025-06-10T00:00:00")


@pytest.mark.parametrize("stamp", ["yesterday", 1749513600, None, "9999-12-31T23:00", "2025-06-09T23:00:00Z"])
def test_a_stamp_that_cannot_be_placed_is_refused(make, refused, stamp):
    predictor, request = make()
    request["history"]["timestamp"][-1] = stamp
    refused(predictor, request, "bad_timestamp")


@given(
    st.sampled_from(["PT1M", "PT15M", "PT1H", "P1D", "P7D", "P1M", "P3M"]),
    st.sampled_from([None, "Australia/Lord_Howe", "America/New_York"]),
    st.dates(datetime(1950, 1, 1).date(), datetime(2100, 1, 1).date()),
    st.integers(-600, 600),
    st.integers(1, 1100),
)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
def test_the_cached_rendering_is_the_grids_own(step, timezone, day, skip, count):
    grid, time = Grid(Step.parse(step), timezone), np.datetime64(day.replace(day=1), "s")
    assert render(grid, int(time.astype(int)), skip, count) == grid.format(grid.times(time, count, skip))
