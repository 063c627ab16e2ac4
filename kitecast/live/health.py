"""Whether stored readings are fit to forecast from, and if not, why."""

from typing import Literal, NamedTuple

import numpy as np

from kitecast.errors import NoForecastError
from kitecast.inference.contract import Contract
from kitecast.inference.missing import may_be_stuck
from kitecast.inference.request import Request
from kitecast.inference.table import MATERIAL_SHARE
from kitecast.inference.window import Window
from kitecast.inference.wording import in_series
from kitecast.live.tail import Tail
from kitecast.live.timing import due_position, grace, staleness_limit
from kitecast.series.findings import quoted
from kitecast.types import Floats, Ints, Mask

Cause = Literal["stale_readings", "stuck_meter", "missing_weather", "missing_readings", "model_failed"]


class Trouble(NamedTuple):
    code: Cause
    fact: str
    series: Mask


class Meters(NamedTuple):
    target: Floats
    """[series, position], without stuck readings."""
    usable: list[int]
    """The position of each series' latest reading that is not stuck."""
    newest: int
    """The position of the latest reading in any series, stuck or not."""
    troubles: list[Trouble]

    def unread(self, start: int, stop: int) -> list[int]:
        """The rows without a usable reading in these positions."""
        return [
            row
            for row, latest in enumerate(self.usable)
            if not start <= latest < stop and _latest(self.target[row, : max(stop, 0)]) < max(start, 0)
        ]


def check_meters(contract: Contract, request: Request, tail: Tail, series: Ints, moment: int) -> Meters:
    """`tail` holds only these series. Raises NoForecastError past the request's staleness."""
    target, read, usable = tail.values[:, 0].astype(np.float32), [], []
    for row, one in enumerate(series.tolist()):
        readings, limits = target[row], contract.profiles[one].faults
        read.append(latest := _latest(readings))
        if may_be_stuck(limits, readings):
            readings[limits.stuck(readings)] = np.nan
            latest = _latest(readings)
        usable.append(latest)
    oldest = max(tail.position(moment) - 1 - staleness_limit(contract, request), 0)
    overdue = due_position(contract, tail, moment) - grace(contract)
    if usable == read and min(read) >= max(oldest, overdue):
        return Meters(target, usable, max(read), [])
    troubles = _troubles(contract, tail, series, np.array(read), np.array(usable), oldest, overdue)
    return Meters(target, usable, max(read), troubles)


def _troubles(
    contract: Contract, tail: Tail, series: Ints, read: Ints, usable: Ints, oldest: float, overdue: int
) -> list[Trouble]:
    """A series is dead if its last usable reading lies before `oldest`, and stale if its last lies before `overdue`."""

    def since(which: Mask) -> str:
        return tail.grid.format(tail.grid.times(tail.start, 1, int(usable[which].max())))[0]

    if (dead := usable < oldest).any():
        ids = [contract.series[one] for one in series[dead]] if contract.series else []
        when = f"since {since(dead)}" if usable[dead].max() >= 0 else "lately"
        raise NoForecastError(
            "too_stale",
            f"{contract.target!r}{in_series(ids)} has had no usable reading {when}, and the dataset ends at "
            f"{tail.grid.format(np.array([tail.dataset_end]))[0]}. Append readings, "
            f"{'name the other `series`, ' if ids else ''}raise `max_staleness`, or set `issued_at` to 'end'.",
        )
    troubles = []
    if (stuck := usable < read).any():
        troubles.append(Trouble("stuck_meter", f"{contract.target!r} has been stuck since {since(stuck)}", stuck))
    if (stale := read < overdue).any():
        troubles.append(Trouble("stale_readings", f"{contract.target!r} was last read at {since(stale)}", stale))
    return troubles


def check_weather(window: Window, delivered: int) -> list[Trouble]:
    """The last `delivered` steps are judged apart too, so that those before them cannot hide a hole."""
    if window.future is None or not np.count_nonzero(missing := np.isnan(window.future.values)):
        return []
    lacking = np.maximum(missing.mean(axis=2), missing[..., -delivered:].mean(axis=2)) > MATERIAL_SHARE
    if not lacking.any():
        return []
    names = [name for name, lacks in zip(window.future.columns, lacking.any(axis=0), strict=True) if lacks]
    cause = f"No forecast of {quoted(names)} is stored for some or all steps"
    return [Trouble("missing_weather", cause, lacking.any(axis=1))]


def _latest(readings: Floats) -> int:
    """The position of the last reading, or -1."""
    return np.isnan(readings).tobytes().rfind(b"\0")
