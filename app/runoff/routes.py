from typing import Annotated

from fastapi import APIRouter, Body

from app.runoff.schemas import EXAMPLE, RunoffReply, RunoffRequest
from kitecast.domains.runoff import on_every_step, persistence, score_lead
from kitecast.domains.tables import MOST_ROWS, check_range
from kitecast.errors import TooLargeError
from kitecast.series.grid import Grid, Step

router = APIRouter(prefix="/runoff", tags=["runoff"])


@router.post("/scores")
def score_runoff(request: Annotated[RunoffRequest, Body(examples=[EXAMPLE])]) -> RunoffReply:
    """NSE, KGE, peak size and timing, and skill over persistence, for forecasts from any source."""
    # Only the spacing matters, so stamps with offsets are compared in UTC and dates as they are written.
    step = Step.parse(request.step)
    grid = Grid(step, None if step.is_dated else "UTC")
    times = request.times(grid)
    steps = grid.steps_between(times[0], times)
    if steps[-1] >= MOST_ROWS:
        raise TooLargeError("too_many_steps", f"The series spans {steps[-1] + 1} steps; the limit is {MOST_ROWS}.")
    observed = on_every_step(request.column("observed", request.observed), steps)
    check_range("observed", observed, 0, float("inf"), "flow")
    forecasts = {
        lead: on_every_step(request.column(f"forecasts.{lead}", values), steps)
        for lead, values in sorted(request.forecasts.items())
    }
    return RunoffReply(
        leads=[
            score_lead(lead, observed, forecast, persistence(observed, lead), request.peak_window)
            for lead, forecast in forecasts.items()
        ]
    )
