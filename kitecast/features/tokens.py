"""Patching, which shortens a window for an encoder by joining several steps into each token."""

import torch
from torch import Tensor

from kitecast.features.batch import WindowBatch
from kitecast.features.layout import Layout

MOST_TARGET_VALUES = 6


def window_tokens(batch: WindowBatch) -> Tensor:
    """Return the tokens as [batch, token, value].

    A token holds the target's means over a few parts of its patch, each covariate's mean, the share of the target that
    was observed, and the share of the steps that fall on a day off.
    """
    layout = batch.layout
    count, parts = layout.lookback // layout.patch, _target_parts(layout)
    window = slice(layout.lookback - count * layout.patch, layout.lookback)
    target = batch.target[:, window].reshape(-1, count, parts, layout.patch // parts).mean(-1)
    day_off = batch.dates("day_off")[:, None, window] * float(layout.workdays)
    others = torch.cat([batch.covariates[..., window], batch.observed[:, :1, window], day_off], 1)
    others = others.reshape(-1, len(layout.channel_columns) + 1, count, layout.patch).mean(-1)
    return torch.cat([target, others.transpose(1, 2)], -1)


def token_groups(layout: Layout) -> tuple[int, ...]:
    """Return, for each value of a token, the position of its column's group in `layout.groups`."""
    group_of = {name: group for group, names in enumerate(layout.groups.values()) for name in names}
    target, *covariates = (group_of[layout.columns[column]] for column in layout.channel_columns)
    return (*[target] * _target_parts(layout), *covariates, target, target)


def _target_parts(layout: Layout) -> int:
    return max(parts for parts in range(1, MOST_TARGET_VALUES + 1) if not layout.patch % parts)
