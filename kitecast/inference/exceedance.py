"""The probability that the target exceeds a threshold, from its quantiles."""

from collections.abc import Sequence

import numpy as np

from kitecast.errors import InputError
from kitecast.text import quoted
from kitecast.types import Floats

FEWEST_LEVELS = 3


def exceedance(quantiles: Floats, levels: Sequence[float], threshold: float) -> Floats:
    """One for each row of `quantiles` [step, level].

    The log-odds are linear between neighbouring quantiles and go on straight beyond the outermost. That is exact at
    each quantile, never rises with the threshold, and has exponential tails: more cautious than normal ones.
    """
    if len(levels) < FEWEST_LEVELS:
        raise InputError(
            "too_few_quantiles",
            f"`thresholds` needs at least {FEWEST_LEVELS} quantiles, and the model has only {quoted(levels)}. "
            "Train it with more, such as 0.05, 0.25, 0.5, 0.75 and 0.95.",
        )
    odds = np.log(levels) - np.log1p(np.negative(levels))
    # In the quantiles' own precision, so that a threshold copied from a reply is that quantile.
    with np.errstate(over="ignore"):
        threshold = float(quantiles.dtype.type(threshold))
        upper = (quantiles <= threshold).sum(axis=1).clip(1, len(levels) - 1)
        below, above = (quantiles[np.arange(len(quantiles)), at].astype(float) for at in (upper - 1, upper))
        slope = (odds[upper] - odds[upper - 1]) / np.maximum(above - below, 1e-30)
        return np.asarray(1 / (1 + np.exp(odds[upper] + (threshold - above) * slope)), np.float32)
