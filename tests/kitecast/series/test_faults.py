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
