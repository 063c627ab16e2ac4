import numpy as np
import pytest

from kitecast.evaluation.report import quantile_columns
from kitecast.live.history import RecentHistory
from kitecast.live.scoring import ArchivedSteps, scored_points
from tests.support import tiny_model

CONTRACT = tiny_model.contract(series=("a", "b"))
START, HOUR = np.datetime64("2025-06-01", "s"), np.timedelta64(1, "h")


@pytest.mark.parametrize("count", [0, 1, 60])
def test_each_step_with_a_reading_is_scored_by_the_last_forecast_from_its_start(count):
    rng, readings = np.random.default_rng(count), np.tile(tiny_model.readings("load", 10), (2, 3, 1))
    readings[0, 0, 4] = np.nan
    forecasts, expected = [], {}
    for _ in range(count):
        start, lead, steps = rng.integers((-2, 1, 1), (9, 4, 7))
        names = list(rng.permutation(["a", "b", "gone"])[: rng.integers(1, 4)])
        degraded, values = rng.random(len(names)) < 0.3, rng.random((len(names), steps, 5), np.float32)
        forecasts.append(ArchivedSteps(START + start * HOUR, lead, names, degraded, values))
        for row, step in np.ndindex(len(names), steps):
            series, position = "ab".find(names[row]), start + step
            if series >= 0 and 0 <= position < 10 and not np.isnan(actual := readings[series, 0, position]):
                expected[series, start, position] = (lead + step, degraded[row], *values[row, step], np.float32(actual))
    points = scored_points(CONTRACT, forecasts, RecentHistory(CONTRACT.grid, START, readings, None, START))
    points = points[
        [
            "series",
            "start",
            "position",
            "lead",
            "degraded",
            "forecast",
            "naive",
            *quantile_columns(CONTRACT.quantiles),
            "actual",
        ]
    ]
    assert sorted(points.itertuples(index=False)) == sorted((*key, *rest) for key, rest in expected.items())
