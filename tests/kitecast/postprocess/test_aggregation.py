import numpy as np
import pytest

from kitecast.postprocess.aggregation import Blending, aggregate
from kitecast.postprocess.calibration import Calibration, calibrate
from kitecast.postprocess.error_log import ErrorLog

POINTS, LEVELS = 20_000, (0.1, 0.5, 0.9)
RNG = np.random.default_rng(0)
SERIES, TIME, LEAD = RNG.integers(2, size=POINTS), RNG.integers(24 * 400, size=POINTS), RNG.integers(24, size=POINTS)
HOUR, PRIOR = TIME % 24, Blending.fixed(np.ones(2), span=24, series=2)


def logged(errors, reach=1.28):
    """Return a log of members with these errors, and its forecasts beside actuals of zero."""
    quantiles = errors.mean(axis=1, keepdims=True) + np.array([-reach, 0, reach])
    return ErrorLog(SERIES, TIME, LEAD, HOUR, errors, quantiles).beside(np.zeros((2, 24 * 400)), np.ones(2))


def noise(*deviations):
    return np.random.default_rng(1).normal(size=(POINTS, 2)) * np.transpose(np.broadcast_arrays(*deviations))


def blended(errors, independent=400, weight=None):
    found = aggregate(*logged(errors), np.ones(POINTS) if weight is None else weight, independent, PRIOR)
    weights = found.weights + found.by_lead[LEAD] + found.by_hour[HOUR] + found.by_series[SERIES]
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-5)
    return weights[:, 0], found


@pytest.mark.parametrize("is_best", [LEAD < 3, (HOUR > 6) & (HOUR < 18), SERIES == 0])
def test_a_member_gains_weight_where_it_is_best(is_best):
    first, _ = blended(noise(np.where(is_best, 1, 3), np.where(is_best, 3, 1)))
    assert first[is_best].mean() > first[~is_best].mean() + 0.3


def test_a_few_days_move_the_weights_only_if_a_member_has_broken_down():
    assert blended(noise(1, 1.2), independent=3)[1].weights[0] < 0.55
    assert blended(noise(1, 1) + np.array([0, 10]), independent=3)[1].weights[0] > 0.9


def test_discounted_errors_do_not_count():
    is_recent = TIME > 24 * 380
    errors = noise(np.where(is_recent, 1, 4), np.where(is_recent, 4, 1))
    assert blended(errors, 20, is_recent.astype(float))[1].weights[0] > 0.8 > 0.2 > blended(errors)[1].weights[0]


def test_a_lasting_error_at_some_hours_of_one_series_is_corrected():
    bias = blended(noise(1, 1) + 2 * ((SERIES == 1) & (HOUR < 12))[:, None])[1].bias
    assert bias[1, 6] < -1.3
    assert max(abs(bias[1, 18]), abs(bias[0]).max()) < 0.2


@pytest.mark.parametrize("reach", [0.3, 4])
def test_intervals_are_widened_or_narrowed_until_they_hold_at_every_hour(reach):
    errors = noise(1, 1) * (1.5 + np.sin(HOUR / 24 * 2 * np.pi))[:, None]
    _, forecasts = logged(errors, reach)
    found = calibrate(forecasts, LEVELS, Calibration.none(24, 3))
    is_covered = np.abs(errors.mean(axis=1)) < reach * found.by_lead[LEAD, 0] * found.by_hour[HOUR, 0]
    assert [is_covered[quarter == HOUR // 6].mean() for quarter in range(4)] == pytest.approx([0.8] * 4, abs=0.04)
