from datetime import datetime, timedelta
from typing import Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from app.db import storable
from app.names import Ref
from app.schedules.tables import Action, Run, RunStatus, Schedule, Trigger
from kitecast.text import quoted
from kitecast.types import Json, Record


class ScheduleDefinition(Record):
    action: Action
    model: Ref
    """Retraining takes a bare name."""
    cron: str | None = Field(None, max_length=200)
    """Minute, hour, day, month and weekday."""
    timezone: str | None = None
    """Whose clock `cron` follows. By default the model's."""
    on_drift: bool = False
    """Also retrain while the model is drifting."""
    cooldown: timedelta = Field(timedelta(days=3), ge=timedelta(0), le=timedelta(days=3650))
    """How long after any retraining drift may start another."""
    job: Json = Field({})
    """For retraining: fields of POST /jobs, to lay over those that made the production version."""
    request: Json = Field({})
    """For forecasts: further fields of POST /predict."""


class ScheduleRequest(ScheduleDefinition):
    @field_validator("timezone")
    @classmethod
    def _is_known(cls, timezone: str | None) -> str | None:
        if timezone is not None and timezone not in available_timezones():
            raise ValueError("it is not an IANA time zone, such as Asia/Shanghai")
        return timezone

    @field_validator("job", "request")
    @classmethod
    def _can_be_stored(cls, fields: Json) -> Json:
        return storable(fields)

    @model_validator(mode="after")
    def _suits_its_action(self) -> Self:
        if self.action == "forecast" and (self.job or self.on_drift or self.cron is None):
            raise ValueError("a forecast schedule takes `cron`, and neither `job` nor `on_drift`")
        if self.action == "retrain" and (self.request or "@" in self.model):
            raise ValueError("a retraining schedule takes a bare model name, and no `request`")
        if self.cron is None and not self.on_drift:
            raise ValueError("it would never run: give `cron`, `on_drift` or both")
        if fixed := sorted({"model", "dataset", "type", "history", "future", "issued_at"} & {*self.job, *self.request}):
            raise ValueError(
                f"a schedule cannot set {quoted(fixed)}: it works on the latest rows of its model's dataset"
            )
        return self


class ScheduleDetail(ScheduleDefinition):
    name: str
    next_at: datetime | None
    created_at: datetime

    @classmethod
    def of(cls, row: Schedule) -> Self:
        return cls(**row.definition, name=row.name, next_at=row.next_at, created_at=row.created_at)


class RunSummary(Record):
    id: int
    schedule: str
    trigger: Trigger
    due_at: datetime
    ended_at: datetime | None
    status: RunStatus
    """A retraining is `done` once its job is queued."""
    detail: str | None
    job_id: int | None

    @classmethod
    def of(cls, row: Run) -> Self:
        fields = {name: getattr(row, name) for name in cls.model_fields if name != "schedule"}
        return cls(**fields, schedule=row.schedule_name)
