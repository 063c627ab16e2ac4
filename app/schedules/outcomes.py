from typing import NamedTuple

from app.schedules.tables import RunStatus
from kitecast.types import Json


class RunOutcome(NamedTuple):
    """What came of a run."""

    status: RunStatus
    detail: str
    job_id: int | None = None
    forecast: Json | None = None
