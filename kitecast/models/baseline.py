"""The feature graph's own first guess, uncorrected. It cannot overfit, which earns it a place on short histories."""

import torch
from torch import Tensor

from kitecast.features.examples import Examples
from kitecast.models.fitting.config import FitConfig
from kitecast.models.point import PointMember


class Baseline(PointMember):
    def fit_centre(self, examples: Examples, config: FitConfig) -> None:
        """There is nothing to learn."""

    def centre(self, summary: Tensor, steps: Tensor) -> Tensor:
        return torch.zeros_like(steps[..., :1])
