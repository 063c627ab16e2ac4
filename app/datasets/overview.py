"""A dataset as few enough points to plot."""

from typing import Annotated

from fastapi import APIRouter, Query

from app.datasets import service
from app.datasets.routes import Stamp, VersionNumber
from app.dependencies import ReadSession
from app.names import Name
from kitecast.series.overview import MOST_COLUMNS, USUAL_POINTS, Overview, overview_of
from kitecast.series.readings import DatasetInfo

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.get("/{name}/overview")
def get_overview(
    session: ReadSession,
    name: Name,
    column: Annotated[list[str] | None, Query(max_length=MOST_COLUMNS, description="By default the first 20.")] = None,
    series: Annotated[str | None, Query(description="By default the first.")] = None,
    version: VersionNumber = None,
    start: Stamp = None,
    end: Stamp = None,
    points: Annotated[int, Query(ge=2, le=10_000)] = USUAL_POINTS,
) -> Overview:
    """About `points` readings of each column: the first, the last, and the lowest and highest of each stretch."""
    found = service.find_version(session, name, version)
    info = DatasetInfo(**found.info)
    info.check_series([series] if series else [])
    rows = service.load_rows(session, found, service.parse_span(info.grid, start, end))
    return overview_of(rows, column or (), series or next(iter(info.series), None), points)
