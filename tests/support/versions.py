"""Model versions that no job made."""

from itertools import count

from app.models.tables import ModelVersion
from kitecast.evaluation.metrics import Scores
from tests.support.tiny_model import contract

JOB_IDS = count(1000)


def new_version(name="site", onnx=b"graph"):
    version = ModelVersion(name=name, job_id=next(JOB_IDS), dataset=name, dataset_version=1, onnx=onnx)
    version.contract, version.holdout = contract().model_dump(mode="json"), b""
    version.spec = version.libraries = version.report = {}
    version.metrics = dict.fromkeys(Scores.model_fields) | {"mape": float("nan"), "points": 0}
    return version
