"""The stored forecasts of a model's future columns."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kitecast.inference.timeline import step_number, step_times
from kitecast.series.forecasts import issues_of
from kitecast.series.readings import ISSUED, Readings
from kitecast.types import Floats, Ints


class Lookup(NamedTuple):
    question: tuple[bytes, int]
    """The series, and how many issues were out."""
    first: int
    values: Floats


class Outlook:
    """The answer changes only with a new issue, so each lookup reaches further than was asked, and is kept."""

    def __init__(self, rows: Readings, series: Sequence[str], columns: Sequence[str]) -> None:
        self._grid, issues = rows.grid, issues_of(rows, series)
        self._issues = [issues.get(name) for name in columns]
        self._issued = np.unique(rows.frame[ISSUED].to_numpy("M8[s]")).astype(int).tolist()
        self._last = Lookup((b"", 0), 0, np.empty(0))

    def known(self, series: Ints, start: int, count: int, moment: int) -> Floats:
        """float32 [series, column, step]: the newest values that had been issued by `moment`, or NaN."""
        question = (series.tobytes(), bisect_right(self._issued, moment))
        first, last = step_number(self._grid, start)[0], self._last
        if question != last.question or not 0 <= first - last.first <= last.values.shape[2] - count:
            times = step_times(self._grid, start, 2 * count)
            values = np.full((len(series), len(self._issues), len(times)), np.nan, np.float32)
            for position, issues in enumerate(self._issues):
                if issues:
                    values[:, position] = issues.known(series[:, None], times, np.datetime64(moment, "s"))
            last = self._last = Lookup(question, first, values)
        return last.values[..., first - last.first : first - last.first + count].copy()
