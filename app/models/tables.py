from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, String, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.db import NEVER_REUSE_IDS, Base, utc_now
from kitecast.types import Json

Cause = Literal["first", "contest", "manual", "rollback"]


class Model(Base):
    """A model's name. The row outlives its versions, so that `name@3` never comes to mean another file."""

    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_number: Mapped[int]


class ModelVersion(Base):
    """A trained model, which never changes. It names its dataset without a foreign key, so the data may be deleted."""

    __tablename__ = "model_versions"
    __table_args__ = (UniqueConstraint("name", "number"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(ForeignKey(Model.name))
    number: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
    job_id: Mapped[int] = mapped_column(unique=True)
    dataset: Mapped[str]
    dataset_version: Mapped[int]
    metrics: Mapped[Json]
    spec: Mapped[Json] = mapped_column(deferred=True, deferred_group="details")
    libraries: Mapped[Json] = mapped_column(deferred=True, deferred_group="details")
    contract: Mapped[Json] = mapped_column(deferred=True, deferred_group="details")
    report: Mapped[Json] = mapped_column(deferred=True)
    holdout: Mapped[bytes] = mapped_column(deferred=True)
    onnx: Mapped[bytes] = mapped_column(deferred=True)

    aliases: Mapped[list["Alias"]] = relationship(order_by="Alias.alias", viewonly=True)


class Alias(Base):
    __tablename__ = "model_aliases"

    name: Mapped[str] = mapped_column(ForeignKey(Model.name), primary_key=True)
    alias: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[int] = mapped_column(ForeignKey(ModelVersion.id), index=True)


class Promotion(Base):
    """One move of the production alias. It names versions without foreign keys, so they may be deleted."""

    __tablename__ = "model_promotions"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(ForeignKey(Model.name), index=True)
    version: Mapped[int]
    replaced: Mapped[int | None]
    cause: Mapped[Cause] = mapped_column(String)
    reason: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=utc_now)
