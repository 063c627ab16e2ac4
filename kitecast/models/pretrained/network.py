"""The whole pre-trained network, and the forecaster that runs it with the shipped weights."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from kitecast.models.pretrained.decoder import KNOTS, Decoder
from kitecast.models.pretrained.encoder import Encoder
from kitecast.models.pretrained.layout import Layout
from kitecast.models.pretrained.limits import supports
from kitecast.models.pretrained.regression import CovariateRegression
from kitecast.types import Floats

WEIGHTS = Path(__file__).with_name("weights.npz")


class Network(nn.Module):
    """Everything that is learned. The same weights serve every layout."""

    def __init__(self) -> None:
        super().__init__()
        self.regression, self.encoder, self.decoder = CovariateRegression(), Encoder(), Decoder()

    def forward(
        self, layout: Layout, target: Tensor, covariates: Tensor, calendar: Tensor, leads: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the median, [batch, lead, 1], and the gaps between the quantiles at KNOTS, in the target's unit."""
        days, ahead = layout(target, covariates, calendar, leads)
        standardised, seen, centre, scale = _standardise(days.target)
        coverage = layout.to_hours @ seen
        hourly = layout.to_hours @ standardised / (coverage + 1e-6)
        effect = self.regression(layout, days, ahead, hourly, coverage.sign())
        encoding = self.encoder(layout, days, standardised, seen, effect)
        median, gaps = self.decoder(layout, days, ahead, encoding, effect, standardised.amin((1, 2), keepdim=True))
        return median * scale + centre, gaps * scale

    def save(self, path: Path) -> None:
        arrays = {name: weights.cpu().numpy().astype(np.float16) for name, weights in self.state_dict().items()}
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)


class QuantileFunction(nn.Module):
    """Gives the quantiles at any levels, by interpolating those at KNOTS linearly in the normal score."""

    increments: Tensor

    def __init__(self, levels: Sequence[float]) -> None:
        super().__init__()
        knots, scores = (torch.special.ndtri(torch.tensor(row, dtype=torch.float64)) for row in (KNOTS, list(levels)))
        covered = (scores - knots[:-1, None]) / knots.diff()[:, None]
        # The outermost gaps are not clipped, so they extend to levels beyond the knots.
        covered[1:].clamp_(min=0)
        covered[:-1].clamp_(max=1)
        covered[: len(KNOTS) // 2] -= 1
        self.register_buffer("increments", covered.diff(prepend=torch.zeros_like(covered[:, :1])).float())

    def forward(self, median: Tensor, gaps: Tensor) -> Tensor:
        # A running sum of increments that are never negative cannot cross, whatever the rounding.
        return median + (gaps @ self.increments).cumsum(2)


class PretrainedForecaster(nn.Module):
    """Forecasts quantiles at increasing `levels` from the history in a window, with no fitting."""

    def __init__(self, step_s: int, lookback: int, span: int, levels: Sequence[float], weights: Path = WEIGHTS) -> None:
        super().__init__()
        if not supports(step_s, span):
            raise ValueError(f"The pre-trained network cannot forecast {span} steps of {step_s} seconds.")
        if not (np.diff([0, *levels, 1]) > 0).all():
            raise ValueError(f"The levels must increase and lie between 0 and 1, but they are {list(levels)}.")
        self.layout, self.quantiles = Layout(step_s, lookback, span), QuantileFunction(levels)
        # The initial weights are thrown away, so drawing them must not move the caller's random state.
        with torch.random.fork_rng(devices=[]):
            self.network = Network()
        self.network.load_state_dict({name: torch.tensor(array) for name, array in _read(weights).items()})
        self.requires_grad_(False).eval()

    def forward(self, target: Tensor, covariates: Tensor, calendar: Tensor, leads: Tensor) -> Tensor:
        """Return [batch, lead, level] in the target's unit.

        `target` is [batch, lookback], `covariates` is [batch, covariate, lookback + span], and NaN marks what is
        missing in either. `calendar` is [batch, COLUMNS, lookback + span]. `leads` count steps ahead from 0.
        """
        quantiles: Tensor = self.quantiles(*self.network(self.layout, target, covariates, calendar, leads))
        return quantiles


def _standardise(target: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the standardised target with zeros where it is missing, the mask of what was seen, and the two scalers."""
    missing = target.isnan()
    seen, values = 1 - missing.float(), target.masked_fill(missing, 0)
    count = seen.sum((1, 2), keepdim=True).clamp(min=1)
    centre = values.sum((1, 2), keepdim=True) / count
    centred = (values - centre) * seen
    scale = centred.abs().sum((1, 2), keepdim=True) / count
    return centred / (scale + 1e-30), seen, centre, scale


@cache
def _read(path: Path) -> dict[str, Floats]:
    with np.load(path, allow_pickle=False) as file:
        return dict(file)
