from datetime import datetime

from sqlalchemy import BigInteger, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.db import Base, utc_now
from app.models.tables import ModelVersion
from kitecast.types import Json


class IssuedForecast(Base):
    """Times without a zone are on the model's grid, in seconds since 1970."""

    __tablename__ = "issued_forecasts"
    __table_args__ = (UniqueConstraint("version_id", "start", "digest"), Index(None, "version_id", "issued", "id"))

    id: Mapped[int] = mapped_column(primary_key=True)
    version_id: Mapped[int] = mapped_column(ForeignKey(ModelVersion.id, ondelete="CASCADE"))
    start: Mapped[int] = mapped_column(BigInteger)
    digest: Mapped[bytes]
    """Of its numbers and their source: an answer that is asked for again is stored once."""
    issued: Mapped[int] = mapped_column(BigInteger)
    lead: Mapped[int]
    """Of its first step."""
    in_production: Mapped[bool]
    stored_at: Mapped[datetime] = mapped_column(default=utc_now, index=True)
    facts: Mapped[Json]
    """`series`, whether each is `degraded`, the `reasons`, the `fallback`, and whether it is a `replay`."""
    numbers: Mapped[bytes]
    """Little-endian float32, laid out as `kitecast.live.scoring.ArchivedSteps.values`."""
