"""The input and output types of the feature functions, and the tensor operations that those functions share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn.functional import pad

from kitecast.features.layout import Layout
from kitecast.series.calendar import COLUMNS


@dataclass(frozen=True)
class WindowBatch:
    """A batch of scaled windows with their gaps filled. The last axis is time: `lookback` steps, then `span` steps."""

    layout: Layout
    target: Tensor
    """The target minus its recent level or its seasonal norm, as [batch, lookback]."""
    covariates: Tensor
    """The history of the covariates minus their seasonal norms, as [batch, channel, lookback]."""
    future_features: Tensor
    """The future covariates followed by their nonlinear terms, as [batch, feature, time]."""
    observed: Tensor
    """A mask of [batch, channel, time] that is 1 for a given value and 0 for a filled one. Channel 0 is the target."""
    calendar: Tensor
    """The calendar columns, as [batch, column, time]."""
    leads: Tensor
    """The steps ahead for which features are computed, counted from 0."""

    @property
    def ahead(self) -> Tensor:
        """The positions of `leads` on the time axis."""
        return self.leads + self.layout.lookback

    def dates(self, column: str) -> Tensor:
        return self.calendar[:, COLUMNS.index(column)]


@dataclass
class FeatureBlock:
    """Features of each step ahead, as [batch, input, lead], and of the whole window, as [batch, input].

    The core features are a few changes rather than levels, so they remain valid in a season that training has not seen.
    Members can rely on them when the history is short.
    """

    core_steps: list[Tensor] = field(default_factory=list)
    steps: list[Tensor] = field(default_factory=list)
    core_summary: list[Tensor] = field(default_factory=list)
    summary: list[Tensor] = field(default_factory=list)


def take(values: Tensor, positions: Tensor) -> Tensor:
    """Return `values[..., positions]`, computed as one gather."""
    taken = _along_time(values, lambda values, axis: values.index_select(axis, positions.flatten()))
    return taken.view(-1, *map(int, values.shape[1:-1] + positions.shape))


def cumulative(values: Tensor) -> Tensor:
    return _along_time(values, torch.cumsum)


def _along_time(values: Tensor, operation: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Apply an operation along the time axis, which is moved away from the last place during export.

    onnxruntime gathers and sums one value at a time along the last axis, but all channels at once along any other.
    """
    if torch.onnx.is_in_onnx_export() and values.dim() == 3:
        return operation(values.transpose(1, 2), 1).transpose(1, 2).contiguous()
    return operation(values, -1)


def running_total(values: Tensor) -> Tensor:
    """Return the cumulative sum over time with a leading zero, so `total[j] - total[i]` is the sum of `values[i:j]`."""
    return pad(cumulative(values), (1, 0))


def moving_mean(total: Tensor, ends: Tensor, length: int | Tensor) -> Tensor:
    """Return the mean of the `length` values up to and including each of `ends`, given their running total."""
    starts = (ends + 1 - length).clamp(min=0)
    return (take(total, ends + 1) - take(total, starts)) / (ends + 1 - starts)


def latest_means(values: Tensor, lengths: list[int]) -> Tensor:
    """Return the means of the latest values of [batch, ..., time], for each length that fits, as [batch, input]."""
    count = int(values.shape[-1])
    fitting = torch.tensor([length for length in lengths if length <= count])
    return (values @ ((torch.arange(count, 0, -1)[:, None] <= fitting) / fitting)).flatten(1)
