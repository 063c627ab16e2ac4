"""Model versions that no job made."""

from itertools import count

from app.models import service as models
from app.models.tables import ModelRevision, ModelState, ModelVersion, Refresh
from app.refresh.queue import due_time
from kitecast.evaluation.metrics import Scores
from kitecast.evaluation.report import MedianScores
from tests.support.tiny_model import contract, model_file

JOB_IDS = count(1000)
NO_SCORES = dict.fromkeys(Scores.model_fields) | {"points": 0}
NO_MEDIAN_SCORES = dict.fromkeys(MedianScores.model_fields)


def made_up_report(overall=None, by_lead=(), members=()):
    """Return a whole report that has these values, and null for every other score."""
    member = NO_MEDIAN_SCORES | {"name": "", "trial": 0, "epochs": None, "top_tenth": NO_MEDIAN_SCORES, "by_month": []}
    return {
        "overall": NO_SCORES | (overall or {}),
        "by_lead": [NO_SCORES | one for one in by_lead],
        "by_month": [],
        "by_series": [],
        "top_tenth": NO_SCORES,
        "members": [member | one for one in members],
        "holdout": {"start": "2025-01-01", "end": "2025-01-02", "forecasts": 0},
        "naive_lag": 1,
        "total": None,
        "importance": {},
        "by_fit": [],
    }


def new_version(name="site", onnx=b"graph"):
    version = ModelVersion(name=name, job_id=next(JOB_IDS), dataset=name, dataset_version=1, onnx=onnx)
    version.contract, version.holdout = contract().model_dump(mode="json"), b""
    version.spec, version.libraries, version.report = {}, {}, made_up_report()
    version.metrics = NO_SCORES | {"mape": float("nan")}
    return version


def add_first_revision(session, name, **fields):
    """Give the version in production a revision of the tiny model, and a later refresh that was rejected."""
    version_id, terms = models.resolve(session, name).id, contract(**fields)
    outcome = {"status": "rejected", "detail": "The meter is stuck.", "ended_at": "2025-06-10T00:00:00Z"}
    revision = ModelRevision(version_id=version_id, number=1, dataset_version=1, trained_end_s=terms.trained_end_s)
    revision.contract, revision.onnx = terms.model_dump(mode="json"), model_file(**fields)
    revision.report = {"status": "refreshed", "detail": "It has learned a day."}
    refresh = Refresh(version_id=version_id, enabled=True, revision=1, due_s=due_time(terms), outcome=outcome)
    session.add_all([revision, refresh, ModelState(version_id=version_id, content=b"state")])
