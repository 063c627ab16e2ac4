"""The recent out-of-sample forecasts of a model and of each of its members, from which a refresh learns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kitecast.postprocess.forecasts import Forecasts
from kitecast.types import Floats, Ints, Mask


@dataclass(frozen=True)
class ErrorLog:
    """One row for each forecast step. Actuals are not kept but looked up, so that later corrections count."""

    series: Ints
    time: Ints
    """The position of the step that was forecast."""
    lead: Ints
    hour: Ints
    medians: Floats
    """[point, member]"""
    quantiles: Floats
    """[point, level]: the ensemble's, before calibration."""

    @classmethod
    def of(cls, forecasts: Forecasts, medians: Floats) -> Self:
        """Return the steps that have an actual. `medians` is [window, lead, member]."""
        seen = ~np.isnan(forecasts.actual)
        windows, leads = np.nonzero(seen)[0], forecasts.leads[seen]
        times = forecasts.origin[windows] + leads
        return cls(
            forecasts.series[windows], times, leads, forecasts.hour[seen], medians[seen], forecasts.quantiles[seen]
        )

    @classmethod
    def empty(cls, members: int, levels: int) -> Self:
        keys = np.zeros(0, np.int64)
        return cls(keys, keys, keys, keys, np.zeros((0, members), np.float32), np.zeros((0, levels), np.float32))

    def __len__(self) -> int:
        return len(self.time)

    def rows(self, which: Mask | Ints) -> Self:
        return replace(self, **{name: values[which] for name, values in vars(self).items()})

    def extended(self, later: Self, most: int) -> Self:
        """Return the newest `most` steps of both logs."""
        both = replace(self, **{name: np.concatenate([one, getattr(later, name)]) for name, one in vars(self).items()})
        return both.rows(both.time.argsort(kind="stable")[-most:])

    def beside(self, actuals: Floats, sizes: Floats) -> tuple[Self, Forecasts]:
        """Return the steps that have an actual in [series, time], and the same as forecasts of one step each."""
        log = self.rows((self.time >= 0) & (self.time < actuals.shape[1]))
        log = log.rows(~np.isnan(actuals[log.series, log.time]))
        actual, origin = actuals[log.series, log.time, None], log.time - log.lead
        steps = log.quantiles[:, None], actual, log.lead[:, None]
        return log, Forecasts(*steps, log.series, origin, sizes[log.series], log.hour[:, None])
