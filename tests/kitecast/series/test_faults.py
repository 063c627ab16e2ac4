from itertools import groupby

import numpy as np

from kitecast.series.faults import FaultLimits


def test_a_river_may_run_dry_for_the_first_time_but_not_stick_in_flood():
    limits = FaultLimits.learn(np.random.default_rng(0).lognormal(size=1000), spiky=True)
    assert not limits.stuck(np.zeros(200)).any()
    assert limits.stuck(np.full(200, 5.0)).all()


def test_a_daily_load_at_zero_is_a_dead_meter():
    limits = FaultLimits.learn(np.random.default_rng(0).normal(500, 50, 1000), spiky=True)
    assert limits.stuck(np.zeros(20)).all()


def test_a_net_load_that_goes_both_ways_can_still_stick():
    limits = FaultLimits.learn(np.random.default_rng(0).normal(0, 15, 1000).round())
    assert limits.stuck(np.full(30, 7.0)).all()


def test_a_running_total_can_still_stick():
    limits = FaultLimits.learn(np.random.default_rng(0).uniform(1, 2, 1000).cumsum())
    assert limits.stuck(np.full(30, 7.0)).all()


def faults_one_by_one(limits, values):
    runs = [list(run) for _, run in groupby(values.tolist())]
    stuck = [len(run) >= limits.stuck_run and run[0] != limits.resting_value for run in runs for _ in run]
    spikes = [False] * len(values)
    for at in range(1, len(values) - 1):
        rises = values[at] - values[at - 1], values[at] - values[at + 1]
        spikes[at] = all(rise > limits.spike for rise in rises) or all(rise < -limits.spike for rise in rises)
    spikes[-1] = abs(values[-1] - values[-2]) > limits.spike and not spikes[-2]
    return stuck, spikes


def test_faults_are_those_of_a_plain_loop_for_one_series_and_for_a_batch():
    rng, counts = np.random.default_rng(0), np.zeros(2)
    for _ in range(300):
        limits = FaultLimits(stuck_run=int(rng.integers(2, 7)), spike=float(rng.integers(1, 5)), resting_value=1)
        batch = rng.choice(np.float32([1, 2, 5, np.nan]), (3, rng.integers(3, 12)))
        stuck, spikes = np.array([faults_one_by_one(limits, row) for row in batch]).transpose(1, 0, 2)
        for rows in (0, slice(None)):
            assert np.array_equal(limits.stuck(batch[rows]), stuck[rows])
            assert np.array_equal(limits.spikes(batch[rows]), spikes[rows])
            assert np.array_equal(limits.faults(batch[rows]), (stuck | spikes)[rows])
        counts += stuck.any(), spikes.any()
    assert counts.min() > 30
