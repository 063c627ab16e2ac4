"""Readings that come from a faulty meter rather than from what it measures."""

import numpy as np

from kitecast.types import Floats, Ints, Mask, Record

SHORTEST_STUCK_RUN = 6
FEWEST_READINGS = 50
FEWEST_REGULAR_PEAKS, FREQUENT_SHARE = 6, 0.004
LOW_SHARE, NEARLY_DRY = 0.05, 0.25
LEAST_REVERSE_SHARE = 0.25
"""A flow goes both ways if its largest negative value is at least this share of its largest positive one."""
FINE_JUMP = 30
"""A finely measured series jumps by this many times its smallest change."""
OFTEN_HELD = 0.01


class FaultLimits(Record):
    """What is abnormal for one series. `None` turns a check off."""

    stuck_run: int | None = None
    """This many equal readings in a row are a stuck meter."""
    resting_value: float | None = None
    """A value that the series really keeps for long, as a solar plant keeps 0 at night."""
    dry: float | None = None
    """Readings from zero up to this are never stuck: a river may stay dry for longer than it ever did in training."""
    spike: float | None = None
    """A reading this far beyond both of its neighbours is a spike."""

    @classmethod
    def learn(cls, values: Floats, *, spiky: bool = False) -> "FaultLimits":
        """Learn the limits of one series. A `spiky` one, such as rain or river flow, really jumps and falls back."""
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
        """Mark the readings that belong to a stuck run. Time is the last axis."""
        return self._mark_stuck(values, np.zeros(values.shape, bool))

    def spikes(self, values: Floats) -> Mask:
        """Mark lone readings far from both neighbours. The last reading is only compared with the one before it."""
        return self._mark_spikes(values, np.zeros(values.shape, bool))

    def faults(self, values: Floats) -> Mask:
        """Mark stuck runs and spikes. Clean data only costs one quick test for each."""
        return self._mark_stuck(values, self._mark_spikes(values, np.zeros(values.shape, bool)))

    def _mark_stuck(self, values: Floats, found: Mask) -> Mask:
        if self.stuck_run is None:
            return found
        later, long_run = values[..., 1:], b"\1" * (self.stuck_run - 1)
        repeats = later == values[..., :-1]
        # Searching the bytes is far faster than counting runs. A match that spans two windows only costs time.
        if long_run not in repeats.tobytes():
            return found
        if self.resting_value is not None:
            repeats &= later != values.dtype.type(self.resting_value)
        if self.dry is not None:
            repeats &= (later < 0) | (later > values.dtype.type(self.dry))
        if long_run in repeats.tobytes():
            suspects = repeats.sum(axis=-1) >= self.stuck_run - 1
            run = np.cumsum(np.insert(~repeats[suspects], 0, True, axis=-1)).reshape(-1, values.shape[-1])
            found[suspects] |= np.bincount(run.ravel())[run] >= self.stuck_run
        return found

    def _mark_spikes(self, values: Floats, found: Mask) -> Mask:
        if self.spike is None or values.shape[-1] < 3 or not values.size:
            return found
        jumps = values[..., 1:] - values[..., :-1]
        # `argmax` is several times as fast as `max`. It stops at a null, and then every jump is looked at.
        if not (jumps.item(jumps.argmax()) <= self.spike and -jumps.item(jumps.argmin()) <= self.spike):
            up, down = jumps > self.spike, jumps < -self.spike
            found[..., 1:-1] = (up[..., :-1] & down[..., 1:]) | (down[..., :-1] & up[..., 1:])
            found[..., -1] = (up[..., -1] | down[..., -1]) & ~found[..., -2]
        return found


def _is_scheduled(seen: Floats, lengths: Ints) -> bool:
    """Return whether an operator sets this flow, as on an interconnector, which may idle or run flat out for weeks.

    Such a flow goes both ways, and often keeps one value although it is measured finely enough to show any drift.
    """
    if not 0 < LEAST_REVERSE_SHARE * seen.max() < -seen.min():
        return False
    jumps = np.abs(np.diff(seen))
    jumps = jumps[jumps > 0]
    is_fine = np.quantile(jumps, 0.97) > FINE_JUMP * jumps.min()
    return bool(is_fine and np.median(lengths) == 1 and (lengths >= SHORTEST_STUCK_RUN).mean() > OFTEN_HELD)


def _is_register(seen: Floats, lengths: Ints) -> bool:
    """Return whether the series only grows and stands still between changes, as installed capacity does."""
    return bool(np.median(lengths) >= SHORTEST_STUCK_RUN and (np.diff(seen) >= 0).all())


def _spike_limit(values: Floats, limit: float) -> float:
    """Raise the limit above lone peaks that come often or at fixed intervals. Those are real, as when a pump starts."""
    peaks = np.flatnonzero(FaultLimits(spike=limit).spikes(values))
    if len(peaks) < FEWEST_REGULAR_PEAKS:
        return limit
    commonest_interval = np.unique(np.diff(peaks), return_counts=True)[1].max()
    is_regular = commonest_interval >= len(peaks) / 2 or len(peaks) > max(
        FREQUENT_SHARE * len(values), 4 * FEWEST_REGULAR_PEAKS
    )
    return 1.5 * float(np.quantile(np.abs(values[peaks] - values[peaks - 1]), 0.9)) if is_regular else limit


def _dry_level(seen: Floats) -> float | None:
    """Return the level below which a river counts as dry, or None for a series that never dwindles towards zero."""
    flowing = seen[seen > 0]
    if len(flowing) < (seen < 0).sum() or not flowing.size:
        return None
    low = float(np.quantile(flowing, LOW_SHARE, method="lower"))
    return low if low < NEARLY_DRY * flowing.mean() else None
