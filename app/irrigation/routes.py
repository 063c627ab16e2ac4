from typing import Annotated

from fastapi import APIRouter, Body

from app.irrigation import service
from app.irrigation.schemas import EXAMPLE, IrrigationReply, IrrigationRequest
from app.table_route import TableRoute
from kitecast.domains.irrigation.crops import CROPS, Crop

router = APIRouter(prefix="/irrigation", tags=["et0 and irrigation"], route_class=TableRoute)


@router.post("")
def plan_irrigation(request: Annotated[IrrigationRequest, Body(examples=[EXAMPLE])]) -> IrrigationReply:
    """Plan when to irrigate each field and how much, from an ET0 forecast."""
    return service.plan(request)


@router.get("/crops")
def list_crops() -> dict[str, Crop]:
    """List the crops that a field may name. A field may also give its own crop in the same form."""
    return CROPS
