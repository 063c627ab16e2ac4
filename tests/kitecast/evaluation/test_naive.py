import numpy as np
import pytest

from kitecast.evaluation.naive import naive_forecast, naive_forecast_ahead, naive_quantiles


@pytest.mark.parametrize("lag", [1, 5, 24])
def test_each_step_copies_the_latest_reading_at_its_point_of_the_cycle(lag):
    rng = np.random.default_rng(lag)
    targets = np.where(rng.random((3, 70)) < 0.6, np.nan, rng.random((3, 70))).astype(np.float32)
    series, origins = rng.integers(3, size=60), rng.integers(1, 71, 60)
    steps = origins[:, None] + rng.integers(40, size=(60, 6))
    found = naive_forecast(targets, series, origins, steps, lag)
    for one, origin, own_steps, forecast in zip(series, origins, steps, found, strict=True):
        read = np.flatnonzero(~np.isnan(targets[one, :origin])).tolist()
        sources = [[at for at in read if at % lag == step % lag] or read for step in own_steps]
        np.testing.assert_array_equal(forecast, [targets[one, at[-1]] if at else np.nan for at in sources])


def test_the_median_of_the_naive_quantiles_is_the_naive_forecast():
    targets, steps = np.random.default_rng(0).normal(size=(2, 200)).astype(np.float32), np.arange(203, 230)
    quantiles = naive_quantiles(targets, steps, 24, (0.1, 0.5, 0.9))
    np.testing.assert_allclose(quantiles[..., 1], naive_forecast_ahead(targets, steps, 24), atol=1e-6)
    assert np.diff(quantiles).mean() == pytest.approx(1.28 * 2**0.5, rel=0.15)
