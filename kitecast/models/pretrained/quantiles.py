"""The forecast distribution, and its quantiles at any levels."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

KNOTS = (0.002, 0.01, 0.04, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 0.99, 0.998)
"""The quantile levels that the network learns. Others are interpolated."""


class Distribution(NamedTuple):
    """A forecast of the standardised target. Each field broadcasts to [batch, feature, lead]."""

    median: Tensor
    gaps: Tensor
    """The distances between the quantiles at neighbouring KNOTS."""
    lowest: Tensor
    """The lowest value in the history."""
    highest: Tensor
    """The highest value in the history at the lead's time of day."""
    firmness: Tensor
    """From 0 to 1, how firmly each of these two values bounds the forecast, as they do for solar output."""


class QuantileFunction(nn.Module):
    """Gives the quantiles at increasing `levels`, by interpolating those at KNOTS linearly in the normal score."""

    increments: Tensor

    def __init__(self, levels: Sequence[float]) -> None:
        super().__init__()
        knots, scores = (torch.special.ndtri(torch.tensor(row, dtype=torch.float64)) for row in (KNOTS, list(levels)))
        covered = (scores - knots[:-1, None]) / knots.diff()[:, None]
        # The outermost gaps are not clipped, so they extend to levels beyond the knots.
        covered[1:].clamp_(min=0)
        covered[:-1].clamp_(max=1)
        covered[: len(KNOTS) // 2] -= 1
        self.register_buffer(
            "increments", covered.diff(prepend=torch.zeros_like(covered[:, :1])).T.float().contiguous()
        )

    def forward(self, distribution: Distribution) -> Tensor:
        """Return [batch, level, lead]. Every operation here keeps the order of the levels, whatever the rounding."""
        quantiles = distribution.median + (self.increments @ distribution.gaps).cumsum(1)
        floor, ceiling = distribution.firmness.split(1, 1)
        quantiles = torch.maximum(quantiles, quantiles * (1 - floor) + distribution.lowest * floor)
        return torch.minimum(quantiles, quantiles * (1 - ceiling) + distribution.highest * ceiling)
