"""A whole model: its members behind one feature graph, with their quantiles blended, calibrated and sorted."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kitecast.features.examples import Examples
from kitecast.features.gaps import history_share
from kitecast.features.graph import Features
from kitecast.models.member import FittedMember, Member
from kitecast.types import Floats


def blend(quantiles: Tensor, weights: Tensor) -> Tensor:
    """Average [window, lead, member, level] over the members. A negative weight moves the median, not the width.

    `weights` add up to 1, and are [member] or [window, 1, member].
    """
    middle = int(quantiles.shape[-1]) // 2
    centres = quantiles[..., middle : middle + 1]
    shares = weights.abs() / weights.abs().sum(-1, keepdim=True)
    return (centres * weights[..., None] + (quantiles - centres) * shares[..., None]).sum(2)


def predict_member(member: Member, features: Features, examples: Examples) -> Tensor:
    """Return one member's quantiles for these windows, in raw units."""
    output = member.predict(examples)
    return features.restore(output, examples.offset, examples.series) if isinstance(member, FittedMember) else output


class Ensemble(nn.Module):
    members: Sequence[Member]
    weights: Tensor
    factors: Tensor

    def __init__(
        self, features: Features, members: Sequence[Member], weights: Sequence[float], factors: Floats
    ) -> None:
        super().__init__()
        self.features, self.members = features, nn.ModuleList(members)  # type: ignore[assignment]
        self.is_fitted = [isinstance(member, FittedMember) for member in members]
        self.register_buffer("weights", torch.tensor(weights) / sum(weights))
        self.register_buffer("factors", torch.from_numpy(factors))
        self.eval()

    @property
    def has_pretrained(self) -> bool:
        return not all(self.is_fitted)

    def forward(self, history: Tensor, future: Tensor, calendar: Tensor, series: Tensor) -> Tensor:
        """Return [window, horizon, level] from tables of [window, column, time]. All are in raw units."""
        layout = self.features.layout
        leads, recent = torch.arange(layout.gap, layout.span), history[..., -layout.lookback :]
        frame = self.features(recent, future, calendar[..., -layout.lookback - layout.span :], series, leads)
        outputs = [
            self.features.restore(member(*frame.inputs), frame.offset, series)
            if is_fitted
            else member(history, future, calendar, leads)
            for member, is_fitted in zip(self.members, self.is_fitted, strict=True)
        ]
        return self.calibrated(self._blend(torch.stack(outputs, 2), history_share(recent[:, 0])), leads)

    @torch.no_grad()
    def predict(self, examples: Examples) -> tuple[Tensor, Tensor]:
        """Return each member's quantiles, and their blend before calibration."""
        by_member = torch.stack([predict_member(member, self.features, examples) for member in self.members], 2)
        return by_member, self._blend(by_member, examples.history_share)

    def calibrated(self, quantiles: Tensor, leads: Tensor) -> Tensor:
        middle = int(quantiles.shape[-1]) // 2
        centre = quantiles[..., middle : middle + 1]
        ordered = (centre + (quantiles - centre) * self.factors[leads]).sort(-1).values
        return ordered.clamp(min=0) if self.features.layout.non_negative else ordered

    def _blend(self, by_member: Tensor, history_share: Tensor) -> Tensor:
        """Fitted members were trained on whole windows, so on a short history they cede weight to the pre-trained."""
        if not (self.has_pretrained and any(self.is_fitted)):
            return blend(by_member, self.weights)
        is_fitted = torch.tensor(self.is_fitted)
        fitted = self.weights * is_fitted * history_share.square()[:, None, None]
        return blend(by_member, fitted + ~is_fitted * (1 - fitted.sum(-1, keepdim=True)))
