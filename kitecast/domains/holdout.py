"""A job's holdout forecasts, in the form that each kind's section of the report is computed from."""

from dataclasses import dataclass

from kitecast.series.panel import Panel
from kitecast.types import Floats, Ints


@dataclass(frozen=True)
class Holdout:
    panel: Panel
    """The rows that the job used, with the target as their first column."""
    start: int
    """The first row of the holdout."""
    future_covariates: tuple[str, ...]
    degraded_below: float | None
    """The job's field of that name."""
    series: Ints
    """[forecast]: the position of each forecast's series in the panel."""
    origins: Ints
    """[forecast]: the first row after each forecast's history."""
    leads: Ints
    """[step]: how far each step is from the last row of the history, counted from 1."""
    last_reading: Floats
    """[forecast]: the latest reading that was known at the origin."""
    actual: Floats
    """[forecast, step], as are `forecast` and `naive`."""
    forecast: Floats
    naive: Floats
