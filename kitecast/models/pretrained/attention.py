"""Blends the same time of day over earlier days, for each lead."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.encoder import WIDTH, Encoding
from kitecast.models.pretrained.history import History
from kitecast.models.pretrained.layers import MASKED, Dense, reshape
from kitecast.models.pretrained.layout import DAY_FEATURES, DAY_FLAGS, Days, Layout, Leads
from kitecast.models.pretrained.limits import CONTEXT_DAYS
from kitecast.models.pretrained.regression import Effect

HEADS, KEY_SIZE, VALUE_SIZE, QUERY_WIDTH = 4, 10, 4, 40
TABLES = 10
"""The first so many fields of `Blends` have a value at every step of the history."""

# Training starts each head from these values: the days over which its attention fades, its preference for the same
# kind of day and for the same weekday, and the logarithm of its aversion to other weather and to large errors.
INITIAL_HEADS = ((2.0, 4.0, 0.0, -2.0), (15.0, 4.0, 0.5, 0.5), (15.0, 4.0, 3.0, -1.0), (0.7, 0.0, 0.0, -3.0))


class Blends(NamedTuple):
    """Each head's weighted mean over earlier days, as [batch, head, lead]."""

    error: Tensor
    anomaly: Tensor
    residual: Tensor
    effect: Tensor
    error_size: Tensor
    residual_square: Tensor
    effect_square: Tensor
    product: Tensor
    """Of the residual and the effect."""
    rough_anomaly: Tensor
    rough_residual: Tensor
    day_anomaly: Tensor
    values: Tensor
    """[batch, HEADS * VALUE_SIZE, lead], read from the days' tokens."""


class DayAttention(nn.Module):
    """Weighs the days by their tokens, calendar and age, their weather, and the size of their errors."""

    def __init__(self) -> None:
        super().__init__()
        fading, same_kind, same_weekday, aversion = (
            torch.tensor(column) for column in zip(*INITIAL_HEADS, strict=True)
        )
        # Each head's query has one more entry than the learned keys, which is matched against the day-off flag.
        self.query = nn.Linear(QUERY_WIDTH, HEADS * (KEY_SIZE + 1), bias=False)
        self.query.weight.data *= 0.1
        self.key_value = nn.Linear(WIDTH, KEY_SIZE + VALUE_SIZE)
        self.aversions = Dense(QUERY_WIDTH, 2)
        self.aversion = nn.Parameter(aversion[:, None])
        self.by_age = nn.Parameter(torch.arange(1 - CONTEXT_DAYS, 1) / fading[:, None])
        self.same_kind, self.same_weekday = nn.Parameter(same_kind), nn.Parameter(same_weekday)

    def forward(
        self,
        layout: Layout,
        days: Days,
        leads: Leads,
        history: History,
        encoding: Encoding,
        effect: Effect,
        query: Tensor,
    ) -> Blends:
        count, per_day = int(query.shape[2]), layout.steps_per_day
        error, _, residual = encoding.tables.split(1, 1)
        explained, size = encoding.effect, error.abs()
        tables = [encoding.tables, explained, size, residual * residual, explained * explained, residual * explained]
        rows = _rows_at(torch.cat([*tables, encoding.roughness, history.seen], 1), leads.step_of_day, per_day)
        keys, values = self.key_value(encoding.days).split([KEY_SIZE, VALUE_SIZE], 2)

        unit = 0.2 / encoding.error_scale[:, None]
        to_weather, to_errors = reshape((self.aversions(query).sigmoid() * -8).transpose(1, 2), count, 2, 1).split(1, 2)
        day_effect, day_error, seen = rows[:, :, 3:4], rows[:, :, 4:5], rows[:, :, TABLES:]
        weather = (day_effect - reshape(effect.ahead, count, 1, 1)).abs()
        penalty = (weather * unit).tanh() * to_weather + (day_error * unit).tanh() * to_errors + (1 - seen) * MASKED
        weights = torch.softmax(self._logits(days, leads, query, keys) + penalty * self.aversion.exp(), 3)

        moments = reshape((rows @ weights.transpose(2, 3)).permute(0, 2, 3, 1), (TABLES + 1) * HEADS, count)
        values = torch.cat([encoding.day_anomaly.transpose(1, 2), values], 2)
        read = reshape(reshape(weights, count * HEADS, CONTEXT_DAYS) @ values, count, HEADS, VALUE_SIZE + 1)
        read = reshape(read.permute(0, 3, 2, 1), (VALUE_SIZE + 1) * HEADS, count)
        return Blends(*moments.split(HEADS, 1)[:TABLES], *read.split([HEADS, HEADS * VALUE_SIZE], 1))

    def _logits(self, days: Days, leads: Leads, query: Tensor, keys: Tensor) -> Tensor:
        """Return [batch, lead, head, day] from the learned keys, the calendar and the days' age."""
        count, size, device = int(query.shape[2]), KEY_SIZE + 8, query.device
        # The calendar joins the keys, so that one product scores everything: the kind of day, then the weekday.
        matched = torch.eye(DAY_FEATURES, device=device)[[0, *range(len(DAY_FLAGS), DAY_FEATURES)]]
        calendar = matched @ reshape(days.calendar, DAY_FEATURES, CONTEXT_DAYS)
        keys = torch.cat([keys.transpose(1, 2), calendar], 1)
        strengths = torch.cat([2 * self.same_kind[:, None], self.same_weekday[:, None].expand(-1, 7)], 1)
        from_calendar = nn.functional.pad(strengths[..., None] * matched, (0, 0, KEY_SIZE, 0))
        from_query = nn.functional.pad(self.query.weight.reshape(HEADS, KEY_SIZE + 1, -1), (0, 0, 0, 7))
        weight = torch.cat([from_query, from_calendar], 2).reshape(HEADS * size, -1)
        signed = leads.calendar - 0.5 * torch.eye(DAY_FEATURES, 1, device=device)
        queries = torch.cat([query, signed], 1).transpose(1, 2) @ weight.T
        return reshape(reshape(queries, count * HEADS, size) @ keys, count, HEADS, CONTEXT_DAYS) + self.by_age


def _rows_at(tables: Tensor, steps: Tensor, per_day: int) -> Tensor:
    """Return [batch, lead, table, day]. It copies whole rows, which is far quicker than a gather by element."""
    count, size = int(steps.shape[2]), int(tables.shape[1])
    starts = torch.arange(0, tables.shape[0] * size * per_day, per_day, device=steps.device)
    rows = reshape(steps, count, 1) + reshape(starts, 1, size)
    return reshape(tables.reshape(-1, CONTEXT_DAYS).index_select(0, rows.reshape(-1)), count, size, CONTEXT_DAYS)
