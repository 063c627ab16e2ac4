"""A member that returns the feature graph's offset unchanged. It cannot overfit, which helps on short histories."""

import torch
from torch import Tensor

from kitecast.features.examples import Examples
from kitecast.models.fitting.config import FitConfig
from kitecast.models.point import PointMember


class Baseline(PointMember):
    def fit_centre(self, examples: Examples, config: FitConfig) -> None:
        """Do nothing, because the baseline has no parameters."""

    def centre(self, summary: Tensor, steps: Tensor) -> Tensor:
        return torch.zeros_like(steps[..., :1])
