import numpy as np
import pytest

from kitecast.postprocess import weights
from kitecast.postprocess.calibration import Calibration, calibrate
from kitecast.postprocess.forecasts import Forecasts

RULES = [weights.mean, weights.inverse_mse, weights.stacking, weights.greedy]


def residuals(*deviations):
    return np.random.default_rng(0).normal(size=(len(deviations), 4000)) * np.array(deviations)[:, None]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("errors", [residuals(1, 2, 3), residuals(1), np.zeros((2, 50)), residuals(1, 2)[:, :1]])
def test_weights_add_up_to_one(rule, errors):
    assert rule(errors).sum() == pytest.approx(1)


@pytest.mark.parametrize("rule", RULES[1:])
def test_independent_members_are_weighted_by_precision(rule):
    np.testing.assert_allclose(rule(residuals(1, 2)), [0.8, 0.2], atol=0.05)


def test_stacking_cancels_an_error_that_members_share():
    shared, own = residuals(1, 0.01)
    np.testing.assert_allclose(weights.stacking(np.stack([shared + own, 2 * shared])), [2, -1], atol=0.1)


def test_a_poor_member_gets_no_weight():
    assert weights.greedy(residuals(1, 1, 30))[2] == 0


def test_calibration_makes_each_lead_cover_what_it_says():
    rng, levels, leads = np.random.default_rng(0), (0.1, 0.3, 0.5, 0.7, 0.9), np.tile(np.arange(24), (3000, 1))
    actual = rng.laplace(size=leads.shape) * np.sqrt(1 + leads)
    actual[::7] = np.nan
    offsets = np.broadcast_to([-0.2, -0.1, 0, 0.1, 0.2], (*leads.shape, 5))
    rows = np.arange(len(leads))
    bands = (
        offsets
        * calibrate(
            Forecasts(offsets, actual, leads, 0 * rows, rows, 1 + 0 * rows, 0 * leads),
            levels,
            Calibration.none(24, len(levels)),
        ).by_lead
    )
    seen = ~np.isnan(actual[:, 0])
    for low, share in ((0, 0.8), (1, 0.4)):
        covered = (bands[..., low] <= actual) & (actual <= bands[..., -1 - low])
        np.testing.assert_allclose(covered[seen].mean(axis=0), share, atol=0.05)
