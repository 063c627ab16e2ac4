"""The forecasting library: series, features, models, search, training, inference and the client."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kitecast.client import Client
    from kitecast.client.offline import ModelFile

__all__ = ["Client", "ModelFile"]

_HOMES = {"Client": "kitecast.client", "ModelFile": "kitecast.client.offline"}


def __getattr__(name: str) -> object:
    """Whoever imports another part of the library pays for neither httpx nor pandas."""
    if name not in _HOMES:
        raise AttributeError(f"module 'kitecast' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
