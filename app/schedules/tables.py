from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index, String
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.db import NEVER_REUSE_IDS, Base, utc_now
from app.jobs.tables import Job
from app.models.tables import Model, ModelVersion
from kitecast.types import Json

Action = Literal["retrain", "forecast"]
Trigger = Literal["cron", "drift", "manual"]
RunStatus = Literal["pending", "done", "skipped", "failed"]


class Schedule(Base):
    __tablename__ = "schedules"

    name: Mapped[str] = mapped_column(primary_key=True)
    action: Mapped[Action] = mapped_column(String)
    model: Mapped[str] = mapped_column(ForeignKey(Model.name), index=True)
    tag: Mapped[str]
    """The alias or version number that it uses."""
    definition: Mapped[Json]
    """A `ScheduleRequest`, with its zone filled in."""
    next_at: Mapped[datetime | None]
    """Whoever moves it on stores a run in the same transaction, so each moment fires once."""
    created_at: Mapped[datetime] = mapped_column(default=utc_now)


class Run(Base):
    __tablename__ = "schedule_runs"
    __table_args__ = (Index(None, "schedule_name", "id"), NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    schedule_name: Mapped[str] = mapped_column(ForeignKey(Schedule.name, ondelete="CASCADE"))
    trigger: Mapped[Trigger] = mapped_column(String)
    due_at: Mapped[datetime]
    status: Mapped[RunStatus] = mapped_column(String, index=True, default="pending")
    leased_until: Mapped[float] = mapped_column(default=0)
    """On the database's clock. After it, any process may take a pending run."""
    attempts: Mapped[int] = mapped_column(default=0)
    ended_at: Mapped[datetime | None]
    detail: Mapped[str | None]
    job_id: Mapped[int | None] = mapped_column(ForeignKey(Job.id, ondelete="SET NULL"), index=True)

    schedule: Mapped[Schedule] = relationship()


class DriftWatch(Base):
    """What the latest look at a version in production found."""

    __tablename__ = "drift_watches"

    version_id: Mapped[int] = mapped_column(ForeignKey(ModelVersion.id, ondelete="CASCADE"), primary_key=True)
    dataset_version_id: Mapped[int]
    """The data that was looked at. It takes newer data to look again."""
    since: Mapped[datetime | None]
    """When the present episode of drift was first seen."""
