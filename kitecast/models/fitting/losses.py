"""The loss functions of the networks."""

from torch import Tensor

from kitecast.features.examples import Examples

PEAK_EMPHASIS = 1.5


def point_weights(loss: str, examples: Examples) -> Tensor:
    if loss != "peak_weighted":
        return examples.weight
    # Heights are put on a scale that all series share, or every reading of the largest series would count as a peak.
    height = examples.actual.clamp(min=0) / examples.size[:, None]
    typical = height[height > 0].median().nan_to_num(1)
    return examples.weight * (1 + PEAK_EMPHASIS * height.nan_to_num(0) / typical)


def mean_loss(loss: str, output: Tensor, target: Tensor, weight: Tensor, levels: Tensor) -> Tensor:
    """Return the weighted mean loss of `output`, which is [row, lead, level]. A point loss has one level."""
    residual = target[..., None] - output
    if loss in ("quantile", "mae"):
        return (residual * (levels - (residual < 0).float()) * weight[..., None]).mean()
    return (residual.square() * weight[..., None]).mean()
