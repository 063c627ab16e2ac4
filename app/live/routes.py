"""What a model issued, and how it fared."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from app.dependencies import ReadSession
from app.duties import periodic
from app.live import service
from app.live.archive import forget_old
from app.live.schemas import ArchivedForecast, LiveReport, ModelStatus
from app.models import service as models
from app.models.routes import ModelRef
from app.paging import Page, Paging


def _flush(request: Request) -> None:
    request.app.state.archive.flush()


router = APIRouter(
    prefix="/models", tags=["live"], dependencies=[Depends(_flush)], lifespan=periodic({forget_old: 3600})
)

Stamp = Annotated[str | None, Query(description="ISO 8601. Bounds the first step of a forecast, and is included.")]
AllVersions = Annotated[bool, Query(description="Whatever the model issued in production, from any version.")]


@router.get("/{ref}/status")
def get_model_status(ref: ModelRef, session: ReadSession) -> ModelStatus:
    """Whether the model's error, coverage or inputs have drifted."""
    return service.status(session, models.resolve(session, ref))


@router.get("/{ref}/live")
def get_live_scores(
    ref: ModelRef, session: ReadSession, start: Stamp = None, end: Stamp = None, all_versions: AllVersions = False
) -> LiveReport:
    """The archived forecasts, scored against the readings that have arrived."""
    version = models.resolve(session, ref)
    query = service.forecasts_of(session, version, start, end, all_versions=all_versions)
    return service.live_scores(session, version, query)


@router.get("/{ref}/forecasts", response_model=Page[ArchivedForecast])
def list_forecasts(
    ref: ModelRef,
    session: ReadSession,
    paging: Paging,
    start: Stamp = None,
    end: Stamp = None,
    all_versions: AllVersions = False,
) -> Response:
    """The archive, newest first."""
    version = models.resolve(session, ref)
    query = service.forecasts_of(session, version, start, end, all_versions=all_versions)
    return Response(service.archive_page(session, version, query, paging), media_type="application/json")
