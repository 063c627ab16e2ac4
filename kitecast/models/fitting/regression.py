"""Ridge regression on a member's inputs."""

import torch
from torch import Tensor


def flat_inputs(summary: Tensor, steps: Tensor) -> Tensor:
    """Return one row for each step ahead, which holds the step's features and then its window's summary."""
    rows = torch.cat([steps, summary[:, None].expand(-1, int(steps.shape[1]), -1)], -1)
    return rows.view(-1, int(rows.shape[-1]))


def ridge(inputs: Tensor, target: Tensor, weight: Tensor, penalty: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights and an unpenalised intercept.

    `penalty` is one value or one for each input, and is relative to the mean squared error.
    """
    share, target = weight / weight.sum(), target.nan_to_num(0)
    centre, level = share @ inputs, share @ target
    root = share.sqrt()
    design = (inputs - centre).mul_(root[:, None])
    gram = (design.T @ design).double()
    gram.diagonal().add_(penalty + 1e-5 * gram.diagonal())
    weights = torch.linalg.solve(gram, (design.T @ ((target - level) * root)).double()).float()
    return weights, level - centre @ weights
