"""Member weights that follow recent errors, and a correction of the errors that remain.

This is online expert aggregation by discounted least squares. Every fit is a ridge regression whose penalty is
set against the number of independent forecasts, so a few days of errors move the weights only if they are large.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array, eye_array, kron, sparray

from kitecast.postprocess.calibration import lead_bands, nearness_to_hours
from kitecast.postprocess.error_log import ErrorLog
from kitecast.postprocess.forecasts import HOURS, Forecasts
from kitecast.types import Floats, Ints

# Each is the inverse of a prior variance. The bias's is in units of the errors' own variance.
WEIGHT_PENALTY, SHIFT_PENALTY, BIAS_PENALTY = 10, 60, 60
POINTS_PER_FORECAST = 6
"""A group has no more independent forecasts than its points divided by this."""


class Blending(NamedTuple):
    """How the members are combined. A member's weight is the sum of its entries in the first four tables."""

    weights: Floats
    """[member]. These add up to 1, and each row of the next three tables adds up to 0."""
    by_lead: Floats
    by_hour: Floats
    by_series: Floats
    bias: Floats
    """[series, hour]: what is added to the blend, in the target's unit."""

    @classmethod
    def fixed(cls, weights: Floats, span: int, series: int) -> Self:
        shapes = (span, len(weights)), (HOURS, len(weights)), (series, len(weights)), (series, HOURS)
        return cls._make(
            [np.asarray(weights / weights.sum(), np.float32), *(np.zeros(one, np.float32) for one in shapes)]
        )


def aggregate(
    log: ErrorLog, forecasts: Forecasts, sample_weight: Floats, independent: float, prior: Blending
) -> Blending:
    """Learn a blending from the log, whose steps are also in `forecasts`. Only the weights of `prior` are used.

    The overall weights come first. Each further table is then fitted to the residual that those before it leave.
    """
    errors = (log.medians - forecasts.actual).astype(float) / forecasts.size[:, None]
    share = sample_weight / sample_weight.sum()
    weights = _convex_weights(errors, share, prior.weights.astype(float), WEIGHT_PENALTY / independent)
    residual, from_mean = -errors @ weights, errors - errors.mean(axis=1, keepdims=True)
    penalty, count = SHIFT_PENALTY * (share @ residual**2) + 1e-300, len(prior.by_series)

    bands, nearness = lead_bands(log.lead, len(prior.by_lead)), csr_array(nearness_to_hours(np.arange(HOURS)))
    shifts = []
    for groups, overlap in ((bands, eye_array(bands.max() + 1)), (log.hour, nearness), (log.series, eye_array(count))):
        shift = _ridge_by_group(from_mean, residual, sample_weight, independent, groups, overlap, penalty)
        shift -= share @ shift[groups]  # What all groups have in common is left to `weights`, which cannot go negative.
        residual = residual - (from_mean * shift[groups]).sum(axis=1)
        shifts.append(shift)
    by_band, by_hour, by_series = shifts
    centres = np.bincount(bands, log.lead) / np.bincount(bands)
    by_lead = np.transpose([np.interp(np.arange(len(prior.by_lead)), centres, one) for one in by_band.T])

    cells, overlap, sizes = log.series * HOURS + log.hour, kron(eye_array(count), nearness), np.zeros(count)
    bias = _ridge_by_group(np.ones((len(log), 1)), residual, sample_weight, independent, cells, overlap, BIAS_PENALTY)
    sizes[log.series] = forecasts.size
    tables = weights, by_lead, by_hour, by_series, bias.reshape(count, HOURS) * sizes[:, None]
    return Blending._make(np.asarray(table, np.float32) for table in tables)


def _ridge_by_group(
    inputs: Floats,
    target: Floats,
    weight: Floats,
    independent: float,
    groups: Ints,
    overlap: sparray,
    penalty: float,
) -> Floats:
    """Return [group, input]: a ridge regression for each group. `overlap` says how much each counts for the others."""
    points, size = inputs.shape
    membership = overlap @ csr_array((weight, (groups, np.arange(points))), (overlap.shape[1], points))
    mass = membership @ np.ones(points)
    scale = (np.minimum(independent, mass / POINTS_PER_FORECAST) / mass.clip(1e-300))[:, None]
    gram = scale * (membership @ (inputs[:, :, None] * inputs[:, None]).reshape(points, -1))
    moment = scale * (membership @ (inputs * target[:, None]))
    # The inputs may add up to zero, and then only the last term keeps an exact fit from being singular.
    ridge = (penalty + 1e-9 * gram.max()) * np.eye(size)
    return np.asarray(np.linalg.solve(gram.reshape(-1, size, size) + ridge, moment[..., None])[..., 0])


def _convex_weights(errors: Floats, share: Floats, prior: Floats, penalty: float) -> Floats:
    """Return the weights, none negative and adding up to 1, that minimise the squared error near the prior."""
    gram = errors.T @ (errors * share[:, None])
    # The penalty is set against the best member's error, so that it cannot hold up a member that has broken down.
    gram /= gram.diagonal().min() + 1e-300
    # For weights that add up to 1, `away @ weights` is their distance from the prior.
    away = np.eye(len(prior)) - prior[:, None]
    values, vectors = np.linalg.eigh(gram + penalty * away.T @ away)
    design = np.vstack([np.sqrt(values.clip(min=0))[:, None] * vectors.T, np.ones(len(prior))])
    weights = nnls(design, np.eye(len(design))[-1])[0]
    return np.asarray(weights / weights.sum())
