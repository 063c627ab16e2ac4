"""The standardised target, and how alike its days are."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.layout import DAY_FEATURES, DAY_FLAGS, Days, Layout
from kitecast.models.pretrained.limits import CONTEXT_DAYS


class History(NamedTuple):
    """The tables are [batch, 1, time of day, day], and zero where nothing was seen."""

    target: Tensor
    seen: Tensor
    hourly_target: Tensor
    hourly_seen: Tensor
    hourly_weight: Tensor
    """Turns the sums that `Layout.to_hours` gives into means."""
    distance: Tensor
    """[batch, 1, day, day], the logarithm of how far apart two days' readings are."""
    centre: Tensor
    scale: Tensor


def standardise(layout: Layout, days: Days) -> History:
    """Return the history with a mean of zero and a mean absolute deviation of one."""
    missing = days.target.isnan()
    seen, values = (~missing).float(), days.target.masked_fill(missing, 0)
    count = seen.sum((2, 3), keepdim=True).clamp(min=1)
    centre = values.sum((2, 3), keepdim=True) / count
    centred = (values - centre) * seen
    scale = centred.abs().sum((2, 3), keepdim=True) / count
    target = centred / (scale + 1e-30)

    coverage = layout.to_hours @ seen
    hourly_seen = coverage.sign()
    weight = hourly_seen / coverage.clamp(min=1e-3)
    hourly = layout.to_hours @ target * weight
    return History(target, seen, hourly, hourly_seen, weight, _distance(hourly, hourly_seen), centre, scale)


def _distance(target: Tensor, seen: Tensor) -> Tensor:
    """Return the mean squared difference over the hours that both days have, as a logarithm."""
    half = (target * target).transpose(2, 3) @ seen - target.transpose(2, 3) @ target
    return ((half + half.transpose(2, 3) + 0.02).clamp(min=0.01) / (seen.transpose(2, 3) @ seen + 0.02) + 0.002).log()


class DayAffinity(nn.Module):
    """Scores how well one day stands in for another, from their calendar and the days between them.

    It gives three tables of scores. A day may borrow from any other day in the first, from earlier days in the second,
    and from any day or itself in the third.
    """

    apart: Tensor
    excluded: Tensor

    def __init__(self) -> None:
        super().__init__()
        day = torch.arange(CONTEXT_DAYS)
        later = day - day[:, None]
        self.register_buffer("apart", later.abs(), persistent=False)
        self.register_buffer(
            "excluded", torch.stack([later == 0, later <= 0, later.abs() < 0]) * -50.0, persistent=False
        )
        self.by_days_apart = nn.Parameter(-day / torch.tensor([[10.0], [4.0], [50.0]]))
        # At the start of training, days match if both or neither are days off, and more so on the same weekday.
        match = torch.tensor([7.0] + [0.0] * (len(DAY_FLAGS) - 1) + [1.0] * 7)
        self.match = nn.Parameter(torch.diag(match).repeat(3, 1, 1))
        self.other_day = nn.Parameter(-3.5 * torch.eye(DAY_FEATURES, 1).repeat(3, 1, 1))

    def forward(self, calendar: Tensor) -> Tensor:
        """Return logits of [batch, 3, other day, day]."""
        by_calendar = calendar.transpose(2, 3) @ (self.match @ calendar + self.other_day)
        return by_calendar + (self.by_days_apart[:, self.apart] + self.excluded)
