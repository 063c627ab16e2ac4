"""Forecasts each lead by itself, from the same time of day on earlier days."""

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.encoder import RECENT, TABLES, WIDTH, Encoding
from kitecast.models.pretrained.layers import MASKED, TINY, squash
from kitecast.models.pretrained.layout import DAY_FEATURES, DAY_FLAGS, Days, Layout, Leads
from kitecast.models.pretrained.limits import CONTEXT_DAYS
from kitecast.models.pretrained.regression import Effect

KNOTS = (0.002, 0.01, 0.04, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 0.99, 0.998)
"""The quantile levels that the network learns. Others are interpolated."""
HEADS, KEY_SIZE, VALUE_SIZE, QUERY_WIDTH, HIDDEN = 4, 12, 6, 48, 80
INITIAL_MATCHES = ((0.0, 0.0, 4.0, 0.0), (-1.0, 0.0, 4.0, 0.5), (0.0, -0.5, 4.0, 3.0), (0.0, 0.0, 0.0, 0.0))
"""How much each head at first attends to a different effect, a large error, the same kind of day and the same weekday."""
INITIAL_DECAY_DAYS = (3.0, 15.0, 15.0, 1.0)
MATCHES = len(INITIAL_MATCHES[0])
TERMS = 7 * HEADS + 3 * RECENT + 4
SCALES = 2 * HEADS + 3


