from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Body, Header, Path, Response

from app import examples
from app.dependencies import ReadSession, WriteSession
from app.models import revisions, service
from app.models.changes import MAY_SHOW_CHANGES
from app.models.schemas import (
    AliasTarget,
    HoldoutPage,
    PromotionSummary,
    RevisionSummary,
    VersionChanges,
    VersionDetail,
    VersionSummary,
)
from app.names import Name, Ref
from app.openapi import prefilled
from app.paging import Page, Paging
from app.refresh.queue import MAY_QUEUE_REFRESHES
from kitecast.jobs.results import Report
from kitecast.series.export import PARQUET

BINARY = "application/octet-stream"

router = APIRouter(prefix="/models", tags=["models"], dependencies=[MAY_SHOW_CHANGES])

ModelName = Annotated[Name, Path(openapi_examples=prefilled(examples.NAME))]
ModelRef = Annotated[
    Ref, Path(description="`name`, `name@3`, `name@3.17` or `name@alias`", openapi_examples=prefilled(examples.NAME))
]
AliasName = Annotated[Name, Path(openapi_examples=prefilled("candidate"))]


@router.get("")
def list_models(session: ReadSession, paging: Paging) -> Page[VersionSummary]:
    """List each model's production version, sorted by name."""
    return paging.of(session, service.production_versions(), VersionSummary.of)


@router.get("/{ref}")
def get_model(ref: ModelRef, session: ReadSession) -> VersionDetail:
    version, revision, _ = service.resolve_revision(session, ref)
    return VersionDetail.of(version, revision=revision, contract=revisions.contract_of(session, version.id, revision))


@router.patch("/{ref}", dependencies=[MAY_QUEUE_REFRESHES])
def change_model(
    ref: ModelRef, changes: Annotated[VersionChanges, Body(examples=[{"refresh": True}])], session: WriteSession
) -> VersionSummary:
    """Turn a version's refreshes on or off. While they are off, its newest revision goes on serving."""
    return VersionSummary.of(service.set_refresh(session, ref, enabled=changes.refresh))


@router.get("/{ref}/revisions")
def list_revisions(ref: ModelRef, session: ReadSession, paging: Paging) -> Page[RevisionSummary]:
    """List the revisions of a version that have not been pruned, newest first."""
    version = service.resolve(session, ref)
    grid, kept = revisions.contract_of(session, version.id, 0).grid, session.scalars(revisions.revisions_of(version))
    items = [*(RevisionSummary.of(row, grid) for row in kept), RevisionSummary.of(version, grid)]
    shown = items[paging.offset : paging.offset + paging.limit]
    return Page(items=shown, total=len(items), limit=paging.limit, offset=paging.offset)


@router.get("/{name}/versions")
def list_versions(name: ModelName, session: ReadSession, paging: Paging) -> Page[VersionSummary]:
    """List a model's versions, newest first."""
    service.require_model(session, name)
    return paging.of(session, service.versions_of(name), VersionSummary.of)


@router.get("/{ref}/onnx", response_class=Response, responses={200: {"content": {BINARY: {}}}})
def download_model(ref: ModelRef, session: ReadSession) -> Response:
    """Download the model as one ONNX file, with its contract in the metadata."""
    version, revision, _ = service.resolve_revision(session, ref)
    tag = f"{version.number}.{revision}" if revision else version.number
    return _attachment(revisions.onnx_bytes(session, version.id, revision), BINARY, f"{version.name}-{tag}.onnx")


@router.get("/{ref}/report")
def get_report(ref: ModelRef, session: ReadSession) -> Report:
    """Get the detailed report of the model's accuracy on the holdout."""
    return Report.model_validate(service.resolve(session, ref).report)


@router.get("/{ref}/holdout", response_model=HoldoutPage, responses={200: {"content": {PARQUET: {}}}})
def get_holdout(
    ref: ModelRef, session: ReadSession, paging: Paging, accept: Annotated[str, Header(include_in_schema=False)] = ""
) -> HoldoutPage | Response:
    """Get the holdout forecasts behind the model's metrics: a page as JSON, or all of them as Parquet."""
    version = service.resolve(session, ref)
    if PARQUET in accept:
        return _attachment(version.holdout, PARQUET, f"{version.name}-{version.number}-holdout.parquet")
    return HoldoutPage.of(version.holdout, paging)


@router.put("/{name}/aliases/{alias}", dependencies=[MAY_QUEUE_REFRESHES])
def move_alias(name: ModelName, alias: AliasName, target: AliasTarget, session: WriteSession) -> VersionSummary:
    """Point an alias at a version.

    Moving `production` promotes the version without comparing its accuracy or checking its contract.
    """
    return VersionSummary.of(service.move_alias(session, name, alias, target.version))


@router.post("/{name}/rollback", dependencies=[MAY_QUEUE_REFRESHES])
def roll_back(name: ModelName, session: WriteSession) -> VersionSummary:
    """Serve the version that was in production before this one. Each call goes one further back."""
    return VersionSummary.of(service.roll_back(session, name))


@router.get("/{name}/promotions")
def list_promotions(name: ModelName, session: ReadSession, paging: Paging) -> Page[PromotionSummary]:
    """List each move of the `production` alias, newest first."""
    service.require_model(session, name)
    return paging.of(session, service.promotions_of(name), PromotionSummary.of)


@router.delete("/{name}/aliases/{alias}", status_code=204)
def delete_alias(name: ModelName, alias: AliasName, session: WriteSession) -> None:
    service.delete_alias(session, name, alias)


@router.delete("/{ref}", status_code=204)
def delete_model(ref: ModelRef, session: WriteSession) -> None:
    """Delete a whole model by its name, or one version as `name@3` if no alias or schedule uses that version."""
    (service.delete_version if "@" in ref else service.delete_model)(session, ref)


def _attachment(content: bytes, media_type: str, filename: str) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(filename)}"
    if filename.isascii():  # curl reads only this form.
        disposition = f'attachment; filename="{filename}"'
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})
