"""Reads the history: how each day differed from what was expected of it, and what state the series is in now."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.history import History
from kitecast.models.pretrained.layers import MASKED, TINY, Dense, TransformerLayer, mlp, reshape
from kitecast.models.pretrained.layout import DAY_FEATURES, HOURS, Days, Layout
from kitecast.models.pretrained.limits import CONTEXT_DAYS
from kitecast.models.pretrained.regression import FIT_SUMMARIES, Effect

WIDTH, LAYERS, HEADS = 48, 1, 4
MEMORY_HOURS = (1.0, 4.0, 16.0, 64.0)
"""The time constants of the recent means."""
RECENT = len(MEMORY_HOURS) + 1
"""The recent means, and the value at the last step that was seen."""
COMPARED_DAYS = 6


class Encoding(NamedTuple):
    """The history as the decoder needs it.

    A residual is the standardised target less the covariates' effect. An error is a residual less those of similar
    earlier days, and an anomaly is a residual less those of all similar days.
    """

    tables: Tensor
    """[batch, 3, step of the day, day]: the error, the anomaly and the residual."""
    roughness: Tensor
    """[batch, 2, step of the day, day]: the anomaly and the residual, less their means over a few hours."""
    effect: Tensor
    """[batch, 1, step of the day, day]."""
    day_anomaly: Tensor
    """[batch, 1, day], the mean over each day."""
    days: Tensor
    """[batch, day, WIDTH]."""
    state: Tensor
    """[batch, 1, WIDTH]."""
    recent: Tensor
    """[batch, 3 * RECENT, 1], for each of the tables."""
    error_scale: Tensor
    """[batch, 1, 1], the mean size of the errors, in which later days count more."""
    staleness: Tensor
    """[batch, 1, 1], the hours from the last reading to the origin."""


class Daily(NamedTuple):
    means: Tensor
    """[batch, 5, day]: the sizes of the error and the anomaly, then the error, the anomaly and the effect."""
    share: Tensor
    """[batch, 1, day], the share of each day's hours that were seen."""
    scale: Tensor
    """The same as `Encoding.error_scale`."""


