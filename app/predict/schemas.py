from typing import Literal

from pydantic import BaseModel, ConfigDict

from app.names import Ref
from kitecast.inference.request import Request
from kitecast.live.health import Cause


class PredictRequest(Request):
    model: Ref
    """`name`, which means its production version, `name@3` or `name@alias`."""


class Total(BaseModel):
    """The sum over the forecast's steps. Each list has one value for each series."""

    forecast: list[float]
    quantiles: dict[str, list[float]]


class Reason(BaseModel):
    code: Cause
    detail: str


class PredictReply(BaseModel):
    """A table with a row for each step, and for a model of many series, for each series and step."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    model: str
    version: int
    timestamp: list[str]
    series: list[str] | None = None
    """Only from a model of many series."""
    forecast: list[float]
    quantiles: dict[str, list[float]]
    """By level."""
    total: Total | None = None
    exceedance: dict[str, list[float]] | None = None
    """By threshold, the probability that the target is above it. Only when the request has `thresholds`."""
    degraded: bool
    """Whether the forecast rests on materially missing input."""
    degraded_series: list[str] | None = None
    warnings: list[str]

    degraded_reasons: list[Reason] | None = None
    """This and the next fields come with a forecast from stored history."""
    fallback: Literal["model", "naive"] | None = None
    """What made a degraded forecast: the model with the inputs that are left, or for some series, the naive rule."""
    issued_at: str | None = None
    last_reading: str | None = None
    dataset_version: int | None = None
