"""The ask-and-tell interface of all optimisers, which propose generations of points in the unit cube."""

from abc import ABC, abstractmethod

import numpy as np

from kitecast.types import Floats

CENTRE = 0.5
NUDGE = 0.05


class Optimiser(ABC):
    """The base class of the optimisers.

    An optimiser depends only on its seed, the progress given to each `ask` and the scores given to `tell`, so repeating
    those calls resumes a search.

    The cube's centre stands for the default hyperparameters. It is the first point of the first generation, whose other
    points lie within `spread` of the way to the cube's faces.
    """

    greedy = False
    """Whether an individual returns to its previous position when a move makes its score worse."""

    def __init__(self, dimensions: int, population: int, seed: int, spread: float = 1.0) -> None:
        self.dimensions = dimensions
        self.population = population
        self.shape = (population, dimensions)
        self.rng = np.random.default_rng(seed)
        self.generation = 0
        self.positions: Floats = CENTRE + spread * self.rng.uniform(-CENTRE, CENTRE, self.shape)
        self.positions[0] = CENTRE
        self.scores: Floats = np.full(population, np.inf)
        self.best: Floats = self.positions[0].copy()
        self.best_score = np.inf
        self.asked: Floats = self.positions

    @abstractmethod
    def move(self, progress: float) -> Floats:
        """Return the next position of each individual. `ask` clips the result to the cube."""

    def suggest(self, points: list[Floats]) -> None:
        """Set the starting points that follow the centre, as many as fit. Call this before the first `ask`."""
        for position, point in zip(self.positions[1:], points, strict=False):
            position[:] = point

    def ask(self, progress: float) -> Floats:
        """Return the next generation as [population, dimensions].

        `progress` is the share of the search that is over.
        """
        if self.generation and self.dimensions:
            # As long as every trial has diverged, there is no best point to move toward.
            lost = np.isinf(self.best_score)
            self.asked = self.rng.random(self.shape) if lost else self._nudged(self.move(min(max(progress, 0), 1)))
        return self.asked.copy()

    def tell(self, scores: Floats) -> None:
        """Record the scores of the latest generation. Lower is better, and a diverged trial's score is infinite."""
        scores = np.where(np.isfinite(scores), scores, np.inf).reshape(self.population)
        moved = (scores <= self.scores) | (not self.greedy)
        self.positions = np.where(moved[:, None], self.asked, self.positions)
        self.scores = np.where(moved, scores, self.scores)
        if scores.min() < self.best_score:
            self.best, self.best_score = self.asked[scores.argmin()], float(scores.min())
        self.generation += 1

    def _nudged(self, points: Floats) -> Floats:
        """Clip points to the cube and perturb any that equal the best, which would waste a trial on a known score."""
        points = points.clip(0, 1)
        idle = (points == self.best).all(axis=1)
        if idle.any():
            points[idle] += self.rng.normal(0, NUDGE, points[idle].shape)
        return points.clip(0, 1)
