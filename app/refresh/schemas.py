from datetime import datetime
from typing import Literal, Self

from app.models.tables import Refresh, RefreshStatus
from kitecast.types import Record


class RefreshOutcome(Record):
    status: Literal["refreshed", "waiting", "rejected", "failed"]
    """Only `refreshed` makes a revision. After the others, the revision before goes on serving."""
    detail: str
    ended_at: datetime


class RefreshSummary(Record):
    enabled: bool
    status: RefreshStatus
    latest: RefreshOutcome | None
    """How the latest refresh ended, or null if there has been none."""

    @classmethod
    def of(cls, row: Refresh | None) -> Self:
        if row is None:
            return cls(enabled=False, status="idle", latest=None)
        latest = RefreshOutcome.model_validate(row.outcome) if row.outcome else None
        return cls(enabled=row.enabled, status=row.status, latest=latest)
