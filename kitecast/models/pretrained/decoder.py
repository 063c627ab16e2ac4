"""Forecasts each lead by itself, from the same time of day on earlier days."""

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.attention import HEADS, QUERY_WIDTH, VALUE_SIZE, Blends, DayAttention
from kitecast.models.pretrained.encoder import RECENT, WIDTH, Encoding
from kitecast.models.pretrained.history import History
from kitecast.models.pretrained.layers import TINY, Dense, reshape
from kitecast.models.pretrained.layout import DAY_FEATURES, Days, Layout, Leads
from kitecast.models.pretrained.quantiles import KNOTS, Distribution
from kitecast.models.pretrained.regression import Effect

HIDDEN = 64
TERMS, SCALES = 8 * HEADS + 3 * RECENT + 3, 2 * HEADS + 3
"""How many quantities `_terms` gives for the median and for the spread."""


class Decoder(nn.Module):
    """Weighs the blends of earlier days and their corrections.

    The median is a weighted sum of quantities in the target's unit, and so is the spread. The network gives only the
    weights, which helps a small one to carry over from generated series to real ones.
    """

    def __init__(self) -> None:
        super().__init__()
        self.embed_lead = Dense(DAY_FEATURES + 10, QUERY_WIDTH, bias=False)
        self.embed_state = nn.Linear(WIDTH, QUERY_WIDTH + HIDDEN)
        self.attention = DayAttention()
        self.first = Dense(TERMS + SCALES + HEADS * VALUE_SIZE + QUERY_WIDTH, HIDDEN, bias=False)
        self.second = Dense(HIDDEN, HIDDEN)
        self.output = Dense(HIDDEN, HEADS + TERMS + SCALES + 2 + len(KNOTS) - 1)
        self.output.weight.data *= 0.1
        self.output.bias.data *= 0

    def forward(
        self, layout: Layout, days: Days, leads: Leads, history: History, encoding: Encoding, effect: Effect
    ) -> Distribution:
        state = reshape(self.embed_state(encoding.state), QUERY_WIDTH + HIDDEN, 1)
        for_query, for_hidden = state.split([QUERY_WIDTH, HIDDEN], 1)
        query = (self.embed_lead(_lead_features(layout, leads, encoding)) + for_query).relu()
        blends = self.attention(layout, days, leads, history, encoding, effect, query)
        lowest = history.target.amin((2, 3), keepdim=True)
        highest = ((history.target - lowest) * history.seen).amax(3).gather(2, leads.step_of_day)
        lowest = reshape(lowest, 1, 1)
        highest = highest + lowest

        corrections, offsets, scales = _terms(blends, encoding, effect, lowest, highest)
        unit = 0.3 / (blends.error_size.mean(1, keepdim=True) + 0.2 * encoding.error_scale)
        # The offsets can be many times the error of a regular series, so only their squashed values move the median.
        offsets = (offsets * unit).tanh()
        terms = torch.cat([corrections * unit, offsets], 1)
        inputs = torch.cat([terms.tanh() * 3, (scales * unit + 0.01).log() + 1, blends.values, query], 1)
        hidden = (self.first(inputs) + for_hidden).relu()
        outputs = self.output(hidden + self.second(hidden).relu())
        shares, gates, scale_gates, bounds, gaps = outputs.split([HEADS, TERMS, SCALES, 2, len(KNOTS) - 1], 1)

        blend = (shares.softmax(1) * blends.residual).sum(1, keepdim=True) + effect.ahead
        median = blend + 0.3 * (gates * terms).sum(1, keepdim=True) / unit
        spread = 0.1 * (scales * scale_gates.sigmoid()).sum(1, keepdim=True)
        return Distribution(median, gaps.clamp(-8, 4).exp() * spread, lowest, highest, (2 * bounds - 3).sigmoid())


def _terms(
    blends: Blends, encoding: Encoding, effect: Effect, lowest: Tensor, highest: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the corrections and the offsets that may move the median, and the scales that may make up the spread."""
    variance = (blends.residual_square - blends.residual * blends.residual).relu() + 25 * TINY**2
    effect_variance = (blends.effect_square - blends.effect * blends.effect).relu()
    change = effect.ahead - blends.effect
    # This slope corrects the regression where its effect is too strong or too weak at this time of day.
    slope = (blends.product - blends.residual * blends.effect) / (effect_variance + 0.3 * variance + 1e-3)
    centre = blends.residual.mean(1, keepdim=True)
    forecast = centre + effect.ahead
    zero = centre * 0
    recent_errors, recent_levels = encoding.recent.split([2 * RECENT, RECENT], 1)
    corrections = [
        blends.residual - centre,
        change,
        change * slope,
        blends.error,
        blends.anomaly,
        blends.rough_anomaly,
        blends.rough_residual,
        blends.day_anomaly,
        recent_errors + zero,
    ]
    offsets = [recent_levels - centre, forecast - lowest, highest - forecast, zero + encoding.error_scale]
    others = [change.abs().mean(1, keepdim=True), effect.unknown, offsets[-1]]
    return (
        torch.cat(corrections, 1),
        torch.cat(offsets, 1) * 0.6,
        torch.cat([blends.error_size, variance.sqrt(), *others], 1),
    )


def _lead_features(layout: Layout, leads: Leads, encoding: Encoding) -> Tensor:
    """Return each lead's calendar, its time of day, and its distance from the last reading."""
    hours = leads.hours_ahead + encoding.staleness
    rates = torch.tensor([[-1.0], [-1 / 4], [-1 / 16], [-1 / 64]], device=hours.device)
    clock = nn.functional.embedding(leads.step_of_day.flatten(1), layout.clock).transpose(1, 2)
    distance = [2 * (rates @ hours).clamp(min=-20).exp(), (hours * (2 * torch.pi / 24)).cos(), hours.log() - 3]
    return torch.cat([leads.calendar, clock, *distance], 1)
