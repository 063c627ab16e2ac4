"""The choice of which paddocks to open in each period, as a mixed-integer programme for HiGHS."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kitecast.errors import TooLargeError
from kitecast.types import Floats, Ints, Mask

TIME_LIMIT_S = 5
RELATIVE_GAP = 0.005
# Each pair is a share of capacity, and a bonus for each head that is carried within that share. A head on pasture is
# worth 1, so the bonuses only break ties, toward spreading the herd thinly.
LOW_STOCKING_BONUSES = ((1.0, 0.1), (0.5, 0.05))
INFEASIBLE = 2
"""The status with which `scipy.optimize.milp` reports that there is no solution."""

Constraint = tuple[dict[int, float], float]
"""A linear constraint: the coefficient of each variable, and the upper bound of their weighted sum."""


@dataclass(frozen=True)
class Rotation:
    edges: Ints
    """The day on which each period starts, and the day after the last."""
    capacity: Floats
    """The carrying capacity, as [period, paddock]."""
    most_head: Ints
    """The most head that the stocking limit allows, as [period, paddock]."""
    herd: int
    least_grazing: Ints
    """The head that must be on pasture in each period."""
    days_allowed: Ints
    """The most days on which each paddock may be grazed."""
    rested_since: Floats
    """The day after each paddock was last grazed, or -inf."""
    rest_days: int

    def solve(self, *, any_plan: bool = False) -> tuple[Mask, bool] | None:
        """Return which paddocks are open, as [period, paddock], and whether that is proved to be best.

        Return None if no rotation keeps the limits.
        """
        from scipy import optimize, sparse  # scipy is slow to import, and most servers never plan grazing.

        days, choices = np.diff(self.edges), self.capacity.size
        worth = np.concatenate([np.zeros(choices), days, *(value * days for _, value in LOW_STOCKING_BONUSES)])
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
        """The index of the variable that opens each [period, paddock].

        The variables for the head carried in each period follow these, tier by tier.
        """
        return np.arange(self.capacity.size).reshape(self.capacity.shape)

    def _carrying(self) -> Iterator[Constraint]:
        tiers = np.minimum([self.most_head, *(share * self.capacity for share, _ in LOW_STOCKING_BONUSES)], self.herd)
        for period, opens in enumerate(self._open):
            # An open paddock gets at least one head, or a grazing would have a rest in it that nothing checks.
            yield dict.fromkeys(opens, 1), self.herd
            for tier, heads in enumerate(tiers):
                carried = self.capacity.size + tier * len(self.capacity) + period
                yield dict(zip(opens, -heads[period], strict=True)) | {carried: 1}, 0

    def _closure(self) -> Iterator[Constraint]:
        for opens, allowed in zip(self._open.T, self.days_allowed, strict=True):
            yield dict(zip(opens, np.diff(self.edges), strict=True)), allowed

    def _rest(self) -> Iterator[Constraint]:
        starts = self.edges[:-1]
        for opens, since in zip(self._open.T, self.rested_since, strict=True):
            for period in np.flatnonzero((starts > since) & (starts - since < self.rest_days)):
                # Stock that is there on the eve of the plan may stay on, but not leave and come back.
                yield {opens[period]: 1} | ({opens[period - 1]: -1} if since == starts[0] else {}), 0
            for left, closed_on in enumerate(starts[1:]):
                for back in np.flatnonzero((starts > closed_on) & (starts - closed_on < self.rest_days)):
                    yield {opens[left]: 1, opens[left + 1]: -1, opens[back]: 1}, 1
