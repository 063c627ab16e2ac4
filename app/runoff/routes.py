from typing import Annotated

import numpy as np
from fastapi import APIRouter, Body

from app.runoff.schemas import EXAMPLE, RunoffReply, RunoffRequest
from app.table_route import TableRoute
from kitecast.domains.runoff import persistence, score_lead
from kitecast.domains.tables import MOST_ROWS, check_range, on_every_step
from kitecast.errors import InputError, TooLargeError
from kitecast.series.columns import missing_codes
from kitecast.series.grid import Grid, Step
from kitecast.types import Floats

MISSING_CODES = [code for code in (*missing_codes.USUAL, *missing_codes.OCCASIONAL) if code < 0]

router = APIRouter(prefix="/runoff", tags=["runoff"], route_class=TableRoute)


@router.post("/scores")
def score_runoff(request: Annotated[RunoffRequest, Body(examples=[EXAMPLE])]) -> RunoffReply:
    """Score flow forecasts from any source by NSE, KGE, peak size and timing, and skill over persistence."""
    # Only the spacing matters, so stamps with offsets are compared in UTC and dates as they are written.
    step = Step.parse(request.step)
    grid = Grid(step, None if step.is_dated else "UTC")
    times = request.times(grid)
    steps = grid.steps_between(times[0], times)
    if steps[-1] >= MOST_ROWS:
        raise TooLargeError("too_many_steps", f"The series spans {steps[-1] + 1} steps; the limit is {MOST_ROWS}.")
    if "step" not in request.model_fields_set and len(steps) > 1 and np.diff(steps).min() > 1:
        raise InputError(
            "bad_step", "No two rows are a day apart. Give the `step` that the leads count, such as P1D, P7D or P1M."
        )
    observed = on_every_step(request.column("observed", request.observed), steps)
    check_range("observed", observed, 0, float("inf"), "flow")
    forecasts = {lead: _forecast(request, lead) for lead in sorted(request.forecasts)}
    return RunoffReply(
        leads=[
            score_lead(lead, observed, on_every_step(forecast, steps), persistence(observed, lead), request.peak_window)
            for lead, forecast in forecasts.items()
        ]
    )


def _forecast(request: RunoffRequest, lead: int) -> Floats:
    """Return one lead's forecast. A model may forecast below 0, so only missing-value codes are refused."""
    name = f"forecasts.{lead}"
    values = request.column(name, request.forecasts[lead])
    if (codes := values[np.isin(values, MISSING_CODES)]).size:
        raise InputError("impossible_value", f"{name} has the value {codes[0]:g}. Send null for a missing value.")
    return values
