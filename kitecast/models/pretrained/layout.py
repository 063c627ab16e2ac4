"""Lays a window out as time of day by local day, which makes the network independent of the step."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.limits import CONTEXT_DAYS, context_steps
from kitecast.series.calendar import COLUMNS
from kitecast.series.grid import DAY_S

HOURS = 24
JUMP_DAYS = 10
DAY_FLAGS = ("day_off", "holiday", "bridge_day", "before_holiday", "after_holiday", "festival", "year_end")
DAY_FEATURES = len(DAY_FLAGS) + 7
"""The flags, then one column for each weekday."""


class Days(NamedTuple):
    """A window by local day. The last day of history is the one that holds the last step before the origin."""

    target: Tensor
    """[batch, 1, step of the day, day] in raw units, NaN where missing."""
    calendar: Tensor
    """[batch, 1, DAY_FEATURES, day]."""
    covariates: Tensor
    """[batch, covariate, hour of the day, day]. The days of the span follow those of the history."""
    jumps: Tensor
    """[batch, covariate, JUMP_DAYS + 1], the change at the origin's time of day on earlier days, then at the origin."""
    hours_today: Tensor
    """[batch, 1, 1], the hours from the last day's midnight to the origin."""


class Leads(NamedTuple):
    """The steps to forecast."""

    step_of_day: Tensor
    """[batch, 1, lead]."""
    hour_of_day: Tensor
    days_ahead: Tensor
    """[batch, 1, lead]. These two give the row of `Days.covariates`, and the columns after the history's last."""
    hours_ahead: Tensor
    """[lead], from the origin to the end of the step."""
    calendar: Tensor
    """[batch, DAY_FEATURES, lead]."""
    covariates: Tensor
    """[batch, covariate, lead]."""


