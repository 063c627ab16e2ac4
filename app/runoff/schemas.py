from typing import Annotated

from pydantic import Field

from kitecast.domains.runoff import PEAK_WINDOW, FlowScores
from kitecast.domains.tables import NumberColumn, TimestampedTable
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


class RunoffRequest(TimestampedTable):
    observed: NumberColumn
    forecasts: dict[Annotated[int, Field(ge=1, le=10_000)], NumberColumn] = Field(min_length=1, max_length=100)
    """The forecasts for each lead time in steps. A value is in the row of the time that it forecasts."""
    step: Duration = "P1D"
    peak_window: int = Field(PEAK_WINDOW, ge=1, le=100)
    """How many steps before and after an observed peak are searched for the forecast's peak."""


class RunoffReply(Record):
    leads: list[FlowScores]
