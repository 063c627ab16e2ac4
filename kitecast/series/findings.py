"""What the user should know about their data: whatever was assumed, dropped or looks wrong."""

from collections.abc import Sequence

import numpy as np

from kitecast.series.grid import Grid
from kitecast.types import Ints, Record, Times

MOST_SPANS = 20


class DateRange(Record):
    start: str
    end: str
    """The last step of the range."""
    series: str | None = None

    def __str__(self) -> str:
        when = self.start if self.start == self.end else f"{self.start} to {self.end}"
        return when if self.series is None else f"{when} in series {self.series!r}"


class Finding(Record):
    code: str
    detail: str
    column: str | None = None
    count: int | None = None
    spans: tuple[DateRange, ...] = ()
    """The times that the finding is about. At most 20 ranges are listed."""


def spans_of(grid: Grid, starts: Times, ends: Times, series: Sequence[str] | None = None) -> tuple[DateRange, ...]:
    bounds = zip(grid.format(starts[:MOST_SPANS]), grid.format(ends[:MOST_SPANS]), strict=True)
    return tuple(
        DateRange(start=start, end=end, series=series[position] if series else None)
        for position, (start, end) in enumerate(bounds)
    )


def runs(positions: Ints) -> tuple[Ints, Ints]:
    """Return the first and the last position of each run of consecutive positions."""
    breaks = np.diff(positions) != 1
    return positions[np.insert(breaks, 0, True)], positions[np.append(breaks, True)]
