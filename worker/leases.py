"""Taking a task, and holding it. A slot that stops renewing its lease loses the task to the next one that asks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from sqlalchemy.orm import Session

from app.db import Database, database_time, utc_now
from app.jobs.queue import next_job, open_tasks
from app.jobs.tables import Job, TaskRow
from app.system.tables import DeviceKind
from kitecast.jobs.planning.plan import Plan
from kitecast.jobs.scheduling import scheduler
from kitecast.jobs.tasks import Task
from kitecast.types import Json
from worker.clock import ClockReading, pace


class LeaseLost(BaseException):
    """The work was cancelled, or another slot has it. It is no Exception, so no trial can catch it as a failure."""


@dataclass
class Lease:
    slot: str
    job_id: int
    pinned_version_id: int
    number: int
    stage: str
    attempt: int
    reading: ClockReading
    stored_plan: Json
    stored_task: Json
    lost: bool = False

    # Parsed after the claim: a job that cannot be read must fail, and not block the queue.
    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate(self.stored_plan)

    @cached_property
    def task(self) -> Task:
        return Task.model_validate(self.stored_task)

    def clock(self) -> float:
        if self.lost:
            raise LeaseLost
        return self.reading.now()


def claim(
    database: Database, slot: str, lease_s: float, previous: Lease | None = None, kind: DeviceKind = "cpu"
) -> Lease | None:
    """Take the first open task. `previous` is the lease that this slot has just ended."""
    while job_id := first_waiting_job(database, kind):
        with database.write() as session:
            job = session.get(Job, job_id, with_for_update=True)
            row = session.scalar(open_tasks(session, kind).where(Job.id == job_id).order_by(TaskRow.number).limit(1))
            if job is None or job.pinned_version_id is None or row is None:
                continue
            job.status, job.started_at = "running", job.started_at or utc_now()
            row.status, row.slot, row.leased_until = "running", slot, database_time(session) + lease_s
            row.attempts += 1
            # The moment between two tasks is the job's time too, unless its clock has been started again since.
            if previous and previous.job_id == job_id and previous.stored_plan == job.plan:
                job.elapsed_s = max(job.elapsed_s, previous.reading.now())
            return Lease(
                slot=slot,
                job_id=job_id,
                pinned_version_id=job.pinned_version_id,
                number=row.number,
                stage=row.stage,
                attempt=row.attempts,
                reading=ClockReading(job.elapsed_s, pace(session, job)),
                stored_plan=job.plan,
                stored_task=row.task,
            )
    return None


def first_waiting_job(database: Database, kind: DeviceKind) -> int | None:
    with database.read() as session:
        return next_job(session, kind)


@contextmanager
def holding(database: Database, lease: Lease) -> Iterator[tuple[Session, Job, TaskRow]]:
    """Lock the job, check the lease and update the job's clock. A slot writes to a job in no other way."""
    with database.write() as session:
        job = session.get(Job, lease.job_id, with_for_update=True)
        row = session.get(TaskRow, (lease.job_id, lease.number))
        if job is None or row is None or (row.status, row.slot) != ("running", lease.slot):
            lease.lost = True
            raise LeaseLost
        job.elapsed_s = max(job.elapsed_s, lease.clock())
        lease.reading = ClockReading(job.elapsed_s, lease.reading.pace)
        yield session, job, row


def renew(database: Database, lease: Lease, lease_s: float) -> None:
    with holding(database, lease) as (session, job, row):
        row.leased_until = database_time(session) + lease_s
        lease.reading = replace(lease.reading, pace=pace(session, job))
        job.progress = max(job.progress, scheduler.progress(lease.plan, job.tasks_done, job.elapsed_s))


def release(database: Database, lease: Lease) -> None:
    """Hand a task back without counting the attempt against it."""
    with holding(database, lease) as (_, _, row):
        row.status, row.attempts = "queued", row.attempts - 1
