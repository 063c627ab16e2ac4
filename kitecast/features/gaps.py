"""Filling missing values from what came before them."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from kitecast.features.layout import Layout
from kitecast.features.view import cumulative


def fill_gaps(channels: Tensor, seen: Tensor, layout: Layout) -> Tensor:
    """A gap takes the history's usual value for that point of the cycle, moved by how far off usual it last was.

    `channels` is [batch, channel, lookback + span], zero where `seen` is zero. An empty channel stays zero, which
    is its training mean or its seasonal norm.
    """
    lookback, length = layout.lookback, layout.lookback + layout.span
    cycle = max(layout.cycle, 1)
    first = lookback % cycle
    sums, counts = (
        part[..., first:lookback].reshape(-1, len(layout.channel_columns), lookback // cycle, cycle).sum(2)
        for part in (channels, seen)
    )
    mean = sums.sum(-1, keepdim=True) / (counts.sum(-1, keepdim=True) + 1e-3)
    profile = (sums + 1e-3 * mean) / (counts + 1e-3)
    usual = profile.repeat(1, 1, length // cycle + 2)[..., cycle - first : cycle - first + length]

    offs, count = cumulative((channels - usual) * seen), cumulative(seen)
    off = torch.zeros(())
    for memory, trust in ((max(2 * cycle, 8), 2.0), (max(cycle // 12, 2), 0.1)):
        off = (_recent(offs, memory) + trust * off) / (_recent(count, memory) + trust)
    return channels + (1 - seen) * (usual + off)


def _recent(total: Tensor, memory: int) -> Tensor:
    return total - pad(total, (memory, 0))[..., :-memory]
