import numpy as np
import pandas as pd

from kitecast.series.forecasts import issues_of
from kitecast.series.grid import Grid, Step
from kitecast.series.readings import Readings
from kitecast.windows.covariates import StoredForecasts


def test_a_cached_lookup_never_shows_a_later_issue_or_another_series():
    rng, ids = np.random.default_rng(0), ("a", "b")
    keys = np.unique(rng.integers(0, [30, 2, 4], (150, 3)), axis=0)
    frame = pd.DataFrame(
        {
            "timestamp": keys[:, 0].astype("M8[h]").astype("M8[s]"),
            "series": np.take(ids, keys[:, 1]),
            "issued_at": (10 * keys[:, 2]).astype("M8[s]"),
            "temp": np.arange(len(keys), dtype=float),
        }
    )
    grid = Grid(Step(3600))
    stored = StoredForecasts(grid, issues_of(Readings(grid, frame), ids), ["wind", "temp"])
    question = [0, 0, 4, 0]
    for _ in range(600):
        # One thing changes at a time, so that the cached lookup is often nearly right.
        at = rng.integers(4)
        question[at] = int(rng.integers([0, -2, 1, -1], [2, 30, 9, 33])[at])
        series, first, count, moment = question
        out = (keys[:, 1] == series) & (10 * keys[:, 2] <= moment)
        newest = [max(np.flatnonzero(out & (keys[:, 0] == hour)), default=np.nan) for hour in first + np.arange(count)]
        found = stored.newest_from(np.array([series]), 3600 * first, count, moment)
        assert np.array_equal(found, [[[np.nan] * count, newest]], equal_nan=True)
