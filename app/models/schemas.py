from datetime import datetime
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from app.models.tables import Cause, ModelVersion, Promotion
from app.paging import PageRequest
from kitecast.evaluation.metrics import Scores
from kitecast.inference.contract import Contract
from kitecast.types import Json, Record


class VersionSummary(Record):
    name: str
    version: int
    aliases: list[str]
    created_at: datetime
    job_id: int
    dataset: str
    dataset_version: int
    metrics: Scores
    """The scores on the holdout."""

    @classmethod
    def of(cls, row: ModelVersion) -> Self:
        derived = {"version": row.number, "aliases": [each.alias for each in row.aliases]}
        return cls(**{name: getattr(row, name) for name in cls.model_fields if name not in derived}, **derived)


class VersionDetail(VersionSummary):
    contract: Contract
    """The model's contract, which says what a request to /predict must contain."""
    spec: Json
    """The request of the job that made this version, with its `seed`."""
    libraries: dict[str, str]


class PromotionSummary(Record):
    name: str
    version: int
    """The version that went into production."""
    replaced: int | None
    cause: Cause
    reason: str | None
    """Why the version beat the one before it, if a comparison promoted it."""
    created_at: datetime

    @classmethod
    def of(cls, row: Promotion) -> Self:
        return cls.model_validate(row, from_attributes=True)


class AliasTarget(Record):
    version: int = Field(ge=1, lt=2**31, examples=[1])


class HoldoutPage(Record):
    rows: dict[str, list[Any]]
    """The forecasts by column: series, origin, timestamp, lead, actual, naive, forecast, and each quantile."""
    total: int
    limit: int
    offset: int

    @classmethod
    def of(cls, parquet: bytes, paging: PageRequest) -> Self:
        table = pq.ParquetFile(pa.BufferReader(parquet)).read()
        rows = table.slice(paging.offset, paging.limit).to_pydict()
        return cls(rows=rows, total=len(table), limit=paging.limit, offset=paging.offset)
