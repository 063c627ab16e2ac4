"""A network's architecture is only this: a window of tokens in, one vector out."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Encoder(nn.Module, ABC):
    """Built as `Encoder(shapes, params)`, with the hyperparameters that its entry in the registry declares."""

    size: int
    """The length of its vector."""

    @abstractmethod
    def forward(self, tokens: Tensor) -> Tensor:
        """[batch, token, value] to [batch, size]."""

    def explain(self, tokens: Tensor) -> dict[str, Tensor]:
        """`attention` as [batch, token] and `gates` as [batch, group], where it has them."""
        return {}
