"""The calendar features of a model's input window."""

from functools import lru_cache

import numpy as np

from kitecast.inference.contract import Contract
from kitecast.series.grid import DAY_S
from kitecast.series.timeline import step_number, step_time, step_times
from kitecast.types import Floats

AHEAD_S, MOST_STEPS_AHEAD = 7 * DAY_S, 1000


class CalendarCache:
    """Computes the features for up to a week ahead at once, so that later forecasts only take a slice."""

    def __init__(self, contract: Contract) -> None:
        self._contract, self._length = contract, contract.lookback + contract.span
        self._stride = min(int(AHEAD_S // contract.grid.step.mean_seconds), MOST_STEPS_AHEAD) or 1
        self._block = lru_cache(maxsize=4)(self._make_block)

    def around(self, end: int) -> tuple[Floats, list[str]]:
        """Return the features [1, step, column] and their warnings, for a window whose history ends at `end`."""
        contract = self._contract
        number, phase = step_number(contract.grid, end)
        block, first = divmod(number, self._stride)
        values, warnings = self._block(block, phase)
        if warnings:
            times = step_times(contract.grid, end, self._length, 1 - contract.lookback)
            warnings = contract.calendar.warnings(contract.grid, times)
        return values[:, first : first + self._length], warnings

    def _make_block(self, block: int, phase: int) -> tuple[Floats, list[str]]:
        grid, calendar = self._contract.grid, self._contract.calendar
        end = step_time(grid, block * self._stride, phase)
        times = step_times(grid, end, self._length + self._stride - 1, 1 - self._contract.lookback)
        return np.ascontiguousarray(calendar.values(grid, times))[None], calendar.warnings(grid, times)
