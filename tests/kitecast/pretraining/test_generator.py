from itertools import islice

import numpy as np
import pytest

from kitecast.models.pretrained.limits import context_steps, supports
from kitecast.pretraining.batches import batches
from kitecast.pretraining.sampler import Sampler
from kitecast.pretraining.series import COVARIATES, generate


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_noise_has_unit_variance_and_the_memory_asked_for():
    sampler = Sampler(np.random.default_rng(0), 50, 40, 24)
    hourly, daily = sampler.noise(10).reshape(50, -1), sampler.daily_noise(3)
    assert [hourly.std(), daily.std()] == pytest.approx([1, 1], abs=0.08)
    assert correlation(hourly[:, 10:], hourly[:, :-10]) == pytest.approx(np.exp(-1), abs=0.05)
    assert correlation(daily[:, 3:], daily[:, :-3]) == pytest.approx(np.exp(-1), abs=0.08)


def test_a_lag_spreads_a_pulse_over_later_steps_only():
    sampler = Sampler(np.random.default_rng(0), 1, 10, 24)
    pulse = np.zeros(sampler.shape, np.float32)
    pulse[0, 2, 0] = 1
    lagged = sampler.lag(pulse, 5).ravel()
    assert np.abs(lagged[:48]).max() < 1e-5
    assert [lagged.sum(), lagged[53] / lagged[48]] == pytest.approx([1, np.exp(-1)], abs=1e-3)


@pytest.mark.parametrize("steps_per_day", [1, 6, 96])
def test_series_are_seeded_and_well_formed(steps_per_day):
    first, again, other = (generate(np.random.default_rng(seed), 12, 20, steps_per_day) for seed in (1, 1, 2))
    assert first.covariates.shape == (12, COVARIATES, 20 * steps_per_day)
    assert all(table.dtype == np.float32 for table in first)
    assert np.isfinite(first.covariates).all()
    assert np.isfinite(first.target).mean() > 0.9
    np.testing.assert_array_equal(first.target, again.target)
    assert not np.allclose(first.target, other.target, equal_nan=True)


def test_series_include_solar_plants_net_loads_weekly_habits_and_gaps():
    series = generate(np.random.default_rng(0), 200, 28, 24)
    target, off = series.target, series.calendar[..., 3].repeat(24, 1) > 0
    weekly = np.nanmean(target, 1, where=~off) - np.nanmean(target, 1, where=off) > 0.4 * np.nanstd(target, 1)
    assert ((target == 0).mean(1) > 0.3).mean() > 0.05
    assert (np.nanmin(target, 1) < 0).mean() > 0.05
    assert weekly.mean() > 0.2
    assert np.isnan(target).any(1).mean() > 0.1


def test_batches_are_windows_that_the_network_supports():
    for batch in islice(batches(np.random.default_rng(0), 8), 4):
        lookback = context_steps(batch.step_s)
        span = batch.calendar.shape[2] - lookback
        assert batch.target.shape == (8, lookback)
        assert supports(batch.step_s, span)
        assert 0 <= batch.leads.min() <= batch.leads.max() < span
        assert (batch.scale > 0).all()
        weekday_changes = np.diff(batch.calendar[:, 2]) != 0
        np.testing.assert_array_equal(weekday_changes, batch.calendar[:, 0, 1:] == 0)
