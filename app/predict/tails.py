"""The recent rows of models' datasets. A call costs one indexed query, and after an append, the reading of its rows."""

import asyncio
import sqlite3
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sqlalchemy import PoolProxiedConnection, bindparam, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from app.datasets import service as datasets
from app.datasets.tables import Dataset, DatasetVersion
from app.db import Database
from app.errors import NotFoundError
from app.models.tables import ModelVersion
from kitecast.inference.contract import Contract
from kitecast.live.tail import Tail, make_tail
from kitecast.series.chunks import pack, unpack
from kitecast.series.readings import Outline

Span = tuple[int, int]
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
    span: Span
    chunks: tuple[list[bytes], list[bytes]]
    """Its readings and its stored forecasts, each merged, for later chunks to be laid over."""
    tail: Tail

    def covers(self, span: Span) -> bool:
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
    session: Session, model_id: int, dataset: str, contract: Contract, span: Span, known: Stretch | None = None
) -> Stretch:
    try:
        latest = datasets.find_version(session, dataset)
    except NotFoundError as error:
        detail = f"The model's dataset {dataset!r} was deleted. Upload it again, or send `history`."
        raise NotFoundError(error.code, detail) from None
    if known and known.dataset_id == latest.dataset_id and known.covers(span):
        span, after, under = known.span, known.number, known.chunks
    else:
        # With room ahead, so that it lasts while the clock moves on.
        span, after, under = (span[0], span[1] + (span[1] - span[0]) // 4), 0, ([], [])
    times = [np.datetime64(second, "s") for second in span]
    outline, newer = Outline(**latest.outline), partial(datasets.load_chunks, session, latest, times, after=after)
    rows = unpack(under[0] + newer(), outline).between(*times)
    outlook = unpack(under[1] + newer(forecasts=True), outline).between(*times)
    tail = make_tail(contract, outline, rows, outlook)
    trained_at = session.scalar(select(ModelVersion.created_at).where(ModelVersion.id == model_id))
    if trained_at and trained_at < latest.dataset.created_at:
        tail = replace(tail, warnings=[*tail.warnings, f"{dataset!r} was uploaded anew after the model was trained."])
    first, second = ([chunk.parquet for chunk in pack(part, outline.columns)] for part in (rows, outlook))
    return Stretch(latest.dataset_id, latest.id, latest.number, span, (first, second), tail)
