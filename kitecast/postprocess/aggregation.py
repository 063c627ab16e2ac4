"""Member weights that follow recent errors, and a correction of the errors that remain.

This is online expert aggregation by discounted least squares. Every fit is a ridge regression whose penalty is
set against the number of independent forecasts, so a few days of errors move the weights only if they are large.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array, eye_array, kron

from kitecast.postprocess.calibration import lead_bands, nearness_to_hours
from kitecast.postprocess.error_log import ErrorLog
from kitecast.postprocess.forecasts import HOURS, Forecasts
from kitecast.types import Floats

# Each is the inverse of a prior variance. The bias's is in units of the errors' own variance.
WEIGHT_PENALTY, SHIFT_PENALTY, BIAS_PENALTY = 10, 40, 30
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
        shifts = (np.zeros((rows, len(weights)), np.float32) for rows in (span, HOURS, series))
        return cls(np.asarray(weights / weights.sum(), np.float32), *shifts, np.zeros((series, HOURS), np.float32))


def aggregate(
    log: ErrorLog, forecasts: Forecasts, sample_weight: Floats, independent: float, prior: Blending
) -> Blending:
    """Learn a blending from the log, whose steps are also in `forecasts`. Only the weights of `prior` are used."""
    errors = (log.medians - forecasts.actual).astype(float) / forecasts.size[:, None]
    share = sample_weight / sample_weight.sum()
    weights = _convex_weights(errors, share, prior.weights.astype(float), WEIGHT_PENALTY / independent)
    residual, apart = -errors @ weights, errors - errors.mean(axis=1, keepdims=True)
    variance = share @ residual**2 + 1e-300

    def fit(inputs: Floats, membership: Floats, penalty: float) -> Floats:
        """Regress the residual on the inputs within each group. `membership` is [group, point], and may be sparse."""
        outer = (inputs[:, :, None] * inputs[:, None]).reshape(len(inputs), -1)
        mass = membership @ sample_weight
        own = np.minimum(independent, mass / POINTS_PER_FORECAST)[:, None] / mass.clip(1e-300)[:, None]
        gram = (own * (membership @ (outer * sample_weight[:, None]))).reshape(-1, inputs.shape[1], inputs.shape[1])
        moment = own * (membership @ (inputs * (sample_weight * residual)[:, None]))
        return np.asarray(np.linalg.solve(gram + penalty * np.eye(inputs.shape[1]), moment[..., None])[..., 0])

    def centred(shifts: Floats, groups: np.ndarray) -> Floats:
        """What all groups have in common is left to `weights`, which cannot go negative."""
        nonlocal residual
        shifts = shifts - share @ shifts[groups]
        residual = residual - (apart * shifts[groups]).sum(axis=1)
        return shifts

    span, count, penalty = len(prior.by_lead), len(prior.by_series), SHIFT_PENALTY * variance
    bands, near = lead_bands(log.lead, span), nearness_to_hours(log.hour)
    by_band = centred(fit(apart, _one_hot(bands, bands.max() + 1), penalty), bands)
    centres = np.bincount(bands, log.lead) / np.bincount(bands)
    by_lead = np.transpose([np.interp(np.arange(span), centres, one) for one in by_band.T])
    by_hour = centred(fit(apart, near, penalty), log.hour)
    by_series = centred(fit(apart, _one_hot(log.series, count), penalty), log.series)

    spread = csr_array(nearness_to_hours(np.arange(HOURS)))
    by_series_and_hour = kron(eye_array(count), spread) @ _one_hot(log.series * HOURS + log.hour, count * HOURS)
    bias = fit(np.ones((len(log), 1)), by_series_and_hour, BIAS_PENALTY).reshape(count, HOURS)
    sizes = np.zeros(count)
    sizes[log.series] = forecasts.size
    tables = weights, by_lead, by_hour, by_series, bias * sizes[:, None]
    return Blending(*(np.asarray(table, np.float32) for table in tables))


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


def _one_hot(groups: np.ndarray, count: int) -> Floats:
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups)))  # type: ignore[no-any-return]
