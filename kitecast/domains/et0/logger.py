"""Aggregation of a logger's readings, taken every few minutes or hours, into the weather of local days."""

import numpy as np

from kitecast.domains.et0.weather import Variable, Weather
from kitecast.series.grid import DAY_S, Grid
from kitecast.types import Floats, Mask, Times

LONGEST_GAP_S = 2 * 3600
SUNLIGHT = ("solar_radiation", "sunshine_hours")
EXTREMES: dict[Variable, tuple[Variable, np.ufunc]] = {
    "tmax": ("tmean", np.fmax),
    "tmin": ("tmean", np.fmin),
    "rh_max": ("rh_mean", np.fmax),
    "rh_min": ("rh_mean", np.fmin),
}


def daily_weather(times: Times, readings: Weather, grid: Grid) -> tuple[Times, Weather]:
    """Return the local days that the sorted `times` touch, and the weather of those days.

    A gap of up to two hours is bridged from that day's readings. A longer one, or any gap in rain, leaves the variable
    missing for the day, because half a day's sun or a maximum without the afternoon would look like a cool day.
    """
    local = grid.local(times)
    days, day = np.unique(local.astype("M8[D]"), return_inverse=True)
    seconds, clock = times.astype("M8[s]").astype(np.int64), (local - days[day]).astype("m8[s]").astype(np.int64)
    # Where clocks skip midnight, a day's first reading is at 01:00 and nothing is missing before it.
    elapsed = clock + (grid.local(times - clock.astype("m8[s]")) - days[day]).astype("m8[s]").astype(np.int64)
    step_s = grid.step.seconds

    def summarise(variable: Variable, values: Floats) -> Floats:
        known = ~np.isnan(values)
        values, on, at = values[known], day[known], seconds[known]
        first, last = np.diff(on, prepend=-1) != 0, np.diff(on, append=-1) != 0
        # The gap on either side of each reading within its day, and the seconds that the reading stands for.
        before = np.where(first, elapsed[known], at - np.roll(at, 1) - step_s)
        after = np.where(last, DAY_S - clock[known], np.roll(at, -1) - at) - step_s
        spans = step_s + np.where(first, before, before / 2) + np.where(last, after, after / 2)
        beside_gap = np.maximum(before, after) > max(LONGEST_GAP_S, step_s - 1)

        def total(terms: Floats | Mask) -> Floats:
            return np.asarray(np.bincount(on, terms, len(days)), float)

        if variable == "precipitation":
            # Rain cannot be interpolated, so each row counts once, on the day on which it starts.
            result, beside_gap = total(values) * step_s / DAY_S, (before >= step_s) | (after > 0)
        elif variable in EXTREMES:
            result = np.full(len(days), np.nan)
            EXTREMES[variable][1].at(result, on, values)
        elif variable in SUNLIGHT:
            result = total(np.maximum(values, 0) * spans) / DAY_S
        else:
            result = total(values * spans) / np.maximum(total(spans), 1)
        return np.where((total(first) > 0) & (total(beside_gap) == 0), result, np.nan)

    extremes = {variable: readings[source] for variable, (source, _) in EXTREMES.items() if source in readings}
    return days, {variable: summarise(variable, values) for variable, values in (extremes | readings).items()}
