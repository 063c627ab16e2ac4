from dataclasses import replace

import numpy as np
import pytest

from kitecast.errors import InputError
from kitecast.inference.contract import ColumnRange, SeriesProfile
from kitecast.inference.missing import degraded_series, may_be_stuck, may_spike, report_nulls
from kitecast.inference.scale import check_scale
from kitecast.inference.screen import Screen
from kitecast.inference.window import TableValues, Window
from kitecast.series.faults import FaultLimits
from tests.support.tiny_model import contract

RANGES = [(300, 700), (0, 40), (-8, 35), (20, 100), (0.2, 1), (260, 305), (-5000, 200), (-60, -10), (0, 0), (-4, 1)]


def some_range(rng, column):
    low, high = RANGES[rng.integers(len(RANGES))]
    quiet, busy = np.sort(np.abs(rng.uniform(low, high, 2)) * rng.choice([1, 0.05]))
    months = [float(rng.uniform(low, high)) if rng.random() < 0.9 else None for _ in range(12)]
    monthly = months if column == "temp" else ()
    return ColumnRange(low=low, high=high, quiet=quiet, busy=busy, full_year=rng.random() < 0.5, monthly=monthly)


def some_values(rng, trained, count):
    """Near the edges of what is usual, on both sides."""
    reach = 0.15 * (trained.high - trained.low)
    low, high = np.sort(rng.uniform(trained.low - reach, trained.high + reach, 2)) * rng.choice([1, 1, 1, 0.1, 0.01])
    values = rng.uniform(low, high, count).astype(np.float32)
    if rng.random() < 0.3:
        values[rng.random(count) < rng.choice([0.05, 0.8, 1])] = rng.choice([0, 0, np.nan, -999, low])
    return values


def scale_verdicts(window, doubtful):
    history, future = (replace(table, values=table.values.copy()) for table in window.tables)
    window = replace(window, history=history, future=future, warnings=[])
    try:
        check_scale(window, [], doubtful)
    except InputError as error:
        return str(error)
    return window.warnings


def checks_are_silent(window):
    limits, target = window.contract.profiles[0].faults, window.history.values[0, 0].copy()
    try:
        report_nulls(window)
        check_scale(window, [])
        return not (degraded_series(window).any() or window.warnings or limits.faults(target).any())
    except InputError:
        return False


@pytest.mark.parametrize("column", ["load", "temp", "humidity"])
def test_the_screen_clears_just_the_windows_that_the_checks_pass_in_silence(column):
    rng, cleared = np.random.default_rng(0), 0
    for _ in range(300):
        ranges = {"target": ColumnRange(low=0, high=9, quiet=1, busy=9), column: some_range(rng, column)}
        profile = SeriesProfile(ranges=ranges, faults=FaultLimits(stuck_run=5, spike=7.5, resting_value=1))
        terms = contract(target="target", history_columns=tuple(ranges), future_columns=(column,), profiles=(profile,))
        screen = Screen(terms)
        for _ in range(8):
            target = rng.choice([1, 2, 3, 4, 9], 48, p=[0.3, 0.3, 0.2, 0.19, 0.01])
            past = np.float32([[target, some_values(rng, ranges[column], 48)]])
            ahead = past[:, 1:, :6].copy() if rng.random() < 0.5 else some_values(rng, ranges[column], 6)[None, None]
            history, future = (
                TableValues("history", tuple(ranges), past, -47),
                TableValues("future", (column,), ahead, 1),
            )
            window = Window(terms, np.zeros(1, int), 3600 * int(rng.integers(10**5)), 6, history, future, [])
            cleared += (is_clear := not (doubtful := screen.doubtful(window)))
            assert scale_verdicts(window, doubtful) == scale_verdicts(window, None)
            assert is_clear == checks_are_silent(window), (ranges[column], window.warnings)
    assert 200 < cleared < 2000


def test_the_quick_looks_miss_no_fault():
    rng, stuck, spiked = np.random.default_rng(0), 0, 0
    for _ in range(2000):
        limits = FaultLimits(stuck_run=int(rng.integers(2, 7)), spike=float(rng.choice([0.1, 0.2, 0.3])))
        target = rng.choice(np.float32([0.1, 0.2, 0.4, np.nan]), rng.integers(12))
        assert may_be_stuck(limits, target) == limits.stuck(target).any()
        assert may_spike(limits, target) or not limits.spikes(target).any()
        stuck, spiked = stuck + limits.stuck(target).any(), spiked + limits.spikes(target).any()
    assert min(stuck, spiked) > 100
