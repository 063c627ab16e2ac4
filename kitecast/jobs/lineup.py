"""The members of a model, as the trials that they repeat."""

from kitecast.search.ranges import Params
from kitecast.types import Record


class Pick(Record):
    """A trial to repeat on more data."""

    trial: int
    architecture: str
    params: Params
    epochs: int | None
    """None for all that `params` asks for."""
    seconds: float
    """What one fit of it takes."""
    serving_ms: float
    weight: float = 1
    copy_number: int = 0
    """Copies differ in their seed and, under bagging, in their sample."""

    @property
    def name(self) -> str:
        copy = f", copy {self.copy_number}" if self.copy_number else ""
        return f"{self.architecture} (trial {self.trial}{copy})"

    def copies(self, count: int) -> list["Pick"]:
        return [self.model_copy(update={"weight": self.weight / count, "copy_number": n}) for n in range(count)]


class Lineup(Record):
    picks: tuple[Pick, ...]
    is_fixed: bool
    """Whether the job asked for just these members, so that none may be skipped for want of time."""
