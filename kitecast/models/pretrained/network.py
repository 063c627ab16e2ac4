"""The whole pre-trained network, and the forecaster that runs it with the shipped weights."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from kitecast.models.pretrained.decoder import Decoder
from kitecast.models.pretrained.encoder import Encoder
from kitecast.models.pretrained.history import DayAffinity, standardise
from kitecast.models.pretrained.layers import reshape
from kitecast.models.pretrained.layout import Layout
from kitecast.models.pretrained.limits import supports
from kitecast.models.pretrained.quantiles import QuantileFunction
from kitecast.models.pretrained.regression import CovariateRegression
from kitecast.types import Floats

WEIGHTS = Path(__file__).with_name("weights.npz")


class Network(nn.Module):
    """Holds everything that is learned. The same weights serve every layout and all quantile levels."""

    def __init__(self) -> None:
        super().__init__()
        self.affinity, self.regression = DayAffinity(), CovariateRegression()
        self.encoder, self.decoder = Encoder(), Decoder()

    def forward(
        self,
        layout: Layout,
        quantiles: QuantileFunction,
        target: Tensor,
        covariates: Tensor,
        calendar: Tensor,
        leads: Tensor,
    ) -> Tensor:
        """Return [batch, lead, level] in the target's unit."""
        days, ahead = layout(target, covariates, calendar, leads)
        history = standardise(layout, days)
        for_regression, for_encoder = self.affinity(days.calendar).split([1, 2], 1)
        effect = self.regression(layout, days, ahead, history, for_regression)
        encoding = self.encoder(layout, days, history, effect, for_encoder)
        standardised: Tensor = quantiles(self.decoder(layout, days, ahead, history, encoding, effect))
        return standardised.transpose(1, 2) * reshape(history.scale, 1, 1) + reshape(history.centre, 1, 1)

    def save(self, path: Path) -> None:
        arrays = {name: weights.cpu().numpy().astype(np.float16) for name, weights in self.state_dict().items()}
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)


class PretrainedForecaster(nn.Module):
    """Forecasts quantiles at increasing `levels` from the history in a window, with no fitting."""

    def __init__(self, step_s: int, lookback: int, span: int, levels: Sequence[float], weights: Path = WEIGHTS) -> None:
        super().__init__()
        if not supports(step_s, span):
            raise ValueError(f"The pre-trained network cannot forecast {span} steps of {step_s} seconds.")
        if not len(levels) or not (np.diff([0, *levels, 1]) > 0).all():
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
        quantiles: Tensor = self.network(self.layout, self.quantiles, target, covariates, calendar, leads)
        return quantiles


@cache
def _read(path: Path) -> dict[str, Floats]:
    with np.load(path, allow_pickle=False) as file:
        return dict(file)