class Decoder(nn.Module):
    """Attention heads blend earlier days, and a network weighs the blends and their corrections.

    The median is a weighted sum of quantities in the target's unit, and so is the spread. The network gives only the
    weights, which is why a small one carries over from generated series to real ones.
    """

    def __init__(self) -> None:
        super().__init__()
        self.embed_lead = nn.Linear(DAY_FEATURES + 10, QUERY_WIDTH)
        self.embed_state = nn.Linear(WIDTH, QUERY_WIDTH + HIDDEN)
        self.query = nn.Linear(QUERY_WIDTH, HEADS * (KEY_SIZE + MATCHES))
        self.key_value = nn.Linear(WIDTH, KEY_SIZE + VALUE_SIZE)
        self.matches = nn.Parameter(torch.tensor(INITIAL_MATCHES))
        self.by_age = nn.Parameter(torch.arange(1 - CONTEXT_DAYS, 1) / torch.tensor(INITIAL_DECAY_DAYS)[:, None])
        self.first = nn.Linear(TERMS + SCALES + HEADS * VALUE_SIZE + QUERY_WIDTH, HIDDEN, bias=False)
        self.second = nn.Linear(HIDDEN, HIDDEN)
        self.output = nn.Linear(HIDDEN, HEADS + TERMS + SCALES + len(KNOTS))
        for layer in (self.query, self.output):
            layer.weight.data *= 0.1
            layer.bias.data *= 0

    def forward(
        self, layout: Layout, days: Days, leads: Leads, encoding: Encoding, effect: Effect, lowest: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the standardised median, [batch, lead, 1], and the gaps between the quantiles at KNOTS."""
        tables = _rows_at(encoding.tables, leads.step_of_day)
        for_query, for_hidden = self.embed_state(encoding.state).split([QUERY_WIDTH, HIDDEN], 2)
        query = (self.embed_lead(_lead_features(layout, leads, encoding)) + for_query).relu()
        keys, values = self.key_value(encoding.days).split([KEY_SIZE, VALUE_SIZE], 2)
        weights = self._attend(query, keys, tables, days, leads, encoding, effect)
        read = (weights.flatten(1, 2) @ values).reshape(weights.shape[0], -1, HEADS * VALUE_SIZE)

        pair = tables[:, :, :2]
        moments = torch.cat([tables, pair * pair, pair[:, :, :1] * pair[:, :, 1:]], 2) @ weights.transpose(2, 3)
        residual, explained, errors, size, seen, residual_square, effect_square, product = moments.flatten(2).split(
            [HEADS, HEADS, 4 * HEADS, HEADS, HEADS, HEADS, HEADS, HEADS], 2
        )
        scale = encoding.error_scale
        deviation = ((residual_square - residual * residual).relu() + 4 * TINY**2).sqrt()
        effect_variance = (effect_square - explained * explained).relu()
        change = effect.ahead - explained
        # This slope corrects the regression where its effect is too strong or too weak at this time of day.
        slope = (product - residual * explained) / (effect_variance + 0.3 * deviation * deviation + 100 * TINY**2)
        centre = residual.mean(2, keepdim=True)
        above_lowest = centre + effect.ahead - lowest
        terms = torch.cat(
            [
                residual - centre,
                change,
                change * slope,
                errors,
                encoding.recent_errors.expand(-1, centre.shape[1], -1),
                (encoding.recent_levels - centre) * 0.3,
                above_lowest * 0.1,
                (centre + explained.mean(2, keepdim=True) - lowest) * 0.1,
            ],
            2,
        )
        overall = scale + (1 - seen[..., :1]).relu()
        scales = torch.cat([size, deviation, change.abs().mean(2, keepdim=True), effect.unknown, overall], 2)
        unit = 1 / (size.mean(2, keepdim=True) + 0.2 * overall)

        inputs = torch.cat([squash(terms * (0.3 * unit)) * 3, (scales * unit + 0.03).log(), read, query], 2)
        hidden = (self.first(inputs) + for_hidden).relu()
        hidden = hidden + self.second(hidden).relu()
        shares, gates, scale_gates, shape = self.output(hidden).split([HEADS, TERMS, SCALES, len(KNOTS)], 2)
        spread = (scales * scale_gates.sigmoid()).sum(2, keepdim=True)
        blend = (shares.softmax(2) * (residual + effect.ahead)).sum(2, keepdim=True)
        median = blend + 0.3 * (gates * terms).sum(2, keepdim=True) + 0.05 * shape[..., :1] * spread
        return median, shape[..., 1:].clamp(-8, 4).exp() * (0.1 * spread)

    def _attend(
        self, query: Tensor, keys: Tensor, tables: Tensor, days: Days, leads: Leads, encoding: Encoding, effect: Effect
    ) -> Tensor:
        """Return [batch, lead, head, day], the weight of each day in each head's blend."""
        batch, unit = query.shape[0], 1 / encoding.error_scale
        by_key, by_match = self.query(query).split([HEADS * KEY_SIZE, HEADS * MATCHES], 2)
        day_off, lead_off = days.calendar[:, None, :, 0], leads.calendar[..., :1]
        matches = [
            squash((tables[:, :, 1] - effect.ahead).abs() * (0.2 * unit)) * 5,
            squash(tables[:, :, TABLES - 2] * (0.2 * unit)) * 5,
            -(day_off - lead_off).abs(),
            leads.calendar[..., len(DAY_FLAGS) :] @ days.calendar[..., len(DAY_FLAGS) :].transpose(1, 2),
        ]
        logits = (by_key.reshape(batch, -1, KEY_SIZE) @ keys.transpose(1, 2)).reshape(batch, -1, HEADS, CONTEXT_DAYS)
        logits = logits + (by_match.reshape(batch, -1, HEADS, MATCHES) + self.matches) @ torch.stack(matches, 2)
        logits = (logits + self.by_age) * tables[:, :, -1:] + (1 - tables[:, :, -1:]) * MASKED
        return logits.softmax(3)


def _lead_features(layout: Layout, leads: Leads, encoding: Encoding) -> Tensor:
    """Return each lead's calendar, time of day, and distance from the origin and from the last reading."""
    hours = leads.hours_ahead[:, None] + encoding.staleness
    fading = (hours * torch.tensor([-1.0, -1 / 4, -1 / 16, -1 / 64], device=hours.device)).clamp(min=-20).exp()
    daily = (hours * (2 * torch.pi / 24)).cos()
    clock = nn.functional.embedding(leads.step_of_day, layout.clock)
    return torch.cat([leads.calendar, clock, 2 * fading, daily, hours.log() - 3], 2)


def _rows_at(tables: Tensor, rows: Tensor) -> Tensor:
    """Return `tables[b, rows[b]]` for each b, copying whole rows, which is far quicker than a gather by element."""
    offsets = torch.arange(tables.shape[0], device=rows.device)[:, None] * int(tables.shape[1])
    chosen = tables.flatten(0, 1).index_select(0, (rows + offsets).flatten())
    return chosen.reshape(tables.shape[0], -1, TABLES, CONTEXT_DAYS)
