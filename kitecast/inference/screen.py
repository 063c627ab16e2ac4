"""A quick proof that no check has anything to say about a window, as is true of nearly all.

It decides nothing else: a window that it cannot clear goes through the checks themselves.
"""

import math
from functools import lru_cache

import numpy as np

from kitecast.inference.contract import Contract
from kitecast.inference.missing import has_faults
from kitecast.inference.profiles import is_telling
from kitecast.inference.scale import SENTINELS, judge, surely_usual
from kitecast.inference.units import Sample
from kitecast.inference.window import Readings, Window
from kitecast.types import Floats

ZERO = np.float32(0)
ANY_READING = (max(SENTINELS) + 1, math.inf)


class Screen:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._bounds = lru_cache(maxsize=4096)(self._find_bounds)

    def clears(self, window: Window) -> bool:
        profiles, targets = self._contract.profiles, window.history.values[:, 0]
        return all(self._is_usual(window, table) for table in window.tables) and not any(
            has_faults(profiles[series].faults, targets[row]) for row, series in enumerate(window.series.tolist())
        )

    def _is_usual(self, window: Window, table: Readings) -> bool:
        """A null makes a column's extremes NaN, which lies within no bounds."""
        is_history, months = table is window.history, window.months(table)
        lows, highs = np.minimum.reduce(table.values, 2).tolist(), np.maximum.reduce(table.values, 2).tolist()
        for row, series in enumerate(window.series.tolist()):
            for at, (floor, ceiling) in enumerate(self._bounds(series, is_history, months)):
                low, high = lows[row][at], highs[row][at]
                if floor <= low and high <= ceiling:
                    continue
                column, ranges = table.columns[at], self._contract.profiles[series].ranges
                if column not in ranges or math.isnan(low):
                    return False
                level, count = _level(table.values[row, at])
                sample = Sample(low, high, level, is_history and is_telling(count, self._contract.lookback))
                if judge(column, sample, ranges[column], months):
                    return False
        return True

    def _find_bounds(self, series: int, is_history: bool, months: tuple[int, ...]) -> list[tuple[float, float]]:
        contract, ranges = self._contract, self._contract.profiles[series].ranges
        return [
            surely_usual(column, ranges[column], months, is_history=is_history) if column in ranges else ANY_READING
            for column in (contract.input_columns if is_history else contract.future_columns)
        ]


def _level(values: Floats) -> tuple[float, int]:
    """`profiles.levels` for one column without nulls."""
    sizes = np.abs(values)
    sizes.sort()
    count = len(sizes) - int(sizes.searchsorted(ZERO, "right"))
    return (float(sizes[count // 2 - count]) if count else math.nan), count
