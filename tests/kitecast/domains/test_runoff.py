import tracemalloc

import numpy as np
import pytest

from kitecast.domains.runoff import kge, nse, peak_scores, persistence, score_holdout, skill

FLOW = np.tile([2.0, 1, 1, 3, 20, 9, 5, 4, 3, 2.5, 2.4, 2.3], 5)


def test_scores_match_sums_done_by_hand():
    actual, forecast = np.array([1, 2, 3, np.nan, 50]), np.array([1, 2, 4, 7, np.nan])
    assert nse(actual, forecast) == pytest.approx(0.5)
    assert skill(actual, forecast, np.array([np.nan, 1, 1, 1, 1])) == pytest.approx(0.8)
    assert kge(FLOW, FLOW) == pytest.approx(1)
    assert kge(FLOW, 2 * FLOW) == pytest.approx(1 - np.sqrt(2))
    assert kge(FLOW, np.full(60, FLOW.mean())) == pytest.approx(1 - np.sqrt(2))


@pytest.mark.parametrize("actual", [np.zeros(20), np.full(20, 0.1), np.full(20, np.nan), np.array([])])
def test_a_dry_steady_or_ungauged_river_has_no_scores(actual):
    forecast = np.arange(len(actual), dtype=float)
    assert (nse(actual, forecast), kge(actual, forecast), skill(actual, forecast, actual)) == (None, None, None)
    assert peak_scores(actual, forecast).count == 0


def test_peaks_that_come_low_and_late():
    forecast = 0.8 * np.roll(FLOW, 2)
    forecast[5] = np.nan
    scores = peak_scores(FLOW, forecast)
    assert (scores.count, scores.timing_bias, scores.timing_error) == (4, 2, 2)
    assert (scores.size_bias, scores.size_error) == pytest.approx((-20, 20))


def test_the_dry_steps_of_a_river_take_no_memory_as_candidate_peaks():
    flow = np.zeros(20_000)
    flow[500::1000] = 4
    tracemalloc.start()
    scores = peak_scores(flow, flow, window=100)
    most_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores.count == 20
    assert most_bytes < 100 * flow.nbytes


def test_persistence_holds_the_last_reading_through_a_gap():
    np.testing.assert_array_equal(persistence(np.array([1, np.nan, 3, 4, 5]), 2), [np.nan, np.nan, 1, 1, 3])


def test_a_holdout_is_scored_lead_by_lead():
    origins = np.arange(57)
    actual = FLOW[origins[:, None] + [1, 2]]
    forecast = np.column_stack([actual[:, 0], FLOW[origins]])
    perfect, persisted = score_holdout(actual, forecast, FLOW[origins])
    assert (perfect.lead, perfect.points, perfect.nse, perfect.skill, perfect.peaks.timing_bias) == (1, 57, 1, 1, 0)
    assert (persisted.skill, persisted.nse, persisted.peaks.timing_bias) == (0, persisted.persistence_nse, 2)


def test_origins_far_apart_give_no_peaks():
    origins = np.arange(0, 57, 2)
    actual = FLOW[origins[:, None] + [2]]
    (scores,) = score_holdout(actual, actual, FLOW[origins], origins)
    assert (scores.nse, scores.peaks.count) == (1, 0)
