"""Which paddocks to open when, as a mixed-integer programme for HiGHS."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kitecast.errors import TooLargeError
from kitecast.types import Floats, Ints, Mask

TIME_LIMIT_S = 5
RELATIVE_GAP = 0.005
# (share of capacity, worth of a head carried within it), beside a worth of 1 for a head on pasture at all.
# They break ties toward spreading the herd thinly.
COMFORT = ((1.0, 0.1), (0.5, 0.05))
INFEASIBLE = 2
"""The status that `scipy.optimize.milp` gives."""

Row = tuple[dict[int, float], float]
"""Coefficients by variable, and the most that their sum may be."""


@dataclass(frozen=True)
class Rotation:
    edges: Ints
    """The day on which each period starts, and the day after the last."""
    capacity: Floats
    """[period, paddock]"""
    most_head: Ints
    """[period, paddock]"""
    herd: int
    least_grazing: Ints
    """[period]: the head that must be on pasture."""
    days_allowed: Ints
    """[paddock]"""
    rested_since: Floats
    """[paddock]: the day after it was last grazed, or -inf."""
    rest_days: int

    def solve(self, *, any_plan: bool = False) -> tuple[Mask, bool] | None:
        """What is open, [period, paddock], and whether that is proved best. None if nothing keeps the limits."""
        from scipy import optimize, sparse  # Slow to import, and most servers never plan grazing.

        days, choices = np.diff(self.edges), self.capacity.size
        worth = np.concatenate([np.zeros(choices), days, *(value * days for _, value in COMFORT)])
        upper, lower = np.full(len(worth), float(self.herd)), np.zeros(len(worth))
        upper[:choices] = (self.most_head > 0).ravel()
        lower[choices : choices + len(days)] = self.least_grazing
        rows = [*self._carrying(), *self._closure(), *self._rest()]
        row, variable, coefficient = zip(
            *((at, *term) for at, (terms, _) in enumerate(rows) for term in terms.items()), strict=True
        )
        matrix = sparse.csr_array((coefficient, (row, variable)), shape=(len(rows), len(worth)))
        result = optimize.milp(
            0 * worth if any_plan else -worth,
            integrality=np.arange(len(worth)) < choices,
            bounds=optimize.Bounds(lower, upper),
            constraints=optimize.LinearConstraint(matrix, ub=[most for _, most in rows]),
            options={"time_limit": TIME_LIMIT_S, "mip_rel_gap": RELATIVE_GAP},
        )
        if result.status == INFEASIBLE:
            return None
        if result.x is None:
            raise TooLargeError(
                "plan_too_hard",
                f"In {TIME_LIMIT_S} s no plan was found, nor proof that there is none. The herd is close to the most "
                "that the land carries: raise can_house, or merge paddocks.",
            )
        return result.x[:choices].reshape(self.capacity.shape) > 0.5, bool(result.success)

    @property
    def _open(self) -> Ints:
        """The variable of each [period, paddock]. After them come the head carried in each period, tier by tier."""
        return np.arange(self.capacity.size).reshape(self.capacity.shape)

    def _carrying(self) -> Iterator[Row]:
        tiers = np.minimum([self.most_head, *(share * self.capacity for share, _ in COMFORT)], self.herd)
        for period, opens in enumerate(self._open):
            # An open paddock gets at least one head, or a grazing would have a rest in it that nothing checks.
            yield dict.fromkeys(opens, 1), self.herd
            for tier, heads in enumerate(tiers):
                carried = self.capacity.size + tier * len(self.capacity) + period
                yield dict(zip(opens, -heads[period], strict=True)) | {carried: 1}, 0

    def _closure(self) -> Iterator[Row]:
        for opens, allowed in zip(self._open.T, self.days_allowed, strict=True):
            yield dict(zip(opens, np.diff(self.edges), strict=True)), allowed

    def _rest(self) -> Iterator[Row]:
        starts = self.edges[:-1]
        for opens, since in zip(self._open.T, self.rested_since, strict=True):
            for period in np.flatnonzero((starts > since) & (starts - since < self.rest_days)):
                # Stock that is there on the eve of the plan may stay on, but not leave and come back.
                yield {opens[period]: 1} | ({opens[period - 1]: -1} if since == starts[0] else {}), 0
            for left, closed_on in enumerate(starts[1:]):
                for back in np.flatnonzero((starts > closed_on) & (starts - closed_on < self.rest_days)):
                    yield {opens[left]: 1, opens[left + 1]: -1, opens[back]: 1}, 1
