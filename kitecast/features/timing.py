"""Time features of each step ahead: its lead, and its position in the day, the week and the year."""

import torch
from torch import Tensor

from kitecast.features.batch import FeatureBlock, WindowBatch, take
from kitecast.features.seasons import fourier_terms
from kitecast.series.calendar import COLUMNS

LEAD_INPUTS = 3
"""The number of features at the start of every step that depend only on its lead."""


def timing_inputs(batch: WindowBatch) -> FeatureBlock:
    layout, block = batch.layout, FeatureBlock()
    lead, last = batch.leads.float(), layout.lookback - 1
    decays = [(-lead / max(layout.span / parts, least)).exp() for parts, least in ((4, 1.5), (24, 0.5))]
    block.core_steps.append(torch.stack([lead / layout.span, *decays]).expand(batch.target.shape[0], -1, -1))
    if layout.week:
        block.steps.append(fourier_terms(take(batch.dates("day_fraction"), batch.ahead), 4, dim=1))
        block.summary.append(fourier_terms(batch.dates("day_fraction")[:, last], 1))
    if layout.workdays:
        day_types = batch.calendar[:, COLUMNS.index("day_off") :]
        weekday = take(batch.dates("weekday"), batch.ahead)
        block.steps += [(weekday[:, None] == torch.arange(7.0)[:, None]).float(), take(day_types, batch.ahead)]
        block.summary.append(day_types[..., last])
    if layout.yearly:
        block.steps.append(fourier_terms(take(batch.dates("year_fraction"), batch.ahead), 2, dim=1))
    return block


def hours_ahead(calendar: Tensor, span: int, leads: Tensor) -> Tensor:
    """Return the local hour of each lead as [batch, lead], from a calendar of [batch, column, time]."""
    day_fraction = calendar[:, COLUMNS.index("day_fraction"), -span:].index_select(1, leads)
    return (day_fraction * 24 + 1e-3).long()  # The nudge keeps a rounded fraction from falling into the hour before.
