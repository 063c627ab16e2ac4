"""A whole model: its members behind one feature graph, with their quantiles blended, calibrated and sorted."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kitecast.features.examples import Examples
from kitecast.features.graph import Features
from kitecast.models.member import Member
from kitecast.types import Floats


def blend(quantiles: Tensor, weights: Tensor) -> Tensor:
    """Average [window, lead, member, level] over the members. A negative weight moves the median, not the width."""
    middle = int(quantiles.shape[-1]) // 2
    centres = quantiles[..., middle : middle + 1]
    shares = weights.abs() / weights.abs().sum()
    return (centres * weights[:, None] + (quantiles - centres) * shares[:, None]).sum(2)


class Ensemble(nn.Module):
    members: Sequence[Member]
    weights: Tensor
    factors: Tensor

    def __init__(
        self, features: Features, members: Sequence[Member], weights: Sequence[float], factors: Floats
    ) -> None:
        super().__init__()
        self.features, self.members = features, nn.ModuleList(members)  # type: ignore[assignment]
        self.register_buffer("weights", torch.tensor(weights) / sum(weights))
        self.register_buffer("factors", torch.from_numpy(factors))
        self.eval()

    def forward(self, history: Tensor, future: Tensor, calendar: Tensor, series: Tensor) -> Tensor:
        """Return [window, horizon, level] from tables of [window, column, time]. All are in raw units."""
        layout = self.features.layout
        leads = torch.arange(layout.gap, layout.span)
        frame = self.features(history, future, calendar, series, leads)
        by_member = self._restored([member(*frame.inputs) for member in self.members], frame.offset, series)
        return self.calibrated(blend(by_member, self.weights), leads)

    @torch.no_grad()
    def predict(self, examples: Examples) -> tuple[Tensor, Tensor]:
        """Return each member's quantiles, and their blend before calibration."""
        outputs = [member.predict(examples) for member in self.members]
        by_member = self._restored(outputs, examples.offset, examples.series)
        return by_member, blend(by_member, self.weights)

    def _restored(self, outputs: list[Tensor], offset: Tensor, series: Tensor) -> Tensor:
        """Return the members' outputs in raw units, as [window, lead, member, level]."""
        scaled = torch.stack(outputs, 2) + offset[..., None, None]
        return self.features.scaler.restore(scaled.flatten(1), series).view(-1, *map(int, scaled.shape[1:]))

    def calibrated(self, quantiles: Tensor, leads: Tensor) -> Tensor:
        middle = int(quantiles.shape[-1]) // 2
        centre = quantiles[..., middle : middle + 1]
        ordered = (centre + (quantiles - centre) * self.factors[leads]).sort(-1).values
        return ordered.clamp(min=0) if self.features.layout.non_negative else ordered