class Layout(nn.Module):
    """Holds the indices and resampling matrices for one step, lookback and span. It has no weights."""

    to_hours: Tensor
    from_hours: Tensor
    smooth_from_hours: Tensor
    clock: Tensor
    hourly_samples: Tensor
    hour_starts: Tensor

    def __init__(self, step_s: int, lookback: int, span: int) -> None:
        super().__init__()
        self.steps_per_day, self.step_hours = DAY_S // step_s, step_s / 3600
        self.lookback, self.length = lookback, lookback + span
        self.padding = max(0, context_steps(step_s) - lookback)
        self.future_days = -(-span // self.steps_per_day)

        starts, hours = torch.arange(self.steps_per_day) * step_s, torch.arange(HOURS)[:, None] * 3600
        overlap = torch.minimum(starts + step_s, hours + 3600) - torch.maximum(starts, hours)
        self.register_buffer("to_hours", overlap.clamp(min=0) / 3600)
        middles = starts + step_s / 2
        for name, reach_s in [("from_hours", 3600), ("smooth_from_hours", 9000)]:
            nearness = (max(reach_s, step_s / 2) - (middles - hours - 1800).abs().T).clamp(min=0)
            self.register_buffer(name, nearness / nearness.sum(1, keepdim=True))
        angles = middles[:, None] * torch.tensor([1, 2]) * (2 * torch.pi / DAY_S)
        self.register_buffer("clock", torch.cat([angles.sin(), angles.cos()], 1))
        # An hour's covariates are the mean of at most two of its steps, which costs less than the mean of all.
        within = torch.tensor([1800] if step_s >= 3600 else [1100, 2500])
        self.register_buffer("hourly_samples", (hours + within[:, None, None]).flatten(0, 1) // step_s)
        self.register_buffer("hour_starts", hours.repeat(len(within), 1) // step_s)

    def forward(self, target: Tensor, covariates: Tensor, calendar: Tensor, leads: Tensor) -> tuple[Days, Leads]:
        per_day, last, device = self.steps_per_day, self.lookback - 1, target.device
        day_fraction = calendar.index_select(2, torch.tensor([last], device=device))[:, :1]
        # The margin keeps float32 rounding from moving a step into the one before it.
        now = (day_fraction * per_day + 0.01).long()
        midnights = last + torch.arange(1 - CONTEXT_DAYS, 1 + self.future_days, device=device) * per_day - now
        noons = (midnights[..., :CONTEXT_DAYS] + per_day // 2).clamp(0, last)
        positions = torch.cat([noons, now * 0 + (self.lookback + leads)], 2)
        features, shift = self._read_calendar(calendar, positions, day_fraction)
        sizes = [CONTEXT_DAYS, int(leads.shape[0])]
        (day_calendar, lead_calendar), (day_shift, lead_shift) = features.split(sizes, 2), shift.split(sizes, 2)
        midnights = midnights - nn.functional.pad(day_shift, (0, self.future_days))

        steps = midnights[..., :CONTEXT_DAYS] + torch.arange(1, per_day + 1, device=device)[:, None]
        padded = nn.functional.pad(target, (1, 1), value=torch.nan)
        by_day = padded.gather(1, steps.flatten(1).clamp(0, self.lookback + 1)).reshape(-1, 1, per_day, CONTEXT_DAYS)
        since_midnight = now + (leads + 1)
        hour = ((since_midnight + 0.499) * self.step_hours).long()
        days_ahead = (hour / HOURS + 0.01).long()
        hourly, jumps = self._read_covariates(covariates, midnights)
        return (
            Days(by_day, day_calendar[:, None], hourly, jumps, (now + 1) * self.step_hours),
            Leads(
                (since_midnight + lead_shift + per_day).fmod(per_day),
                hour - days_ahead * HOURS,
                days_ahead,
                (leads + 1) * self.step_hours,
                lead_calendar,
                covariates.index_select(2, self.lookback + leads),
            ),
        )

    def _read_calendar(self, calendar: Tensor, positions: Tensor, day_fraction: Tensor) -> tuple[Tensor, Tensor]:
        """Return the day features at `positions`, and by how many steps the clock there is ahead of the origin's."""
        device, rows = calendar.device, calendar.gather(2, positions.expand(-1, len(COLUMNS), -1))
        columns = torch.tensor([COLUMNS.index(name) for name in (*DAY_FLAGS, *["weekday"] * 7)], device=device)
        peaks = torch.tensor([1.0] * len(DAY_FLAGS) + list(range(7)), device=device)[:, None]
        features = (1 - (rows.index_select(1, columns) - peaks).abs()).relu()
        drift = rows[:, :1] - day_fraction - (positions - (self.lookback - 1)) / self.steps_per_day
        # A clock change of exactly half a step must round to none, whatever the rounding of the day fraction.
        return features, ((drift - drift.round()) * (0.99 * self.steps_per_day)).round().long()

    def _read_covariates(self, covariates: Tensor, midnights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the covariates by hour and day, and their jumps."""
        count, samples = int(covariates.shape[1]), len(self.hourly_samples) // HOURS
        if not count:
            return covariates, covariates
        if self.padding:
            covariates = nn.functional.pad(covariates, (self.padding, 0), value=torch.nan)
            midnights = midnights + self.padding
        last, end = self.lookback + self.padding - 1, self.length + self.padding - 1
        same_time = last - self.steps_per_day * torch.arange(JUMP_DAYS, -1, -1, device=covariates.device)
        jumps = covariates.index_select(2, same_time + 1) - covariates.index_select(2, same_time)

        # The hour in progress belongs to the history, which must read no step after the origin.
        latest = (midnights * end + ((self.hour_starts - last) * end + last)).clamp(last, end)
        days = CONTEXT_DAYS + self.future_days
        steps = (
            torch.minimum(midnights + self.hourly_samples, latest).clamp(min=0).reshape(-1, 1, samples * HOURS * days)
        )
        values = covariates.gather(2, steps.expand(-1, count, -1)).reshape(-1, count, samples * HOURS, days)
        if samples == 1:
            return values, jumps
        first, second = values.split(HOURS, 2)
        return (first + second) * 0.5, jumps
