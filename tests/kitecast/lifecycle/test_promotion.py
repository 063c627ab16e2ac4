from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kitecast.inference import Predictor
from kitecast.jobs.spec import JobSpec
from kitecast.lifecycle.backtest import backtest
from kitecast.lifecycle.compatibility import breaking_changes
from kitecast.lifecycle.promotion import Challenger, Champion, compare
from kitecast.series.issues import Issues
from tests.support.panels import changed, panel_of, request_at
from tests.support.tiny_model import contract, model_file, readings

ZONE = "Australia/Sydney"
TERMS = contract(timezone=ZONE)
MODEL = Predictor(model_file(timezone=ZONE))
SPEC = JobSpec(target="load", horizon=6, future_covariates=["temp"], past_covariates=["humidity"])
# The clocks go back at row 400.
PANEL = panel_of({name: readings(name, 500) for name in TERMS.history_columns}, start="2025-03-20", timezone=ZONE)
STAMPS = np.array(PANEL.grid.format(PANEL.times))
LOAD, TEMP = PANEL.values[0, :, 0], PANEL.values[0, :, 1]


def holdout(origins, miss, actual=LOAD, reach=15):
    """Forecasts that are all `miss` too high, with the outer quantiles `reach` from them."""
    origin, lead = np.repeat(origins, 6), np.tile(np.arange(6), len(origins))
    table = {"series": "", "origin": STAMPS[origin], "timestamp": STAMPS[origin + lead], "lead": lead + 1}
    offsets = {"actual": 0, "forecast": miss, "q0.1": miss - reach, "q0.5": miss, "q0.9": miss + reach}
    return pd.DataFrame(table | {name: actual[origin + lead] + by for name, by in offsets.items()}).to_parquet()


def verdict(ours, theirs, last_row, terms=TERMS):
    champion = Champion(Predictor(model_file(timezone=ZONE, trained_until=STAMPS[last_row])), theirs)
    return compare(Challenger(terms, ours, SPEC, PANEL), champion, 0.02)


def test_the_incumbents_file_is_run_only_from_origins_that_it_never_saw():
    origins = np.arange(304, 460, 6)
    found = verdict(holdout(origins, 5), holdout(origins, 10), last_row=370).comparison
    # The forecast from row 370 is of a row that it was fitted on.
    later = [abs(LOAD[row - 1] + 10 * TEMP[row : row + 6] - LOAD[row : row + 6]) for row in origins[origins > 370]]
    assert (found.points, found.replayed_points, found.mae) == (26 * 6, 14 * 6, pytest.approx(5))
    assert found.incumbent_mae == pytest.approx((np.sum(later) + 12 * 6 * 10) / found.points)


def test_each_origin_is_forecast_by_the_newest_revision_that_ends_before_it():
    def revision(last_row, **fields):
        return model_file(timezone=ZONE, trained_until=STAMPS[last_row], **fields)

    # Only the middle revision takes every day for a holiday, which adds 1000 to its forecasts.
    holidays = {"extra_holidays": sorted({stamp[:10] for stamp in STAMPS})}
    champion = Champion(
        Predictor(revision(200)), holdout([100], 0), [revision(499), revision(399), revision(340, calendar=holidays)]
    )
    origins = np.arange(304, 460, 6)
    found = compare(Challenger(TERMS, holdout(origins, 5), SPEC, PANEL), champion, 0.02).comparison
    rows, by_middle = origins[:, None] + np.arange(6), (origins > 340) & (origins <= 399)
    errors = LOAD[origins - 1, None] + 10 * TEMP[rows] + 1000 * by_middle[:, None] - LOAD[rows]
    assert (found.replayed_points, found.incumbent_mae) == (errors.size, pytest.approx(np.abs(errors).mean()))


@pytest.mark.parametrize(("miss", "wins"), [(9.7, True), (9.9, False), (10, False), (30, False)])
def test_a_win_takes_the_margin(miss, wins):
    origins = np.arange(300, 400, 6)
    found = verdict(holdout(origins, miss), holdout(origins, 10), last_row=499)
    assert (found.wins, "not better by the margin of 2%" in found.reason) == (wins, not wins)


@pytest.mark.parametrize(("reach", "wins"), [(1, False), (15, True), (20, True), (150, False)])
def test_a_better_median_does_not_win_with_wrong_intervals(reach, wins):
    origins = np.arange(300, 400, 6)
    found = verdict(holdout(origins, 9, reach=reach), holdout(origins, 10), last_row=499)
    assert (found.wins, "its quantiles are far worse" in found.reason) == (wins, not wins)
    assert found.comparison.incumbent_pinball == pytest.approx((0.1 * 5 + 0.5 * 10 + 0.1 * 25) / 3)


