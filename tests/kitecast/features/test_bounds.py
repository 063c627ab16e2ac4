import numpy as np
import pytest
import torch

from kitecast.features.bounds import Bounds
from kitecast.inference import Predictor
from kitecast.jobs.local import run_job
from kitecast.jobs.planning.plan import make_plan
from tests.support.panels import load_spec, panel_of, request_at

HOURS = np.arange(24 * 50)
CLOUDS = np.random.default_rng(0).uniform(0.05, 1, 50).repeat(24)
SOLAR = (np.sin((HOURS % 24 - 6) / 12 * np.pi).clip(min=0) * CLOUDS * 9).round(3)
JOB = {
    "future_covariates": [],
    "lookback": 96,
    "architectures": ["linear"],
    "search": {"population": 1, "iterations": 1},
}


def limits(trained_on, history, **fields):
    layout = make_plan(load_spec(**JOB | fields), panel_of({"load": SOLAR})).candidates[0].layout
    found = Bounds(layout, trained_on[None])(
        torch.tensor(history[None]).float(), torch.zeros(1).long(), torch.arange(24)
    )
    return [one[0].numpy() for one in found]


def test_a_solar_forecast_is_zero_at_night_and_within_the_plants_capacity():
    panel = panel_of({"load": SOLAR})
    model = Predictor(run_job(load_spec(**JOB, bounds=[None, 7], quantiles=[0.01, 0.5, 0.99]), panel, "cpu").onnx)
    for origin in range(1100, 1124, 5):
        reply = model.predict(request_at(model.contract, panel, origin))
        quantiles, hours = np.array(list(reply["quantiles"].values())), (origin + np.arange(24)) % 24
        assert (quantiles[:, (hours < 5) | (hours > 19)] == 0).all()
        assert (quantiles.min(), quantiles.max()) == (0, 7)
        assert (np.ptp(quantiles[:, (hours > 7) & (hours < 17)], axis=0) > 0.5).all()


@pytest.mark.parametrize("history", [np.zeros(96), np.full(96, np.nan)])
def test_an_outage_is_not_taken_for_night(history):
    assert (limits(SOLAR, history)[1] > 1e30).all()


def test_a_plant_that_has_just_come_back_is_not_held_at_zero_by_day():
    history = np.where(np.arange(9, 105) >= 96, SOLAR[9:105], 0)
    assert (limits(SOLAR, history)[1][:8] > 1e30).all()


def test_dawn_may_come_an_hour_earlier_than_on_any_recent_day():
    assert np.flatnonzero(limits(SOLAR, SOLAR[:96])[1]).tolist() == list(range(6, 19))


def test_only_a_target_that_has_never_been_negative_is_held_at_zero():
    positive, negative = SOLAR + 1, SOLAR - 1
    assert (limits(positive, positive[:96])[0] == 0).all()
    assert (limits(negative, positive[:96])[0] < -1e30).all()
    assert (limits(positive, negative[:96])[0] < -1e30).all()
    assert (limits(positive, positive[:96], bounds=[-5, None])[0] == -5).all()
