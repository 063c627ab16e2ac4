"""What the transforms read, and what they give."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad

from kitecast.features.layout import Layout
from kitecast.series.calendar import COLUMNS


@dataclass(frozen=True)
class View:
    """A batch of windows, scaled and without gaps. Time is the last axis: `lookback` steps, then `span` steps."""

    layout: Layout
    target: Tensor
    """[batch, lookback], less its recent level or its seasonal norm."""
    covariates: Tensor
    """[batch, channel, lookback], less their seasonal norm."""
    drivers: Tensor
    """[batch, driver, time]: the future covariates, then each of them bent, for responses that are not straight."""
    seen: Tensor
    """[batch, channel, time]: 1 where a value was given, 0 where it was filled. The target is channel 0."""
    calendar: Tensor
    """[batch, column, time]"""
    leads: Tensor
    """Which steps ahead to describe, from 0."""

    @property
    def ahead(self) -> Tensor:
        """The positions of `leads` on the time axis."""
        return self.leads + self.layout.lookback

    def dates(self, column: str) -> Tensor:
        return self.calendar[:, COLUMNS.index(column)]


@dataclass
class FeatureBlock:
    """Inputs of each step ahead, [batch, input, lead], and of the window as a whole, [batch, input].

    Core inputs are few, and are changes rather than levels, so they hold in a season that training has not seen.
    Members can lean on them when the history is short.
    """

    core_steps: list[Tensor] = field(default_factory=list)
    steps: list[Tensor] = field(default_factory=list)
    core_summary: list[Tensor] = field(default_factory=list)
    summary: list[Tensor] = field(default_factory=list)


def take(values: Tensor, positions: Tensor) -> Tensor:
    """`values[..., positions]` as one gather."""
    taken = _along_time(values, lambda values, axis: values.index_select(axis, positions.flatten()))
    return taken.view(-1, *map(int, values.shape[1:-1] + positions.shape))


def cumulative(values: Tensor) -> Tensor:
    return _along_time(values, torch.cumsum)


def _along_time(values: Tensor, operation: Callable[[Tensor, int], Tensor]) -> Tensor:
    """onnxruntime gathers and sums along a last axis one value at a time, and along any other, all channels at once."""
    if torch.onnx.is_in_onnx_export() and values.dim() == 3:
        return operation(values.transpose(1, 2), 1).transpose(1, 2).contiguous()
    return operation(values, -1)


def running_total(values: Tensor) -> Tensor:
    """Along the last axis, with a leading zero: `total[j] - total[i]` is the sum of `values[i:j]`."""
    return pad(cumulative(values), (1, 0))


def moving_mean(total: Tensor, ends: Tensor, length: int | Tensor) -> Tensor:
    """From a running total, the mean of the `length` values up to and including each of `ends`."""
    starts = (ends + 1 - length).clamp(min=0)
    return (take(total, ends + 1) - take(total, starts)) / (ends + 1 - starts)


def latest_means(values: Tensor, lengths: list[int]) -> Tensor:
    """[batch, ..., time] to [batch, input]: the means of the last so many values, for each length that fits."""
    count = int(values.shape[-1])
    fitting = torch.tensor([length for length in lengths if length <= count])
    return (values @ ((torch.arange(count, 0, -1)[:, None] <= fitting) / fitting)).flatten(1)
