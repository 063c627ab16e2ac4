"""What a contest between two versions takes, and what comes of it."""

from typing import NamedTuple

from kitecast.types import Record

USUAL_MARGIN = 0.02
MOST_PINBALL = 1.2
"""Of the incumbent's. Intervals are calibrated again after the holdout, so a small loss there says little."""
FEWEST_ORIGINS, FEWEST_STEPS = 7, 24


class Comparison(Record):
    mae: float
    incumbent_mae: float
    pinball: float
    """Over the incumbent's quantiles."""
    incumbent_pinball: float
    margin: float
    start: str
    end: str
    origins: int
    points: int
    replayed_points: int
    """Those that the incumbent's file forecast. The rest are from its stored holdout."""


class Verdict(NamedTuple):
    wins: bool
    reason: str
    comparison: Comparison | None = None
