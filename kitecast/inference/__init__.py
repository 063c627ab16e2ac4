"""Running an exported model."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kitecast.inference.predictor import Predictor

__all__ = ["Predictor"]


def __getattr__(name: str) -> "type[Predictor]":
    """Import `Predictor` on first use, so that code that needs only the contract does not load onnxruntime."""
    if name != "Predictor":
        raise AttributeError(name)
    from kitecast.inference.predictor import Predictor

    return Predictor
