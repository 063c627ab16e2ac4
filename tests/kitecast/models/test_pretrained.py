import io
import warnings

import numpy as np
import onnxruntime
import pytest
import torch

from kitecast.models.pretrained.limits import context_steps, supports
from kitecast.models.pretrained.network import WEIGHTS, PretrainedForecaster
from kitecast.models.pretrained.regression import LEAST_PENALTY, ridge
from kitecast.series.calendar import Calendar
from kitecast.series.grid import DAY_S, Grid, Step

LEVELS = (0.1, 0.5, 0.9)
STEPS = [300, 480, 900, 2700, 3600, 5400, 21600, DAY_S]


class Site:
    """Three windows of an office's load, which follows the clock, days off and the first of two covariates."""

    def __init__(self, step_s=3600, days=35.0, span_days=2, origin="2021-06-10T08:00", zone=None, holidays=()):
        rng = np.random.default_rng(0)
        self.step_s, self.per_day = step_s, DAY_S // step_s
        self.lookback, self.span = int(days * self.per_day), span_days * self.per_day
        grid, length = Grid(Step(step_s), zone), self.lookback + self.span
        start = np.datetime64(origin, "s").astype(int) // step_s * step_s
        times = grid.times(np.datetime64(int(start), "s"), length, -self.lookback)
        calendar = Calendar(extra_holidays=holidays).values(grid, times).T
        hour = calendar[0] * 24 + step_s / 7200
        turns = np.arange(length) / self.per_day * rng.uniform(0.5, 4, (6, 3, 2, 1))
        covariates = 10 + 2 * np.sin(turns + rng.uniform(0, 7, (6, 3, 2, 1))).sum(0)
        load = 50 + 30 * ((hour > 8) & (hour < 18)) * (1 - calendar[3]) + 2 * covariates[:, 0]
        load = torch.tensor(load + rng.normal(0, 1, load.shape)).float()
        self.target, self.actual = load[:, : self.lookback].clone(), load[:, self.lookback :]
        self.covariates, self.calendar = torch.tensor(covariates).float(), torch.tensor(calendar).repeat(3, 1, 1)
        self.leads = torch.arange(self.span)

    def model(self, levels=LEVELS):
        return PretrainedForecaster(self.step_s, self.lookback, self.span, levels)

    def forecast(self, levels=LEVELS, **changes):
        inputs = {name: getattr(self, name) for name in ("target", "covariates", "calendar", "leads")}
        return self.model(levels)(**inputs | changes)

    def error(self, **changes):
        return (self.forecast(**changes)[..., 1] - self.actual).abs().mean()


def assert_close(first, second, tolerance=0.01):
    torch.testing.assert_close(first, second, rtol=0, atol=tolerance)


def test_the_limits_cover_steps_that_divide_a_day():
    assert all(supports(step_s, 8 * DAY_S // step_s) for step_s in STEPS)
    assert supports(DAY_S, 28)
    assert not any(supports(*case) for case in [(60, 10), (420, 10), (7 * DAY_S, 1), (0, 1), (3600, 744), (3600, 0)])
    assert context_steps(900) == 3360
    assert WEIGHTS.stat().st_size < 5e6


@pytest.mark.parametrize(("step_s", "levels"), [(420, LEVELS), (3600, (0.9, 0.1)), (3600, (0, 0.5)), (3600, ())])
def test_what_it_cannot_forecast_is_refused(step_s, levels):
    with pytest.raises(ValueError, match=r"cannot forecast|levels must"):
        PretrainedForecaster(step_s, 840, 24, levels)


@pytest.mark.parametrize("step_s", STEPS)
def test_it_forecasts_every_step_and_gains_from_a_covariate(step_s):
    site = Site(step_s, span_days=8)
    assert site.error() < 2
    assert site.error() < 0.5 * site.error(covariates=site.covariates[:, :0])


@pytest.mark.parametrize("days", [3, 4.3, 14, 40.5])
def test_any_lookback_equals_the_full_one_with_the_rest_missing(days):
    long = Site(1800, days=45)
    lookback = int(days * long.per_day)
    cut = long.lookback - lookback
    long.target[:, :cut] = long.covariates[..., :cut] = torch.nan
    short = PretrainedForecaster(1800, lookback, long.span, LEVELS)
    forecast = short(long.target[:, cut:], long.covariates[..., cut:], long.calendar[..., cut:], long.leads)
    assert_close(forecast, long.forecast())


def test_a_holiday_is_forecast_as_a_day_off():
    holiday = Site(holidays=("2021-06-11",))
    assert holiday.error() < 0.6 * holiday.error(calendar=Site().calendar)


@pytest.mark.parametrize("origin", ["2021-03-28T23:00", "2021-03-27T11:00", "2021-11-01T07:00"])
def test_habits_follow_the_local_clock_through_a_clock_change(origin):
    site = Site(span_days=3, origin=origin, zone="Europe/Berlin")
    assert (site.forecast()[..., 1] - site.actual).abs().max() < 12


def test_late_readings_and_gaps_cost_little():
    site = Site(900)
    site.target[:, -150:] = site.target[:, 1000:1500] = site.target[:, ::7] = torch.nan
    assert site.error() < 2


def test_solar_output_is_forecast_as_zero_at_night():
    site = Site()
    sun = (-torch.cos(site.calendar[:, 0] * 2 * torch.pi)).relu() * (site.covariates[:, 0] / 10).sigmoid() ** 3
    forecast = site.forecast(target=sun[:, : site.lookback], covariates=1000 * sun[:, None])
    actual = sun[:, site.lookback :]
    assert forecast[actual == 0].abs().max() < 0.02 * sun.max()
    assert (forecast[..., 1] - actual).abs().mean() < 0.02 * sun.max()


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (3, -1000), (0.1, 50)])
def test_the_forecast_follows_the_targets_unit_and_ignores_the_covariates(factor, offset):
    site = Site(1800)
    site.target[:, 100:300] = site.covariates[:, 1, 50:400] = torch.nan
    assert_close((site.forecast(target=site.target * factor + offset) - offset) / factor, site.forecast())
    assert_close(site.forecast(covariates=site.covariates * factor + offset), site.forecast())


