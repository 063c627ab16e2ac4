"""A quick proof that no check has anything to say about a column of a window, as is true of nearly all.

It decides nothing else: a column that it cannot clear goes through the checks themselves.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from kitecast.inference.contract import Contract
from kitecast.inference.missing import has_faults
from kitecast.inference.scale import SENTINELS, Place, judge, sample_of, surely_usual
from kitecast.inference.window import TableValues, Window

ANY_READING = (max(SENTINELS) + 1, math.inf)


class Screen:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._bounds = lru_cache(maxsize=4096)(self._find_bounds)

    def doubtful(self, window: Window) -> set[Place]:
        """What it cannot clear."""
        profiles, targets, target = self._contract.profiles, window.history.values[:, 0], window.history.columns[0]
        rows = enumerate(window.series.tolist())
        found = {(row, target) for row, one in rows if has_faults(profiles[one].faults, targets[row])}
        for table in window.tables:
            found.update(self._unusual(window, table))
        return found

    def _unusual(self, window: Window, table: TableValues) -> Iterator[Place]:
        """A null makes a column's extremes NaN, which lies within no bounds."""
        is_history, months = table is window.history, window.months(table)
        lows, highs = np.minimum.reduce(table.values, 2).tolist(), np.maximum.reduce(table.values, 2).tolist()
        for row, series in enumerate(window.series.tolist()):
            for at, (floor, ceiling) in enumerate(self._bounds(series, is_history, months)):
                low, high = lows[row][at], highs[row][at]
                if floor <= low and high <= ceiling:
                    continue
                column, ranges = table.columns[at], self._contract.profiles[series].ranges
                if (
                    column not in ranges
                    or math.isnan(low)
                    or judge(column, sample_of(window, table, table.values[row, at], low, high), ranges[column], months)
                ):
                    yield row, column

    def _find_bounds(self, series: int, is_history: bool, months: tuple[int, ...]) -> list[tuple[float, float]]:
        contract, ranges = self._contract, self._contract.profiles[series].ranges
        return [
            surely_usual(column, ranges[column], months, is_history=is_history) if column in ranges else ANY_READING
            for column in (contract.input_columns if is_history else contract.future_columns)
        ]
