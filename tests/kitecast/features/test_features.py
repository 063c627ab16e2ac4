import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kitecast.features.gaps import fill_gaps
from kitecast.features.scaling import Scaler
from kitecast.training.training_set import as_tensors
from tests.support.panels import context_for, hourly_load, load_spec


@pytest.fixture(scope="module")
def training_set():
    return context_for(load_spec(past_covariates=["noise"], lookback=8 * 24, horizon=30, gap=3), hourly_load())[2]


def windows_of(training_set):
    return training_set.sampler.windows(np.zeros(3, int), np.array([300, 411, 522]))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(lead=st.integers(0, 31), value=st.sampled_from([np.nan, -40.0, 1e6]))
def test_no_step_sees_a_later_row_of_the_future(training_set, lead, value):
    windows, leads = windows_of(training_set), torch.arange(33)
    windows.future[0, 0, :4] = torch.nan
    before = training_set.features(*as_tensors(windows), leads)
    windows.future[..., lead + 1 :] = value
    after = training_set.features(*as_tensors(windows), leads)
    assert torch.equal(before.inputs.tokens, after.inputs.tokens)
    assert torch.equal(before.inputs.summary, after.inputs.summary)
    assert torch.equal(before.inputs.steps[:, : lead + 1], after.inputs.steps[:, : lead + 1])
    assert not torch.equal(before.inputs.steps, after.inputs.steps)


def test_some_leads_are_described_as_they_are_among_all(training_set):
    leads = torch.tensor([3, 17, 32])
    some, every = (
        training_set.features(*as_tensors(windows_of(training_set)), chosen) for chosen in (leads, torch.arange(33))
    )
    torch.testing.assert_close(some.inputs.steps, every.inputs.steps[:, leads])
    torch.testing.assert_close(some.offset, every.offset[:, leads])


def test_a_window_with_nothing_in_it_is_still_finite(training_set):
    windows = windows_of(training_set)
    windows.blank([0, 1, 2])
    frame = training_set.features(*as_tensors(windows), torch.arange(33))
    assert all(table.isfinite().all() for table in (*frame.inputs, frame.offset))


def test_a_gap_takes_the_shape_of_other_days(training_set):
    layout = training_set.layout
    truth = torch.sin(2 * torch.pi * torch.arange(layout.lookback + layout.span) / 24).expand(1, 3, -1)
    seen = torch.ones_like(truth)
    seen[..., 100:130] = seen[..., layout.lookback :] = 0
    torch.testing.assert_close(fill_gaps(truth * seen, seen, layout), truth, atol=0.01, rtol=0)


@pytest.mark.parametrize("scaling", ["standard", "minmax", "quantile", "log", "root"])
def test_scaling_keeps_order_and_is_undone_beyond_the_training_range(training_set, scaling):
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(2, 400, 3)) * (rng.random((2, 400, 3)) > 0.2) * [[[1]], [[1000]]]
    scaler = Scaler(training_set.layout.model_copy(update={"scaling": scaling}), values)
    raw, series = torch.tensor([[-2.0, 0, 0.5, 3, 200], [-2e3, 0, 500, 3e3, 2e5]]), torch.arange(2)
    scaled = scaler.target(raw, series)
    assert (scaled.diff() > 0).all()
    torch.testing.assert_close(
        scaler.restore(scaled, series) / raw[:, -2:-1], raw / raw[:, -2:-1], atol=1e-3, rtol=1e-3
    )
    torch.testing.assert_close(scaler(raw[:, None].expand(-1, 3, -1), series)[:, 0], scaled)
