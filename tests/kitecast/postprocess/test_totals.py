import numpy as np
import pytest

from kitecast.postprocess.totals import Totals

LEVELS, REACH, ROWS, STEPS = (0.1, 0.5, 0.9), np.array([-1.2816, 0, 1.2816]), 4000, 7
BANDS, EVERY_STEP = np.tile(REACH, (ROWS, STEPS, 1)), np.tile(np.arange(STEPS), (ROWS, 1))


@pytest.mark.parametrize("correlation", [0, 0.5, 1])
@pytest.mark.parametrize("length", [1, 3, 7])
def test_the_interval_of_any_first_steps_is_that_of_their_sum(correlation, length):
    rng = np.random.default_rng(0)
    residual = correlation**0.5 * rng.normal(size=(ROWS, 1)) + (1 - correlation) ** 0.5 * rng.normal(size=(ROWS, STEPS))
    totals = Totals.learn(residual, BANDS, EVERY_STEP, LEVELS, non_negative=False)
    deviation = np.sqrt(length + correlation * length * (length - 1))
    found = totals.quantiles(np.zeros((1, length)), BANDS[:1, :length])[0]
    assert found == pytest.approx(deviation * REACH, abs=0.1 * deviation)


def test_one_quantile_gives_no_interval():
    assert Totals.learn(np.ones((ROWS, STEPS)), BANDS[..., :1], EVERY_STEP, (0.5,), non_negative=False) is None
