"""Small layers that several parts of the network share."""

import torch
from torch import Tensor, nn

from kitecast.models.pretrained.layout import DAY_FEATURES, DAY_FLAGS
from kitecast.models.pretrained.limits import CONTEXT_DAYS

TINY = 1e-3
"""Keeps a scale of the standardised target above zero, and well above float32 rounding."""
MASKED = -1e4
"""The logit of something that must get no weight."""


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def squash(values: Tensor) -> Tensor:
    """Return values that stay within one, so that an outlier cannot swamp a layer's other inputs."""
    return values.tanh()


class DayAffinity(nn.Module):
    """Scores how well one day stands in for another, from their calendar and the days between them."""

    apart: Tensor
    excluded: Tensor

    def __init__(self, decay_days: float, earlier_only: bool = False, itself: bool = False) -> None:
        super().__init__()
        day = torch.arange(CONTEXT_DAYS)
        later = day - day[:, None]
        allowed = (later > 0) | ((later < 0) & (not earlier_only)) | ((later == 0) & itself)
        self.register_buffer("apart", later.abs(), persistent=False)
        self.register_buffer("excluded", ~allowed * -60.0, persistent=False)
        self.by_distance = nn.Parameter(-day / decay_days)
        # At the start of training, days match if both or neither are days off, and more so on the same weekday.
        self.match = nn.Parameter(torch.diag(torch.tensor([7.0] + [0.0] * (len(DAY_FLAGS) - 1) + [1.0] * 7)))
        self.other = nn.Parameter(torch.tensor([-3.5] + [0.0] * (DAY_FEATURES - 1))[:, None])

    def forward(self, calendar: Tensor) -> Tensor:
        """Return logits of [batch, other day, day]."""
        by_calendar = calendar @ (self.match @ calendar.transpose(1, 2) + self.other)
        return by_calendar + (self.by_distance[self.apart] + self.excluded)


class TransformerLayer(nn.Module):
    """A pre-norm layer, written out because torch's own exports to many more ONNX nodes."""

    def __init__(self, width: int, heads: int, tokens: int) -> None:
        super().__init__()
        self.width, self.heads, self.tokens = width, heads, tokens
        self.attention_norm, self.mlp_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.merge = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.mlp = mlp(width, 2 * width, width)

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        size = self.width // self.heads
        projected = self.project(self.attention_norm(tokens)).reshape(-1, self.tokens, 3 * self.heads, size)
        query, key, value = projected.transpose(1, 2).split(self.heads, 1)
        weights = (query @ key.transpose(2, 3) * size**-0.5 + mask).softmax(3)
        tokens = tokens + self.merge((weights @ value).transpose(1, 2).reshape(-1, self.tokens, self.width))
        result: Tensor = tokens + self.mlp(self.mlp_norm(tokens))
        return result
