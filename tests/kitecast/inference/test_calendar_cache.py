import numpy as np
import pytest

from kitecast.inference.calendar_cache import CalendarCache
from kitecast.inference.window import RequestWindow, TableValues
from kitecast.live.timing import moment_stamp
from kitecast.series.calendar import Calendar
from tests.support.tiny_model import contract

STEPS = ["PT1M", "PT15M", "PT1H", "P1D", "P7D", "P1M", "P3M"]


def some_ends(terms, count):
    """Around new years, one of which is the last that the calendar knows."""
    rng = np.random.default_rng(0)
    for year in ("1969", "2025", "2101"):
        yield from rng.choice(terms.grid.times(np.datetime64(year, "s"), 120, -60), count)


@pytest.mark.parametrize("step", STEPS)
def test_a_slice_of_the_calendar_is_the_calendar_of_its_window(step):
    terms = contract(step=step, timezone="Australia/Lord_Howe", lookback=12, calendar=Calendar(holidays="AU"))
    days, warned = CalendarCache(terms), set()
    for end in some_ends(terms, 8):
        times = terms.grid.times(end, 18, -11)
        values, warnings = days.around(int(end.astype(int)))
        assert np.array_equal(values[0], terms.calendar.values(terms.grid, times))
        assert warnings == terms.calendar.warnings(terms.grid, times)
        warned.add(bool(warnings))
    assert warned == {True, False}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("timezone", [None, "America/St_Johns"])
def test_integer_times_agree_with_the_grids(step, timezone):
    terms = contract(step=step, timezone=timezone)
    history = TableValues("history", ("load",), np.empty((1, 1, 20)), -19)
    for end in some_ends(terms, 20):
        second = int(end.astype(int))
        first, last = terms.grid.times(end, 20, -19)[[0, -1]].astype("M8[M]").astype(int)
        months = RequestWindow(terms, np.zeros(1, int), second, 6, history, None, []).months(history)
        assert months == tuple(month % 12 for month in range(first, last + 1))
        assert [moment_stamp(terms.grid, second + 7)] == terms.grid.format_moments(np.array([end + 7]))
