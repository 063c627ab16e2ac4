"""A ridge regression member. It is reweighted toward the median, so that a few outliers do not dominate the fit."""

import torch
from torch import Tensor

from kitecast.features.examples import Examples
from kitecast.features.timing import LEAD_INPUTS
from kitecast.models.fitting.config import FitConfig
from kitecast.models.fitting.regression import ridge
from kitecast.models.member import Shapes
from kitecast.models.point import PointMember
from kitecast.search.ranges import Params

POINTS = 30_000
REWEIGHTINGS = 2


class Linear(PointMember):
    step_weights: Tensor
    summary_weights: Tensor
    intercept: Tensor

    def __init__(self, shapes: Shapes, params: Params) -> None:
        super().__init__(shapes, params)
        self.register_buffer("step_weights", torch.zeros(shapes.steps, 1))
        self.register_buffer("summary_weights", torch.zeros(shapes.summary, LEAD_INPUTS))
        self.register_buffer("intercept", torch.zeros(()))

    def update(self, examples: Examples, config: FitConfig) -> None:
        self.fit(examples, config)

    def fit_centre(self, examples: Examples, config: FitConfig) -> None:
        # A linear model cannot adapt to a blanked input, so blanked windows would only distort its weights.
        examples = examples.rows(examples.intact).thinned(POINTS)
        by_lead = examples.summary[:, None, :, None] * _lead_curves(examples.steps)[:, :, None]
        design = torch.cat([examples.steps, by_lead.flatten(2)], -1).flatten(0, 1)
        core_summary, core_steps = self.shapes.core()
        is_core = torch.cat([core_steps, core_summary.repeat_interleave(LEAD_INPUTS)])
        penalty = float(self.params["penalty"]) / torch.where(is_core, 1, float(self.params["breadth"]) ** 2)
        target, sample_weight = examples.target.flatten(), examples.weight.flatten()
        weight = sample_weight
        for _ in range(1 + (REWEIGHTINGS if config.training.loss in ("quantile", "mae") else 0)):
            config.check_cancelled()
            weights, self.intercept = ridge(design, target, weight, penalty)
            residual = (target - design @ weights - self.intercept).abs()
            weight = sample_weight / residual.nan_to_num(1).clamp(min=float(residual.nanmedian()) + 1e-6)
        self.step_weights = weights[: self.shapes.steps, None].clone()
        self.summary_weights = weights[self.shapes.steps :].view(-1, LEAD_INPUTS).clone()

    def centre(self, summary: Tensor, steps: Tensor) -> Tensor:
        from_window = _lead_curves(steps) @ (summary @ self.summary_weights)[..., None]
        return steps @ self.step_weights + from_window + self.intercept


def _lead_curves(steps: Tensor) -> Tensor:
    """Return a constant and two decay curves, so that a summary feature's effect can last, fade slowly or fade fast."""
    return torch.cat([torch.ones_like(steps[..., :1]), steps[..., 1:LEAD_INPUTS]], -1)
