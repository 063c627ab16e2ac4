"""How one fit is to be run, and how it went."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from kitecast.jobs.spec import TrainingSpec
from kitecast.training.examples import Examples

MILESTONES = (0.12, 0.3, 0.6)
"""The shares of its training at which a trial is compared with earlier ones."""


@dataclass(frozen=True)
class Watch:
    """Later windows that a fit may look at, to stop early or to be pruned."""

    examples: Examples
    error: Callable[[Tensor], float]
    """Of a member's output on them."""
    bars: tuple[float, ...] = ()
    """The error to beat at each milestone."""


@dataclass(frozen=True)
class Drill:
    training: TrainingSpec = field(default_factory=TrainingSpec)
    seed: int = 0
    device: str = "cpu"
    watch: Watch | None = None
    share: float = 1.0
    """An epoch is this share of its usual length."""
    epochs: int | None = None
    """Overrides the hyperparameter: a refit has nothing to stop early on, so it repeats its trial's length."""
    seconds: float = math.inf
    """The fit hurries through its schedule rather than take longer."""
    tick: Callable[[], object] = lambda: None
    """Called often. It raises to interrupt the fit."""


@dataclass
class Progress:
    curve: list[float] = field(default_factory=list)
    """The error on the watched windows, each time that it was measured."""
    milestones: list[float] = field(default_factory=list)
    """The best of those errors by each of `MILESTONES`."""
    epochs: int | None = None
    """How many epochs the kept weights had."""
    pruned: bool = False
    done: float = 1.0
    """The share of its steps that the clock left it."""
