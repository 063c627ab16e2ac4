"""The recent rows of models' datasets. A call costs one indexed query, and after an append, the reading of its rows."""

import asyncio
import sqlite3
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy import PoolProxiedConnection, bindparam, func, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from app.datasets import service as datasets
from app.datasets.tables import Dataset, DatasetChunk, DatasetVersion
from app.db import Database
from app.models.tables import ModelVersion
from kitecast.errors import NotFoundError
from kitecast.inference.contract import Contract
from kitecast.live.history import RecentHistory, check_fits, make_recent_history
from kitecast.series.chunks import unpack
from kitecast.series.readings import DatasetInfo, Readings

TimeRange = tuple[int, int]
RECENT_STEPS = 1000
LATEST_VERSION = (
    select(DatasetVersion.id)
    .where(DatasetVersion.dataset_id == select(Dataset.id).where(Dataset.name == bindparam("name")).scalar_subquery())
    .order_by(DatasetVersion.number.desc())
    .suffix_with("LIMIT 1")
)


@dataclass(frozen=True)
class Stretch:
    dataset_id: int
    dataset_version_id: int
    number: int
    span: TimeRange
    columns: tuple[str, ...]
    tail: RecentHistory

    def covers(self, span: TimeRange) -> bool:
        return self.span[0] <= span[0] and span[1] <= self.span[1]


class LatestVersions:
    """Asks for a dataset's newest version. For use on the event loop only.

    Ids are never reused, so the answer also changes when the dataset is deleted or replaced.
    """

    def __init__(self, database: Database) -> None:
        self._engine = database.engine
        self._sqlite: PoolProxiedConnection | None = None
        self._statement = str(LATEST_VERSION.compile(self._engine))

    async def of(self, dataset: str) -> int | None:
        if self._engine.dialect.name != "sqlite":
            return await asyncio.to_thread(self._ask, dataset)
        # A reader of SQLite waits for nothing, and is done sooner than the pool could lend it a connection.
        try:
            self._sqlite = self._sqlite or self._engine.raw_connection()
            rows = self._sqlite.driver_connection.execute(self._statement, (dataset,)).fetchall()  # type: ignore[union-attr]
        except sqlite3.OperationalError as error:
            raise OperationalError(None, None, error) from error
        return rows[0][0] if rows else None

    def close(self) -> None:
        if self._sqlite:
            self._sqlite.close()

    def _ask(self, dataset: str) -> int | None:
        with self._engine.connect() as connection:
            return connection.scalar(LATEST_VERSION, {"name": dataset})


def read_stretch(
    session: Session, model_id: int, dataset: str, contract: Contract, span: TimeRange, known: Stretch | None = None
) -> Stretch:
    latest = _latest_version(session, dataset)
    info, notes = DatasetInfo(**latest.info), []
    trained_at = session.scalar(select(ModelVersion.created_at).where(ModelVersion.id == model_id))
    if trained_at and trained_at < latest.dataset.created_at:
        notes = [f"{dataset!r} was uploaded anew after the model was trained."]
    is_same = known and (known.dataset_id, known.columns) == (latest.dataset_id, info.columns)
    # Any other warning is about rows, and a change may have taken its cause away.
    if known and is_same and known.covers(span) and known.tail.warnings == notes:
        span, tail = known.span, _amended(session, latest, contract, known)
    else:
        span = (span[0], span[1] + (span[1] - span[0]) // 4)  # With room ahead, so that it lasts as the clock moves on.
        tail = make_recent_history(
            contract, info, _read(session, latest, span), _read(session, latest, span, forecasts=True)
        )
    tail = replace(tail, warnings=[*tail.warnings, *notes])
    return Stretch(latest.dataset_id, latest.id, latest.number, span, info.columns, tail)


def read_until(session: Session, dataset: str, contract: Contract, series: list[str] | None) -> str:
    """The end of the last step that has a reading of the target, in any of `series`."""
    latest = _latest_version(session, dataset)
    info = DatasetInfo(**latest.info)
    check_fits(contract, info)
    grid, (first, last) = info.grid, info.span
    for start in (grid.times(last, 1, -RECENT_STEPS)[0], first):
        rows = datasets.load_rows(session, latest, (start, last))
        rows = rows.of_series(series or contract.series) if contract.series else rows
        if contract.target in rows.frame and len(read := rows.times[rows.frame[contract.target].notna()]):
            last = read[-1]
            break
    return grid.format_moments(grid.times(last, 1, 1))[0]


def _latest_version(session: Session, dataset: str) -> DatasetVersion:
    try:
        return datasets.find_version(session, dataset)
    except NotFoundError as error:
        detail = f"The model's dataset {dataset!r} was deleted. Upload it again, or send `history`."
        raise NotFoundError(error.code, detail) from None


def _amended(session: Session, latest: DatasetVersion, contract: Contract, known: Stretch) -> RecentHistory:
    """Reads again only the times that have changed, and the stored forecasts if any of them has."""
    (start, end), chunk = known.span, DatasetChunk
    changes = (
        select(chunk.is_forecast, func.min(chunk.first), func.max(chunk.last))
        .where(chunk.dataset_id == latest.dataset_id, chunk.version_number > known.number)
        .where(chunk.last >= start, chunk.first <= end)
        .group_by(chunk.is_forecast)
    )
    changed = {kind: (max(first, start), min(last, end)) for kind, first, last in session.execute(changes)}
    info = DatasetInfo(**latest.info)
    rows = _read(session, latest, changed[False]) if False in changed else unpack([], info)
    if True in changed:
        return make_recent_history(contract, info, rows, _read(session, latest, known.span, forecasts=True)).over(
            known.tail
        )
    return replace(make_recent_history(contract, info, rows), forecasts=known.tail.forecasts).over(known.tail)


def _read(session: Session, version: DatasetVersion, span: TimeRange, *, forecasts: bool = False) -> Readings:
    load = datasets.load_forecasts if forecasts else datasets.load_readings
    return load(session, version, (np.datetime64(span[0], "s"), np.datetime64(span[1], "s")))
