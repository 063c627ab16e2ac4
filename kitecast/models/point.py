"""A member that is fitted in one go and forecasts one number for each step."""

from abc import abstractmethod

import torch
from torch import Tensor

from kitecast.features.examples import Examples
from kitecast.models.fitting.config import FitConfig, FitResult
from kitecast.models.member import Member, Shapes
from kitecast.models.spread import POINTS, Spread
from kitecast.search.ranges import Params


class PointMember(Member):
    def __init__(self, shapes: Shapes, params: Params) -> None:
        super().__init__(shapes, params)
        self.spread = Spread(shapes)

    @abstractmethod
    def fit_centre(self, examples: Examples, config: FitConfig) -> None: ...

    @abstractmethod
    def centre(self, summary: Tensor, steps: Tensor) -> Tensor:
        """[batch, lead, 1]"""

    @torch.no_grad()
    def fit(self, examples: Examples, config: FitConfig) -> FitResult:
        self.fit_centre(examples, config)
        sample = examples.thinned(POINTS)
        self.spread.fit(sample, self.centre(sample.summary, sample.steps)[..., 0])
        return FitResult()

    def forward(self, tokens: Tensor, summary: Tensor, steps: Tensor) -> Tensor:
        return self.spread.forward(self.centre(summary, steps), steps)
