from typing import Annotated

from fastapi import APIRouter, Body

from app.dependencies import ReadSession
from app.grassland import examples, service
from app.grassland.schemas import (
    CapacityReply,
    CapacityRequest,
    CompositesReply,
    CompositesRequest,
    ModelReplayRequest,
    PlanReply,
    PlanRequest,
    ReplayReply,
    ReplayRequest,
    SiteWeatherReply,
    SiteWeatherRequest,
)
from app.models import service as models
from app.names import Ref
from app.table_route import TableRoute

router = APIRouter(prefix="/grassland", tags=["grassland"], route_class=TableRoute)


@router.post("/composites")
def grid_composites(request: Annotated[CompositesRequest, Body(examples=[examples.COMPOSITES])]) -> CompositesReply:
    """Convert satellite composites with irregular dates to one value a month."""
    return service.composites(request)


@router.post("/weather")
def site_weather(request: Annotated[SiteWeatherRequest, Body(examples=[examples.SITE_WEATHER])]) -> SiteWeatherReply:
    """Estimate the weather of a site from the stations around it, corrected for elevation."""
    return service.site_weather(request)


@router.post("/capacity")
def carrying_capacity(request: Annotated[CapacityRequest, Body(examples=[examples.CAPACITY])]) -> CapacityReply:
    """Compute carrying capacity and its interval from a monthly forecast of NDVI or biomass."""
    return service.capacity(request)


@router.post("/plan")
def plan_grazing(request: Annotated[PlanRequest, Body(examples=[examples.PLAN])]) -> PlanReply:
    """Plan where and when the herd grazes. If no plan keeps the limits, a 422 names the one that cannot be met."""
    return service.plan(request)


@router.post("/replay")
def replay_years(request: Annotated[ReplayRequest, Body(examples=[examples.REPLAY])]) -> ReplayReply:
    """Compare the overload days of a herd that follows past forecasts with a fixed herd's, and score degradation."""
    return service.replay_years(request)


@router.post("/replay/{ref}")
def replay_holdout(
    ref: Ref, session: ReadSession, request: Annotated[ModelReplayRequest, Body(examples=[examples.PASTURE])]
) -> ReplayReply:
    """Run the comparison of POST /grassland/replay on a model's own holdout forecasts."""
    return service.replay_holdout(models.resolve(session, ref), request)
