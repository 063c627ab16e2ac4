"""When each step is: how far ahead, and where in the day, the week and the year."""

import torch

from kitecast.features.seasons import waves
from kitecast.features.view import FeatureBlock, View, take
from kitecast.series.calendar import COLUMNS

LEAD_INPUTS = 3
"""The first inputs of every step, which depend on its lead alone."""


def timing_inputs(view: View) -> FeatureBlock:
    layout, block = view.layout, FeatureBlock()
    lead, last = view.leads.float(), layout.lookback - 1
    fades = [(-lead / max(layout.span / parts, least)).exp() for parts, least in ((4, 1.5), (24, 0.5))]
    block.core_steps.append(torch.stack([lead / layout.span, *fades]).expand(view.target.shape[0], -1, -1))
    if layout.week:
        block.steps.append(waves(take(view.dates("day_fraction"), view.ahead), 4, dim=1))
        block.summary.append(waves(view.dates("day_fraction")[:, last], 1))
    if layout.workdays:
        day_types = view.calendar[:, COLUMNS.index("day_off") :]
        weekday = take(view.dates("weekday"), view.ahead)
        block.steps += [(weekday[:, None] == torch.arange(7.0)[:, None]).float(), take(day_types, view.ahead)]
        block.summary.append(day_types[..., last])
    if layout.yearly:
        block.steps.append(waves(take(view.dates("year_fraction"), view.ahead), 2, dim=1))
    return block
