"""Submitting a job so that a caller who got no reply can safely ask again."""

from sqlalchemy import select
from sqlalchemy.orm import undefer

from app.db import Database
from app.jobs import service
from app.jobs.schemas import JobRequest
from app.jobs.tables import Job
from kitecast.errors import InputError, KitecastError


def submit_once(database: Database, request: JobRequest, max_queued: int, key: str | None) -> Job:
    """Return the job that has this idempotency key, or submit a new one if there is none."""
    try:
        job = job_with_key(database, key) or service.submit(database, request, max_queued, key)
    except KitecastError:
        # The key's column is unique, so when requests race, one stores its job and the others arrive here.
        if (winner := job_with_key(database, key)) is None:
            raise
        job = winner
    if key and job.request != request.model_dump(mode="json", exclude_unset=True):
        raise InputError(
            "idempotency_key_reused",
            f"The Idempotency-Key {key!r} made job {job.id} from another request. Give each job a key of its own.",
        )
    return job


def job_with_key(database: Database, key: str | None) -> Job | None:
    if key is None:
        return None
    with database.read() as session:
        return session.scalar(select(Job).where(Job.idempotency_key == key).options(undefer("*")))
