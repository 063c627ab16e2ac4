"""A load that steps to another level within the hour and stays there, as when a feeder is moved or a meter rescaled.

Weather moves a load as far, but takes days over it. A model follows a new level so soon that, unless it knows the
weather, its errors are no larger than in a heat wave. So the step is looked for in the readings.
"""

from typing import NamedTuple

import numpy as np

from kitecast.inference.contract import Contract
from kitecast.series.calendar import COLUMNS
from kitecast.series.grid import DAY_S
from kitecast.types import Floats, Ints, Times

HOUR_S, EARLIER_WEEKS, LASTING_DAYS = 3600, 3, 2
LEAST_JUMP, LEAST_LASTING = 0.12, 0.06
"""The smallest jump and the smallest lasting change, as logarithms, beyond what that time of the week brings."""
USUAL_SHARE, TIMES_USUAL = 0.98, 3
"""A shift must be `TIMES_USUAL` times as large as the jump that `USUAL_SHARE` of all jumps stay under."""
ODD_DAYS = [COLUMNS.index(name) for name in ("holiday", "makeup_workday", "bridge_day", "year_end")]
"""These days are unlike the same weekday of other weeks, so they are left out."""


class Shift(NamedTuple):
    position: int
    change: float
    """The size of the jump, as a share of the level before it."""


def find_shifts(contract: Contract, targets: Floats, times: Times, rows: slice) -> list[Shift | None]:
    """Return each series' largest lasting jump in `rows`. `targets` is [series, position], at a step under a day."""
    grid = contract.grid
    hour, day = (max(seconds // grid.step.seconds, 1) for seconds in (HOUR_S, DAY_S))
    is_plain = ~contract.calendar.values(grid, times)[:, ODD_DAYS].any(axis=1)
    levels = np.log(np.where(is_plain & (targets > 0), targets, np.nan))
    jumps = np.full_like(levels, np.nan)
    jumps[:, hour:] = levels[:, hour:] - levels[:, :-hour]
    earlier = _weeks_before(grid.local(times), rows)
    levels, jumps = (one[:, rows] - _median(np.where(earlier < 0, np.nan, one[:, earlier])) for one in (levels, jumps))
    found = (_largest_lasting(level, jump, hour, day) for level, jump in zip(levels, jumps, strict=True))
    return [shift and shift._replace(position=rows.start + shift.position) for shift in found]


def _weeks_before(clock: Times, rows: slice) -> Ints:
    """Return [row, week]: the position of the same local time in each earlier week, or -1 if there is none."""
    wanted = clock[rows, None] - np.timedelta64(7, "D") * np.arange(1, EARLIER_WEEKS + 1)
    return np.where(wanted < clock[0], -1, clock.searchsorted(wanted))


def _largest_lasting(levels: Floats, jumps: Floats, hour: int, day: int) -> Shift | None:
    sizes = np.abs(jumps)
    if np.count_nonzero(~np.isnan(sizes)) <= LASTING_DAYS * day:
        return None
    least = max(LEAST_JUMP, TIMES_USUAL * float(np.nanquantile(sizes, USUAL_SHARE)))
    large, half_day = 1 + np.flatnonzero(sizes[1 : -LASTING_DAYS * day] > least), (day + 1) // 2
    not_undone = jumps[sizes > least].sum() / hour  # A jump shows at each step of an hour.
    for at in large[np.argsort(-sizes[large])].tolist():
        step = _median(levels[at : at + half_day]) - _median(levels[max(at - half_day, 0) : at])
        if (np.sign(jumps[at]) * np.array([step, _median(levels[at:]), not_undone]) > LEAST_LASTING).all():
            return Shift(at, float(np.expm1(jumps[at])))
    return None


def _median(values: Floats) -> Floats:
    """Return the median along the last axis, ignoring NaN. Unlike `np.nanmedian`, it does not warn of an empty row."""
    return np.asarray(np.ma.filled(np.ma.median(np.ma.masked_invalid(values), axis=-1), np.nan))  # type: ignore[no-untyped-call]
