"""Recognising a trial that is as good as tried already."""

import numpy as np

from kitecast.search.ranges import Params, Ranges

RESOLUTION = 0.05
"""Of each range. A swarm that has converged asks for little else, and closer than this only a seed's luck shows."""


class DuplicateTrials:
    def __init__(self, ranges: Ranges, *, exact: bool) -> None:
        self._ranges, self._resolution = ranges, 1e-12 if exact else RESOLUTION
        self._numbers: list[int] = []
        self._places = np.empty((len(ranges), 0))

    def earlier(self, params: Params, number: int) -> int | None:
        """The number of the first trial that is near in every hyperparameter. If none is, this one is remembered."""
        place = np.array([allowed.place(params[name]) for name, allowed in self._ranges.items()])[:, None]
        if (near := (np.abs(self._places - place) < self._resolution).all(axis=0)).any():
            return self._numbers[int(near.argmax())]
        self._numbers.append(number)
        self._places = np.hstack([self._places, place])
        return None
