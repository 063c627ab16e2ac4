"""From raw windows to what members see. This one module is both trained through and exported."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from kitecast.features.cycles import cycle_inputs
from kitecast.features.gaps import fill_gaps
from kitecast.features.layout import Layout
from kitecast.features.memory import bend, memory_inputs
from kitecast.features.scaling import Scaler
from kitecast.features.seasons import Climatology
from kitecast.features.timing import timing_inputs
from kitecast.features.tokens import window_tokens
from kitecast.features.view import FeatureBlock, View, take
from kitecast.series.calendar import COLUMNS
from kitecast.types import Floats

YEAR = COLUMNS.index("year_fraction")
FARTHEST_SCALED_VALUE = 100.0
MOST_PAIRED_COVARIATES = 4


class Inputs(NamedTuple):
    tokens: Tensor
    """[batch, token, value], for an encoder."""
    summary: Tensor
    """[batch, input]"""
    steps: Tensor
    """[batch, lead, input]. None of a step's inputs comes from a later step."""


class Frame(NamedTuple):
    inputs: Inputs
    offset: Tensor
    """[batch, lead]: a first guess on the scaler's scale. Members forecast the difference from it."""
    core: tuple[int, int]
    """How many of the first inputs of `summary` and of `steps` are core ones."""


class Features(nn.Module):
    def __init__(self, layout: Layout, values: Floats, calendar: Floats) -> None:
        """Fitted on `values`, [series, time, column], and their `calendar`."""
        super().__init__()
        self.layout = layout
        self.scaler = Scaler(layout, values)
        self.climatology = None
        if layout.climatology:
            channels = self.scaler(torch.tensor(values).float().transpose(1, 2), torch.arange(len(values)))
            self.climatology = Climatology(channels, torch.tensor(calendar[:, YEAR]))

    def forward(self, history: Tensor, future: Tensor, calendar: Tensor, series: Tensor, leads: Tensor) -> Frame:
        """The tables are [batch, column, time], in raw units, with NaN for a missing value."""
        layout = self.layout
        lookback, straight = layout.lookback, layout.future_channels
        past_count = len(layout.columns) - 1 - layout.future_count
        if layout.future_count:
            raw = torch.cat([history, pad(future, (0, 0, 1, past_count), value=torch.nan)], -1)
        else:
            raw = pad(history, (0, layout.span), value=torch.nan)
        scaled = self.scaler(raw, series)
        missing = scaled.isnan()
        seen = (~missing).float()
        norm = self.climatology(calendar[:, YEAR], series) if self.climatology else None
        unusual = torch.where(missing, 0.0, scaled if norm is None else scaled - norm)
        channels = unusual.clamp(-FARTHEST_SCALED_VALUE, FARTHEST_SCALED_VALUE)
        # Most training batches have no gap to fill, but the exported graph must be ready for one.
        if torch.onnx.is_in_onnx_export() or missing[..., :lookback].any() or missing[:, 1 : 1 + straight].any():
            channels = fill_gaps(channels, seen, layout)

        target, known = channels[:, 0, :lookback], channels[:, 1 : 1 + straight]
        level = target[:, -max(layout.cycle, 1) :].mean(1, keepdim=True) if layout.floating else torch.zeros(())
        drivers = bend(
            known if norm is None else known + norm[:, 1 : 1 + straight],
            in_pairs=not layout.week and straight <= MOST_PAIRED_COVARIATES,
        )
        view = View(layout, target - level, channels[:, 1:, :lookback], drivers, seen, calendar, leads)

        blocks = [timing_inputs(view), memory_inputs(view)]
        offset = target[:, -1:] + torch.zeros(leads.shape)
        if layout.cycle:
            block, usual = cycle_inputs(view)
            blocks.append(block)
            offset = usual + level
        if norm is not None:
            offset = take(norm[:, 0], view.ahead)
            blocks.append(
                FeatureBlock(core_steps=[take(known, view.ahead)] if straight else [], steps=[offset[:, None]])
            )

        summary, core_summary = _join([b.core_summary for b in blocks], [b.summary for b in blocks])
        steps, core_steps = _join([b.core_steps for b in blocks], [b.steps for b in blocks])
        return Frame(Inputs(window_tokens(view), summary, steps.transpose(1, 2)), offset, (core_summary, core_steps))


def _join(core: list[list[Tensor]], others: list[list[Tensor]]) -> tuple[Tensor, int]:
    joined = torch.cat([part for parts in core + others for part in parts], 1)
    return joined, sum(int(part.shape[1]) for parts in core for part in parts)
