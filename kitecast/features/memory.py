"""Moving averages: the state of a building, a soil or a snowpack, as far as its inputs tell it."""

import torch

from kitecast.features.view import FeatureBlock, View, latest_means, moving_mean, running_total, take


def memory_inputs(view: View) -> FeatureBlock:
    layout, block = view.layout, FeatureBlock()
    lookback = layout.lookback
    recent = latest_means(view.target, [*layout.memories, lookback])
    # Below daily steps, the cycle's inputs say the same with the time of day taken out.
    (block.summary if layout.week else block.core_summary).append(recent)
    block.summary += [1 - view.seen[..., :lookback].mean(-1), 1 - view.seen[:, 0, lookback - 1 : lookback]]
    if len(layout.columns) > 1:
        lengths = layout.memories[1::2] if layout.week else layout.memories
        block.summary.append(latest_means(view.covariates, lengths or [1]))
    if not layout.future_count:
        return block

    total, straight = running_total(view.drivers), layout.future_channels
    block.steps.append(1 - take(view.seen[:, 1 : 1 + straight], view.ahead))
    for length in layout.memories:
        means = moving_mean(total, view.ahead, length)
        if layout.week:
            block.steps.append(means if length in (1, layout.cycle) else means[:, :straight])
        else:
            (block.core_steps if length <= 3 else block.steps).append(means)
    if not layout.week:
        block.core_steps.append(moving_mean(total, view.ahead, view.leads + 1))
    return block


def bend(covariates: torch.Tensor, *, in_pairs: bool) -> torch.Tensor:
    """The covariates, a U of each that turns straight far out, and if asked their products (rain times frost)."""
    near = covariates.clamp(-1.5, 1.5)
    pairs = [near[:, i : i + 1] * covariates[:, i + 1 :] for i in range(int(covariates.shape[1]) - 1) if in_pairs]
    return torch.cat([covariates, near * (covariates - near / 2), *pairs], 1)
