"""One architecture's part of a search: its optimiser, and the trials that it has been told of."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from kitecast.jobs.plan import Setup
from kitecast.jobs.tasks import Outcome, Task
from kitecast.models.registry import ARCHITECTURES, BOLDER, TRAINING
from kitecast.search.optimiser import CENTRE
from kitecast.search.ranges import Params
from kitecast.search.registry import OPTIMISERS
from kitecast.search.space import Space
from kitecast.search.twins import Twins

FIRST_SPREAD = 0.6
FIRST_MOVES = (0.33, -0.2)
"""Along `BOLDER`, for the two trials that follow the defaults."""
SURVIVING_SHARE, FEWEST_TO_PRUNE_BY = 1 / 3, 3
LEAST_GAIN, PATIENCE, HOPELESS = 0.003, 3, 1.12
SLOWER, CLEARLY_BETTER = 1.2, 1.015


@dataclass(frozen=True)
class Trial:
    task: Task
    outcome: Outcome
    share: float
    """Of the training windows."""
    fitness: float
    """Its validation error with the size penalty. Infinite unless it was trained to the end."""

    def rank(self) -> tuple[bool, float, float]:
        """Lowest is best. A score on part of the training span cannot be compared with one on all of it."""
        return self.fitness == math.inf, -self.share, self.fitness


class Swarm:
    def __init__(self, setup: Setup, architecture: str, seed: int) -> None:
        self.architecture, self.search = architecture, setup.method.search
        self.is_network = ARCHITECTURES[architecture].is_network
        self.trials: list[Trial] = []
        self.bests: list[float] = []
        """The best fitness after each generation on all the data, since the stage began."""
        self._whole, self._size, self._seed = Space(setup.ranges[architecture]), setup.populations[architecture], seed
        self._second_stage = False
        self.twins: dict[float, Twins] = defaultdict(lambda: Twins(self._whole.ranges, exact=not self.search.prune))
        """By the share of the data that the trials had."""
        self._fitness: dict[int, float] = {}
        habits = {name: value for name, value in self._whole.defaults.items() if name in TRAINING}
        self._start(self._whole.fixing(habits) if self.search.two_stage else self._whole)

    def ask(self, progress: float) -> list[Params]:
        if self.search.two_stage and progress >= 0.5 and not self._second_stage and self.trials:
            self._second_stage, self.bests = True, []
            best = min(self.trials, key=Trial.rank).task.params
            self._start(self._whole.fixing({name: value for name, value in best.items() if name not in TRAINING}))
        if self.search.two_stage:
            progress = 2 * progress - self._second_stage
        return [self._space.decode(point) for point in self._optimiser.ask(progress)]

    def tell(self, trials: list[Trial]) -> None:
        self.trials += trials
        for trial in trials:
            twin = trial.outcome.details.get("repeats")
            self._fitness[trial.task.number] = trial.fitness if twin is None else self._fitness[twin]
        self._optimiser.tell(np.array([self._fitness[trial.task.number] for trial in trials]))
        if trials[0].share == 1:
            self.bests.append(min(self.trials, key=Trial.rank).fitness)

    def bars(self, share: float) -> tuple[float, ...]:
        """Successive halving: at each milestone, the error that the best third of the trials so far had there.

        Pruned trials count as far as they got. Otherwise one lucky reading would become a bar that none can pass.
        """
        curves = [trial.outcome.details.get("milestones", []) for trial in self.trials if trial.share == share]
        rungs = [[error for error in errors if error is not None] for errors in zip_longest(*curves)]
        crowded = [errors for errors in rungs if self.search.prune and len(errors) >= FEWEST_TO_PRUNE_BY]
        return tuple(float(np.quantile(errors, SURVIVING_SHARE, method="higher")) for errors in crowded)

    def is_worth_more(self, rivals: list["Swarm"]) -> bool:
        """Not if it has stopped gaining, trails too far to earn any weight, or is a slower network and no better."""
        if not self.bests or (self.search.two_stage and not self._second_stage):
            return True
        best, rivals = self.bests[-1], [rival for rival in rivals if rival.bests]
        stalled = len(self.bests) > PATIENCE and best >= (1 - LEAST_GAIN) * self.bests[-1 - PATIENCE]
        hopeless = best > HOPELESS * min(rival.bests[-1] for rival in rivals)
        outpaced = self.is_network and any(
            rival.is_network and SLOWER * rival.pace_s < self.pace_s and rival.bests[-1] < CLEARLY_BETTER * best
            for rival in rivals
        )
        return bool(self._whole.free) and not (stalled or hopeless or outpaced)

    @property
    def pace_s(self) -> float:
        """What a fit with its defaults takes."""
        return self.trials[0].outcome.details.get("fit_s", math.inf)

    def _start(self, space: Space) -> None:
        self._space = space
        spread = 1 if self.search.only_listed else FIRST_SPREAD
        self._optimiser = OPTIMISERS[self.search.algorithm](len(space.free), self._size, self._seed, spread)
        if (bolder := np.array([BOLDER.get(name, 0) for name in space.free])).any() and not self.search.only_listed:
            self._optimiser.suggest([CENTRE + move * bolder for move in FIRST_MOVES])
