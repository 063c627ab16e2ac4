"""The client's calls on jobs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from uuid import uuid4

from kitecast.client.errors import job_failed
from kitecast.client.link import Link, path_of
from kitecast.client.notices import warn_of_job

if TYPE_CHECKING:
    from kitecast.types import Json


class JobCalls:
    _link: Link

    def submit(self, dataset: str, *, idempotency_key: str | None = None, **fields: Any) -> Json:
        """Queue a job with these fields of POST /jobs. A key of your own makes it once across runs of a script, too."""
        headers = {"Idempotency-Key": idempotency_key or uuid4().hex}
        request = {"dataset": dataset} | fields
        return dict(self._link.call("POST", "/jobs", json=request, headers=headers, repeatable=True))

    def wait(self, job_id: int, *, timeout_s: float | None = None, progress: bool = True) -> Json:
        """The job once it has succeeded. Ctrl-C and `timeout_s` end the waiting, not the job."""
        from kitecast.client.waiting import follow, watch

        job = watch(follow(self._link, job_id, timeout_s), progress=progress)
        if job["status"] != "succeeded":
            raise job_failed(job)
        warn_of_job(job)
        return job

    def train(self, dataset: str, *, timeout_s: float | None = None, progress: bool = True, **fields: Any) -> Json:
        """`submit`, then `wait`."""
        return self.wait(self.submit(dataset, **fields)["id"], timeout_s=timeout_s, progress=progress)

    def cancel(self, job_id: int) -> Json:
        return dict(self._link.call("POST", path_of("jobs", job_id, "cancel"), repeatable=True))

    def job(self, job_id: int) -> Json:
        return dict(self._link.call("GET", path_of("jobs", job_id)))

    def jobs(self, status: str | None = None, limit: int | None = None) -> list[Json]:
        """Newest first."""
        return self._link.items("/jobs", limit, status=status)

    def trials(self, job_id: int) -> list[Json]:
        return self._link.items(path_of("jobs", job_id, "trials"))

    def delete_job(self, job_id: int) -> None:
        self._link.send("DELETE", path_of("jobs", job_id))
