"""Reads the history: how each day differed from what was expected of it, and what state the series is in now."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.layers import MASKED, TINY, DayAffinity, TransformerLayer, mlp, squash
from kitecast.models.pretrained.layout import DAY_FEATURES, HOURS, Days, Layout
from kitecast.models.pretrained.limits import CONTEXT_DAYS
from kitecast.models.pretrained.regression import FIT_SUMMARIES, Effect

WIDTH, LAYERS, HEADS = 48, 2, 2
MEMORY_HOURS = (0.3, 3.0, 12.0, 48.0)
"""The time constants of the recent means."""
RECENT = len(MEMORY_HOURS)
TABLES = 8


class Encoding(NamedTuple):
    """The history as the decoder needs it.

    A residual is the standardised target less the covariates' effect. An error is a residual less those of similar
    earlier days, and an anomaly is a residual less those of all similar days.
    """

    tables: Tensor
    """[batch, step of the day, TABLES, day]: the residual, the effect, the error, the error smoothed over a few hours,
    the anomaly, the day's mean anomaly, the error's size, and whether the step was seen."""
    days: Tensor
    """[batch, day, WIDTH]."""
    state: Tensor
    """[batch, 1, WIDTH]."""
    recent_errors: Tensor
    """[batch, 1, 2 * RECENT + 1]: recent means of the error and of the anomaly, and the last step's error."""
    recent_levels: Tensor
    """[batch, 1, RECENT + 1]: recent means of the residual, and its last value."""
    error_scale: Tensor
    """[batch, 1, 1], the mean size of the errors, in which later days count more."""
    staleness: Tensor
    """[batch, 1, 1], the hours from the last reading to the origin."""


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.earlier_days = DayAffinity(decay_days=4, earlier_only=True)
        self.all_days = DayAffinity(decay_days=50, itself=True)
        self.embed_day = nn.Linear(3 * HOURS + DAY_FEATURES + 5, WIDTH)
        self.age = nn.Parameter(0.3 * torch.randn(CONTEXT_DAYS, WIDTH))
        self.embed_state = mlp(3 * RECENT + FIT_SUMMARIES + 10, WIDTH, WIDTH)
        self.layers = nn.ModuleList(TransformerLayer(WIDTH, HEADS, CONTEXT_DAYS + 1) for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, layout: Layout, days: Days, target: Tensor, seen: Tensor, effect: Effect) -> Encoding:
        """Encode `target`, which is [batch, step of the day, day] and zero where `seen` is."""
        device = target.device
        explained = layout.from_hours @ effect.history * seen
        residual = target - explained
        share = seen.mean(1, keepdim=True)
        present = share.sign()

        affinity = torch.cat([self.earlier_days(days.calendar), self.all_days(days.calendar)], 2)
        similar = affinity.clamp(max=30).exp()
        support = seen @ similar
        usable = (support / (support + 1e-4)) * seen.repeat(1, 1, 2)
        differences = (residual.repeat(1, 1, 2) - residual @ similar / (support + 1e-12)) * usable
        error, anomaly = differences.split(CONTEXT_DAYS, 2)
        size = error.abs()
        recency = torch.logspace(-1, 0, CONTEXT_DAYS, device=device)[:, None]
        count = usable[..., :CONTEXT_DAYS].mean(1, keepdim=True) @ recency
        scale = (size.mean(1, keepdim=True) @ recency + 0.01) / (count + 0.02) + TINY

        coverage = layout.to_hours @ seen
        hourly = layout.to_hours @ torch.stack([error, anomaly, residual, target], 1) / (coverage[:, None] + 1e-6)
        recent, staleness = _recent_means(hourly[:, :3], coverage, days.hours_today)
        last_error, last_level = _last_values(torch.stack([error, residual], 1), seen).split(1, 1)
        recent_errors = torch.cat([recent[:, :2].flatten(1)[:, None], last_error], 2)
        recent_levels = torch.cat([recent[:, 2:], last_level], 2)

        day_anomaly = anomaly.mean(1, keepdim=True) / (share + 1e-6)
        day_sizes = torch.cat([size.mean(1, keepdim=True), anomaly.abs().mean(1, keepdim=True)], 1)
        by_day = [
            squash(hourly[:, :2].flatten(1, 2) * (0.35 / scale)) * 2,
            squash(hourly[:, 3] * 0.3) * 2,
            (day_sizes / ((share + 1e-6) * scale) + 0.1).log(),
            squash(torch.cat([day_anomaly, explained.mean(1, keepdim=True)], 1) * (0.25 / scale)) * 4,
            share,
        ]
        tokens = self.embed_day(torch.cat([torch.cat(by_day, 1).transpose(1, 2), days.calendar], 2)) + self.age

        roughness = (error - layout.blur @ hourly[:, 0]) * seen
        sizes = [scale, roughness.abs().mean(1, keepdim=True) @ recency / ((count + 0.02) * scale) + 0.01]
        angle = days.hours_today[..., None] * (2 * torch.pi / HOURS)
        summary = [
            squash(torch.cat([recent_errors * (0.25 / scale), recent_levels * 0.3], 2)) * 3,
            torch.cat([*sizes, share.sum(2, keepdim=True) * 0.1 + 0.1, staleness + 1], 2).log(),
            angle.sin(),
            angle.cos(),
            torch.tensor([[[layout.step_hours, max(layout.step_hours, 1)]]], device=device)
            .log()
            .expand(angle.shape[0], -1, -1)
            * 0.5,
            effect.summary[:, None],
        ]
        state = self.embed_state(torch.cat(summary, 2))
        tokens = torch.cat([tokens + state, state], 1)
        mask = nn.functional.pad((1 - present) * MASKED, (0, 1))[:, None]
        for layer in self.layers:
            tokens = layer(tokens, mask)
        day_tokens, state = self.norm(tokens).split([CONTEXT_DAYS, 1], 1)

        tables = torch.stack([residual, explained, error, roughness, anomaly, day_anomaly * seen, size, seen], 2)
        return Encoding(tables, day_tokens, state, recent_errors, recent_levels, scale, staleness)


def _recent_means(hourly: Tensor, coverage: Tensor, hours_today: Tensor) -> tuple[Tensor, Tensor]:
    """Return means that fade with the time before the last reading, and the hours from that reading to the origin."""
    device = hourly.device
    ends = torch.arange(1.0, HOURS + 1, device=device)[:, None] + HOURS * torch.arange(
        1 - CONTEXT_DAYS, 1, device=device
    )
    ends = ends.flatten() + (coverage.flatten(1)[:, None].sign() - 1) * 1e4
    latest = ends.amax(2, keepdim=True)
    logits = ((ends - latest) / torch.tensor(MEMORY_HOURS, device=device)[:, None]).clamp(min=-30)
    staleness = (hours_today[..., None] - latest).clamp(0, HOURS * CONTEXT_DAYS)
    return hourly.flatten(2) @ logits.softmax(2).transpose(1, 2), staleness


def _last_values(tables: Tensor, seen: Tensor) -> Tensor:
    """Return [batch, table, 1], the values at the last step that was seen."""
    steps = int(seen.shape[1])
    order = torch.arange(1.0, steps + 1, device=seen.device)[:, None] + steps * torch.arange(
        CONTEXT_DAYS, device=seen.device
    )
    last = (seen * order).flatten(1).argmax(1)[:, None, None]
    return tables.flatten(2).gather(2, last.expand(-1, 2, -1))
