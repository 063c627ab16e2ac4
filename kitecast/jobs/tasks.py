"""The units of a job's work, as the service stores them and as a worker runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from typing_extensions import TypedDict

from kitecast.jobs.lineup import Pick
from kitecast.jobs.orders import Orders, Stage
from kitecast.search.ranges import Params
from kitecast.types import Json, Record


class Task(Record):
    number: int
    """Its position among all of the job's tasks, from 0."""
    stage: Stage
    """That of its orders. A job's last round is one `finish` task."""
    candidate: int = 0
    """Which of a comparison's candidates it belongs to."""
    generation: int | None = None
    architecture: str | None = None
    params: Params = Field({})
    needs: tuple[int, ...] = ()
    """The earlier tasks whose artifacts it reads."""
    orders: Orders
    """What else its stage must know."""
    deadline_s: float | None = None
    """When it must be done, on the job's clock."""


class Details(TypedDict, total=False):
    """What a task reports beside its status. The API shows a trial's as they are."""

    # Of a trial:
    repeats: int
    """The earlier trial that stands for it."""
    curve: list[float]
    milestones: list[float]
    epochs: int | None
    hurried: bool
    size: int
    """How many numbers its member learned."""
    serving_ms: float
    fit_s: float
    """What one fit takes, unhurried and on all the windows."""
    preparing_s: float
    """What making one fold's examples took, if they were not made already."""
    # Of a selection, its `Lineup`:
    picks: tuple[Pick, ...]
    is_fixed: bool
    # Of a refit:
    done: float
    """The share of its training that the clock left it."""


class Outcome(Record):
    status: Literal["complete", "pruned", "diverged", "repeated", "skipped", "failed"]
    score: float | None = None
    """A trial's validation error."""
    seconds: float = 0
    device: str | None = None
    error: str | None = None
    details: Details = Details()


@dataclass(frozen=True)
class Round:
    """Tasks that may run in any order and at once, with what came of them."""

    tasks: list[Task]
    outcomes: list[Outcome]
    ended_s: float
    """The job's clock when the last of them ended."""


@dataclass(frozen=True)
class Product:
    """What a job leaves."""

    result: Json
    """`metrics` (the headline scores), `report`, `search` and `warnings`; for a comparison, `table`."""
    onnx: bytes | None = None
    """The model file. Backtests and comparisons make none."""
    holdout: bytes | None = None
    """Out-of-sample forecasts as Parquet: series, origin, timestamp, lead, actual, naive, forecast, q0.1, ..."""


@dataclass(frozen=True)
class Done:
    outcome: Outcome
    artifact: bytes | None = None
    """To keep until the job ends, for the tasks that name this one in `needs`."""
    product: Product | None = None
    """From the `finish` task."""


Clock = Callable[[], float]
"""Seconds that the job has run, queueing and downtime apart. Tasks call it often: raising from it stops them."""
