"""What the script tells a task of each stage. Orders are stored with their job, so a new field needs a default."""

from typing import ClassVar, Literal

from pydantic import Field

from kitecast.jobs.lineup import Lineup, Pick
from kitecast.types import Json, Record

Stage = Literal["trial", "select", "refit", "assess", "finish"]
Fits = dict[int, int]
"""By position in a lineup, the number of the task that refitted that member."""


class FitOrders(Record):
    needed: bool
    """Whether to run it even when its deadline has passed."""
    seconds: float | None
    """Its share of the budget, if the job has one."""
    reserve_s: float = 0
    """How much sooner its deadline comes if examples prove slow to make, since later fits must make theirs too."""


class TrialOrders(FitOrders):
    stage: ClassVar[Stage] = "trial"
    share: float
    """Of the training windows, the latest."""
    bars: tuple[float, ...]
    """The error to beat at each milestone."""
    repeats: int | None
    """The earlier trial that stands for it."""


class SelectOrders(Record):
    stage: ClassVar[Stage] = "select"
    picks: tuple[Pick, ...]
    allowance_s: float | None
    """For refitting all members once."""


class RefitOrders(FitOrders):
    stage: ClassVar[Stage] = "refit"
    pick: Pick
    cutoff: int


class AssessOrders(Record):
    stage: ClassVar[Stage] = "assess"
    lineup: Lineup
    selection: int
    """The task whose artifact has the lineup's validation forecasts."""
    fits: tuple[Fits, ...]
    """For each span of the holdout."""


class Entry(Record):
    """What came of one candidate."""

    lineup: Lineup
    assessment: int
    fits: Fits
    """On all the rows. Empty unless the job makes a model."""
    hurried: dict[str, float] = Field({})
    """By member, the least share of its training that the clock left it."""
    search: Json


class FinishOrders(Record):
    stage: ClassVar[Stage] = "finish"
    entries: tuple[Entry, ...]


Orders = TrialOrders | SelectOrders | RefitOrders | AssessOrders | FinishOrders
