"""Cutting raw windows out of a panel."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from kitecast.features.layout import Layout
from kitecast.series.faults import FaultLimits
from kitecast.training.foresight import Foresight
from kitecast.training.targets import screened, usable_origins
from kitecast.types import Floats, Ints, Mask


class Windows(NamedTuple):
    """A batch as the feature graph takes it, with columns on the second axis and time on the last."""

    history: Tensor
    future: Tensor
    calendar: Tensor
    series: Tensor

    def blank(self, columns: list[int], rows: Tensor | slice = slice(None), *, ahead_only: bool = False) -> None:
        """Make these columns missing, as a dead sensor or a lost weather forecast would."""
        for column in columns:
            if not ahead_only:
                self.history[rows, column] = torch.nan
            if 0 < column <= self.future.shape[1]:
                self.future[rows, column - 1] = torch.nan


class Source:
    """The rows before `stop`. Nothing later can be read through it."""

    def __init__(
        self,
        layout: Layout,
        values: Floats,
        calendar: Floats,
        stop: int,
        faults: list[FaultLimits],
        foresight: Foresight,
    ) -> None:
        self.layout, self.faults, self._foresight = layout, faults, foresight
        self._limits = np.array([(one.spike, one.stuck_run) for one in faults], np.float32)  # None becomes NaN.
        length = layout.lookback + layout.span
        self.values = np.full((len(values), len(layout.columns), stop + layout.span), np.nan, np.float32)
        self.values[..., :stop] = values[:, :stop].transpose(0, 2, 1)
        self._windows = sliding_window_view(self.values, length, axis=-1)
        self._calendar = sliding_window_view(np.ascontiguousarray(calendar[: stop + layout.span].T), length, axis=-1)
        self.actuals = screened(layout, values[:, :stop, 0], faults)
        """[series, time]: the target where it is fit to be learned or scored."""

    def origins(self, start: int) -> tuple[Ints, Ints]:
        return usable_origins(self.layout, self.actuals, start)

    def windows(self, series: Ints, origins: Ints) -> Windows:
        lookback = self.layout.lookback
        raw = self._windows[series, :, origins - lookback]
        # Each history is screened by itself, as /predict would: whether a reading is a fault shows in later ones.
        suspects = self._may_have_faults(series, raw[:, 0, :lookback])
        for one in np.unique(series[suspects]):
            rows = np.flatnonzero(suspects & (series == one))
            target = raw[rows, 0, :lookback]
            raw[rows, 0, :lookback] = np.where(self.faults[one].faults(target), np.nan, target)
        self._foresight.apply(raw[:, 1 : 1 + self.layout.future_count, lookback:], series, origins)
        tables = torch.from_numpy(raw)
        return Windows(
            tables[..., :lookback],
            tables[:, 1 : 1 + self.layout.future_count, lookback:],
            torch.from_numpy(self._calendar.transpose(1, 0, 2)[origins - lookback]),
            torch.from_numpy(series),
        )

    def actual(self, series: Ints, origins: Ints, leads: Ints) -> Floats:
        return np.asarray(self.actuals[series[:, None], origins[:, None] + leads])

    def _may_have_faults(self, series: Ints, targets: Floats) -> Mask:
        """A look at all series at once, which spares most of them a look of their own."""
        jumps, (spike, stuck_run) = np.abs(np.diff(targets)), self._limits[series].T
        return np.asarray((jumps >= spike[:, None]).any(axis=1) | ((jumps == 0).sum(axis=1) >= stuck_run - 1))
