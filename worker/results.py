"""Storing what came of a task, and with it whatever follows: the next round, a model version, the end of the job."""

import logging
from itertools import groupby

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.db import Database
from app.jobs import service as jobs
from app.jobs.schemas import JobRequest
from app.jobs.tables import UNFINISHED, Artifact, Job, TaskRow
from app.models import promotion
from app.models.tables import ModelVersion
from kitecast.errors import KitecastError
from kitecast.inference import Predictor
from kitecast.jobs.rounds import Replay
from kitecast.jobs.tasks import Done, Outcome, Product, Round, Task
from worker.leases import Lease, holding

log = logging.getLogger(__name__)


def store(database: Database, lease: Lease, done: Done, replays: dict[int, Replay]) -> bool:
    """Return whether a new round has begun. `replays` is the slot's own, by job, and is kept up to date."""
    if done.product:
        _succeed(database, lease, done, done.product)
        return False
    with holding(database, lease) as (session, job, row):
        if _unfinished_tasks(session, job) > 1:
            _record(session, job, row, done)
            return False
        ended_s = job.elapsed_s
    # Planning can be slow, so it is done under the lease and not under the lock. A round's last outcome and the next
    # round are stored together: no crash can leave a job with nothing to do.
    replay = replays.pop(lease.job_id, None) or Replay(lease.plan)  # It is put back only if what it is told is stored.
    try:
        tasks = replay.tell(*_finished_rounds(database, lease, replay.tasks[0].number, done.outcome, ended_s))
    except KitecastError as error:
        fail(database, lease, error, done)
        return False
    with holding(database, lease) as (session, job, row):
        _record(session, job, row, done)
        row.ended_s = ended_s
        jobs.add_round(session, job, row.round + 1, tasks)
    replays[lease.job_id] = replay
    return True


def fail(database: Database, lease: Lease, error: KitecastError, done: Done | None = None) -> None:
    with holding(database, lease) as (session, job, row):
        _record(session, job, row, done or Done(Outcome(status="failed", error=error.detail)))
        job.error = {"code": error.code, "detail": error.detail}
        jobs.end(session, job, "failed")
    log.warning("Job %d failed: %s", job.id, error)


def _succeed(database: Database, lease: Lease, done: Done, product: Product) -> None:
    version = _new_version(database, lease, product, product.onnx) if product.onnx else None
    ruling = version and promotion.contest(database, version, lease.plan.spec, lease.pinned_version_id)
    with holding(database, lease) as (session, job, row):
        _record(session, job, row, done)
        job.result, job.progress = product.result, 1
        if version and ruling:
            job.promoted, job.promotion = promotion.enter(session, version, ruling)
            job.version, job.result = version.number, product.result | {"comparison": ruling.figures}
        jobs.end(session, job, "succeeded")
    log.info("Job %d succeeded in %.0f s. %s", job.id, job.elapsed_s, job.promotion or "")


def _new_version(database: Database, lease: Lease, product: Product, onnx: bytes) -> ModelVersion:
    contract = Predictor(onnx).contract.model_dump(mode="json")
    with database.read() as session:
        job = jobs.find(session, lease.job_id)
        return ModelVersion(
            name=job.model,
            job_id=job.id,
            dataset=job.dataset,
            dataset_version=job.dataset_version,
            spec=job.request | {"seed": JobRequest.model_validate(job.request).seed},
            contract=contract,
            metrics=product.result["metrics"],
            libraries=product.result["libraries"],
            report=product.result["report"],
            holdout=product.holdout,
            onnx=onnx,
        )


def _record(session: Session, job: Job, row: TaskRow, done: Done) -> None:
    row.status, row.outcome, row.ended_s = "done", done.outcome.model_dump(), job.elapsed_s
    job.tasks_done += 1
    if done.artifact is not None:
        session.add(Artifact(job_id=job.id, number=row.number, content=done.artifact))


def _unfinished_tasks(session: Session, job: Job) -> int:
    query = select(func.count()).where(TaskRow.job_id == job.id, TaskRow.status.in_(UNFINISHED))
    return session.execute(query).scalar_one()


def _finished_rounds(database: Database, lease: Lease, first: int, last: Outcome, ended_s: float) -> list[Round]:
    """A job's rounds from task `first` on, as they will be once its one unfinished task has the outcome `last`."""
    query = select(TaskRow).where(TaskRow.job_id == lease.job_id, TaskRow.number >= first).order_by(TaskRow.number)
    with database.read() as session:
        rows = session.scalars(query).all()
    return [
        Round(
            tasks=[Task.model_validate(row.task) for row in group],
            outcomes=[Outcome.model_validate(row.outcome) if row.outcome else last for row in group],
            ended_s=max(ended_s if row.ended_s is None else row.ended_s for row in group),
        )
        for group in (list(group) for _, group in groupby(rows, lambda row: row.round))
    ]
