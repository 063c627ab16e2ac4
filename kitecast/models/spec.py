"""How a job asks for its members to be trained. The API reads this, so it imports no torch."""

from typing import Annotated, Literal

from pydantic import Field

from kitecast.features.layout import Scaling
from kitecast.types import Record

Share = Annotated[float, Field(ge=0, lt=1)]


class TrainingSpec(Record):
    loss: Literal["quantile", "mae", "mse", "peak_weighted"] = "quantile"
    scaling: Scaling | None = None
    schedule: Literal["cosine", "plateau", "constant"] = "cosine"
    """`cosine` warms up first."""
    clip: float | None = Field(1, gt=0)
    """The largest gradient norm."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many epochs without a better validation error, and restore the best weights."""
    noise: Share = 0
    """The deviation of noise added to the scaled window."""
    stretch: Share = 0
    """The most by which a window is stretched or squeezed in time."""
    sensor_dropout: float = Field(0.05, ge=0, le=0.5)
    """The share of training windows in which a column is blanked."""
    patch: int | None = Field(None, ge=1)
    """Steps of the window to one token."""

    @property
    def validates_every_epoch(self) -> bool:
        return self.patience is not None or self.schedule == "plateau"
