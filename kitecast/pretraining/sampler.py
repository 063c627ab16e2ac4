"""Random parameters and random processes for many series at once."""

import numpy as np
from scipy import fft

from kitecast.types import Floats, Mask


class Sampler:
    """Draws float32 arrays that broadcast to [series, day, step of the day].

    A parameter has one value for each series, or one for each day of each series if `daily` is set.
    """

    def __init__(self, rng: np.random.Generator, count: int, days: int, steps_per_day: int) -> None:
        self.rng, self.count, self.days, self.steps_per_day = rng, count, days, steps_per_day
        self.shape = (count, days, steps_per_day)
        self.hour = (np.arange(steps_per_day, dtype=np.float32) + 0.5) * (24 / steps_per_day)
        self.day = np.arange(days, dtype=np.float32)[:, None]
        self._cycles_per_hour = fft.rfftfreq(days * steps_per_day, 24 / steps_per_day).astype(np.float32)

    def uniform(self, low: float | Floats = 0, high: float | Floats = 1, daily: bool = False) -> Floats:
        return low + (high - low) * self.rng.random(self._size(daily), np.float32)

    def log_uniform(self, low: float, high: float, daily: bool = False) -> Floats:
        return low * (high / low) ** self.uniform(daily=daily)

    def normal(self, deviation: float | Floats = 1, daily: bool = False) -> Floats:
        return deviation * self.rng.standard_normal(self._size(daily), np.float32)

    def chance(self, probability: float | Floats, daily: bool = False) -> Mask:
        return self.uniform(daily=daily) < probability

    def white(self) -> Floats:
        return self.rng.standard_normal(self.shape, np.float32)

    def events(self, probability: float | Floats) -> Mask:
        """Return a mask in which each step is set with the given probability."""
        return self.rng.random(self.shape, np.float32) < probability

    def noise(self, memory_hours: float | Floats, smooth_hours: float | Floats = 0) -> Floats:
        """Return noise of unit variance that forgets within `memory_hours` and is smooth within `smooth_hours`."""
        turns = (2 * np.pi * self._cycles_per_hour) ** 2
        power = 1 / ((1 + turns * memory_hours**2) * (1 + turns * smooth_hours**2))
        amplitude = np.sqrt(power / power.sum(-1, keepdims=True)) * (self.days * self.steps_per_day / 2)
        # Uniform coefficients are quicker to draw than normal ones, and their sum is as nearly normal.
        parts = (self.rng.random((self.count, 1, 2 * len(turns)), np.float32) - 0.5) * 12**0.5
        return np.asarray(fft.irfft(parts.view(np.complex64) * amplitude, self.days * self.steps_per_day)).reshape(
            self.shape
        )

    def daily_noise(self, memory_days: float | Floats) -> Floats:
        """Return autoregressive noise of unit variance with one value a day."""
        return self.persist(self.normal(daily=True), memory_days)

    def persist(self, shocks: Floats, memory_days: float | Floats) -> Floats:
        """Return noise of the same variance as `shocks`, in which each day resembles the day before."""
        kept = np.broadcast_to(np.exp(-1 / np.float32(memory_days)), self._size(False))[:, 0]
        result: Floats = (shocks * np.sqrt(1 - kept**2)[:, None]).astype(np.float32)
        result[:, 0] = shocks[:, 0]
        for day in range(1, self.days):
            result[:, day] += kept * result[:, day - 1]
        return result

    def lag(self, values: Floats, hours: float | Floats) -> Floats:
        """Return `values` after a first-order lag. The end wraps round into the first days, which are not used."""
        kept = np.exp(-24 / self.steps_per_day / np.float32(hours))
        delay = np.exp(-2j * np.pi * 24 / self.steps_per_day * self._cycles_per_hour)
        spectrum = fft.rfft(np.broadcast_to(values, self.shape).reshape(self.count, 1, -1))
        lagged = fft.irfft(spectrum * ((1 - kept) / (1 - kept * delay)), self.days * self.steps_per_day)
        return np.asarray(lagged).reshape(self.shape)

    def period(self, start_day: Floats, length_days: Floats, ramp_days: float | Floats = 1e-3) -> Floats:
        """Return a weight for each day that rises to one after `start_day`, and falls back after `length_days`."""
        since = self.day - start_day
        return np.asarray(np.clip(since / ramp_days, 0, 1) - np.clip((since - length_days) / ramp_days, 0, 1))

    def _size(self, daily: bool) -> tuple[int, int, int]:
        return self.count, self.days if daily else 1, 1


def sigmoid(values: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * values))


def soft_hinge(values: Floats, width: float | Floats) -> Floats:
    """Return max(values, 0) with its corner rounded over about `width`."""
    return np.asarray(0.5 * (values + np.sqrt(values * values + width * width)))


def standardise(values: Floats) -> Floats:
    centred = values - values.mean((1, 2), keepdims=True)
    return np.asarray(centred / (centred.std((1, 2), keepdims=True) + 1e-6))
