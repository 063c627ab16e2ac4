from typing import Annotated

from pydantic import Field

from kitecast.domains.runoff import PEAK_WINDOW, FlowScores
from kitecast.domains.tables import Column, Timed
from kitecast.series.options import Duration
from kitecast.types import Record

EXAMPLE = {
    "timestamp": [f"2025-03-{day:02}" for day in range(1, 11)],
    "observed": [4.0, 3.8, 5.1, 14.0, 31.0, 22.0, 13.0, 9.0, 7.1, 6.0],
    "forecasts": {
        "1": [4.2, 3.9, 4.6, 11.0, 27.0, 24.0, 14.0, 9.4, 7.0, 6.1],
        "3": [None, 4.4, 4.1, 7.0, 16.0, 21.0, 15.0, 11.0, 8.0, 6.5],
    },
}


class RunoffRequest(Timed):
    observed: Column
    forecasts: dict[Annotated[int, Field(ge=1, le=10_000)], Column] = Field(min_length=1, max_length=100)
    """By lead, in steps. Each value stands at the time that it is for, not the time when it was made."""
    step: Duration = "P1D"
    peak_window: int = Field(PEAK_WINDOW, ge=1, le=100)
    """The steps on either side of an observed peak in which the forecast's is sought."""


class RunoffReply(Record):
    leads: list[FlowScores]
