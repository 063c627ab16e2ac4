"""Moving-average features, which approximate the state of a building, a soil or a snowpack."""

import torch

from kitecast.features.batch import FeatureBlock, WindowBatch, latest_means, moving_mean, running_total, take


def moving_average_inputs(batch: WindowBatch) -> FeatureBlock:
    layout, block = batch.layout, FeatureBlock()
    lookback = layout.lookback
    recent = latest_means(batch.target, [*layout.average_lengths, lookback])
    # For sub-daily data these are not core features, since the seasonal lags give the same without the daily cycle.
    (block.summary if layout.week else block.core_summary).append(recent)
    block.summary += [1 - batch.observed[..., :lookback].mean(-1), 1 - batch.observed[:, 0, lookback - 1 : lookback]]
    if len(layout.columns) > 1:
        lengths = layout.average_lengths[1::2] if layout.week else layout.average_lengths
        block.summary.append(latest_means(batch.covariates, lengths or [1]))
    if not layout.future_count:
        return block

    total, future_channels = running_total(batch.future_features), layout.future_channels
    block.steps.append(1 - take(batch.observed[:, 1 : 1 + future_channels], batch.ahead))
    for length in layout.average_lengths:
        means = moving_mean(total, batch.ahead, length)
        if layout.week:
            block.steps.append(means if length in (1, layout.cycle) else means[:, :future_channels])
        else:
            (block.core_steps if length <= 3 else block.steps).append(means)
    if not layout.week:
        block.core_steps.append(moving_mean(total, batch.ahead, batch.leads + 1))
    return block


def with_nonlinear_terms(covariates: torch.Tensor, *, in_pairs: bool) -> torch.Tensor:
    """Return the covariates, a Huber-shaped transform of each and, with `in_pairs`, their pairwise products.

    The products let a linear member learn interactions, such as that of rain with frost.
    """
    near = covariates.clamp(-1.5, 1.5)
    pairs = [near[:, i : i + 1] * covariates[:, i + 1 :] for i in range(int(covariates.shape[1]) - 1) if in_pairs]
    return torch.cat([covariates, near * (covariates - near / 2), *pairs], 1)
