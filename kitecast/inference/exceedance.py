"""The probability that the target exceeds a threshold, from its quantiles."""

from collections.abc import Sequence

import numpy as np

from kitecast.errors import InputError
from kitecast.text import quoted
from kitecast.types import Floats

FEWEST_LEVELS = 3


def exceedance(quantiles: Floats, levels: Sequence[float], threshold: float) -> Floats:
    """Return the probability of exceeding `threshold` for each row of `quantiles`, which is [step, level].

    The log-odds are interpolated linearly between quantiles, and extrapolated beyond the outermost. The result is exact
    at each quantile and never rises with the threshold. Its tails are exponential, so heavier than normal tails.
    """
    if len(levels) < FEWEST_LEVELS:
        raise InputError(
            "too_few_quantiles",
            f"`thresholds` needs at least {FEWEST_LEVELS} quantiles, and the model has only {quoted(levels)}. "
            "Train it with more, such as 0.05, 0.25, 0.5, 0.75 and 0.95.",
        )
    odds = np.log(levels) - np.log1p(np.negative(levels))
    # The threshold is rounded to the quantiles' precision, so that one copied from a reply equals that quantile.
    with np.errstate(over="ignore"):
        threshold = float(quantiles.dtype.type(threshold))
        upper = (quantiles <= threshold).sum(axis=1).clip(1, len(levels) - 1)
        below, above = (quantiles[np.arange(len(quantiles)), at].astype(float) for at in (upper - 1, upper))
        slope = (odds[upper] - odds[upper - 1]) / np.maximum(above - below, 1e-30)
        return np.asarray(1 / (1 + np.exp(odds[upper] + (threshold - above) * slope)), np.float32)
