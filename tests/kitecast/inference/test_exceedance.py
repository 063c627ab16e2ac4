import numpy as np
import pytest

from kitecast.inference.exceedance import exceedance

LEVELS = (0.1, 0.5, 0.9)


def test_it_is_exact_at_the_quantiles_and_logistic_elsewhere(make):
    predictor, request = make()
    middle = predictor.predict(request)["forecast"][0]
    thresholds = [middle + offset for offset in (-80, -40, 0, 20, 40, 80)]
    found = predictor.predict(request | {"thresholds": thresholds})["exceedance"]
    assert [found[str(one)][0] for one in thresholds] == pytest.approx([81 / 82, 0.9, 0.5, 0.25, 0.1, 1 / 82], rel=1e-4)


def test_it_never_rises_with_the_threshold_even_where_quantiles_tie():
    quantiles = np.sort(np.random.default_rng(0).integers(0, 4, (200, 3))).astype(np.float32)
    found = np.array([exceedance(quantiles, LEVELS, one) for one in [-1e300, *np.arange(-2, 6, 0.25), 1e300]])
    assert (np.diff(found, axis=0) <= 0).all()
    assert (found[0] == 1).all()
    assert (found[-1] == 0).all()


def test_a_river_that_is_surely_dry_is_unlikely_to_exceed_zero():
    assert exceedance(np.zeros((1, 3), np.float32), LEVELS, 0) == pytest.approx([0.1])


def test_it_needs_three_quantiles(make, refused):
    predictor, request = make(quantiles=(0.1, 0.9))
    refused(predictor, request | {"thresholds": [700]}, "too_few_quantiles", "has only 0.1, 0.9.")
