from dataclasses import replace

import pytest
import torch

from kitecast.models.point import ResidualQuantiles
from tests.support.panels import context_for, hourly_load, load_spec


@pytest.mark.parametrize("scale", [0.25, 5])
def test_intervals_widen_with_an_input_that_tells_of_rough_days_whatever_its_scale(scale):
    context, candidate, training_set = context_for(load_spec(), hourly_load(days=300))
    torch.manual_seed(0)
    examples = training_set.examples
    rough = (examples.origin // (24 * 20) % 2 == 1)[:, None].expand_as(examples.target)
    steps, target = examples.steps.clone(), torch.randn(rough.shape) * torch.where(rough, 2, 1)
    steps[..., -1] = scale * rough
    spread = ResidualQuantiles(context.build_member(candidate, training_set, "baseline", {}).shapes)
    spread.fit(replace(examples, steps=steps, target=target), torch.zeros(()))
    low, _, high = spread(torch.zeros(()), steps).unbind(-1)
    covered = ((low <= target) & (target <= high)).float()
    assert [covered[days].mean() for days in (rough, ~rough)] == pytest.approx([0.8, 0.8], abs=0.05)
