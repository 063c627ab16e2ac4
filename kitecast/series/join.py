"""Joining the columns of one table onto the rows of another."""

import numpy as np

from kitecast.errors import InputError
from kitecast.series.findings import MOST_SPANS, Finding, runs, spans_of
from kitecast.series.grid import Grid, Step
from kitecast.series.readings import SERIES, TIME, Readings
from kitecast.series.resample import divides, periods_of
from kitecast.text import quoted


def join(base: Readings, other: Readings) -> tuple[Readings, list[Finding]]:
    """Return the columns of `other` on the rows of `base` that it covers. A longer step is repeated on each row."""
    _check(base, other)
    keys = base.frame[base.keys]
    periods = periods_of(base.times, base.grid, other.grid, anchor=other.times[0])
    is_same_axis = base.grid.step.is_dated or not other.grid.step.is_dated
    if is_same_axis and base.grid.is_off(base.times[0], other.times[:1]).any():
        example = other.grid.format(other.times[:1])[0]
        raise InputError("off_grid", f"The steps to join, such as {example}, do not start where the dataset's do.")
    joined = keys.assign(**{TIME: periods}).merge(other.frame.assign(**{"": True}), "left", other.keys)
    is_covered = joined.pop("").notna().to_numpy()
    if not is_covered.any():
        theirs, ours = (" to ".join(side.grid.format(side.info.span)) for side in (other, base))
        raise InputError(
            "no_overlap", f"The rows to join ({theirs}) share no time and series with the dataset ({ours})."
        )
    joined[TIME] = base.times
    findings = []
    if not is_covered.all():
        times, of_row = np.unique(base.times, return_inverse=True)
        firsts, lasts = runs(np.unique(of_row[~is_covered]))
        spans = spans_of(base.grid, times[firsts[:MOST_SPANS]], times[lasts[:MOST_SPANS]])
        detail = f"Some rows have no match in what was joined, first {spans[0]}."
        findings.append(Finding(code="not_covered", detail=detail, count=(~is_covered).sum(), spans=spans))
    return Readings(base.grid, joined).take(is_covered), findings


def _check(base: Readings, other: Readings) -> None:
    fine, coarse = base.grid, other.grid
    if not divides(fine.step, coarse.step):
        raise InputError(
            "bad_step",
            f"Rows at {coarse.step} cannot be spread over rows at {fine.step}. Upload them as a dataset, resample it "
            f"to {fine.step}, and join that with `dataset`.",
        )
    if coarse.is_zoned != fine.is_zoned and not coarse.step.is_dated:
        raise InputError(
            "timezone_needed",
            f"The dataset's zone is {fine.timezone} and that of the rows to join is {coarse.timezone}. Wall-clock "
            "times cannot be matched with instants: upload both with a `timezone`, or neither.",
        )
    if coarse.step.is_dated and not _share_days(base, coarse.timezone):
        raise InputError(
            "timezone_needed",
            f"The rows to join cover the days of {coarse.timezone}, which begin at another time than the dataset's in "
            f"{fine.timezone}. Upload them with `timezone={fine.timezone}`, and resample them after that.",
        )
    if SERIES in other.frame and SERIES not in base.frame:
        raise InputError(
            "unknown_series",
            f"The rows to join have the series {quoted(other.info.series)}, but the dataset is a single series.",
        )


def _share_days(base: Readings, zone: str | None) -> bool:
    if not (zone and base.grid.timezone):
        return True
    theirs, ours = (Grid(Step(1), name).local(base.times) for name in (zone, base.grid.timezone))
    return np.array_equal(theirs, ours)
