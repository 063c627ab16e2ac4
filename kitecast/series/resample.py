"""Readings at a longer step, on the site's own days."""

import re
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from kitecast.errors import InputError
from kitecast.series.findings import MOST_SPANS, Finding, spans_of
from kitecast.series.grid import DAY_S, Grid, Step
from kitecast.series.readings import SERIES, TIME, Readings, check_named
from kitecast.series.vocabulary import words_of
from kitecast.text import quoted
from kitecast.types import Ints, Times

Rule = Literal["mean", "sum", "min", "max", "first", "last", "direction"]

RULES_BY_NAME: dict[Rule, str] = {
    "direction": r"\b(wind|gust).*dir|\b(wdir|wd\d*m?)\b|风向",
    "max": r"\b[a-z]?max(imum)?\b|\btx\b|peak|gust|最高|最大",
    "min": r"\b[a-z]?min(imum)?\b(?<!\d min)|\btn\b|最低|最小",
    "mean": r"\b(rate|intensity|price|avg|mean|probability)\b",
    "sum": r"\brain|precip|prcp|prectot|snowfall|runoff|sunshine|evapo|\b(et[0o]?|pet|[kmg]? ?wh|energy)\b"
    r"|\b[km] ?j m|降[水雨]|雨量|电量",
}
SUMMED_UNITS = r"(?i)[kmg]?wh|[km]?j/m\S*"
RATE = r"(?i)(/|\bper )\s*([kmg]?wh|s|hr?|hour|d|day)\b|\b[kmg]w\b"
"""In a name or a unit: a price for each MWh, rain for each hour, or power. None of them adds up."""
FIRST_MONDAY = np.datetime64("1970-01-05", "s")
LEAST_COVERAGE = 0.8
"""Of a period's readings, for anything but a sum, which needs them all."""


def resample(
    readings: Readings,
    step: Step,
    rules: Mapping[str, Rule],
    units: Mapping[str, str],
    joined_steps: Mapping[str, str],
    least_coverage: float | None = None,
) -> tuple[Readings, list[Finding]]:
    """`joined_steps` has the own step of each column that a join repeated over shorter ones."""
    grid = Grid(step, readings.grid.timezone)
    _check(readings, step, rules)
    chosen = {
        name: rules.get(name) or _usual_rule(name, units.get(name, ""), joined_steps.get(name), readings, step)
        for name in readings.columns
    }
    anchor = _anchor(readings, step)
    frame = readings.frame.assign(**{TIME: periods_of(readings.times, readings.grid, grid, anchor)})
    groups = frame.groupby(readings.keys)
    result = groups.agg({name: _mean_direction if rule == "direction" else rule for name, rule in chosen.items()})
    result, counts = result.reset_index(), groups.count().reset_index()
    times = result[TIME].to_numpy("M8[s]")
    if grid.is_zoned and (np.diff(times).astype(np.int64) % step.seconds).any():
        raise InputError("bad_step", f"Clock changes in {grid.timezone} make {step} periods uneven. Use PT1H or P1D.")
    expected = _steps_in(times, readings, grid, anchor)

    findings = []
    if guessed := [(name, rule) for name, rule in chosen.items() if name not in rules]:
        findings.append(Finding(code="rules_chosen", detail=f"Resampled with {quoted(guessed, 40)}. See `rules`."))
    for name, rule in chosen.items():
        coverage = counts[name].to_numpy() / expected
        needed = least_coverage if least_coverage is not None else 1.0 if rule == "sum" else LEAST_COVERAGE
        result[name] = result[name].mask((coverage < needed) | (coverage == 0))
        if (partial := (coverage > 0) & (coverage < 1)).any():
            series = result[SERIES][partial][:MOST_SPANS].tolist() if SERIES in result else None
            spans = spans_of(grid, times[partial], times[partial], series)
            detail = (
                f"Column {name!r} lacks readings in {partial.sum()} periods, first {spans[0]}. The "
                f"{(partial & (coverage < needed)).sum()} with under {needed:.0%} are left missing (`min_coverage`)."
            )
            findings.append(Finding(code="partial", detail=detail, column=name, count=partial.sum(), spans=spans))
    return Readings(grid, result), findings


