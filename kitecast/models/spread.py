"""Quantiles for a member that forecasts one number."""

import torch
from torch import Tensor, nn

from kitecast.features.examples import Examples
from kitecast.models.fitting.regression import ridge
from kitecast.models.member import Shapes

POINTS = 20_000
NARROWEST = 0.5
PRIOR_FORECASTS, LEAST_VARIANCE = 40, 0.01
"""With this many independent forecasts, an input gets half the weight that they suggest."""


class Spread(nn.Module):
    """The shape of the training errors, at a width that follows the step's inputs. Calibration sets the size."""

    weights: Tensor
    intercept: Tensor
    offsets: Tensor

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self.levels = torch.tensor(shapes.levels)
        self.register_buffer("weights", torch.zeros(shapes.steps, 1))
        self.register_buffer("intercept", torch.ones(()))
        self.register_buffer("offsets", torch.zeros(len(shapes.levels)))

    def fit(self, examples: Examples, centre: Tensor) -> None:
        seen = ~examples.target.isnan()
        steps, residual = examples.steps[seen], (examples.target - centre)[seen]
        size = residual.abs().mean().clamp(min=1e-6)
        relative = (residual.abs() / size).clamp(max=6)
        independent = max(len(examples.origin.unique()) / (1 + int(examples.leads.max())), 1)
        # Each input is held back on its own scale. How unsettled the last days were says most, in small numbers.
        penalty = PRIOR_FORECASTS / independent * steps.var(0, correction=0).clamp(min=LEAST_VARIANCE)
        weights, self.intercept = ridge(steps, relative, torch.ones(len(residual)), penalty)
        self.weights = weights[:, None]
        shape = (residual / self._width(steps)[:, 0]).quantile(self.levels)
        # A little of a normal curve keeps the levels apart where the training errors are mostly zero.
        self.offsets = 0.8 * (shape - shape[len(shape) // 2]) + 0.25 * size * torch.special.ndtri(self.levels)

    def forward(self, centre: Tensor, steps: Tensor) -> Tensor:
        """`centre` is [batch, lead, 1]."""
        return centre + self._width(steps) * self.offsets

    def _width(self, steps: Tensor) -> Tensor:
        return (steps @ self.weights + self.intercept).clamp(min=NARROWEST)
