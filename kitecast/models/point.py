"""Members that make a point forecast for each step, and the quantiles that are put around such a forecast."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from kitecast.features.examples import Examples
from kitecast.models.fitting.config import FitConfig, FitResult
from kitecast.models.fitting.regression import ridge
from kitecast.models.member import FittedMember, Shapes
from kitecast.search.ranges import Params

RESIDUAL_POINTS = 20_000
NARROWEST = 0.5
PRIOR_FORECASTS, LEAST_VARIANCE = 40, 0.01
"""With `PRIOR_FORECASTS` independent forecasts, an input's weight is shrunk to half of what the data suggests."""


class ResidualQuantiles(nn.Module):
    """Puts the quantiles of the training residuals around a point forecast.

    Their width is a linear function of the step's features. Calibration sets their overall size later.
    """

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
        observed = ~examples.target.isnan()
        steps, residual = examples.steps[observed], (examples.target - centre)[observed]
        size = residual.abs().mean().clamp(min=1e-6)
        relative = (residual.abs() / size).clamp(max=6)
        independent = max(len(examples.origin.unique()) / (1 + int(examples.leads.max())), 1)
        # Each input is penalised on its own scale, because the most useful one, the recent variability, is small.
        penalty = PRIOR_FORECASTS / independent * steps.var(0, correction=0).clamp(min=LEAST_VARIANCE)
        weights, self.intercept = ridge(steps, relative, torch.ones(len(residual)), penalty)
        self.weights = weights[:, None]
        shape = (residual / self._width(steps)[:, 0]).quantile(self.levels)
        # A share of the normal quantiles keeps the levels apart when the training residuals are mostly zero.
        self.offsets = 0.8 * (shape - shape[len(shape) // 2]) + 0.25 * size * torch.special.ndtri(self.levels)

    def forward(self, centre: Tensor, steps: Tensor) -> Tensor:
        """Return the quantiles around `centre`, which is [batch, lead, 1]."""
        return centre + self._width(steps) * self.offsets

    def _width(self, steps: Tensor) -> Tensor:
        return (steps @ self.weights + self.intercept).clamp(min=NARROWEST)


class PointMember(FittedMember):
    """A member that is fitted without a training loop and forecasts one number for each step."""

    def __init__(self, shapes: Shapes, params: Params) -> None:
        super().__init__(shapes, params)
        self.spread = ResidualQuantiles(shapes)

    @abstractmethod
    def fit_centre(self, examples: Examples, config: FitConfig) -> None: ...

    @abstractmethod
    def centre(self, summary: Tensor, steps: Tensor) -> Tensor:
        """Return the point forecasts, as [batch, lead, 1]."""

    @torch.no_grad()
    def fit(self, examples: Examples, config: FitConfig) -> FitResult:
        self.fit_centre(examples, config)
        sample = examples.thinned(RESIDUAL_POINTS)
        self.spread.fit(sample, self.centre(sample.summary, sample.steps)[..., 0])
        return FitResult()

    def forward(self, tokens: Tensor, summary: Tensor, steps: Tensor) -> Tensor:
        return self.spread.forward(self.centre(summary, steps), steps)
