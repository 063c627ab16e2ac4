"""Rename the keys in the stored plans, tasks and outcomes of jobs"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

JOBS = sa.table("jobs", sa.column("id"), sa.column("plan", sa.JSON))
TASKS = sa.table(
    "tasks",
    sa.column("job_id"),
    sa.column("number"),
    sa.column("task", sa.JSON),
    sa.column("outcome", sa.JSON(none_as_null=True)),
)
ARGS = {
    "needed": "required",
    "seconds": "time_limit_s",
    "share": "data_share",
    "bars": "prune_thresholds",
    "repeats": "duplicate_of",
    "pick": "member",
    "picks": "members",
    "lineup": "ensemble",
    "entries": "candidates",
    "hurried": "truncated",
}


def upgrade() -> None:
    connection = op.get_bind()
    for job_id in connection.scalars(sa.select(JOBS.c.id)).all():
        plan = connection.execute(sa.select(JOBS.c.plan).where(JOBS.c.id == job_id)).scalar_one()
        connection.execute(JOBS.update().where(JOBS.c.id == job_id).values(plan=_plan(plan)))
        rows = connection.execute(sa.select(TASKS).where(TASKS.c.job_id == job_id))
        if changes := [
            {"at": row.number, "task": _task(row.task), "outcome": row.outcome and _outcome(row.outcome)}
            for row in rows
        ]:
            one_task = (TASKS.c.job_id == job_id) & (TASKS.c.number == sa.bindparam("at"))
            connection.execute(TASKS.update().where(one_task), changes)


def _plan(plan: dict[str, Any]) -> dict[str, Any]:
    plan = _renamed(plan, {"setups": "candidates", "misses": "live_residuals"})
    return plan | {"candidates": [_renamed(one, {"experience": "effective_sample_size"}) for one in plan["candidates"]]}


def _task(task: dict[str, Any]) -> dict[str, Any]:
    task = _renamed(task, {"orders": "args"})
    return task | {"args": _args(task["args"])}


def _args(old: dict[str, Any]) -> dict[str, Any]:
    new = _renamed(old, ARGS)
    if "ensemble" in new:
        new["ensemble"] = _args(new["ensemble"])
    if "candidates" in new:
        new["candidates"] = [_args(one) for one in new["candidates"]]
    return new


def _outcome(outcome: dict[str, Any]) -> dict[str, Any]:
    """Only a trial keeps its `details`. Those of a selection and of a refit become fields of their own."""
    details = outcome["details"]
    if "picks" in details:
        return outcome | {"details": {}, "ensemble": _args(details)}
    if "done" in details:
        return outcome | {"details": {}, "completed_share": details["done"]}
    return outcome


def _renamed(fields: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in fields.items()}
