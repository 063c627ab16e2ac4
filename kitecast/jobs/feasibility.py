"""What would make a job fail or mislead later, found while it can still be refused."""

import numpy as np

from kitecast.errors import InputError
from kitecast.features.layout import Layout
from kitecast.jobs.split import Split
from kitecast.series.findings import quoted
from kitecast.series.panel import Panel
from kitecast.training.targets import learn_faults, screened, usable_origins

SECONDS_PER_FIT = 1.5
THINNEST_TAIL = 1e-7
"""Any nearer to 1, a level is 1 in float32, and its quantile is infinite."""


def require_early_values(training: Panel) -> None:
    """A series or a column that starts after the first training span could be neither scaled nor validated."""
    seen, (last,) = ~np.isnan(training.values), training.grid.format(training.times[-1:])
    if names := [training.series[index] for index in np.flatnonzero(~seen[..., 0].any(axis=1))]:
        raise InputError(
            "series_too_short",
            f"The series {quoted(names)} have no target up to {last}, where validation starts. Train them in a dataset "
            "of their own.",
        )
    if names := [training.columns[index] for index in np.flatnonzero(~seen.any(axis=(0, 1)))]:
        raise InputError(
            "column_too_short",
            f"The columns {quoted(names)} have no value up to {last}, where validation starts. Leave them out, or set "
            "`window` to the span that they cover.",
        )


def require_windows(layout: Layout, panel: Panel, split: Split) -> None:
    """Training, and every span that is scored, needs a reading to forecast that has others before it."""
    targets, first = panel.values[..., 0], split.folds[0].start
    for start, stop in ((0, first), *split.folds, *split.holdout):
        faults = learn_faults(layout, targets[:, : max(start, first)])
        if not usable_origins(layout, screened(layout, targets[:, :stop], faults), start)[1].size:
            since, until = panel.grid.format(panel.times[[start, stop - 1]])
            raise InputError(
                "no_usable_readings",
                f"From {since} to {until}, {layout.columns[0]!r} is stuck at one value, or no reading has another "
                f"within {layout.lookback} steps before it. `exclude` a stuck period, or resample sparse data.",
            )


def require_finite_quantiles(levels: tuple[float, ...]) -> None:
    if extreme := [level for level in levels if not THINNEST_TAIL <= level <= 1 - THINNEST_TAIL]:
        raise InputError("bad_quantile", f"`quantiles` has {extreme}. Keep them {THINNEST_TAIL:g} from 0 and from 1.")


def require_time(budget_s: float | None, fits: int) -> None:
    if budget_s is not None and budget_s < SECONDS_PER_FIT * fits:
        raise InputError(
            "budget_too_short",
            f"`time_budget_s` is {budget_s:g}, too little to refit {fits} times. Give at least "
            f"{SECONDS_PER_FIT * fits:g}, or ask for fewer `refits` or `candidates`.",
        )