class Encoder(nn.Module):
    """A transformer with one token for each day, and one for the present state."""

    compared: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embed_day = Dense(3 * HOURS + DAY_FEATURES + COMPARED_DAYS + 6, WIDTH, bias=False)
        self.age = nn.Parameter(0.2 * torch.randn(WIDTH, CONTEXT_DAYS))
        self.embed_state = mlp(3 * RECENT + FIT_SUMMARIES + 7 + 2 * WIDTH, 2 * WIDTH, WIDTH)
        self.layers = nn.ModuleList(TransformerLayer(WIDTH, HEADS, CONTEXT_DAYS + 1) for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.pooling = nn.Parameter(torch.arange(1 - CONTEXT_DAYS, 1)[:, None] / torch.tensor([1.5, 15]))
        # Each day is told its distance from the last three days, and from one, two and seven days before it.
        day = torch.arange(CONTEXT_DAYS)
        others = [day * 0 + CONTEXT_DAYS - back for back in (1, 2, 3)] + [(day - back).clamp(0) for back in (1, 2, 7)]
        self.register_buffer("compared", (torch.stack(others) * CONTEXT_DAYS + day).flatten(), persistent=False)

    def forward(self, layout: Layout, days: Days, history: History, effect: Effect, affinity: Tensor) -> Encoding:
        explained = _by_step(layout.from_hours, effect.history, history) * history.seen
        tables = _tables(history.target - explained, history.seen, affinity)
        hourly = layout.to_hours @ tables * history.hourly_weight
        roughness = (tables[:, 1:] - _by_step(layout.smooth_from_hours, hourly[:, 1:], history)) * history.seen
        recent, staleness = _recent(layout, days, history, tables, hourly)
        differences = hourly[:, :2]
        daily = _daily(differences, history, effect)

        tokens = self._day_tokens(days, history, differences, daily)
        state = self._state_token(layout, days, effect, daily, tokens, recent, staleness)
        tokens = (nn.functional.pad(tokens + self.age, (0, 1)) + state).transpose(1, 2)
        mask = nn.functional.pad((1 - daily.share.sign()) * MASKED, (0, 1))[:, None]
        for layer in self.layers:
            tokens = layer(tokens, mask)
        day_tokens, state = self.norm(tokens).split([CONTEXT_DAYS, 1], 1)
        day_anomaly = daily.means[:, 3:4]
        return Encoding(tables, roughness, explained, day_anomaly, day_tokens, state, recent, daily.scale, staleness)

    def _day_tokens(self, days: Days, history: History, differences: Tensor, daily: Daily) -> Tensor:
        unit = 0.3 / daily.scale
        sizes, levels = (daily.means * unit).split([2, 3], 1)
        distance = reshape(history.distance.flatten(1).index_select(1, self.compared), COMPARED_DAYS, CONTEXT_DAYS)
        profiles = [
            reshape(differences, 2 * HOURS, CONTEXT_DAYS) * unit,
            reshape(history.hourly_target, HOURS, CONTEXT_DAYS) * 0.3,
        ]
        features = [
            torch.cat([*profiles, levels], 1).tanh() * 2,
            (sizes + 0.03).log() + 1,
            distance * 0.5 - daily.scale.log(),
            daily.share,
            reshape(days.calendar, DAY_FEATURES, CONTEXT_DAYS),
        ]
        tokens: Tensor = self.embed_day(torch.cat(features, 1))
        return tokens

    def _state_token(
        self,
        layout: Layout,
        days: Days,
        effect: Effect,
        daily: Daily,
        tokens: Tensor,
        recent: Tensor,
        staleness: Tensor,
    ) -> Tensor:
        weights = daily.share.sign().transpose(1, 2) * self.pooling.exp()
        pooled = tokens.relu() @ (weights / (weights.sum(1, keepdim=True) + 1e-9))
        step = [[math.log(layout.step_hours) / 2], [math.log(max(layout.step_hours, 1)) / 2]]
        phases = torch.tensor([[0], [torch.pi / 2]], device=tokens.device)
        features = [
            (recent * (0.3 / daily.scale)).tanh() * 3,
            torch.cat([daily.scale, daily.share.sum(2, keepdim=True) * 0.1 + 0.1, staleness + 1], 1).log(),
            (days.hours_today * (2 * torch.pi / HOURS) + phases).sin(),
            daily.scale * 0 + torch.tensor(step, device=tokens.device),
            effect.summary,
            reshape(pooled, 2 * WIDTH, 1),
        ]
        state: Tensor = self.embed_state(torch.cat(features, 1))
        return state


def _by_step(from_hours: Tensor, hourly: Tensor, history: History) -> Tensor:
    """Return a table by step, interpolated between the hours that were seen."""
    return from_hours @ hourly / (from_hours @ history.hourly_seen + 1e-6)


def _tables(residual: Tensor, seen: Tensor, affinity: Tensor) -> Tensor:
    """Return the error, the anomaly and the residual. The first two fade to zero where no day is similar."""
    similar = affinity.clamp(max=30).exp()
    support = seen @ similar
    return torch.cat([(residual * support - residual @ similar * seen) / (support + 1e-4), residual], 1)


def _daily(differences: Tensor, history: History, effect: Effect) -> Daily:
    means = torch.cat([differences.abs(), differences, effect.history, history.hourly_seen], 1).mean(2)
    means, share = means.split([5, 1], 1)
    recency = torch.logspace(-1, 0, CONTEXT_DAYS, device=share.device)[:, None]
    scale = (means[:, :1] @ recency + 0.01) / (share @ recency + 0.02) + TINY
    return Daily(means / (share + 1e-3), share, scale)


def _recent(layout: Layout, days: Days, history: History, tables: Tensor, hourly: Tensor) -> tuple[Tensor, Tensor]:
    """Return each table's recent means and last value, and the hours from the last reading to the origin."""
    device, hours, steps = tables.device, HOURS * CONTEXT_DAYS, layout.steps_per_day * CONTEXT_DAYS
    ends = reshape(history.hourly_seen * _time_order(HOURS, device), 1, hours)
    latest = ends.amax(2, keepdim=True)
    logits = ((ends - latest) / torch.tensor(MEMORY_HOURS, device=device)[:, None]).clamp(min=-30)
    means = reshape(hourly, 3, hours) @ logits.softmax(2).transpose(1, 2)
    last = reshape(history.seen * _time_order(layout.steps_per_day, device), 1, steps).argmax(2, keepdim=True)
    recent = torch.cat([means, reshape(tables, 3, steps).gather(2, last.expand(-1, 3, -1))], 2)
    return reshape(recent, 3 * RECENT, 1), (days.hours_today + (hours - HOURS) - latest).relu()


def _time_order(per_day: int, device: torch.device) -> Tensor:
    """Return [time of day, day], which counts from one through the history."""
    return torch.arange(1.0, per_day * CONTEXT_DAYS + 1, device=device).reshape(CONTEXT_DAYS, per_day).T
