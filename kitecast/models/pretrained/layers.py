"""Small layers that several parts of the network share."""

import torch
from torch import Tensor, nn

TINY = 1e-3
"""Keeps a scale of the standardised target above zero, and well above float32 rounding."""
MASKED = -1e12
"""The logit of something that must get no weight."""


class Dense(nn.Linear):
    """A linear layer on [batch, feature, position]. In this order, joining or splitting features is cheap."""

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.weight @ inputs
        return outputs if self.bias is None else outputs + self.bias[:, None]


def mlp(inputs: int, hidden: int, outputs: int, layer: type[nn.Linear] = Dense) -> nn.Sequential:
    return nn.Sequential(layer(inputs, hidden), nn.ReLU(), layer(hidden, outputs))


def reshape(values: Tensor, *shape: int) -> Tensor:
    """Return `values` with the same batch and the given shape after it, which exports as a single ONNX node."""
    return values.reshape(-1, *shape)


class TransformerLayer(nn.Module):
    """A pre-norm layer, written out because torch's own exports to many more ONNX nodes."""

    def __init__(self, width: int, heads: int, tokens: int) -> None:
        super().__init__()
        self.width, self.heads, self.tokens = width, heads, tokens
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.merge = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.mlp = mlp(width, 2 * width, width, nn.Linear)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        size = self.width // self.heads
        projected = reshape(self.project(self.attention_norm(tokens)), self.tokens, 3 * self.heads, size)
        query, key, value = projected.transpose(1, 2).split(self.heads, 1)
        weights = torch.softmax(query @ key.transpose(2, 3) * size**-0.5 + mask, 3)
        tokens = tokens + self.merge(reshape((weights @ value).transpose(1, 2), self.tokens, self.width))
        result: Tensor = tokens + self.mlp(self.mlp_norm(tokens))
        return result