def periods_of(times: Times, fine: Grid, coarse: Grid, anchor: np.datetime64 | None = None) -> Times:
    """The step of `coarse` that each time falls in. Without an `anchor`, they start at round local times."""
    step, local = coarse.step, fine.local(times)
    if coarse.is_zoned and anchor is None:
        return np.asarray(times - (local - FIRST_MONDAY) % np.timedelta64(step.seconds, "s"))
    on_axis = times if coarse.is_zoned else local
    start = _round_start(step) if anchor is None else anchor
    steps = Grid(step).steps_between(start, on_axis)
    return np.asarray(coarse.times(start, int(np.ptp(steps)) + 1, int(steps.min()))[steps - steps.min()])


def divides(fine: Step, coarse: Step) -> bool:
    if fine.months:
        return bool(coarse.months) and coarse.months % fine.months == 0
    return (coarse.seconds or DAY_S) % fine.seconds == 0


def _round_start(step: Step) -> np.datetime64:
    return np.datetime64("1970", "s") if step.months else FIRST_MONDAY


def _anchor(readings: Readings, step: Step) -> np.datetime64 | None:
    """The first time, if round periods would cut through the steps: weeks from Sunday, or seasons from December."""
    grid, first = readings.grid, readings.times[:1]
    return first[0] if grid.step.is_dated and grid.is_off(_round_start(step), first).any() else None


def _check(readings: Readings, step: Step, rules: Mapping[str, Rule]) -> None:
    if not divides(readings.grid.step, step):
        raise InputError("bad_step", f"`step` is {step}, which is not a whole number of {readings.grid.step} steps.")
    check_named("rules", rules, readings.columns)
    if wrong := [name for name in readings.text_columns if rules.get(name, "first") not in ("first", "last")]:
        raise InputError("bad_rule", f"Column {wrong[0]!r} holds text, so its rule can only be first or last.")


def _usual_rule(name: str, unit: str, joined_step: str | None, readings: Readings, step: Step) -> Rule:
    if name in readings.text_columns:
        return "first"
    named = (rule for rule, pattern in RULES_BY_NAME.items() if re.search(pattern, words_of(name)))
    rule: Rule = "sum" if re.fullmatch(SUMMED_UNITS, unit) else next(named, "mean")
    if rule == "sum" and re.search(RATE, f"{name} {unit}".replace("_", " ")):
        return "mean"
    if rule != "sum" or not (own := joined_step or ("P1D" if _repeats_daily(name, readings) else None)):
        return rule
    if step.mean_seconds <= Step.parse(own).mean_seconds:
        return "mean"  # A total that stands on each of its step's rows.
    raise InputError(
        "rule_needed",
        f"Column {name!r} repeats one value all through each {own}, so a sum would multiply it. Resample to {own} "
        "first, or name it in `rules`.",
    )


def _mean_direction(degrees: "pd.Series[float]") -> float:
    """That of 350 and 10 is north, not south."""
    return float(np.angle(np.nansum(np.exp(1j * np.radians(degrees.to_numpy()))), deg=True).round(6) % 360)


def _repeats_daily(name: str, readings: Readings) -> bool:
    days = readings.grid.local(readings.times).astype("M8[D]")
    by_day = readings.frame[name].groupby([days, readings.series_codes()[0]]).agg(["min", "max", "count"])
    by_day = by_day[(by_day["max"] != 0) & (by_day["count"] > 1)]
    return by_day["max"].nunique() > 1 and bool((by_day["min"] == by_day["max"]).all())


def _steps_in(periods: Times, readings: Readings, coarse: Grid, anchor: np.datetime64 | None) -> Ints:
    """How many readings each period would hold if none were missing: 23, 24 or 25 hours in a day."""
    fine, times = readings.grid, readings.times
    margin = int(1.2 * coarse.step.mean_seconds / fine.step.mean_seconds) + 2
    axis = fine.times(times[0], int(fine.steps_between(times[0], times[-1])) + 1 + 2 * margin, -margin)
    every_period, counts = np.unique(periods_of(axis, fine, coarse, anchor), return_counts=True)
    return counts[np.searchsorted(every_period, periods)]
