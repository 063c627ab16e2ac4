"""The rules for comparing a new version with the one in production, and the result of that comparison."""

from typing import NamedTuple

from kitecast.types import Record

USUAL_MARGIN = 0.02
MOST_PINBALL = 1.2
"""The largest pinball loss that a challenger may have, as a multiple of the champion's.

Intervals are calibrated again after the holdout, so a small loss there says little.
"""
FEWEST_ORIGINS, FEWEST_STEPS = 7, 24
KEPT_NEWEST, KEPT_WEEKS = 7, 12
"""A version keeps its newest revisions, and one for each of the latest weeks, which a comparison replays."""


class Comparison(Record):
    """The scores of a new version and of the incumbent, which is the version in production, on the same points."""

    mae: float
    incumbent_mae: float
    pinball: float | None = None
    """The pinball loss over the incumbent's quantiles. Comparisons that release 0.1.0 stored have none."""
    incumbent_pinball: float | None = None
    margin: float
    start: str
    end: str
    origins: int
    points: int
    replayed_points: int
    """How many of the points the incumbent's revisions forecast. The rest are from its stored holdout."""


class Verdict(NamedTuple):
    wins: bool
    reason: str
    comparison: Comparison | None = None
