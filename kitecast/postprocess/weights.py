"""Ensemble weights from out-of-sample errors.

`residuals` is always [member, point], with the points in time order. The weights add up to 1.
"""

import numpy as np

from kitecast.types import Floats

ROUNDS, RESAMPLES, STRETCHES = 12, 24, 24
MOST_POINTS = 12_000
STACKING_PENALTY = 0.01
TEMPER = 14


def mean(residuals: Floats) -> Floats:
    return np.full(len(residuals), 1 / len(residuals))


def inverse_mse(residuals: Floats) -> Floats:
    precision = 1 / (np.square(residuals, dtype=float).mean(axis=1) + 1e-300)
    return np.asarray(precision / precision.sum())


def stacking(residuals: Floats) -> Floats:
    """Fit a ridge regression on how the members differ from their mean, so the penalty pulls toward equal weights."""
    common = residuals.mean(axis=0, dtype=float)
    apart = residuals - common
    gram = apart @ apart.T + (STACKING_PENALTY * common @ common + 1e-300) * np.eye(len(residuals))
    shift = np.linalg.solve(gram, -apart @ common)
    return np.asarray(mean(residuals) + shift - shift.mean())


def tempered(residuals: Floats, priors: Floats, power: int = 1) -> Floats:
    """Return the priors, halved for each 5% by which a member trails the best. This suits a short validation span."""
    errors = (np.abs(residuals, dtype=float) ** power).mean(axis=1) ** (1 / power) + 1e-300
    shares = priors * (errors.min() / errors) ** TEMPER
    return np.asarray(shares / shares.sum())


def greedy(residuals: Floats, power: int = 1) -> Floats:
    """Select members greedily, with replacement: each round adds the one that lowers the error most.

    The selection is repeated on random halves of the time span, so that one lucky month cannot decide the weights.
    """
    stretches = np.array_split(residuals[:, :: residuals.shape[1] // MOST_POINTS + 1], STRETCHES, axis=1)
    rng, votes = np.random.default_rng(0), np.zeros(len(residuals))
    for _ in range(RESAMPLES):
        sample = np.concatenate([stretches[index] for index in rng.permutation(STRETCHES)[::2]], axis=1)
        total = np.zeros(sample.shape[1], sample.dtype)
        for _ in range(ROUNDS):
            best = (np.abs(total + sample) ** power).sum(axis=1).argmin()
            total += sample[best]
            votes[best] += 1
    return np.asarray(votes / votes.sum())
