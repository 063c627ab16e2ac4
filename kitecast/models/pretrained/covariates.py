"""Turns covariates of unknown unit and meaning into the features of a regression."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.history import History
from kitecast.models.pretrained.layers import reshape
from kitecast.models.pretrained.layout import HOURS, JUMP_DAYS, Days, Layout, Leads
from kitecast.models.pretrained.limits import CONTEXT_DAYS

LARGEST_DEVIATION = 8.0
"""Covariates are clipped at this many mean absolute deviations."""
LAG_HOURS = (3.0, 16.0)
"""The time constants of the lagged means, which reach back one day."""
INPUTS = 1 + len(LAG_HOURS)
JUMP_SUMMARIES = 2

# Training starts each feature from these values: its weights on the covariate and its lagged means, its floor, and
# its weights on the time of day (a constant, the target's mean profile, a sine and a cosine).
INITIAL_FEATURES = (
    ((1.0, 0.0, 0.0), -9.0, (1.0, 0.0, 0.0, 0.0)),
    ((0.6, 0.3, 0.1), 0.6, (1.0, 0.2, 0.0, 0.0)),
    ((-0.6, -0.3, -0.1), 0.3, (1.0, 0.0, 0.0, 0.0)),
    ((0.8, 0.2, 0.0), -9.0, (0.0, 1.0, 0.0, 0.0)),
    ((0.0, 1.0, 0.1), -9.0, (1.0, 0.0, 0.0, 0.0)),
    ((0.0, 0.0, 1.4), -1.5, (1.0, 0.1, 0.0, 0.0)),
)
FEATURES = len(INITIAL_FEATURES)


class Features(NamedTuple):
    history: Tensor
    """[batch, covariate and feature, hour of the day, day], zero where the target was not seen."""
    ahead: Tensor
    """[batch, covariate and feature, lead]."""
    missing: Tensor
    """[batch, covariate, lead], 1 where a covariate is missing."""
    jump: Tensor
    """[batch, covariate, JUMP_SUMMARIES]."""


class CovariateFeatures(nn.Module):
    """Lags each covariate, bends it at a floor and scales it by the time of day, in FEATURES learned ways.

    All covariates share the same weights, so their number and order are free. A feature reads only its own step and
    earlier hours.
    """

    lags: Tensor

    def __init__(self) -> None:
        super().__init__()
        columns = (nn.Parameter(torch.tensor(column)) for column in zip(*INITIAL_FEATURES, strict=True))
        self.mix, self.floor, self.by_time = columns
        # The rows are today's hours, and the columns are yesterday's and today's.
        ago = torch.arange(HOURS, 2 * HOURS)[:, None] - torch.arange(2 * HOURS)
        lags = ((ago > 0) & (ago <= HOURS)) * (-ago.abs() / torch.tensor(LAG_HOURS)[:, None, None]).exp()
        self.register_buffer("lags", (lags / lags.sum(2, keepdim=True)).flatten(0, 1), persistent=False)

    def forward(self, layout: Layout, days: Days, leads: Leads, history: History) -> Features:
        count, lead_count = int(leads.covariates.shape[1]), int(leads.covariates.shape[2])
        hourly, current, missing, factor = _standardise(layout, days, leads, history.hourly_seen)
        day_count = CONTEXT_DAYS + layout.future_days
        day_before = hourly @ torch.eye(day_count + 1, device=hourly.device)[1:, :-1]
        lagged = self.lags @ torch.cat([day_before, hourly], 2)
        past = torch.cat([hourly, lagged], 2)[..., :CONTEXT_DAYS]
        past = self.mix @ reshape(past, count, INPUTS, HOURS * CONTEXT_DAYS)

        position = leads.hour_of_day * day_count + (leads.days_ahead + (CONTEXT_DAYS - 1))
        lagged = reshape(lagged, count * len(LAG_HOURS), HOURS * day_count)
        lagged = reshape(
            lagged.gather(2, position.expand(-1, count * len(LAG_HOURS), -1)), count, len(LAG_HOURS), lead_count
        )
        future = self.mix @ torch.cat([current[:, :, None], lagged], 2)

        profile = history.hourly_target.sum(3) / (history.hourly_seen.sum(3) + 0.1)
        clock = self.by_time[:, 2:] @ (layout.to_hours @ layout.clock[:, ::2]).T + self.by_time[:, :1]
        by_hour = profile * self.by_time[:, 1:2] + clock
        by_lead = (by_hour @ layout.from_hours.T).gather(2, leads.step_of_day.expand(-1, FEATURES, -1))
        by_hour = reshape(by_hour[..., None] * history.hourly_seen, 1, FEATURES, HOURS * CONTEXT_DAYS)
        past = torch.maximum(past, self.floor[:, None]) * by_hour
        future = torch.maximum(future, self.floor[:, None]) * by_lead[:, None]
        return Features(
            reshape(past, count * FEATURES, HOURS, CONTEXT_DAYS),
            reshape(future, count * FEATURES, lead_count),
            missing,
            _jump(days, factor),
        )


def _standardise(layout: Layout, days: Days, leads: Leads, seen: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the standardised covariates by hour and at the leads, which are missing at the leads, and the factor.

    Only hours in which the target was seen set the scale. A missing value becomes the mean for its time of day.
    """
    count = int(leads.covariates.shape[1])
    absent, absent_ahead = days.covariates.isnan(), leads.covariates.isnan()
    hourly, known = days.covariates.masked_fill(absent, 0), (~absent).float()
    counted = known * nn.functional.pad(seen, (0, layout.future_days))
    by_hour = counted.sum(3, keepdim=True)
    total = by_hour.sum(2, keepdim=True).clamp(min=1)
    centre = (hourly * counted).sum((2, 3), keepdim=True) / total
    hourly = hourly - centre
    past = hourly * counted
    deviation = past.abs().sum((2, 3), keepdim=True) / total
    # A covariate that was constant, to within the rounding of its mean, is ignored.
    factor = (deviation > 4e-6 * centre.abs()) / (deviation + 1e-30)
    usual = past.sum(3, keepdim=True) / (by_hour + 0.1)
    hourly = (((hourly - usual) * known + usual) * factor).clamp(-LARGEST_DEVIATION, LARGEST_DEVIATION)

    usual_ahead = reshape(usual, count, HOURS).gather(2, leads.hour_of_day.expand(-1, count, -1))
    ahead = torch.where(absent_ahead, usual_ahead, leads.covariates - reshape(centre, count, 1))
    factor = reshape(factor, count, 1)
    return hourly, (ahead * factor).clamp(-LARGEST_DEVIATION, LARGEST_DEVIATION), absent_ahead.float(), factor


def _jump(days: Days, factor: Tensor) -> Tensor:
    """Return how far each covariate jumps at the origin, in itself and against the same time on earlier days.

    A jump shows that the values ahead come from another source than those of the history, and deserve less trust.
    """
    missing = days.jumps.isnan()
    sizes = (days.jumps.masked_fill(missing, 0) * factor).abs()
    earlier, latest = sizes.split([JUMP_DAYS, 1], 2)
    usual = earlier.sum(2, keepdim=True) / (JUMP_DAYS + 1.1 - missing.float().sum(2, keepdim=True))
    return torch.cat([latest, latest / (4 * usual + 0.1)], 2).tanh() * 3
