import math

import numpy as np
import pytest

from kitecast.evaluation.metrics import pinball, scores

LEVELS = (0.1, 0.5, 0.9)


def scored(actual, forecast, naive=None):
    actual, forecast = np.array(actual, float), np.array(forecast, float)
    naive = forecast if naive is None else np.array(naive, float)
    return scores(actual, forecast, forecast[..., None] + [-3, 0, 3], LEVELS, naive).model_dump()


def test_every_measure_by_hand():
    assert scored([10, 20], [12, 16], naive=[16, 14]) == pytest.approx(
        {
            "mae": 3,
            "rmse": math.sqrt(10),
            "mape": 20,
            "wape": 20,
            "r2": 0.6,
            "bias": -1,
            "pinball": (0.1 + 1 + 0.5 + 0.7 + 2 + 0.9) / 6,
            "coverage": 0.5,
            "naive_mae": 6,
            "skill": 0.5,
            "points": 2,
        }
    )


@pytest.mark.parametrize("small", [0, 1e-6])
def test_mape_is_absent_near_zero_where_wape_still_holds(small):
    found = scored([small, small, small, 100], [50, 50, 50, 90])
    assert found["wape"] == pytest.approx(160)
    assert found["mape"] is None


def test_a_missing_actual_is_never_scored_in_any_shape():
    assert scored([[10, np.nan], [np.nan, 20]], [[12, 1e9], [np.nan, 16]]) == scored([10, 20], [12, 16])


def test_skill_compares_on_the_points_that_naive_has():
    found = scored([10, 20], [11, 120], naive=[14, np.nan])
    assert (found["mae"], found["naive_mae"], found["skill"]) == (50.5, 4, 0.75)


@pytest.mark.filterwarnings("error")
def test_what_is_undefined_is_none():
    assert set(scored([np.nan], [1]).values()) == {None, 0}
    assert scored([0.1] * 3, [1] * 3)["r2"] is None
    perfect = scored([0, 0], [0, 0])
    assert [perfect[name] for name in ("mae", "mape", "wape", "r2", "skill")] == [0, None, None, None, None]
    assert scored([1, 2], [np.nan, np.inf])["mae"] is None
    one = np.ones(2)
    assert scores(one, one, one[:, None], [0.5], one).coverage is None


def test_a_broken_forecast_has_the_worst_pinball_loss():
    assert pinball(np.ones(1), np.array([[0, np.nan, 2]]), LEVELS) == math.inf
