"""Data augmentation: small random changes to a batch that keep a network from memorising windows."""

import torch
from torch import Tensor


def stretch(tokens: Tensor, most: float) -> Tensor:
    """Resample each [token, value] sequence at a slightly different pace. Its last token stays in place."""
    count = tokens.shape[1]
    pace = 1 + most * (2 * torch.rand(len(tokens), 1, 1, device=tokens.device) - 1)
    positions = torch.arange(count, device=tokens.device)
    sources = (count - 1 - (count - 1 - positions[:, None]) * pace).clamp(min=0)
    return (1 - (sources - positions).abs()).clamp(min=0) @ tokens


def jitter(values: Tensor, deviation: Tensor | float) -> Tensor:
    """Add noise that is drawn once for each window and input. Noise drawn for each lead would average out."""
    shape = (len(values), *[1] * (values.dim() - 2), values.shape[-1])
    return values + deviation * torch.randn(shape, device=values.device)


def mix(batch: list[Tensor], most: float) -> list[Tensor]:
    """Apply mixup, which favours linear responses: move each row and its target part of the way to its neighbour."""
    share = most * torch.rand(len(batch[0]), device=batch[0].device)
    return [part.lerp(part.roll(1, 0), share.view(-1, *[1] * (part.dim() - 1))) for part in batch]