def test_the_quantiles_of_the_incumbents_file_are_scored_too():
    origins = np.arange(304, 460, 6)
    found = verdict(holdout(origins, 5), holdout(origins, 10), last_row=200).comparison
    rows, levels = origins[:, None] + np.arange(6), np.array(TERMS.quantiles)
    miss = (LOAD[rows] - LOAD[origins - 1, None] - 10 * TEMP[rows])[..., None] - 100 * (levels - 0.5)
    assert found.incumbent_pinball == pytest.approx(np.maximum(levels * miss, (levels - 1) * miss).mean())


@pytest.mark.parametrize(
    "theirs",
    [
        holdout(np.arange(204, 336, 6), 10),
        holdout(np.arange(301, 400, 6), 10),
        holdout(np.arange(300, 400, 6), 10, actual=LOAD + 50),
    ],
    ids=["six origins in common", "other origins", "readings corrected since"],
)
def test_a_perfect_candidate_does_not_win_on_too_little_overlap(theirs):
    found = verdict(holdout(np.arange(300, 400, 6), 0), theirs, last_row=499)
    assert (found.wins, found.comparison) == (False, None)
    assert "too little overlap" in found.reason


@pytest.mark.parametrize(
    "change",
    [
        {"horizon": 5},
        {"min_history": 49},
        {"gap": 1},
        {"gate": {"at": "09:00"}},
        {"step": "PT30M"},
        {"timezone": "UTC"},
        {"kind": "runoff"},
        {"quantiles": (0.1, 0.5)},
        {"series": ("a", "b")},
        {"future_columns": ()},
        {"history_columns": ("load", "temp")},
        {"history_columns": ("load", "humidity", "temp")},
    ],
    ids=str,
)
def test_a_perfect_candidate_does_not_win_with_a_contract_that_breaks_callers(change):
    origins = np.arange(300, 400, 6)
    found = verdict(holdout(origins, 0), holdout(origins, 10), 499, contract(**{"timezone": ZONE} | change))
    assert not found.wins
    assert f"`{next(iter(change))}`" in found.reason


def test_a_contract_may_give_more_and_ask_less_but_not_change_its_unit():
    assert breaking_changes(contract(), contract(horizon=12, lookback=24, quantiles=(0.05, 0.1, 0.5, 0.9))) == []
    (profile,) = TERMS.profiles
    kilowatts = profile.ranges | {"load": profile.ranges["load"].model_copy(update={"busy": 500_000})}
    rescaled = TERMS.model_copy(update={"profiles": (profile.model_copy(update={"ranges": kilowatts}),)})
    assert breaking_changes(TERMS, rescaled) == ["it has learned 'load' on another scale"]


def test_a_replay_gives_what_predict_would_have():
    def break_meter(values):
        values[0, 190:200, 0], values[0, 300:303, 1] = 512, np.nan

    panel, origins = changed(PANEL, break_meter), np.array([48, 200, 299, *range(330, 480, 2)])
    model = Predictor(model_file(timezone=ZONE, calendar={"extra_holidays": ["2025-04-07"]}))
    expected = [model.predict(request_at(TERMS, panel, origin))["forecast"] for origin in origins]
    assert np.max(expected) > 1500, "the holiday shows"
    np.testing.assert_allclose(backtest(model, panel, np.zeros_like(origins), origins)[..., 0], expected, rtol=1e-6)


def test_a_replay_knows_only_the_weather_that_had_been_forecast():
    issued = np.repeat(PANEL.times[[90, 101]], 6)
    issues = Issues(np.zeros(12, int), np.tile(PANEL.times[100:106], 2), issued, np.repeat([3.0, 7.0], 6))
    (forecast,) = backtest(MODEL, replace(PANEL, issues={"temp": issues}), np.array([0]), np.array([100]))
    assert forecast[:, 0] == pytest.approx([LOAD[99] + 10 * 3] * 6)


def test_a_replay_follows_series_and_labels_by_name():
    model = Predictor(model_file(series=("a", "b"), gap=2, categories={"temp": ("cold", "hot")}))
    columns = {"humidity": np.zeros((3, 60)), "load": np.arange(180).reshape(3, 60), "temp": np.full((3, 60), 2)}
    panel = replace(panel_of(columns), series=("0", "b", "a"), categories={"temp": ("cold", "damp", "hot")})
    assert backtest(model, panel, np.array([0, 1]), np.array([50, 50]))[:, 0, 0].tolist() == [
        169 + 10,
        109 + 10 + 10_000,
    ]
