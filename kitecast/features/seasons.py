"""The seasonal norm of each channel, as a Fourier series over the year."""

import math

import torch
from torch import Tensor, nn

HARMONICS = 4


def fourier_terms(fraction: Tensor, harmonics: int, dim: int = -1) -> Tensor:
    """Return the sines and cosines of a position in a cycle, along a new axis."""
    angles = torch.stack([2 * math.pi * (k + 1) * fraction for k in range(harmonics)], dim)
    return torch.cat([angles.sin(), angles.cos()], dim)


class Climatology(nn.Module):
    weights: Tensor

    def __init__(self, channels: Tensor, year_fraction: Tensor) -> None:
        """Fit the norms by least squares to the observed values of `channels`, which is [series, channel, time]."""
        super().__init__()
        basis = fourier_terms(year_fraction, HARMONICS).double()
        observed = (~channels.isnan()).double()
        gram = (observed @ (basis[:, :, None] * basis[:, None]).flatten(1)).view(*observed.shape[:2], 2 * HARMONICS, -1)
        weights = torch.linalg.solve(gram + torch.eye(2 * HARMONICS), channels.nan_to_num(0).double() @ basis)
        self.register_buffer("weights", weights.float())

    def forward(self, year_fraction: Tensor, series: Tensor) -> Tensor:
        """Return the norms, as [batch, channel, time], at year fractions of [batch, time]."""
        return self.weights[series] @ fourier_terms(year_fraction, HARMONICS, dim=1)
