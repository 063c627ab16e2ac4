"""Readings that come from a faulty meter rather than from what it measures."""

import numpy as np

from kitecast.types import Floats, Ints, Mask, Record

SHORTEST_STUCK_RUN = 6
FEWEST_READINGS = 50
FEWEST_HABITS, HABITUAL_SHARE = 6, 0.004
LOW_SHARE, NEARLY_DRY = 0.05, 0.25
LEAST_REVERSE_SHARE = 0.25
"""Of a two-way flow's largest value."""
FINE_JUMP = 30
"""A finely measured series jumps by this many times its smallest change."""
OFTEN_HELD = 0.01


class FaultLimits(Record):
    """What is abnormal for one series. `None` turns a check off."""

    stuck_run: int | None = None
    """This many equal readings in a row are a stuck meter."""
    resting_value: float | None = None
    """A value that the series really holds for long: a solar plant's night."""
    dry: float | None = None
    """Readings from zero up to this are never stuck: a river may stay dry for longer than it ever did in training."""
    spike: float | None = None
    """A reading this far beyond both of its neighbours is a spike."""

    @classmethod
    def learn(cls, values: Floats, *, spiky: bool = False) -> "FaultLimits":
        """From one series. A `spiky` one, such as rain or river flow, really does jump and fall back."""
        seen = values[~np.isnan(values)]
        if len(seen) < FEWEST_READINGS:
            return cls()
        changes = np.flatnonzero(np.diff(seen))
        if len(changes) < FEWEST_READINGS // 2:
            return cls()
        lengths = np.diff(changes, prepend=-1)
        levels = seen[changes]
        held, counts = np.unique(levels[lengths >= 3], return_counts=True)
        rests = counts.size and counts.max() >= 5 and counts.max() > counts.sum() / 2
        resting_value = float(held[counts.argmax()]) if rests else None
        usual_run = np.quantile(lengths[levels != resting_value], 0.99, method="lower")
        usual_jump = np.quantile(np.abs(np.diff(seen))[changes], 0.97)
        may_stand_still = _is_scheduled(seen, lengths) or _is_register(seen, lengths)
        return cls(
            stuck_run=None if may_stand_still else max(SHORTEST_STUCK_RUN, 4 * int(usual_run)),
            resting_value=resting_value,
            dry=_dry_level(seen) if spiky else None,
            spike=None if spiky else _spike_limit(values, 5 * float(usual_jump)),
        )

    def stuck(self, values: Floats) -> Mask:
        """Along the last axis, the readings that belong to a stuck run."""
        found = np.zeros(values.shape, bool)
        repeats = values[..., 1:] == values[..., :-1]
        if self.resting_value is not None:
            repeats &= values[..., 1:] != values.dtype.type(self.resting_value)
        if self.dry is not None:
            repeats &= (values[..., 1:] < 0) | (values[..., 1:] > values.dtype.type(self.dry))
        if self.stuck_run is None:
            return found
        suspects = repeats.sum(axis=-1) >= self.stuck_run - 1
        if suspects.any():
            run = np.cumsum(np.insert(~repeats[suspects], 0, True, axis=-1)).reshape(-1, values.shape[-1])
            found[suspects] = np.bincount(run.ravel())[run] >= self.stuck_run
        return found

    def spikes(self, values: Floats) -> Mask:
        """Along the last axis, lone readings far from both neighbours. The last one is judged by the one before."""
        found = np.zeros(values.shape, bool)
        if self.spike is None or values.shape[-1] < 3:
            return found
        jumps = np.diff(values)
        up, down = jumps > self.spike, jumps < -self.spike
        found[..., 1:-1] = (up[..., :-1] & down[..., 1:]) | (down[..., :-1] & up[..., 1:])
        found[..., -1] = (up[..., -1] | down[..., -1]) & ~found[..., -2]
        return found

    def faults(self, values: Floats) -> Mask:
        return self.stuck(values) | self.spikes(values)


def _is_scheduled(seen: Floats, lengths: Ints) -> bool:
    """Whether it is a flow that an operator sets, such as an interconnector's, which idles or runs flat out for weeks.

    That goes both ways, and often holds a value although it is measured finely enough to show any drift.
    """
    if not 0 < LEAST_REVERSE_SHARE * seen.max() < -seen.min():
        return False
    jumps = np.abs(np.diff(seen))
    jumps = jumps[jumps > 0]
    is_fine = np.quantile(jumps, 0.97) > FINE_JUMP * jumps.min()
    return bool(is_fine and np.median(lengths) == 1 and (lengths >= SHORTEST_STUCK_RUN).mean() > OFTEN_HELD)


def _is_register(seen: Floats, lengths: Ints) -> bool:
    """It only grows, and stands still between entries, as installed capacity does."""
    return bool(np.median(lengths) >= SHORTEST_STUCK_RUN and (np.diff(seen) >= 0).all())


def _spike_limit(values: Floats, limit: float) -> float:
    """Lone peaks that come often, or by the clock, are a pump starting and not a meter failing. Keep them."""
    peaks = np.flatnonzero(FaultLimits(spike=limit).spikes(values))
    if len(peaks) < FEWEST_HABITS:
        return limit
    commonest_interval = np.unique(np.diff(peaks), return_counts=True)[1].max()
    is_habit = commonest_interval >= len(peaks) / 2 or len(peaks) > max(HABITUAL_SHARE * len(values), 4 * FEWEST_HABITS)
    return 1.5 * float(np.quantile(np.abs(values[peaks] - values[peaks - 1]), 0.9)) if is_habit else limit


def _dry_level(seen: Floats) -> float | None:
    """Only what dwindles towards zero can run dry. A town's load gets there in one jump, when its meter fails."""
    flowing = seen[seen > 0]
    if len(flowing) < (seen < 0).sum() or not flowing.size:
        return None
    low = float(np.quantile(flowing, LOW_SHARE, method="lower"))
    return low if low < NEARLY_DRY * flowing.mean() else None
