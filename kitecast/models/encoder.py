"""The base class of encoders. Network architectures differ only in how they turn a window's tokens into a vector."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class Encoder(nn.Module, ABC):
    """An encoder is constructed as `Encoder(shapes, params)`, with the hyperparameters that the registry declares."""

    size: int
    """The length of the output vector."""

    @abstractmethod
    def forward(self, tokens: Tensor) -> Tensor:
        """Encode tokens of [batch, token, value] as vectors of [batch, size]."""

    def explain(self, tokens: Tensor) -> dict[str, Tensor]:
        """Return `attention` as [batch, token] and `gates` as [batch, group], if the encoder has them."""
        return {}