@pytest.mark.parametrize("step_s", STEPS)
def test_a_step_depends_on_no_later_covariate(step_s):
    site = Site(step_s, span_days=3, origin="2021-06-10T08:20")
    model, inputs = site.model(), (site.calendar, site.leads)
    whole = model(site.target, site.covariates, *inputs)
    for known, filler in [(1, torch.nan), (2, 1e6), (site.span // 2 + 1, torch.nan), (site.span - 1, -50.0)]:
        covariates = site.covariates.clone()
        covariates[..., site.lookback + known :] = filler
        changed = model(site.target, covariates, *inputs)
        assert torch.equal(changed[:, :known], whole[:, :known])
        assert not torch.equal(changed[:, known:], whole[:, known:])


def test_a_forecast_depends_on_no_other_window_lead_or_level():
    site = Site(900)
    whole, leads = site.forecast(), torch.tensor([150, 3, 40])
    assert_close(site.forecast(leads=leads), whole[:, leads])
    assert_close(
        site.forecast(target=site.target[1:2], covariates=site.covariates[1:2], calendar=site.calendar[1:2]), whole[1:2]
    )
    assert_close(site.forecast(levels=(0.003, 0.1, 0.77))[..., 1], whole[..., 0])


def test_the_order_of_covariates_and_empty_or_constant_ones_do_not_matter():
    site = Site()
    idle = torch.tensor([torch.nan, 0.1, 0.0] * 4)[:, None].expand(3, -1, site.lookback + site.span)
    assert_close(site.forecast(covariates=torch.cat([idle, site.covariates.flip(1)], 1)), site.forecast(), 0.05)


@pytest.mark.parametrize("step_s", [900, DAY_S])
def test_quantiles_are_finite_and_ordered_whatever_is_missing_or_wild(step_s):
    site, generator = Site(step_s), torch.Generator().manual_seed(0)
    model = site.model([0.0001, *np.arange(2, 99) / 100, 0.9999])
    for share in (0, 0.5, 0.97, 0.999, 1):
        target, covariates = site.target.clone(), site.covariates.clone()
        for table in (target, covariates):
            table[0] *= (6 * torch.randn(table[0].shape, generator=generator)).exp()
            table[1, ..., 20] = -1e9
            table[torch.rand(table.shape, generator=generator) < share] = torch.nan
        forecast = model(target, covariates, site.calendar, site.leads)
        assert forecast.isfinite().all()
        assert (forecast.diff() >= 0).all()


def test_one_reading_or_a_constant_history_is_repeated():
    site = Site()
    site.target[:] = 7.3
    site.target[0, 100:] = site.target[1, :-1] = torch.nan
    assert_close(site.forecast(), torch.full((3, site.span, 3), 7.3), 1e-4)


@pytest.mark.parametrize(("step_s", "covariates"), [(900, 2), (DAY_S, 0)])
def test_the_onnx_graph_agrees_with_torch_for_any_batch(step_s, covariates):
    site = Site(step_s)
    site.target[0, :-5] = site.target[1, -3:] = site.covariates[2, 0, -2:] = torch.nan
    inputs = {"target": site.target, "covariates": site.covariates[:, :covariates], "calendar": site.calendar}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            site.model(),
            (*(table[:2] for table in inputs.values()), site.leads),
            file,
            input_names=[*inputs, "leads"],
            dynamic_axes={name: {0: "batch"} for name in inputs},
            opset_version=18,
            dynamo=False,
        )
    session = onnxruntime.InferenceSession(file.getvalue())
    for batch in (1, 3):
        given = {name: table[:batch] for name, table in inputs.items()} | {"leads": site.leads}
        (served,) = session.run(None, {node.name: given[node.name].numpy() for node in session.get_inputs()})
        assert_close(torch.tensor(served), site.forecast(**given))


@pytest.mark.parametrize("size", [6, 60])
def test_ridge_agrees_with_a_direct_solver_on_nearly_equal_features(size):
    generator = torch.Generator().manual_seed(size)
    columns = torch.randn(100, generator=generator) + 0.1 * torch.randn(size + 1, 100, generator=generator)
    correlations = columns.corrcoef()
    kept = torch.linspace(0.5, (1 - LEAST_PENALTY) ** 0.5, size)
    expected = torch.linalg.solve(correlations[:size, :size] + torch.diag(kept**-2 - 1), correlations[size, :size])
    assert_close(ridge(correlations[None], kept[None, None], size)[0, 0], expected, 0.003)
