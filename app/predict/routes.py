from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request, Response

from app.live.archive import Archive
from app.predict.cache import ModelCache
from app.predict.schemas import PredictReply, PredictRequest
from app.predict.service import PredictService, from_json, to_json
from app.predict.table import to_csv

JSON, CSV = "application/json", "text/csv"
# Declared for the docs alone: FastAPI's own parsing of the body would take longer than the forecast.
BODY = {"required": True, "content": {JSON: {"schema": PredictRequest.model_json_schema()}}}


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    capacity = app.state.settings.model_cache_mb * 2**20
    database = app.state.database
    archive = app.state.archive = Archive(database)
    app.state.predict_service = PredictService(
        ModelCache(database, app.state.model_changes, capacity), database, archive
    )
    yield
    app.state.predict_service.close()
    archive.close()


router = APIRouter(tags=["predict"], lifespan=_lifespan)


@router.post(
    "/predict",
    response_model=PredictReply,
    responses={200: {"content": {CSV: {}}}},
    openapi_extra={"requestBody": BODY},
)
async def predict(request: Request) -> Response:
    """Forecast from the latest readings. The model's `contract` says which columns and how many steps to send.

    Without `history`, they are read from the model's dataset. `Accept: text/csv` gives the reply as a table.
    """
    reply, media_type = await answer(request.app, await request.body(), request.headers.get("accept", ""))
    return Response(reply, media_type=media_type)


async def answer(app: FastAPI, body: bytes, accept: str) -> tuple[bytes, str]:
    """The reply and its media type."""
    render, media_type = (to_csv, f"{CSV}; charset=utf-8") if CSV in accept.lower() else (to_json, JSON)
    return await app.state.predict_service.predict(body, from_json, render), media_type
