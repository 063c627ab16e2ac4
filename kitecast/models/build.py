"""Construction of an untrained member from its architecture's name in the registry."""

from importlib import import_module

from kitecast.models.member import FittedMember, Shapes
from kitecast.models.network import Network
from kitecast.models.registry import ARCHITECTURES
from kitecast.search.ranges import Params


def build(architecture: str, shapes: Shapes, params: Params) -> FittedMember:
    class_name = ARCHITECTURES[architecture].class_name
    part = getattr(import_module(f"kitecast.models.{architecture}"), class_name)(shapes, params)
    return part if isinstance(part, FittedMember) else Network(shapes, params, encoder=part)
