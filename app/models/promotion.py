"""A new version's way into production. The contest is slow, so it is held before any lock is taken."""

import logging
from typing import NamedTuple

from sqlalchemy.orm import Session

from app.datasets.service import load_panel
from app.db import Database
from app.jobs.schemas import JobRequest
from app.models import service
from app.models.tables import ModelVersion
from kitecast.errors import NotFoundError
from kitecast.inference import Predictor
from kitecast.inference.contract import Contract
from kitecast.jobs.spec import JobSpec
from kitecast.promotion.contest import Candidate, Incumbent, judge
from kitecast.promotion.rules import Verdict
from kitecast.types import Json

log = logging.getLogger(__name__)


class Ruling(NamedTuple):
    incumbent: int | None
    """The number of the version that was in production at the time."""
    verdict: Verdict

    @property
    def figures(self) -> Json | None:
        comparison = self.verdict.comparison
        return {"incumbent": self.incumbent} | comparison.model_dump() if comparison else None


def contest(database: Database, version: ModelVersion, spec: JobSpec, dataset_version_id: int) -> Ruling:
    """Judge a version that is not stored yet."""
    request = JobRequest.model_validate(version.spec)
    with database.read() as session:
        try:
            serving = service.resolve(session, version.name)
        except NotFoundError:
            return Ruling(None, Verdict(False, "There was nothing to compare it with."))
        number = serving.number
        if not request.promote:
            return Ruling(number, Verdict(False, "The job has `promote` off."))
        if serving.dataset != version.dataset:
            return Ruling(number, Verdict(False, f"The incumbent is of another dataset, {serving.dataset!r}."))
        onnx, holdout = serving.onnx, serving.holdout
        panel = load_panel(session, dataset_version_id)
    try:
        candidate = Candidate(Contract.model_validate(version.contract), version.holdout, spec, panel)
        incumbent = Incumbent(Predictor(onnx), holdout)
        return Ruling(number, judge(candidate, incumbent, request.promotion_margin))
    except Exception as error:  # A broken incumbent must not cost the model that could replace it.
        log.exception("%s@%d could not be compared with its successor.", version.name, number)
        return Ruling(number, Verdict(False, f"The comparison failed with {type(error).__name__}: {error!s:.300}"))


def enter(session: Session, version: ModelVersion, ruling: Ruling) -> tuple[bool, str]:
    """Store a version. Return whether it went into production, and why."""
    serving = service.add_version(session, version)
    name, number, verdict = version.name, version.number, ruling.verdict
    if serving is None:
        return True, f"{name}@{number} is the model's only version, so {name!r} serves it."
    if serving.number != ruling.incumbent:
        verdict = Verdict(False, "Production changed while it was being judged.")
    if verdict.wins:
        service.put_in_production(session, version, "contest", verdict.reason)
        return True, f"{name}@{number} replaces version {serving.number}. {verdict.reason}"
    return False, (
        f"{name}@{number} is not promoted. {verdict.reason} {name!r} still serves version {serving.number}. To promote "
        f'it anyway, PUT /models/{name}/aliases/{service.PRODUCTION} {{"version": {number}}}.'
    )
