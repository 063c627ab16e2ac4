"""Lays a window out as local days by time of day, which makes the network independent of the step."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.limits import CONTEXT_DAYS
from kitecast.series.calendar import COLUMNS
from kitecast.series.grid import DAY_S

HOURS = 24
DAY_FLAGS = ("day_off", "holiday", "bridge_day", "before_holiday", "after_holiday", "festival", "year_end")
DAY_FEATURES = len(DAY_FLAGS) + 7
"""The flags, then the weekday as one column each."""


class Days(NamedTuple):
    """A window by local day. The last day of history is the one that holds the last step before the origin."""

    target: Tensor
    """[batch, step of the day, day] in raw units, NaN where missing."""
    calendar: Tensor
    """[batch, day, DAY_FEATURES]."""
    covariates: Tensor
    """[batch, covariate, hour], from the first midnight of the history to the end of the span."""
    hours_today: Tensor
    """[batch, 1], the hours from the last day's midnight to the origin."""


class Leads(NamedTuple):
    """The steps to forecast. Each field is [batch, lead] unless it says otherwise."""

    step_of_day: Tensor
    hour: Tensor
    """The position in `Days.covariates` of the hour that holds the middle of the step."""
    hours_ahead: Tensor
    """[lead], from the origin to the end of the step."""
    calendar: Tensor
    """[batch, lead, DAY_FEATURES]."""
    covariates: Tensor
    """[batch, covariate, lead]."""


class Layout(nn.Module):
    """The indices and resampling matrices for one step, lookback and span. It has no weights."""

    to_hours: Tensor
    from_hours: Tensor
    blur: Tensor
    clock: Tensor

    def __init__(self, step_s: int, lookback: int, span: int) -> None:
        super().__init__()
        self.steps_per_day, self.step_hours = DAY_S // step_s, step_s / 3600
        self.lookback, self.length = lookback, lookback + span
        self.future_days = -(-span // self.steps_per_day)

        starts, hours = torch.arange(self.steps_per_day) * self.step_hours, torch.arange(HOURS)[:, None]
        overlap = (torch.minimum(starts + self.step_hours, hours + 1) - torch.maximum(starts, hours)).clamp(min=0)
        middles = starts + self.step_hours / 2
        distance = (middles - hours - 0.5).abs().T
        angles = middles[:, None] * torch.tensor([1, 2]) * (2 * torch.pi / HOURS)
        self.register_buffer("to_hours", overlap)
        self.register_buffer("from_hours", _row_shares((max(1, self.step_hours / 2) - distance).clamp(min=0)))
        self.register_buffer("blur", _row_shares((max(2.5, self.step_hours / 2) - distance).clamp(min=0)))
        self.register_buffer("clock", torch.cat([angles.sin(), angles.cos()], 1))

    def forward(self, target: Tensor, covariates: Tensor, calendar: Tensor, leads: Tensor) -> tuple[Days, Leads]:
        per_day, last, device = self.steps_per_day, self.lookback - 1, target.device
        # The small margin keeps float32 rounding from moving a step into the one before it.
        now = (calendar[:, 0, last : last + 1] * per_day + 0.01).floor()
        day_starts = torch.arange(1 - CONTEXT_DAYS, 1, device=device) * per_day
        midnights = last - now.long() + day_starts
        noons = (midnights + per_day // 2).clamp(0, last)
        day_calendar, day_shift = self._read_calendar(calendar, noons)
        midnights = midnights - day_shift

        steps = (midnights[:, None] + torch.arange(per_day, device=device)[:, None]).flatten(1)
        by_day = _gather_or_nan(target, steps, self.lookback).reshape(-1, per_day, CONTEXT_DAYS)

        positions = (self.lookback + leads)[None] + torch.zeros_like(now).long()
        lead_calendar, lead_shift = self._read_calendar(calendar, positions)
        since_midnight = now + (leads + 1)
        hour = ((since_midnight + 0.499) * self.step_hours).long() + (CONTEXT_DAYS - 1) * HOURS
        return (
            Days(by_day, day_calendar, self._hourly(covariates, midnights), (now + 1) * self.step_hours),
            Leads(
                (since_midnight.long() + lead_shift + per_day) % per_day,
                hour,
                (leads + 1) * self.step_hours,
                lead_calendar,
                covariates.index_select(2, self.lookback + leads),
            ),
        )

    def _read_calendar(self, calendar: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Return the day features at `positions`, and by how many steps the clock there is ahead of the origin's."""
        rows = calendar.gather(2, positions[:, None].expand(-1, len(COLUMNS), -1)).transpose(1, 2)
        flags = rows.index_select(2, torch.tensor([COLUMNS.index(name) for name in DAY_FLAGS], device=rows.device))
        weekday = rows[..., COLUMNS.index("weekday"), None] == torch.arange(7.0, device=rows.device)
        last = self.lookback - 1
        drift = rows[..., 0] - calendar[:, 0, last : last + 1] - (positions - last) / self.steps_per_day
        # A clock change of exactly half a step must round to none, whatever the rounding of the day fraction.
        shift = ((drift - drift.round()) * (0.99 * self.steps_per_day)).round().long()
        return torch.cat([flags, weekday.float()], 2), shift

    def _hourly(self, covariates: Tensor, midnights: Tensor) -> Tensor:
        """Return each hour's covariates as the mean of at most two of its steps, which is cheaper than of all."""
        device, per_day = covariates.device, self.steps_per_day
        later = midnights[:, -1:] + torch.arange(1, self.future_days + 1, device=device) * per_day
        within = [0.5] if self.step_hours >= 1 else [0.3, 0.7]
        offsets = torch.tensor([[int((hour + part) / self.step_hours) for hour in range(HOURS)] for part in within])
        steps = torch.cat([midnights, later], 1)[:, None, :, None] + offsets.to(device)[:, None]
        steps = steps.flatten(1)[:, None].clamp(0, self.length - 1).expand(-1, covariates.shape[1], -1)
        samples = covariates.gather(2, steps)
        if len(within) == 1:
            return samples
        first, second = samples.split((CONTEXT_DAYS + self.future_days) * HOURS, 2)
        return (first + second) * 0.5


def _gather_or_nan(values: Tensor, positions: Tensor, length: int) -> Tensor:
    padded = nn.functional.pad(values, (1, 1), value=torch.nan)
    return padded.gather(1, (positions + 1).clamp(0, length + 1))


def _row_shares(weights: Tensor) -> Tensor:
    return weights / weights.sum(1, keepdim=True)
