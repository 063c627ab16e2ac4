"""The Muon optimiser in float32. torch's own works in bfloat16, which is slow on most CPUs."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.95, 0.02


class Muon:
    """Updates each matrix along its Nesterov momentum, with the singular values made about equal."""

    def __init__(self, matrices: Iterable[Tensor]) -> None:
        self.momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        for matrix, momentum in self.momenta.items():
            if matrix.grad is None:
                continue
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            update = _orthogonalise(matrix.grad.lerp(momentum, MOMENTUM))
            # This factor gives the update the size of one by Adam, so that both can share a learning rate.
            matrix.mul_(1 - learning_rate * WEIGHT_DECAY).sub_(
                update, alpha=learning_rate * 0.2 * max(matrix.shape) ** 0.5
            )


def _orthogonalise(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
