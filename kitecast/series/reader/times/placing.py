"""From stamps as written to the starts of intervals on a grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kitecast.errors import InputError
from kitecast.series.findings import spans_of
from kitecast.series.grid import DAY_S, Grid, Step
from kitecast.series.reader.context import Context
from kitecast.series.reader.times.stamps import Stamps
from kitecast.series.reader.times.steps import distinct_times, infer_step
from kitecast.series.reader.times.zones import localize, site_zone, written_zone, zone_for_offsets
from kitecast.types import Ints, Mask, Times


@dataclass(frozen=True, eq=False)
class Rows:
    """What placing a stamp needs to know of its row."""

    stamps: Stamps
    series: Ints
    has_values: Mask


def place(rows: Rows, context: Context) -> tuple[Grid, Times]:
    """NaT for an empty row at a time that the clocks skip."""
    wall, offsets = rows.stamps.wall, rows.stamps.clocks.offsets
    as_utc = wall - np.nan_to_num(offsets).astype("m8[s]")
    has_offset = ~np.isnan(offsets)
    named_step = context.dataset.step if context.dataset else context.options.step
    step = Step.parse(named_step) if named_step else infer_step(as_utc if has_offset.all() else wall)
    are_ends = _are_ends(rows.stamps, step, context)
    zone = site_zone(context)
    if step.is_dated:
        return Grid(step, zone), _dates(rows.stamps, Grid(step, zone), are_ends, context)

    if rows.stamps.clocks.are_absent:
        raise InputError(
            "bad_step",
            f"The step is {step}, but the rows have dates with no time of day. Add the times or give `time_columns`; "
            "to spread daily values over a dataset's rows, join them.",
        )
    lag = np.timedelta64(step.seconds * are_ends, "s")
    if not zone and not has_offset.any():
        return Grid(step), wall - lag
    if not zone and context.dataset:
        raise InputError(
            "bad_timestamp", "The stamps have UTC offsets, but the dataset has no time zone. Send wall-clock times."
        )
    zone = zone or zone_for_offsets(as_utc[has_offset], offsets[has_offset], context)
    times = as_utc - lag
    if not has_offset.all():
        local = ~has_offset
        placed = _localize(wall[local], rows.series[local], lag, written_zone(context) or zone)
        times[local] = placed
        skipped = np.isnat(times) & rows.has_values
        if skipped.any():
            return _as_wall_clock(wall - lag, skipped, rows, Grid(step, zone), context)
    return Grid(step, zone), times


def _are_ends(stamps: Stamps, step: Step, context: Context) -> bool:
    if stamps.clocks.are_intervals:
        return False
    side = context.options.stamps
    if not side and stamps.end_sign:
        side = "end"
        context.report("stamps_end", f"Stamps were read as the ends of their intervals, because of {stamps.end_sign}.")
    if context.decided["time_columns"] == context.precedent.time_columns:
        side = side or context.precedent.stamps
    if context.dataset and context.options.stamps == "end":
        context.report("stamps_end", "Stamps were read as the ends of their intervals. `stamps=start` says otherwise.")
    if not side and not step.is_dated and not context.dataset:
        first, last = np.array([stamps.wall.min(), stamps.wall.max()]).astype(np.int64) % DAY_S
        if first == step.seconds and last == 0:
            detail = "The stamps begin one step after midnight and stop at midnight. If they name the ends of their "
            context.report("stamps_may_end", detail + "intervals, upload again with `stamps=end`.")
    context.decide(stamps=side or "start")
    return side == "end"


def _dates(stamps: Stamps, grid: Grid, are_ends: bool, context: Context) -> Times:
    wall, offsets = stamps.wall, stamps.clocks.offsets
    if grid.timezone and (context.options.file_timezone or not np.isnan(offsets).any()):
        written_in = context.options.file_timezone
        utc = localize(wall, written_in, skipped="shift_forward") if written_in else wall - offsets.astype("m8[s]")
        local = Grid(Step(1), grid.timezone).local(utc)
        # Midnight UTC is a common way to write a plain date, which no zone should turn into the day before.
        wall = wall if _is_midnight(wall).all() and not _is_midnight(local).all() else local
    unit = "M8[M]" if grid.step.months else "M8[D]"
    periods = wall.astype(unit)
    distinct = distinct_times(wall)
    if (shared := np.flatnonzero(np.diff(distinct.astype(unit)) == np.timedelta64(0))).size:
        raise InputError(
            "off_grid",
            f"The step is {grid.step}, but {distinct[shared[0]]} and {distinct[shared[0] + 1]} fall in the same one. "
            "Upload the rows as a dataset with their own `step`, and resample it.",
        )
    if not _is_midnight(wall).all():
        example = wall[~_is_midnight(wall)][0]
        context.report(
            "time_of_day_dropped", f"Each row stands for its date, so times of day such as {example} were dropped."
        )
    if are_ends and grid.step.months:
        periods = (wall - 1).astype(unit) - (grid.step.months - 1)
    elif are_ends:
        periods = periods - grid.step.seconds // DAY_S
    return periods.astype("M8[s]")


def _is_midnight(times: Times) -> Mask:
    return np.asarray(times.astype(np.int64) % DAY_S == 0)


def _localize(wall: Times, series: Ints, lag: np.timedelta64, zone: str) -> Times:
    """An end stamp may follow the clock of its interval's start (02:00 twice) or of its end (01:00 twice)."""
    readings = [_first_is_summer(wall - lag, series, zone)]
    if lag:
        readings.append(_first_is_summer(wall, series, zone) - lag)
        return max(readings, key=lambda times: len(distinct_times(times)))
    return readings[0]


def _first_is_summer(wall: Times, series: Ints, zone: str) -> Times:
    summer, winter = localize(wall, zone), localize(wall, zone, summer=False)
    repeated = np.flatnonzero(winter > summer)
    is_again = pd.DataFrame({"wall": wall[repeated], "series": series[repeated]}).duplicated().to_numpy()
    summer[repeated[is_again]] = winter[repeated[is_again]]
    return summer


def _as_wall_clock(starts: Times, skipped: Mask, rows: Rows, grid: Grid, context: Context) -> tuple[Grid, Times]:
    """A file with values in the hour that the clocks skip, and no hour twice, takes no notice of clock changes."""
    stamp = rows.stamps.wall[skipped][0]
    has_repeats = pd.DataFrame({"start": starts, "series": rows.series}).duplicated().any()
    if (
        has_repeats
        or context.dataset
        or context.options.file_timezone
        or not np.isnan(rows.stamps.clocks.offsets).all()
    ):
        raise InputError(
            "bad_timestamp",
            f"{stamp} has values, but does not exist in {written_zone(context) or grid.timezone}: the clocks skip it. "
            "Check `timezone` and `stamps`, or give `file_timezone` if the file keeps UTC or standard time all year.",
        )
    plain = Grid(grid.step)
    context.report(
        "wall_clock",
        f"{stamp} has values, though the clocks of {grid.timezone} skip it. So that nothing is lost, the dataset keeps "
        "wall-clock time, without a zone. If the file keeps UTC or standard time all year, give `file_timezone`.",
        count=int(skipped.sum()),
        spans=spans_of(plain, starts[skipped], starts[skipped]),
    )
    return plain, starts
